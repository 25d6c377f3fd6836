"""A colleague downloads a job's data, and gets the same model from it."""

import hashlib
import json

import numpy as np
import pytest

import spikepod
from spikepod.errors import InputError, NotFound
from spikepod.spec import load_spec
from tests.harness.deployment import model_digest, tiny_spec, write_table


def table_job(client, source, **train):
    spec = tiny_spec() | {"data": {"source": str(source), "steps": 5}}
    return client.submit(spec | {"train": spec["train"] | train})


@pytest.mark.slow
def test_the_download_trains_to_the_same_weights(service, tmp_path, cli):
    service.client.add_dataset("repeated", write_table(tmp_path / "my rows.csv", seed=71))
    first = table_job(service.client, "dataset:repeated").wait()
    job = table_job(service.client, "dataset:repeated", init=f"job:{first.id}").wait()
    service.client.remove_dataset("repeated")
    colleague = service.environment | {"SPIKEPOD_TOKEN": service.client.create_token("bo").token}
    cli("download", job.id, "--out", tmp_path / "got", "--data", env=colleague)
    moved = (tmp_path / "got").rename(tmp_path / "moved")
    names = {file.name for file in (moved / "data").iterdir()}
    assert names == {"source-my-rows.csv", f"init-job-{first.id}"}
    cli("train", moved / "repeat.yaml", "--out", tmp_path / "again")
    weights = (tmp_path / "again/model.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() == model_digest(job)


def test_a_queued_job_gives_its_data_and_nothing_is_overwritten(api, tmp_path):
    table = write_table(tmp_path / "rows.csv", seed=72)
    job = table_job(api.client, table)
    spec = job.download_data(tmp_path / "got")
    assert load_spec(spec).data.source == str(copy := tmp_path / "got/data/source-rows.csv")
    assert copy.read_bytes() == table.read_bytes()
    spec.write_text("mine")
    with pytest.raises(InputError, match=r"repeat\.yaml holds something else"):
        job.download_data(tmp_path / "got")
    again = api.client.submit(job.download_data(tmp_path / "got", overwrite=True))
    assert again.record.spec == job.record.spec

    digest = job.record.spec["data"]["source"].removeprefix("sha256:")
    api.harm(next(key for key in api.stored_keys() if key.endswith(digest)), "alter")
    with pytest.raises(NotFound, match=r"the upload rows\.csv is damaged"):
        job.download_data(tmp_path / "other")
    assert api.http.get(f"/jobs/{job.id}/inputs/spec.yaml").status_code == 404
    job.remove()
    again.remove()


def test_a_built_in_set_needs_no_files(api, tmp_path):
    job = api.client.submit(tiny_spec(partition="theirs"))
    spec = load_spec(job.download_data(tmp_path / "got"))
    assert (spec.data.source, spec.resources.partition) == ("randman", None)
    job.remove()


def test_an_upload_cannot_make_a_colleague_send_their_own_files(api, tmp_path):
    manifest = f"path,label\n{write_table(tmp_path / 'private.csv')},x\n".encode()
    digest = hashlib.sha256(manifest).hexdigest()
    api.http.put(f"/blobs/{digest}?name=../rows.csv", content=manifest).raise_for_status()
    job = table_job(api.client, f"sha256:{digest}")
    with pytest.raises(InputError, match=r"data/source-\.\.-rows\.csv is a manifest"):
        job.download_data(tmp_path / "got")
    assert not (tmp_path / "got/repeat.yaml").exists()
    job.remove()


def test_samples_from_python_carry_their_groups(api, tmp_path):
    draw, speakers = np.random.default_rng(0), np.array(["ann", "bo", 'c,"y'])
    samples = [
        (draw.random((6, 8)) < 0.3, n % 2, {"Speaker": speakers[n % 3], "day": n // 6})
        for n in range(12)
    ]
    dataset = api.client.add_dataset("voices", samples)
    assert dataset.report["groups"] == {"speaker": 3, "day": 2}
    api.client.remove_dataset("voices")
    spec = tiny_spec(epochs=1) | {"data": {"test": {"speaker": 'c,"y'}, "validation": 0}}
    spikepod.train(spec, data=samples, out=tmp_path / "run")
    split = (tmp_path / "run/split.json").read_text()
    assert json.loads(split)["test"] == ["2.npy", "5.npy", "8.npy", "11.npy"]
