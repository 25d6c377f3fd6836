"""Starting weights, scaled on real data so that no layer starts silent."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from spikepod.spec import Readout, Resources
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network, TensorInfo, Tensors
from spikepod_engine.model.neurons import Array, neuron_of
from spikepod_engine.model.weights import read_starting_weights

# Counted output neurons need enough spikes to tell the classes apart from the start.
READOUT_RATE = 0.1


def given_weights(setup: Setup) -> Tensors:
    """The tensors that `train.init` supplies."""
    return read_starting_weights(Path(setup.train.init), setup.network) if setup.train.init else {}


def initial_weights(setup: Setup, seed: int, batch: Batch, given: Tensors) -> Tensors:
    """Every tensor of the network: those `given`, and the others drawn and scaled on `batch`.

    The scaling always runs on the CPU, so a seed means the same weights on every back end.
    """
    network = setup.network
    weights = draw_weights(network, seed, given)
    for index in range(len(network.model.layers)):
        if (name := f"layers.{index}.weight") not in given:
            rate = _layer_rate(network, index, batch, setup.resources.threads)
            scale_to_rate(weights, name, rate, setup.train.target_rate)
    if network.model.readout.kind == "spike_count" and "readout.weight" not in given:
        rate = _readout_rate(network, batch, setup.resources.threads)
        scale_to_rate(weights, "readout.weight", rate, READOUT_RATE)
    return weights


def draw_weights(network: Network, seed: int, given: Tensors) -> Tensors:
    """Unscaled tensors. Each has its own random stream, so giving one changes no other."""
    return {
        name: given[name]
        if name in given
        else _draw(network, name, info, np.random.default_rng([seed, *name.encode()]))
        for name, info in network.tensors().items()
    }


def _draw(network: Network, name: str, info: TensorInfo, rng: np.random.Generator) -> Array:
    if info.dynamics:
        value = info.dynamics.draw(rng, info.shape[0])
    elif len(info.shape) == 1:
        value = np.zeros(info.shape)
    elif name.endswith(".recurrent"):
        layer = network.model.layers[int(name.split(".")[1])]
        q, r = np.linalg.qr(rng.standard_normal(info.shape))
        value = q * np.sign(r.diagonal()) * neuron_of(layer).recurrent_gain * layer.threshold
    else:
        value = (2 * rng.random(info.shape, np.float32) - 1) / math.sqrt(info.shape[1])
    return np.ascontiguousarray(value, np.float32)


def scale_to_rate(
    weights: Tensors,
    name: str,
    measure: Callable[[Tensors], float],
    target: float,
    tolerance: float = 0.1,
) -> None:
    """Scale `weights[name]` until `measure(weights)` is near `target`, or as near as it gets."""
    base = weights[name]
    for candidate in (base, np.abs(base)):  # the few neurons of a tiny layer may all be inhibited
        tried: dict[float, float] = {}
        low, high, log_scale = -math.inf, math.inf, 0.0
        for _ in range(16):
            weights[name] = candidate * np.float32(math.exp(log_scale))
            rate = tried[log_scale] = measure(weights)
            if abs(rate / target - 1) <= tolerance:
                return
            low, high = (log_scale, high) if rate < target else (low, log_scale)
            # Near the target, the rate grows about as the square of the scale.
            guess = log_scale + min(1, math.log(target / max(rate, 1e-9)) / 2)
            log_scale = guess if low < guess < high else (low + high) / 2
        if any(tried.values()):
            best = min(tried, key=lambda s: (round(abs(tried[s] / target - 1), 1), abs(s)))
            weights[name] = candidate * np.float32(math.exp(best))
            return
    weights[name] = base


def _layer_rate(
    network: Network, index: int, batch: Batch, threads: int | None
) -> Callable[[Tensors], float]:
    """Measures a layer's firing rate, running only the layers up to it."""
    layers = network.model.layers[: index + 1]
    model = network.model.model_copy(update={"layers": layers, "readout": Readout()})
    lower = network.model_copy(update={"model": model})
    backend = CpuBackend(Setup(lower, resources=Resources(threads=threads)))
    tensors = lower.tensors()
    readout = {n: np.zeros(x.shape, np.float32) for n, x in tensors.items() if "readout" in n}

    def measure(weights: Tensors) -> float:
        backend.load({name: weights[name] for name in tensors} | readout, {})
        return backend.forward(batch).fired[index] / (len(batch) * network.steps * layers[-1].size)

    return measure


def _readout_rate(
    network: Network, batch: Batch, threads: int | None
) -> Callable[[Tensors], float]:
    backend = CpuBackend(Setup(network, resources=Resources(threads=threads)))

    def measure(weights: Tensors) -> float:
        backend.load(weights, {})
        return float(backend.forward(batch).logits.mean()) / network.counted_steps

    return measure
