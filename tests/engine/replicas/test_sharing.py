"""Replicas change a result only by rounding."""

import json
import runpy
import threading
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file
from typer import Typer
from typer.testing import CliRunner

from spikepod.errors import SpikepodError
from spikepod.spec import Resources, load_spec
from spikepod_engine.backends import Training
from spikepod_engine.backends.conformance import (
    find_fault,
    random_batch,
    random_case,
    random_weights,
)
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.commands.predict import predict
from spikepod_engine.replicas.leader import Leader
from spikepod_engine.replicas.rendezvous import ReplicaLost
from spikepod_engine.train import trainer
from tests.engine.recipes import read_metrics, write_job
from tests.harness.replicas import ThreadLauncher, replicas_of

pytestmark = pytest.mark.slow
pytest.importorskip("torch")


@pytest.mark.parametrize("replicas", [2, 3])
@pytest.mark.parametrize(("backend", "count"), [(CpuBackend, 40), (ReferenceBackend, 12)])
def test_random_cases_agree_with_a_single_reference(backend, count, replicas):
    """Batches of 1 to 5 samples, so that shares are uneven or empty."""
    seeds = range(100 * replicas, 100 * replicas + count)
    cases = {seed: random_case(seed, Resources(threads=1 + seed % 2)) for seed in seeds}
    used = {feature.name for case in cases.values() for feature in case.setup.features}
    assert {"dropout", "variable_length", "streams", "connection: conv"} <= used
    create = partial(replicas_of, backend, replicas)
    assert {seed: x for seed, case in cases.items() if (x := find_fault(create, case))} == {}


def test_every_replica_holds_the_same_weights_to_the_last_bit():
    cases = (random_case(seed, Resources(threads=1)) for seed in range(100))
    case, rng = next(c for c in cases if c.setup.train.batch_size == 5), np.random.default_rng(0)
    with replicas_of(CpuBackend, 3, case.setup) as leader:
        leader.load(start := random_weights(case.setup.graph, rng), {})
        for samples in (5, 1, 4):
            leader.step(random_batch(case, samples, rng), Training(None, samples), 0.01)
        ours = leader.weights()
    assert any((ours[name] != start[name]).any() for name in ours)
    for other in leader.backends[1:]:
        np.testing.assert_equal(other.weights(), ours)


def train(spec_file, out, *overrides, observer=None, resume=False):
    spec = load_spec(spec_file, ["resources.threads=1", *overrides])
    observer = observer or trainer.Observer()
    return trainer.train(spec, out, observer, resume=resume, launcher=ThreadLauncher())


@pytest.mark.parametrize("replicas", [2, 3])
def test_the_worked_cases(shared, monkeypatch, replicas):
    fault, app = runpy.run_path(str(shared / "golden/check.py"))["fault"], Typer()
    app.command()(predict)

    def spikepod(command, *arguments):
        if command == "predict":
            return CliRunner().invoke(app, list(map(str, arguments))).stdout
        spec_file, _, out, _, backend = arguments
        summary = train(spec_file, out, backend, f"resources.replicas={replicas}")
        assert summary.device["replicas"] == replicas
        return ""

    monkeypatch.setitem(fault.__globals__, "spikepod", spikepod)
    cases = [spec.parent for spec in sorted((shared / "golden").rglob("spec.yaml"))]
    assert len(cases) > 20
    assert {case.name: x for case in cases if (x := fault(case, "cpu"))} == {}


@pytest.fixture
def busy_job(tmp_path):
    """All that is random or is a mean, and a last batch with fewer samples than replicas."""
    changes = {"time_shift": 2, "channel_shift": 1, "drop": 0.2, "time_stretch": 0.2}
    return write_job(
        tmp_path,
        data={"augment": changes, "validation": 0.25, "variable_length": True},
        model={"layers": [{"size": 24, "dropout": 0.3, "density": 0.5, "recurrent": "full"}]},
        train={"batch_size": 7, "optimizer": "sgd", "lr": 0.05, "clip": 0.2, "rate_penalty": 1}
        | {"class_weights": {"0": 3}, "epochs": 3},
    )


