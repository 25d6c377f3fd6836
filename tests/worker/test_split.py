"""`serve --workers` and `worker --split`, on this machine's own cores."""

import signal

import pytest

from spikepod_engine.system import machine
from tests.harness.deployment import Deployment, reaches, tiny_spec
from tests.harness.processes import is_gone, until

two_cores = pytest.mark.skipif(machine.cpu_time() < 2, reason="needs two cores")


def online(deployment):
    return [worker for worker in deployment.client.workers() if worker.status != "offline"]


def workers_of(process):
    return [child for child in process.descendants() if "--share" in child.cmdline()]


def occupy(deployment):
    """A job under way on each of the two workers."""
    jobs = [deployment.client.submit(tiny_spec(epochs=100_000)) for _ in range(2)]
    for job in jobs:
        reaches(job, "running", epoch=1)
    return jobs


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["serve", "--workers", "some"], "--workers should be auto, or a whole number from 1"),
        (["serve", "--workers", "2", "--no-worker"], "not both"),
        (["worker", "--split", "99999"], "--split 99999: each partition needs a core"),
        pytest.param(["worker", "--split", "2", "--device", "0"], "each GPU", marks=two_cores),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, command, words):
    assert words in cli(*command, status=2).stderr


@two_cores
@pytest.mark.slow
def test_serve_runs_jobs_side_by_side_and_takes_its_workers_with_it(tmp_path):
    with Deployment(tmp_path).serve(workers=2) as deployment:
        jobs, (first, second) = occupy(deployment), online(deployment)
        assert second.name == f"{first.name}-2"
        assert first.memory_bytes == second.memory_bytes == machine.memory_bytes() // 2
        assert first.cores + second.cores <= machine.cores()
        children = deployment.api.descendants()
        deployment.api.stop(signal.SIGKILL)
        until(lambda: all(map(is_gone, children)))
        deployment.serve()
        assert [job.refresh().state for job in jobs] == ["queued"] * 2


@two_cores
@pytest.mark.slow
def test_a_split_worker_pins_restarts_refuses_and_stops(deployment, cli):
    split = deployment.worker("lab", "--split", 2, "--memory", 1)
    until(lambda: len(online(deployment)) == 2)
    again = cli("worker", "--partition", "lab", "--split", 2, env=deployment.environment, status=2)
    assert "already has a worker" in again.stderr

    jobs = occupy(deployment)
    assert [(w.name, w.memory_bytes) for w in online(deployment)] == [
        ("lab", 2**29),
        ("lab-2", 2**29),
    ]
    workers = workers_of(split)
    cpus = [cpu for worker in workers for cpu in worker.children(recursive=True)[-1].cpu_affinity()]
    assert sorted(cpus) == machine.allowed_cpus()

    workers[0].kill()
    [requeued] = until(lambda: [job for job in jobs if job.refresh().record.attempt == 2])
    reaches(requeued, "running", epoch=1, attempt=2)  # before it trains, it has nothing to save
    assert sorted(job.record.worker for job in jobs) == ["lab", "lab-2"]

    children = split.descendants()
    assert split.stop() == 0
    until(lambda: all(map(is_gone, children)))
    assert (online(deployment), [job.refresh().state for job in jobs]) == ([], ["queued"] * 2)
    assert all("checkpoint.safetensors" in [f.name for f in job.artifacts()] for job in jobs)
