"""Layers that are stored and run as lists of synapses."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import spikepod
from spikepod.errors import InputError, SpecError
from spikepod.spec import Model, load_spec, parse_spec
from spikepod_engine import backends, evaluate, export_nir
from spikepod_engine.model.connectivity import draw_senders
from spikepod_engine.model.network import Network
from spikepod_engine.train import trainer
from spikepod_engine.train.checkpoint import Checkpoint
from spikepod_engine.trained.stream import Stream
from tests.engine.model.test_pruning import R, W, job_with, trained
from tests.engine.train.test_resume import StopAfter, outcome
from tests.harness.models import make_model, model_section, random_counts, saved, write_recordings

LIST = {"recurrent": "full", "fan_in": 8, "storage": "list"}


def first_layer(layer, inputs=160):
    return Network(model=Model(layers=[layer]), inputs=inputs, classes=2, steps=9).lower().layers[0]


def as_matrices(model):
    """The same synapses, in dense layers."""
    weights = dict(model.weights)
    for connection in model.graph.connections:
        if senders := connection.list_senders:
            name = connection.weight.name
            matrix = np.zeros((len(weights[name]), connection.senders), np.float32)
            np.put_along_axis(matrix, weights.pop(senders.name), weights[name], axis=1)
            weights[name] = matrix
    plain = model.network.model.model_dump(exclude={"layers": {"__all__": {"fan_in", "storage"}}})
    network = model.network.model_copy(update={"model": Model(**plain)})
    return replace(model, network=network, weights=weights)


@pytest.mark.parametrize(
    ("layer", "op", "shapes"),
    [
        ({"size": 5000, "recurrent": "full", "fan_in": 100}, "list", [(5000, 50), (5000, 50)]),
        ({"size": 2000, "recurrent": "full", "density": 0.05}, "list", [(2000, 8), (2000, 100)]),
        ({"size": 9000, "recurrent": "self", "density": 0.001}, "list", [(9000, 1), (9000,)]),
        ({"size": 9000, "density": 0.06}, "dense", [(9000, 160)]),
        ({"size": 6000, "density": 0.01}, "dense", [(6000, 160)]),
        ({"size": 9000, "density": 0.01, "delay": {}}, "dense", [(9000, 160)]),
        ({"size": 9000, "density": 0.01, "storage": "matrix"}, "dense", [(9000, 160)]),
        ({"size": 4, "fan_in": 500, "storage": "list"}, "list", [(4, 160)]),
    ],
)
def test_large_and_very_sparse_layers_are_lists(layer, op, shapes):
    lowered = first_layer(layer)
    assert lowered.connection.op == op
    assert [each.weight.shape for each in lowered.connections] == shapes


def test_senders_are_distinct_and_equally_likely():
    connection = first_layer({"size": 20_000, "fan_in": 7, "storage": "list"}, 10).connection
    senders = draw_senders(connection, np.random.default_rng(0))
    assert (np.diff(senders) > 0).all()
    np.testing.assert_allclose(np.bincount(senders.ravel()), [14_000] * 10, rtol=0.02)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_list_learns_and_resumes_exactly(tmp_path, backend):
    sections = {"train": {"epochs": 4, "lr": 0.02}, "resources": {"backend": backend}}
    spec = load_spec(job_with(tmp_path, LIST, **sections))
    summary = trainer.train(spec, tmp_path / "whole", trainer.Observer())
    assert summary.val_accuracy == 1
    assert summary.synapses == {W: (32 * 4, 32 * 12), R: (32 * 4, 32 * 32)}
    stored = load_file(tmp_path / "whole/model.safetensors")
    assert stored[R].shape == stored[f"{R}.senders"].shape == (32, 4)
    assert stored[f"{R}.senders"].dtype == np.int32
    assert trainer.train(spec, tmp_path / "parts", StopAfter(7)) is None
    trainer.train(spec, tmp_path / "parts", trainer.Observer(), resume=True)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_checkpoint_with_damaged_senders_is_refused(tmp_path):
    spec = load_spec(job_with(tmp_path, LIST))
    trainer.train(spec, tmp_path / "run", StopAfter(1))
    checkpoint = Checkpoint.load(file := tmp_path / "run/checkpoint.safetensors")
    checkpoint.weights[f"{R}.senders"][0, 0] = 32
    checkpoint.save(file)
    with pytest.raises(InputError, match=r"checkpoint\.safetensors: .* integers from 0 to 31"):
        trainer.train(spec, tmp_path / "run", trainer.Observer(), resume=True)


def test_it_streams_and_is_counted_as_its_matrices_are(tmp_path):
    counts = random_counts()
    model = make_model(counts, model_section(LIST, LIST | {"size": 70}, layer_delay=1))
    models = {"list": model, "matrix": as_matrices(model)}
    recordings, figures, outputs = write_recordings(tmp_path / "set.h5", counts), [], []
    for name, each in models.items():
        each.save(tmp_path / name)
        figures.append(evaluate(tmp_path / name, recordings).efficiency)
        stream = Stream(each)
        outputs.append(np.concatenate([stream.feed(step[None]) for step in counts[0]]))
    np.testing.assert_allclose(*outputs, atol=1e-5)
    assert figures[0].activation_sparsity == figures[1].activation_sparsity < 0.95
    assert figures[0].synaptic_operations == figures[1].synaptic_operations
    assert figures[0].connection_sparsity == figures[1].connection_sparsity > 0.5
    assert figures[0].packed_bytes == figures[1].packed_bytes


def test_fine_tuning_keeps_the_synapses(tmp_path):
    (first := trained(tmp_path, LIST)).save(file := tmp_path / "first.safetensors")
    job = job_with(tmp_path, LIST, train={"init": str(file), "freeze": [W]})
    second = spikepod.train(load_spec(job, ["seed=1"]), progress=False)
    for name in (W, f"{W}.senders", f"{R}.senders"):
        np.testing.assert_array_equal(second.weights[name], first.weights[name])
    assert not np.array_equal(second.weights[R], first.weights[R])


@pytest.mark.parametrize(("was", "now"), [("matrix", "list"), ("list", "matrix")])
def test_starting_from_the_other_storage_names_the_setting(tmp_path, was, now):
    trained(tmp_path, LIST | {"storage": was}).save(file := tmp_path / "first.safetensors")
    with pytest.raises(InputError, match=rf"set model\.layers\.0\.storage to {was}"):
        trained(tmp_path, LIST | {"storage": now}, train={"init": str(file)})


def test_the_plan_counts_the_trainers_copies_of_the_senders():
    model = {"layers": [{"size": 50_000, "recurrent": "full", "fan_in": 100}]}
    setup = backends.least_setup(parse_spec({"data": {"source": "randman"}, "model": model}))
    in_kernels = backends.backend_class("cpu").host_memory(setup)
    # The weights with two moments and the best epoch's, and the senders of both; and all as bytes.
    copies = 2 * 4 * (4 + 2) * 5_000_000
    assert backends.plan_setup(setup).memory_bytes - in_kernels > copies + 100 * 2**20


@pytest.mark.parametrize(
    ("senders", "message"),
    [
        (None, "needs its layers.0.weight.senders"),
        (np.full((32, 4), 12), "integers from 0 to 11"),
        (np.full((32, 4), -1), "integers from 0 to 11"),
        (np.full((32, 4), 0.5), "integers from 0 to 11"),
    ],
)
def test_senders_that_do_not_fit_are_refused(tmp_path, senders, message):
    tensors = {W: np.ones((32, 4))} | ({} if senders is None else {f"{W}.senders": senders})
    save_file(tensors, tmp_path / "init.safetensors")
    with pytest.raises(InputError, match=message):
        trained(tmp_path, LIST, train={"init": str(tmp_path / "init.safetensors")})


@pytest.mark.parametrize(
    ("layer", "backend", "message"),
    [
        ({"storage": "list"}, "cpu", "needs the layer's `density` or `fan_in`"),
        (LIST | {"delay": {}}, "cpu", "with `delay` cannot be a list"),
        ({"conv": {}, "fan_in": 2, "storage": "list"}, "cpu", "with `conv` cannot be a list"),
        (LIST, "cuda", "does not support `storage: list`"),
        (LIST, "ipu", "does not support `storage: list`"),
    ],
)
def test_what_cannot_be_a_list_is_refused(layer, backend, message):
    sections = {"model": {"layers": [layer]}, "resources": {"backend": backend}}
    with pytest.raises(SpecError, match=rf"layers\.0\.storage: .*{message}"):
        backends.plan(parse_spec({"data": {"source": "randman"}} | sections))


def test_the_export_refuses_a_list(tmp_path):
    model, _ = saved(tmp_path, random_counts(), model_section(LIST))
    with pytest.raises(InputError, match=r"model\.layers\.0\.storage: matrix"):
        export_nir(model, tmp_path / "model.nir")


_PEAK = """
import resource, sys, spikepod
model = spikepod.train(sys.argv[1], out=sys.argv[2], progress=False)
print(model.evaluate().efficiency.connection_sparsity)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


@pytest.mark.slow
def test_a_layer_of_50_000_neurons_makes_no_matrix(cli, tmp_path):
    layer = {"size": 50_000, "recurrent": "full", "fan_in": 100}  # R alone would take 9.3 GiB
    job = job_with(tmp_path, layer, train={"epochs": 1}, resources={"threads": 2})
    plan = json.loads(cli("plan", job, "--json").stdout)
    assert (plan["layers"][0]["storage"], plan["layers"][0]["synapses"]) == ("list", 5_000_000)
    result = subprocess.check_output([sys.executable, "-c", _PEAK, job, tmp_path / "run"])
    sparsity, peak = map(float, result.split())
    assert sparsity == pytest.approx(0.998, abs=1e-4)
    assert max(peak, plan["memory_bytes"]) < 2**31
