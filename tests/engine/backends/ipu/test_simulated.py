"""The IPU kernels on the simulator, against the reference."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from spikepod.errors import InputError, SpecError, SpikepodError
from spikepod.spec import Layer, Model, Resources, Train
from spikepod.spec.neurons import Neuron
from spikepod.spec.shipped import SHIPPED
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.base import rest_state
from spikepod_engine.backends.conformance import (
    Case,
    find_fault,
    random_batch,
    random_case,
    random_weights,
)
from spikepod_engine.backends.ipu import IpuBackend, SimulatedIpuBackend, placement
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network
from tests.engine.recipes import one_layer, one_sample, weights_of
from tests.harness.equations import RUNAWAY, equation_case

slow = pytest.mark.slow


def faults(seeds, devices=1, largest=24):
    resources = Resources(devices=devices)
    cases = {
        s: random_case(s, resources, largest=largest, supports=SimulatedIpuBackend.supports)
        for s in seeds
    }
    found = {seed: find_fault(SimulatedIpuBackend, case) for seed, case in cases.items()}
    return {seed: fault[:200] for seed, fault in found.items() if fault}


def loaded(case):
    backend = SimulatedIpuBackend(case.setup)
    backend.load(random_weights(case.setup.graph, np.random.default_rng(0)), {})
    return backend


def small_case(**settings):
    network = Network(model=Model(layers=[Layer(size=9)]), inputs=12, classes=3, steps=6)
    return Case(Setup.of(network, Train(batch_size=3), **settings), 0.5, seed=0, input_density=0.5)


@pytest.mark.parametrize("devices", [1, 2, 4])
@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 28), marks=slow)], ids=str)
def test_random_cases_agree_with_the_reference(devices, seeds):
    assert faults([100 * devices + seed for seed in seeds], devices) == {}


@pytest.mark.parametrize("width", [4, 18, 34])
def test_wide_tiles_agree_with_the_reference(monkeypatch, width):
    def only_that_width(setup, indices):
        return [placement._stage(setup, indices, [width] * len(indices))]

    monkeypatch.setattr(placement, "_layouts", only_that_width)
    assert faults(range(width, width + 10), largest=80) == {}


@slow
def test_hubs_that_share_tiles_and_more_samples_than_workers():
    layers = [Layer(size=1300, dropout=0.2), Layer(size=1620, recurrent="self")]
    network = Network(model=Model(layers=layers), inputs=9, classes=3, steps=3, max_activity=0.1)
    case = Case(Setup.of(network, Train(batch_size=8, rate_penalty=0.5)), None, seed=0)
    (counts,) = placement.place(case.setup).ipus
    assert (counts.hubs * counts.neurons).any()
    assert find_fault(SimulatedIpuBackend, case) is None


def test_evaluating_without_history_gives_the_same_outputs():
    for seed in range(8):
        case = random_case(
            seed, Resources(devices=1 + seed % 2), supports=SimulatedIpuBackend.supports
        )
        batch = random_batch(case, case.setup.train.batch_size, np.random.default_rng(seed))
        backend = loaded(case)
        plain, recorded = backend.forward(batch), backend.forward(batch, raster=True)
        np.testing.assert_array_equal(plain.values, recorded.values)
        assert (plain.fired, plain.dropped) == (recorded.fired, recorded.dropped)


def test_the_order_of_a_steps_inputs_does_not_matter():
    case = small_case()
    batch = random_batch(case, 3, np.random.default_rng(1))
    rows = np.repeat(np.arange(18), np.diff(batch.offsets))
    order = np.lexsort((-batch.channels, rows))
    values = None if batch.values is None else batch.values[order]
    first, second = loaded(case), loaded(case)
    settings = Training(None), 0.1
    first.step(batch, *settings)
    second.step(replace(batch, channels=batch.channels[order], values=values), *settings)
    np.testing.assert_equal(first.weights(), second.weights())


def test_no_input_is_dropped_silently():
    x = np.zeros((1, 6, 12))
    x[0, 2, 7:] = 1
    batch = Batch.from_dense(x, np.zeros(1, int))
    tight, roomy = (loaded(small_case(busiest_step=n)).forward(batch) for n in (5, None))
    np.testing.assert_array_equal(tight.values, roomy.values)
    with pytest.raises(InputError, match="5 active inputs, and the list 4 slots"):
        loaded(small_case(busiest_step=4)).forward(batch)


@pytest.mark.parametrize("kind", [IpuBackend, SimulatedIpuBackend])
def test_own_lengths_and_streams_are_refused_by_name(kind):
    with pytest.raises(SpecError, match=r"(?s)`streams`.*`variable_length`"):
        kind(small_case(own_lengths=True, carries_state=True).setup)


def test_a_pass_ignores_neither_lengths_nor_a_state():
    case = small_case()
    backend, batch = loaded(case), random_batch(case, 2, np.random.default_rng(0))
    with pytest.raises(ValueError, match="all of 6 steps"):
        backend.forward(replace(batch, lengths=np.array([6, 5], np.int32)))
    with pytest.raises(ValueError, match="cannot go on from a state"):
        backend.forward(batch, state=rest_state(case.setup.graph, 2))


def test_a_restored_back_end_goes_on_bit_for_bit():
    case = small_case()
    batch = random_batch(case, 3, np.random.default_rng(1))
    settings = Training(None), 0.01
    straight, restored = loaded(case), loaded(case)
    straight.step(batch, *settings)
    restored.load(straight.weights(), straight.moments())
    for backend in (straight, restored) * 2:
        backend.step(batch, *settings)
    np.testing.assert_equal(straight.weights(), restored.weights())


@slow
def test_a_runs_summary_has_the_counts_that_were_planned(cli, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text(
        "data: {source: randman, steps: 10}\nmodel: {layers: [{size: 8}]}\n"
        "train: {epochs: 1, batch_size: 64}\nresources: {backend: ipu-sim}"
    )
    planned = json.loads(cli("plan", spec, "--json").stdout)["device"]
    counted = json.loads(cli("train", spec, "--out", tmp_path / "run", "--json").stdout)["device"]
    assert counted.pop("exchanged_bytes") > 10 * planned["exchanged_bytes_per_step"] > 0
    assert counted == {key: planned[key] for key in counted}
    assert "tiles" in counted


@slow
def test_the_worked_cases(shared):
    command = [sys.executable, shared / "golden" / "check.py", "--backend", "ipu-sim"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


LONG_LINEAR = Neuron(
    states=["v", "a", "b", "c"],
    parameters={"k": {"value": 0.5, "range": [0.3, 0.9]}},
    update=[
        "c = exp(-k) * c + 0.1 * detach(b) + k * s",
        "b = k * b - 0.2 * a + 0.05",
        "a = (0.5 * a + I) * (1 - detach(s))",
        "v = k * v + a - c / 2",
    ],
    potential="v + 0.1 * I",
)


@pytest.mark.parametrize("name", ["alif", "rf", "alpha", "long"])
def test_linear_equations_agree_with_the_reference(name):
    for seed in range(3):
        case = equation_case(seed, SimulatedIpuBackend.supports, SHIPPED.get(name, LONG_LINEAR))
        assert find_fault(SimulatedIpuBackend, case) is None


@pytest.mark.parametrize("update", ["v = v * (1 - s) + I", "v = detach(v * v) + I", "v = abs(I)"])
def test_nonlinear_equations_are_refused_by_name(update):
    neurons = {"mine": {"states": ["v"], "update": [update]}}
    with pytest.raises(SpecError, match="does not support `neuron: nonlinear equations`"):
        SimulatedIpuBackend(one_layer({"size": 4, "neuron": "mine"}, neurons=neurons))


def test_a_neuron_that_would_blow_up_is_stopped():
    setup = one_layer({"size": 4, "neuron": "mine"}, steps=40, neurons={"mine": RUNAWAY})
    with SimulatedIpuBackend(setup) as backend:
        backend.load(weights_of(setup), {})
        with pytest.raises(SpikepodError, match=r"model\.layers\.0 blew up: by step 31 "):
            backend.forward(one_sample(*[0] * 40))
