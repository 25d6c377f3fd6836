"""Replicas through the command line."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from spikepod.errors import InputError
from spikepod.spec import load_spec
from spikepod_engine import backends
from spikepod_engine.train import trainer
from tests.engine.recipes import read_metrics, write_job
from tests.harness.processes import until


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.batch_size=1", r"resources.replicas: should be at most train.batch_size \(1\)"),
        ("resources.partition=a", "resources.partition: is one worker"),
        ("resources.backend=ipu-sim", "resources.replicas: the ipu-sim back end does not support"),
        ("resources.backend=ipu", "resources.replicas: the ipu back end does not support"),
    ],
)
def test_refusals(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        backends.plan(load_spec(write_job(tmp_path, resources={"replicas": 2}), [override]))


def test_without_pytorch_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    spec = load_spec(write_job(tmp_path, resources={"replicas": 2}))
    with pytest.raises(InputError, match=r"install spikepod\[replicas\]"):
        trainer.train(spec, tmp_path / "run", trainer.Observer())


def test_plan_says_when_the_gradient_is_too_large_and_bench_refuses(tmp_path, cli):
    job = write_job(tmp_path, resources={"replicas": 2, "threads": 8})
    plan = ["plan", job, "--inputs", 700, "--classes", 20, "--set=model.layers=[{size: 2000}]"]
    assert "too large for replicas to pay" in " ".join(cli(*plan).stdout.split())
    small = cli(*plan, "--set=model.layers=[{size: 8}]").stdout
    assert "a step is too short for replicas to pay" in " ".join(small.split())
    long = cli(*plan, "--set=data.steps=1000", "--set=train.batch_size=256", "--json")
    estimate = json.loads(long.stdout)["replicas"]
    assert estimate["pays"]
    assert estimate["gradient_bytes"] == 4 * json.loads(long.stdout)["parameters"]
    frozen = json.loads(cli(*plan, "--set=train.freeze=[layers.0]", "--json").stdout)
    assert frozen["replicas"]["gradient_bytes"] == 4 * 20 * (2000 + 1)
    assert "resources.replicas: bench times one worker" in cli("bench", job, status=2).stderr


@pytest.mark.slow
def test_train_listens_on_loopback_stops_resumes_and_notices_a_death(tmp_path, spikepod_command):
    pytest.importorskip("torch")
    job, run = write_job(tmp_path, train={"epochs": 100_000}), tmp_path / "run"
    command = [spikepod_command, "train", job, "--out", run, "--set=resources.replicas=2"]

    def epochs():
        metrics = run / "metrics.jsonl"
        return metrics.read_text().count("\n") if metrics.exists() else 0

    def interrupted(how):
        before, log = epochs(), tmp_path / "log"
        with log.open("w") as file, subprocess.Popen([*command, "--resume"], stderr=file) as child:
            try:
                until(lambda: epochs() > before + 2)
                leader = psutil.Process(child.pid)
                (other,) = leader.children()
                sockets = [each for p in (leader, other) for each in p.net_connections("inet")]
                how(leader, other)
                assert child.wait(60) == 1
            finally:
                child.kill()
        assert not other.is_running()
        assert {each.laddr.ip.removeprefix("::ffff:") for each in sockets} == {"127.0.0.1"}
        assert "Traceback" not in log.read_text()
        return " ".join(log.read_text().split())

    said = interrupted(lambda *both: [each.send_signal(signal.SIGTERM) for each in both])
    assert "on cpu with 2 replicas" in said
    assert "stopped, with a checkpoint" in said
    said = interrupted(lambda _, other: other.kill())
    assert "resuming after" in said
    assert "was lost" in said
    numbers = [each["epoch"] for each in read_metrics(run)]
    assert numbers == list(range(1, len(numbers) + 1))
