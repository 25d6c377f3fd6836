"""The kernels and the Python that drives them, against the reference, through the host launcher."""

import threading
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from spikepod.errors import SpikepodError
from spikepod.spec import Layer, Model, Readout, Train
from spikepod_engine.backends import Setup, Training, probe
from spikepod_engine.backends.conformance import (
    Case,
    find_fault,
    random_batch,
    random_weights,
)
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.model.network import Network
from tests.engine.recipes import one_layer, one_sample, weights_of
from tests.harness.cuda_cases import CROSSOVERS, LARGE, case_of, drawn
from tests.harness.equations import RUNAWAY, equation_case
from tests.harness.replicas import replicas_of

slow = pytest.mark.slow


@pytest.fixture(params=CROSSOVERS)
def _each_product(request, monkeypatch):
    monkeypatch.setattr(CudaBackend, "crossover", CROSSOVERS[request.param])


@pytest.mark.usefixtures("_each_product")
@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=slow) for seed in range(6, 60))]
)
def test_random_case(gpu, monkeypatch, seed):
    monkeypatch.setattr(gpu, "falling", seed % 2 == 1)
    assert find_fault(CudaBackend, drawn(seed)) is None


@slow
@pytest.mark.usefixtures("_each_product")
@pytest.mark.parametrize("falling", [False, True], ids=["rising", "falling"])
@pytest.mark.parametrize("name", LARGE)
def test_large_case(gpu, monkeypatch, name, falling):
    monkeypatch.setattr(gpu, "falling", falling)
    assert find_fault(CudaBackend, LARGE[name]) is None


@slow
@pytest.mark.parametrize("seed", range(3))
def test_random_equations(gpu, seed):
    assert find_fault(CudaBackend, equation_case(seed, CudaBackend.supports, largest=70)) is None


@slow
def test_a_neuron_that_blows_up_names_its_layer_and_step(gpu):
    setup = one_layer({"size": 3, "neuron": "mine"}, steps=40, neurons={"mine": RUNAWAY})
    with CudaBackend(setup) as backend:
        backend.load(weights_of(setup), {})
        backend.forward(one_sample(*[0] * 31))
        with pytest.raises(SpikepodError, match=r"model\.layers\.0 blew up: by step 31 "):
            backend.forward(one_sample(*[0] * 40))


def test_the_start_up_check_tries_both_kinds_of_product(gpu):
    assert probe("cuda", None, None) == 1
    assert {"gather", "listed_gradient", "gemm"} <= {name for name, _ in gpu.calls}


def test_the_order_of_threads_changes_no_bit(gpu, monkeypatch):
    case = case_of(Layer(size=100, recurrent="full", dropout=0.2), Layer(size=70), cap=0.3)
    rng = np.random.default_rng(0)
    weights, batch = random_weights(case.setup.graph, rng), random_batch(case, 2, rng)
    results = []
    for falling in (False, True):
        monkeypatch.setattr(gpu, "falling", falling)
        with CudaBackend(case.setup) as backend:
            backend.load(weights, {})
            backend.step(batch, Training(0.5, seed=1), 0.1)
            results.append(backend.moments())
    np.testing.assert_equal(*results)
    assert results[0]["m.layers.0.recurrent"].any()


def test_an_update_rounds_to_float16_as_numpy_does(gpu):
    """With lr 0 a step changes nothing, but its rounding replaces the one made at `load`."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)[::97]
    ties = (halves + np.nextafter(halves.astype(np.float16), np.float16(np.inf))) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, np.float32(0)), [65519, 65520]])
    values = np.concatenate([values, -values]).astype(np.float32)
    model = Model(layers=[Layer(size=1)], readout=Readout(reduce="last"))
    network = Network(model=model, inputs=1, classes=len(values), steps=1, precision="float16")
    case = Case(Setup.of(network, Train(batch_size=1, optimizer="sgd")), None, 0, input_density=0)
    weights = {name: np.zeros(x.shape, np.float32) for name, x in case.setup.graph.params.items()}
    weights["readout.weight"][:, 0] = values
    batch = random_batch(case, 1, np.random.default_rng(0))
    with CudaBackend(case.setup) as backend:
        backend.load(weights, {})
        backend.step(batch, Training(1), 0)
        (working,) = backend._passes._readout.projection._weight[:1].get()
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(working[: len(values)], values.astype(np.float16))


@slow
@pytest.mark.parametrize("seed", range(4))
def test_replicas(gpu, seed):
    """Gloo sums the gradients here, since the host launcher's arrays are not on a GPU."""
    pytest.importorskip("torch")
    assert find_fault(partial(replicas_of, InTurn, 2 + seed % 2), drawn(seed)) is None


class InTurn(CudaBackend):
    """The host launcher runs one kernel at a time."""

    turn = threading.RLock()

    def _explaining_errors(self):
        stack = ExitStack()
        stack.enter_context(self.turn)
        stack.enter_context(super()._explaining_errors())
        return stack

    def change_gradient(self, change):
        def let_others_in(gradient):
            self.turn.release()
            try:
                change(gradient)
            finally:
                self.turn.acquire()

        super().change_gradient(let_others_in)
