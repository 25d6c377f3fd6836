"""`spikepod serve` and `spikepod demo`, with nothing set but the home folder."""

import re
import signal
import socket

import pytest

from tests.harness.deployment import Deployment, reaches, tiny_spec
from tests.harness.processes import is_gone, until


def test_the_demo_learns_and_leaves_nothing_running(cli, tmp_path):
    result = cli("demo", env={"SPIKEPOD_HOME": str(tmp_path)})
    assert float(re.search(r"test accuracy +([\d.]+)%", result.stdout)[1]) > 90
    assert "epoch 15/15" in result.stderr
    assert '"level"' not in result.stderr
    assert not (tmp_path / "spikepod.db-wal").exists()  # the last process to leave removes it


def test_a_port_in_use_is_named_before_anything_is_written(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = cli("serve", "--port", port, env={"SPIKEPOD_HOME": str(tmp_path / "h")}, status=2)
    assert f"port {port} is in use" in result.stderr
    assert not (tmp_path / "h").exists()


@pytest.mark.slow
def test_a_local_client_needs_no_settings_and_a_restart_loses_nothing(cli, tmp_path):
    with Deployment(tmp_path) as deployment:
        deployment.environment = {"SPIKEPOD_HOME": str(deployment.home)}
        (spec := tmp_path / "spec.json").write_text('{"data": {"source": "randman", "steps": 10}}')

        def run(*arguments):
            return cli(*arguments, env=deployment.environment).stdout

        api = deployment.serve(worker=True).api
        api.wait_for(lambda: "Sign in at" in api.output())
        token = deployment.home / "token"
        assert token.stat().st_mode & 0o777 == 0o600
        assert f"/?token={token.read_text()}" in api.output()
        job = run("submit", spec, "--set", "train.epochs=2", "--wait").strip()
        before = run("show", job, "--json"), run("logs", job)
        children = api.descendants()
        assert api.stop() == 0
        assert all(map(is_gone, children))
        deployment.serve()
        assert (run("show", job, "--json"), run("logs", job)) == before
        assert "model.safetensors" in run("download", job, "--out", tmp_path / "run")


@pytest.mark.slow
def test_the_local_worker_is_restarted_but_does_not_outlive_serve(tmp_path):
    with Deployment(tmp_path).serve(worker=True) as deployment:
        job = deployment.client.submit(tiny_spec(epochs=100_000))
        reaches(job, "running", epoch=1)
        (worker,) = [child for child in deployment.api.descendants() if "worker" in child.cmdline()]
        worker.kill()
        reaches(job, "running", attempt=2, epoch=1)
        children = deployment.api.descendants()
        deployment.api.stop(signal.SIGKILL)
        until(lambda: all(map(is_gone, children)))
        deployment.serve()
        assert job.refresh().state == "queued"
        assert "checkpoint.safetensors" in [file.name for file in job.artifacts()]


@pytest.mark.slow
def test_readiness_follows_the_servers_and_jobs_run_without_the_broker(tmp_path, cluster):
    with Deployment(tmp_path, cluster).serve() as deployment:

        def ready():
            return deployment.http.get(f"{deployment.url}/readyz")

        well = {"database": True, "storage": True, "broker": True}
        until(lambda: ready().json() == well)
        for name, server in {"database": cluster.postgres, "storage": cluster.s3}.items():
            server.stop()
            answer = ready()
            server.start()
            assert (answer.status_code, name in answer.json()["detail"]) == (503, True)
        cluster.redis.stop()
        try:
            until(lambda: ready().json() == well | {"broker": False})
            deployment.worker("w")
            assert deployment.client.submit(tiny_spec()).wait().state == "succeeded"
        finally:
            cluster.redis.start()


@pytest.mark.slow
def test_the_spoken_digits_reach_96_percent_through_the_service(service, shared):
    data = {"source": shared / "data/spoken-digits", "steps": 100, "dt": 0.01}
    spec = {"data": data, "model": {"layers": [{"size": 128}] * 2}, "train": {"epochs": 20}}
    assert service.client.submit(spec).wait().summary.test_accuracy >= 0.96
