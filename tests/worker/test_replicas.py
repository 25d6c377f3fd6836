"""A job with replicas, on real workers."""

import hashlib
import signal
from functools import partial

import pytest

from spikepod.spec import parse_spec
from spikepod_engine.train import trainer
from tests.harness.brakes import Brake
from tests.harness.deployment import model_digest, reaches, tiny_spec, training_process
from tests.harness.processes import until
from tests.harness.replicas import ThreadLauncher


def test_a_worker_listens_on_no_address_but_one_of_its_own(cli, tmp_path):
    variables = {"SPIKEPOD_REPLICA_ADDRESS": "0.0.0.0", "SPIKEPOD_HOME": str(tmp_path)}
    said = " ".join(cli("worker", env=variables, status=2).stderr.split())
    assert "SPIKEPOD_REPLICA_ADDRESS should be an IPv4 address or interface" in said
    assert "127.0.0.1" in said


@pytest.mark.slow
def test_it_outlasts_its_members_and_stops_as_one(deployment, tmp_path):
    pytest.importorskip("torch")
    client, spec = deployment.client, tiny_spec(epochs=60, replicas=2)
    (brake := Brake(tmp_path, epochs=30, early=0, late=0.05)).file.touch()
    start = partial(deployment.worker, environment=brake.environment)
    workers = {"a": start("a")}
    job = client.submit(spec)
    assert job.record.waiting == "it needs 2 workers at once, and only 1 can run it"
    workers |= {name: start(name, wait=False) for name in "bc"}

    def follower(attempt):
        """Once that attempt has trained a while."""
        epoch = reaches(job, "running", attempt=attempt).epoch
        return reaches(job, "running", epoch=epoch + 5).replicas[1]

    def all_idle():
        idle = {worker.status for worker in client.workers()} <= {"idle", "offline"}
        return idle and not any(map(training_process, workers.values()))

    name = follower(1)
    assert [w.replica for w in client.workers() if w.name == name] == [1]
    page = deployment.http.get(f"{deployment.url}/jobs/{job.id}").text
    assert f"as 2 replicas on {job.record.worker}, {name}" in page
    assert "number 1, on 127.0.0.1" in deployment.http.get(f"{deployment.url}/workers").text
    training_process(workers[name]).send_signal(signal.SIGKILL)
    name = follower(2)
    assert workers[name].stop() == 0
    follower(3)
    assert name not in job.record.replicas
    reaches(job.pause(), "paused")
    until(all_idle)
    brake.file.unlink()
    job.resume().wait()

    lines = [line.text for line in job.logs()]
    assert f"queued: the worker {name} is shutting down" in lines
    assert sum(line.startswith("resuming after") for line in lines) >= 2
    assert [each.epoch for each in job.metrics()] == list(range(1, 61))
    trainer.train(parse_spec(spec), tmp_path / "run", trainer.Observer(), launcher=ThreadLauncher())
    expected = hashlib.sha256((tmp_path / "run/model.safetensors").read_bytes()).hexdigest()
    assert model_digest(job) == expected

    endless = client.submit(tiny_spec(epochs=100_000, replicas=2))
    reaches(endless, "running", epoch=1)
    urgent = client.submit(tiny_spec(priority=1)).wait()
    assert "queued: pre-empted by a job of higher priority" in [x.text for x in endless.logs()]
    assert urgent.record.replicas == []
    reaches(endless, "running", attempt=2)
    reaches(endless.cancel(), "cancelled")
    until(all_idle)
    assert not any("Traceback" in worker.output() for worker in workers.values())
