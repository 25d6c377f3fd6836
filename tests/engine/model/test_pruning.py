"""`density` and `fan_in` through the user's doors."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import spikepod
from spikepod.errors import SpecError
from spikepod.spec import load_spec, parse_spec
from spikepod_engine import backends, export_nir
from spikepod_engine.model.connectivity import prune
from spikepod_engine.model.graph import Param, Pruning
from spikepod_engine.train import trainer
from tests.engine.recipes import write_job
from tests.engine.train.test_resume import StopAfter, outcome

W, R = "layers.0.weight", "layers.0.recurrent"


def job_with(folder, layer, **sections):
    """12 inputs, and 5 updates an epoch."""
    return write_job(folder, model={"layers": [{"size": 32} | layer]}, **sections)


def trained(folder, layer, **sections):
    return spikepod.train(job_with(folder, layer, **sections), progress=False)


@pytest.mark.parametrize(
    ("limits", "excess", "kept"),
    [
        (Pruning(3, None), 0, [[0, -5, 4, 3], [0, 0, 0, 0]]),
        (Pruning(None, 1), 0, [[0, -5, 0, 0], [2, 0, 0, 0]]),
        (Pruning(3, 2), 0, [[0, -5, 4, 0], [2, 0, 0, 0]]),
        (Pruning(2, None), 0.5, [[0, -5, 4, 3], [2, -2, 0, 0]]),
        (Pruning(8, 9), 0, [[1, -5, 4, 3], [2, -2, 2, 0]]),
    ],
)
def test_the_largest_weights_are_kept_and_of_equals_the_first(limits, excess, kept):
    weight = np.array([[1, -5, 4, 3], [2, -2, 2, 0]], np.float32)
    assert prune(Param("w", (2, 4), "weight", pruning=limits), weight, excess).tolist() == kept


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_saved_model_has_its_density_and_still_learns(tmp_path, backend):
    layer, train = {"recurrent": "full", "density": 0.25}, {"epochs": 8, "lr": 0.02}
    job = job_with(tmp_path, layer, train=train, resources={"backend": backend})
    summary = trainer.train(load_spec(job), tmp_path / "run", trainer.Observer())
    weights = load_file(tmp_path / "run/model.safetensors")
    assert [np.count_nonzero(weights[name]) for name in (W, R)] == [96, 256]
    assert summary.synapses == {W: (96, 384), R: (256, 1024)}
    assert weights["readout.weight"].all()
    assert summary.best_epoch >= 5  # pruning ends with update 24 of 40
    assert summary.val_accuracy == 1


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [
        ({"fan_in": 5}, {W: 5}),
        ({"fan_in": 5, "recurrent": "full"}, {W: 3, R: 2}),
        ({"fan_in": 30, "recurrent": "full"}, {W: 12, R: 18}),
        ({"fan_in": 5, "recurrent": "self"}, {W: 4}),
        ({"fan_in": 2, "size": None, "conv": {"channels": 4, "kernel": [1, 5]}}, {W: 2}),
        ({"fan_in": 3, "delay": {"max": 3, "per": "synapse"}}, {W: 3}),
    ],
)
def test_each_neuron_keeps_its_fan_in_through_w_and_r_together(tmp_path, layer, inputs):
    weights = trained(tmp_path, layer, train={"weight_decay": 0.1, "clip": None}).weights
    for name, count in inputs.items():
        assert {np.count_nonzero(row) for row in weights[name]} == {count}


def test_a_run_that_ends_early_is_pruned_and_scored_as_it_is_saved(tmp_path):
    job = job_with(tmp_path, {"density": 0.003}, train={"epochs": 50, "lr": 0.02})
    model = spikepod.train(
        job, out=tmp_path / "run", on_epoch=lambda metrics: metrics.epoch < 4, progress=False
    )
    assert np.count_nonzero(model.weights[W]) == 1
    assert "pruned at once" in model.summary.warnings[0]
    assert model.summary.val_accuracy == model.evaluate().accuracy < model.metrics[-1].val_accuracy


def test_patience_waits_for_the_pruning(tmp_path):
    model = trained(tmp_path, {"density": 0.5}, train={"epochs": 20, "patience": 1, "lr": 0})
    assert (model.summary.best_epoch, model.summary.epochs) == (12, 13)


@pytest.mark.parametrize(("density", "epochs"), [(0.5, 2), (0.4, 13)])
def test_fine_tuning_waits_only_if_there_is_more_to_prune(tmp_path, density, epochs):
    trained(tmp_path, {"density": 0.5}).save(file := tmp_path / "first.safetensors")
    train = {"init": str(file), "epochs": 20, "patience": 1, "lr": 0}
    model = trained(tmp_path, {"density": density}, train=train)
    assert (model.summary.epochs, np.count_nonzero(model.weights[W])) == (
        epochs,
        int(384 * density),
    )


def test_train_prints_the_synapses_that_it_kept(cli, tmp_path):
    job = job_with(tmp_path, {"recurrent": "full", "density": 0.25})
    text = " ".join(cli("train", job, "--out", tmp_path / "run").stdout.split())
    assert "synapses 352 of 1,408 in the sparse layers" in text


@pytest.mark.parametrize("batches", [4, 13])
def test_a_resumed_run_is_exact(tmp_path, batches):
    layer = {"recurrent": "full", "density": 0.3, "fan_in": 12}
    spec = load_spec(job_with(tmp_path, layer, train={"epochs": 3, "weight_bits": 4}))
    trainer.train(spec, tmp_path / "whole", trainer.Observer())
    assert trainer.train(spec, tmp_path / "parts", StopAfter(batches)) is None
    trainer.train(spec, tmp_path / "parts", trainer.Observer(), resume=True)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_the_export_computes_what_the_pruned_model_does(tmp_path):
    trained(tmp_path, {"recurrent": "full", "density": 0.2}).save(tmp_path / "model.safetensors")
    found = export_nir(
        tmp_path / "model.safetensors", tmp_path / "x.nir", check=tmp_path / "set.h5"
    )
    assert found.same_spikes == found.spikes > 0


def test_the_plan_counts_the_synapses(cli, tmp_path):
    job = job_with(tmp_path, {"recurrent": "full", "density": 0.25, "fan_in": 10})
    plan = json.loads(cli("plan", job, "--json").stdout)
    assert [layer.get("synapses") for layer in plan["layers"]] == [96 + 5 * 32, None]


@pytest.mark.parametrize("backend", ["cuda", "ipu", "ipu-sim"])
@pytest.mark.parametrize("key", ["density", "fan_in"])
def test_other_back_ends_refuse_them_by_name(backend, key):
    sections = {"model": {"layers": [{key: 1}]}, "resources": {"backend": backend}}
    with pytest.raises(SpecError, match=rf"model\.layers\.0\.{key}: the {backend} .*`{key}`"):
        backends.plan(parse_spec({"data": {"source": "randman"}} | sections))


def test_a_recurrent_layer_needs_two_inputs():
    model = {"layers": [{"recurrent": "full", "fan_in": 1}]}
    with pytest.raises(SpecError, match=r"layers\.0\.fan_in: a recurrent layer needs 2"):
        parse_spec({"data": {"source": "randman"}, "model": model})
