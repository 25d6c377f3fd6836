"""Spikes and gradients against snnTorch's neurons, and learned dynamics against plain autograd."""

import numpy as np
import pytest

from spikepod.spec import Readout, Surrogate
from spikepod_engine.backends import Training, backend_class
from spikepod_engine.backends.conformance import random_weights
from spikepod_engine.data.batch import Batch
from tests.engine.recipes import one_layer

pytestmark = pytest.mark.slow
SAMPLES, STEPS, INPUTS, SIZE, THRESHOLD = 3, 25, 9, 70, 0.8


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "reference"])
def compare(request, torch):
    """Takes one SGD step here and in PyTorch. `neurons(p, currents)` gives PyTorch's spikes."""

    def run(layer, neurons, surrogate):
        layer = {"size": SIZE, "threshold": THRESHOLD} | layer
        readout = Readout(beta=0, reduce="mean")
        setup = one_layer(layer, inputs=INPUTS, steps=STEPS, readout=readout, surrogate=surrogate)
        rng = np.random.default_rng(5)
        weights = random_weights(setup.graph, rng)
        x, labels = (rng.random((SAMPLES, STEPS, INPUTS)) < 0.3) * 1.0, np.arange(SAMPLES) % 2
        w = {
            k: torch.tensor(v, dtype=torch.float64, requires_grad=True) for k, v in weights.items()
        }
        p = {k.removeprefix("layers.0."): v for k, v in w.items()}
        spikes = neurons(p, torch.tensor(x) @ p["weight"].T + p["bias"])
        logits = (spikes @ w["readout.weight"].T + w["readout.bias"]).mean(1)
        torch.nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()

        backend, batch = backend_class(request.param)(setup), Batch.from_dense(x, labels)
        backend.load(weights, {})
        assert 0.02 < spikes.mean() < 0.6
        assert np.array_equal(backend.forward(batch, raster=True).raster[0], spikes.detach() > 0.5)
        backend.step(batch, Training(None), lr=1)
        for name, info in setup.graph.params.items():
            if info.trained:
                change = (
                    _stepped(weights[name], w[name].grad.numpy(), info.dynamics) - weights[name]
                )
                slack = 1e-3 * np.abs(change).max() + 2e-7 * np.abs(weights[name]).max()
                assert np.abs(change).max() > 10 * slack, name
                assert backend.weights()[name] - weights[name] == pytest.approx(
                    change, abs=slack
                ), name

    return run


def _stepped(x, gradient, dynamics):
    x = x.astype(float)
    if dynamics is None:
        return x - gradient
    if dynamics.kind == "gain":
        return (x - dynamics.high**2 * gradient).clip(dynamics.low, dynamics.high)
    logit = np.log(x / (1 - x)) - x * (1 - x) * gradient
    return (1 / (1 + np.exp(-logit))).clip(dynamics.low, dynamics.high)


@pytest.mark.parametrize("surrogate", ["fast_sigmoid", "atan"])
@pytest.mark.parametrize(
    ("cell", "neuron", "recurrent", "reset"),
    [
        ("Leaky", "lif", "none", "zero"),
        ("Leaky", "lif", "none", "subtract"),
        ("Synaptic", "cuba", "none", "subtract"),
        ("RLeaky", "lif", "full", "subtract"),
        ("RLeaky", "lif", "self", "subtract"),
        ("RSynaptic", "cuba", "full", "subtract"),
        ("RSynaptic", "cuba", "self", "subtract"),
    ],
)
def test_snntorch_gives_the_same_spikes_and_gradients(
    compare, torch, cell, neuron, recurrent, reset, surrogate
):
    snntorch = pytest.importorskip("snntorch")

    def neurons(p, currents):
        settings = {key: p[key].detach() for key in ("alpha", "beta") if key in p}
        if recurrent != "none":
            settings |= {"linear_features": SIZE} if recurrent == "full" else {"all_to_all": False}
        spike = getattr(pytest.importorskip("snntorch.surrogate"), surrogate)(4)
        module = getattr(snntorch, cell)(
            threshold=THRESHOLD, reset_mechanism=reset, spike_grad=spike, **settings
        ).double()
        if recurrent != "none":
            del module.recurrent
            r = p["recurrent"]
            module.recurrent = lambda s: s.double() @ r.T if r.ndim == 2 else s * r
        s = torch.zeros_like(currents[:, 0])
        state, spikes = [s] * (1 + (neuron == "cuba")), []
        for current in currents.unbind(1):
            s, *state = module(current, *([] if recurrent == "none" else [s]), *state)
            spikes.append(s.double())
        return torch.stack(spikes, 1)

    layer = {"neuron": neuron, "recurrent": recurrent, "reset": reset}
    compare(layer, neurons, Surrogate(kind=surrogate, slope=4))


@pytest.mark.parametrize("recurrent", ["none", "full"])
@pytest.mark.parametrize(
    ("neuron", "reset"),
    [
        ("lif", "zero"),
        ("lif", "subtract"),
        ("cuba", "zero"),
        ("cuba", "subtract"),
        ("adlif", "zero"),
    ],
)
def test_autograd_gives_the_same_steps_for_the_dynamics(compare, torch, neuron, reset, recurrent):
    def spike(v):
        smooth = (v - THRESHOLD) / (4 * (v - THRESHOLD).abs() + 1)  # its slope is the fast sigmoid
        return (v > THRESHOLD) + (smooth - smooth.detach())

    def neurons(p, currents):
        s = v = i = w = torch.zeros_like(currents[:, 0])
        spikes = []
        for current in currents.unbind(1):
            current = current + s @ p["recurrent"].T if recurrent == "full" else current
            i = p["alpha"] * i + current if neuron == "cuba" else current
            if neuron == "adlif":
                v = p["beta"] * v * (1 - s.detach()) + (1 - p["beta"]) * (i - w)
            elif reset == "zero":
                v = p["beta"] * v * (1 - s.detach()) + i
            else:
                v = p["beta"] * v + i - THRESHOLD * s.detach()
            spikes.append(s := spike(v))
            if neuron == "adlif":
                w = p["rho"] * w + (1 - p["rho"]) * (p["a"] * v * (1 - s.detach()) + p["b"] * s)
        return torch.stack(spikes, 1)

    layer = {"neuron": neuron, "reset": reset, "recurrent": recurrent, "learn_dynamics": True}
    compare(layer, neurons, Surrogate(slope=4))
