"""What the cpu back end promises of convolutions, beyond the conformance cases."""

import math
import sys
from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

from spikepod.spec import Layer, Model, Resources, Train
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.conformance import (
    Case,
    cases,
    find_fault,
    random_batch,
    random_case,
    random_weights,
)
from spikepod_engine.backends.cpu import CpuBackend, builds
from spikepod_engine.backends.cpu.settings import Tuning
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.backends.reference.connections import Synapses
from spikepod_engine.model.network import Network
from tests.engine.backends.test_cpu import run_script
from tests.engine.backends.test_cpu_conformance import random_tuning


def conv_cases(number, threads=None):
    drawn = (random_case(seed, Resources(threads=threads)) for seed in count())
    return islice((c for c in drawn if c.setup.graph.layers[0].connection.op == "conv"), number)


def test_conformance_draws_one_leak_for_all_channels_as_a_spec_does():
    leaks = set()
    for case in conv_cases(50):
        graph = case.setup.graph
        weights = random_weights(graph, np.random.default_rng(case.seed))
        for layer in graph.hidden:
            beta = weights[f"{layer.population.name}.beta"]
            if layer.connection.op == "conv" and len(beta) > 1:
                leaks.add(float(beta[0]) if np.ptp(beta) == 0 else "each its own")
    assert leaks > {0, 1, "each its own"}


@pytest.mark.parametrize("change_cost", [0, 1e9], ids=["from changes", "from senders"])
@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize(("side", "steps", "density"), [(4, 110, 0.2), (32, 2, 0.7)])
def test_long_and_busy_samples_agree_with_the_reference(
    side, steps, density, reset, change_cost, monkeypatch
):
    """A shared leak is folded into the tile now and then, and a long run is placed in parts."""
    conv = {"channels": 3, "kernel": 3, "padding": 1}
    layers = [Layer(conv=conv, reset=reset, dropout=0, pool=pool) for pool in ({"size": 2}, None)]
    shape = (2, side, side)
    network = Network(
        model=Model(layers=layers), inputs=math.prod(shape), shape=shape, classes=3, steps=steps
    )
    setup = Setup.of(network, Train(batch_size=2), Resources())
    tuning = replace(Tuning.choose(setup), change_cost=change_cost, dense_share=2)
    for seed, beta in enumerate([0.01, 0.5, 0.8, 1]):
        leaks = {f"layers.{i}.beta": np.full(3, beta, np.float32) for i in range(2)}
        monkeypatch.setattr(cases, "random_weights", lambda *a, x=leaks: random_weights(*a) | x)
        case = Case(setup, None if seed % 2 else 0.5, seed, density)
        assert find_fault(partial(CpuBackend, tuning=tuning), case) is None, seed


@pytest.mark.parametrize("change_cost", [0, 1e9], ids=["from changes", "from senders"])
@pytest.mark.parametrize(("sources", "channels", "kernel"), [(48, 32, 3), (32, 16, 5), (48, 65, 3)])
def test_stamps_too_large_for_the_registers_agree_with_the_reference(
    sources, channels, kernel, change_cost, monkeypatch
):
    """Their rows take turns, and a step's many changes are sorted by channel, in parts."""
    convs = [
        {"channels": sources, "kernel": 1},
        {"channels": channels, "kernel": kernel, "padding": kernel // 2},
    ]
    model = Model(layers=[Layer(conv=conv, dropout=0) for conv in convs])
    network = Network(model=model, inputs=364, shape=(2, 13, 14), classes=3, steps=3)
    setup = Setup.of(network, Train(batch_size=2, rate_penalty=0), Resources())
    leaks = {f"layers.{i}.beta": np.full(c["channels"], 0.8, "f4") for i, c in enumerate(convs)}
    monkeypatch.setattr(cases, "random_weights", lambda *a: random_weights(*a) | leaks)
    for name in builds.instruction_sets():
        tuning = replace(
            Tuning.choose(setup), instruction_set=name, change_cost=change_cost, dense_share=2
        )
        assert find_fault(partial(CpuBackend, tuning=tuning), Case(setup, 0.5, 0, 0.3)) is None


def test_the_same_seed_and_thread_count_give_the_same_bits():
    def train(case):
        rng, backend = np.random.default_rng(0), CpuBackend(case.setup)
        backend.load(random_weights(case.setup.graph, rng), {})
        for step in range(3):
            backend.step(random_batch(case, 7, rng), Training(0.5, step), lr=1e-3)
        return {name: tensor.tobytes() for name, tensor in backend.weights().items()}

    for case in conv_cases(6, threads=3):
        assert train(case) == train(case) == train(case)


def test_every_input_gets_the_gradient_that_the_reference_finds(monkeypatch):
    found, backward, largest = [], Synapses.backward, []
    monkeypatch.setattr(Synapses, "backward", lambda *a: found.append(backward(*a)) or found[-1])
    for case in conv_cases(20):
        rng, setup = np.random.default_rng(case.seed), case.setup
        weights, batch = random_weights(setup.graph, rng), random_batch(case, 2, rng)
        reference = ReferenceBackend(setup)
        backend = CpuBackend(setup, random_tuning(case.seed, builds.instruction_set()))
        for each in (reference, backend):
            each.load(weights, {})
        dvalues = rng.normal(size=reference.forward(batch, Training(None)).values.shape)
        if reference.margin < 3e-5:
            continue
        reference.backward(dvalues)
        dinput = np.zeros(found[-1].shape, np.float32)
        backend.forward(batch, Training(None), input_gradient=True)
        backend.backward(dvalues, dinput)
        largest.append(np.abs(found[-1]).max())
        np.testing.assert_allclose(dinput, found[-1], atol=1e-3 * largest[-1] + 1e-7)
    assert sum(size > 1e-4 for size in largest) > 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_largest_layer_takes_the_memory_of_its_spikes_as_planned(pytestconfig):
    script = """
import numpy as np
from spikepod.spec import Model, Train
from spikepod_engine.backends import Setup
from spikepod_engine.bench.workload import random_batch
from spikepod_engine.model.network import Network
model = Model(layers=[{"conv": {"channels": 64, "kernel": 1}, "pool": {"size": 32}, "beta": 0.1}])
network = Network(model=model, inputs=2**16, shape=(1, 256, 256), classes=2, steps=8)
train = Train(batch_size=2, target_rate=0.005)
setup = Setup.of(network, train, Resources(threads=2), usual_step=0.02 * 2**16)
batch, before = random_batch(network, 2, 0.02, seed=0), status("VmRSS")
backend = CpuBackend(setup)
backend.set_weights({"layers.0.weight": np.full((64, 1, 1, 1), 2, np.float32)})
assert backend.step(batch, Training(0.9), lr=0).fired == [64 * len(batch.channels)]
print(CpuBackend.host_memory(setup), status("VmHWM") - before)
"""
    planned, taken = map(int, run_script(pytestconfig, script).split())
    assert 0.7 < planned / taken < 3
    assert taken < 2 * 8 * 2**22  # a byte for each neuron and step