def test_a_whole_run_follows_the_single_one(busy_job, tmp_path):
    runs = [tmp_path / str(replicas) for replicas in (1, 2, 3)]
    for run in runs:
        train(busy_job, run, f"resources.replicas={run.name}")
    assert len(json.loads((runs[0] / "split.json").read_text())["train"]) % 7 == 2
    alone = load_file(runs[0] / "model.safetensors")
    for run in runs[1:]:
        for name, tensor in load_file(run / "model.safetensors").items():
            np.testing.assert_allclose(tensor, alone[name], atol=2e-6)
        for got, want in zip(read_metrics(run), read_metrics(runs[0]), strict=True):
            for key in want.keys() - {"seconds", "samples_per_s"}:
                assert got[key] == pytest.approx(want[key], rel=1e-5), key


def test_steps_that_are_ordered_together_give_the_same_bits(busy_job, tmp_path, monkeypatch):
    sizes, steps = [], Leader.steps
    monkeypatch.setattr(Leader, "steps", lambda self, x: sizes.append(len(x)) or steps(self, x))
    for most in (1, 3):
        monkeypatch.setattr(Leader, "steps_at_once", lambda _, most=most: most)
        train(busy_job, tmp_path / str(most), "resources.replicas=2")
        assert max(sizes) == most
    runs = tmp_path / "1", tmp_path / "3"
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in runs))
    timed = {"seconds": 0, "samples_per_s": 0}
    lines = ((run / "metrics.jsonl").read_text().splitlines() for run in runs)
    for one, other in zip(*lines, strict=True):
        assert json.loads(one) | timed == json.loads(other) | timed


@pytest.mark.parametrize("clip", [None, 1])
def test_only_a_clip_lets_steps_go_on_unchecked(busy_job, tmp_path, monkeypatch, clip):
    sizes, steps = [], Leader.steps
    monkeypatch.setattr(Leader, "steps", lambda self, x: sizes.append(len(x)) or steps(self, x))
    monkeypatch.setattr("spikepod_engine.replicas.leader._BUNDLE_SECONDS", 1e6)
    train(busy_job, tmp_path / "run", "resources.replicas=2", f"train.clip={json.dumps(clip)}")
    assert (max(sizes) > 1) == bool(clip)


def test_a_resumed_run_is_exact(busy_job, tmp_path, monkeypatch):
    monkeypatch.setattr(Leader, "steps_at_once", lambda _: 2)

    class Stopper(trainer.Observer):
        batches = 0

        def should_stop(self):
            self.batches += 1
            return self.batches > 7

    whole, parts, three = tmp_path / "whole", tmp_path / "parts", "resources.replicas=3"
    train(busy_job, whole, three)
    assert train(busy_job, parts, three, observer=Stopper()) is None
    train(busy_job, parts, three, resume=True)
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in (whole, parts)))


def test_the_leader_tells_another_replicas_error_and_gives_up_on_a_silent_one(monkeypatch):
    def fail(*_, **__):
        raise SpikepodError("it blew up")

    case, rng = random_case(0, Resources(threads=1)), np.random.default_rng(0)
    with replicas_of(CpuBackend, 2, case.setup) as leader:
        leader.backends[1].differentiate = fail
        with pytest.raises(SpikepodError, match=r"^it blew up \(on replica 1\)$"):
            leader.steps([(random_batch(case, 1, rng), Training(None), 0.1)] * 3)

    monkeypatch.setattr("spikepod_engine.replicas.leader._PATIENCE_SECONDS", 0.2)
    with replicas_of(CpuBackend, 2, case.setup) as leader:
        thawed = threading.Event()
        leader.backends[1].forward = lambda *_, **__: thawed.wait(30) and None
        with pytest.raises(ReplicaLost, match="replica 1 was lost: no answer came in time"):
            leader.forward(random_batch(case, 1, rng))
        thawed.set()
