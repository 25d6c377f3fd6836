"""Stored files that are lost or damaged are named, never trained on, and can be mended."""

import pytest

from spikepod import JobFailed
from spikepod.errors import NotFound, SpecError
from tests.harness.deployment import Deployment, reaches, tiny_spec, write_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory, either_cluster):
    with Deployment(tmp_path_factory.mktemp("damage"), either_cluster) as deployment:
        deployment.serve().worker("w")
        yield deployment


@pytest.mark.parametrize("harm", ["halve", "lose"])
def test_a_harmed_upload_fails_its_job_until_it_is_uploaded_again(lab, tmp_path, harm):
    table = write_table(tmp_path / f"{harm}.csv", seed=harm)
    dataset = lab.client.add_dataset(harm, table)
    lab.harm(next(key for key in lab.stored_keys() if key.endswith(dataset.sha256)), harm)
    spec = tiny_spec() | {"data": {"source": f"dataset:{harm}", "steps": 10}}
    job, words = lab.client.submit(spec), f"{table.name} is .* upload it again"
    with pytest.raises(JobFailed, match=words):
        job.wait()
    with pytest.raises(SpecError, match=words):
        lab.client.submit(spec)
    lab.client.add_dataset(harm, table)
    assert job.resume().wait().state == "succeeded"
    assert sum(key.endswith(dataset.sha256) for key in lab.stored_keys()) == 1


def file_of(lab, job, name):
    return max(k for k in lab.stored_keys() if k.startswith(f"jobs/{job.id}/") and name in k)


@pytest.mark.parametrize(
    ("name", "harm", "words"),
    [
        ("split.json", "lose", "resuming after"),
        ("checkpoint.safetensors", "alter", "starting afresh"),
    ],
)
def test_a_paused_job_outlives_the_loss_of_a_file(lab, name, harm, words):
    job = lab.client.submit(tiny_spec(epochs=100_000))
    reaches(job, "running", epoch=1)
    paused = reaches(job.pause(), "paused")
    lab.harm(file_of(lab, job, name), harm)
    assert 0 < paused.run_seconds == job.refresh().record.run_seconds
    reaches(job.resume(), "running", epoch=paused.epoch + 1)
    last = reaches(job.cancel(), "cancelled").epoch
    assert [metrics.epoch for metrics in job.metrics()] == list(range(1, last + 1))
    log = "\n".join(line.text for line in job.logs())
    assert name in log
    assert words in log


def test_a_damaged_model_is_neither_served_nor_trained_from(lab, tmp_path):
    job = lab.client.submit(tiny_spec(seed=7)).wait()
    lab.harm(file_of(lab, job, "model.safetensors"), "alter")
    with pytest.raises(NotFound, match=f"model.safetensors of job {job.id} is damaged"):
        job.download(tmp_path)
    assert (tmp_path / "summary.json").exists()
    with pytest.raises(SpecError, match=f"the model of job {job.id} is damaged"):
        lab.client.submit(tiny_spec() | {"train": {"init": f"job:{job.id}"}})
