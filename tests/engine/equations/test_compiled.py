"""Compiled neurons against the reference, which finds its derivative another way."""

from functools import partial

import numpy as np
import pytest

from spikepod.equations import parse
from spikepod.spec.neurons import Neuron
from spikepod.spec.shipped import SHIPPED
from spikepod_engine.backends.base import rest_state
from spikepod_engine.backends.conformance import find_fault
from spikepod_engine.backends.cpu import CpuBackend, builds
from spikepod_engine.equations.source import generate, header
from tests.engine.backends.test_cpu_conformance import random_tuning
from tests.engine.recipes import one_layer, one_sample, weights_of
from tests.harness.equations import equation_case, random_neuron

slow = pytest.mark.slow


def faults(neuron, instruction_set, seeds):
    found = {}
    for seed in seeds:
        create = partial(CpuBackend, tuning=random_tuning(seed, instruction_set))
        case = equation_case(seed, CpuBackend.supports, neuron, largest=(24, 80)[seed % 2])
        if fault := find_fault(create, case):
            found[seed] = fault[:200]
    return found


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 9))])
def test_random_equations_agree_with_the_reference(seed):
    usable = builds.instruction_sets()
    cases = range(4 * seed, 4 * seed + 4)
    assert faults(random_neuron(seed), usable[seed % len(usable)], cases) == {}


@slow
@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_neurons_agree_with_the_reference(name):
    assert faults(SHIPPED[name], builds.instruction_set(), range(4)) == {}


def test_each_function_is_numpys_over_a_wide_range():
    x = np.float32([0, 1e-20, 1e-3, 0.17, 0.18, 0.5, 1, 1.57, 3, 20, 87, 500, 9000])
    x = np.concatenate([x, -x])
    wanted = {
        "exp(min(I, 87))": np.exp(np.minimum(x, 87, dtype=float)),
        "log(abs(I) + 1e-30)": np.log(np.abs(x, dtype=float) + 1e-30),
        "tanh(I)": np.tanh(x, dtype=float),
        "sigmoid(I)": (1 + np.tanh(x / 2, dtype=float)) / 2,
        "sin(I)": np.sin(x, dtype=float),
        "cos(I)": np.cos(x, dtype=float),
        "abs(I) ** 0.3": np.abs(x, dtype=float) ** 0.3,
    }
    states = ["v", *(f"y{k}" for k in range(len(wanted)))]
    update = [f"{state} = {text}" for state, text in zip(states, ["I", *wanted], strict=True)]
    neurons = {"mine": Neuron(states=states, update=update)}
    setup = one_layer({"size": len(x), "neuron": "mine"}, neurons=neurons)
    with CpuBackend(setup) as backend:
        backend.load(weights_of(setup, bias=x), {})
        ended = backend.forward(one_sample(0), state=rest_state(setup.graph, 1)).state
    for got, (text, want) in zip(ended["layers.0.state"][0, 1:], wanted.items(), strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-6, atol=3e-7, err_msg=text)


@pytest.mark.parametrize(
    ("update", "kept", "kept_to_learn"),
    [
        (["w = 0.5 * w + s", "v = k * v + I - w"], [], ["v"]),
        (["w = w + I", "v = v * (1 - s) + k * w"], ["v"], ["v", "w"]),
        (["w = w + I", "v = tanh(k * v + w)"], ["v"], ["v"]),
        (["w = w + 1", "v = v + k + abs(I)"], ["I"], ["I"]),
        (["w = 0", "v = k * v + (1 - k) * I"], [], ["v"]),
        (["w = 0", "v = k * v + (0.5 - k) * I"], [], ["v", "I"]),
    ],
)
def test_the_history_has_only_what_the_backward_step_reads(update, kept, kept_to_learn):
    source = generate(parse(["v", "w"], {"k": (0, 0.9)}, update))
    assert ["vwI"[k] for k in source.kept] == kept
    assert ["vwI"[k] for k in source.kept_to_learn] == kept_to_learn


def test_no_name_of_a_spec_reaches_the_source():
    def source(v, k, t):
        equations = parse([v], {k: (0, 1)}, [f"{t} = {k} * {v}", f"{v} = {t} + I"], v)
        return header({"written": equations})

    assert source("abort", "system", "return") == source("v", "k", "t")
