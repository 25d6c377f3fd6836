"""Starting weights, scaled on real data so that no layer starts silent."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from spikepod.spec import Resources
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.connectivity import draw_senders
from spikepod_engine.model.graph import Graph, Layer, Param, Tensors
from spikepod_engine.model.neurons import Array

# Counted output neurons need enough spikes to tell the classes apart from the start.
READOUT_RATE = 0.1


def initial_weights(setup: Setup, seed: int, batch: Batch, given: Tensors) -> Tensors:
    """Every tensor of the graph: those `given`, and the others drawn and scaled on `batch`.

    The scaling always runs on the CPU, so a seed means the same weights on every back end.
    """
    graph, resources = setup.graph, Resources(threads=setup.resources.threads)
    weights, steps = draw_weights(graph, seed, given), int(batch.own_lengths.sum())

    def start(graph: Graph) -> CpuBackend:
        backend = CpuBackend(Setup(graph, batch.steps, resources=resources))
        backend.set_weights({name: weights[name] for name in graph.params if name in weights})
        return backend

    def firing_rate(backend: CpuBackend, changed: Tensors) -> float:
        backend.set_weights(changed)
        return backend.forward(batch).fired[-1] / (steps * backend.setup.graph.hidden_sizes[-1])

    def readout_rate(backend: CpuBackend, changed: Tensors) -> float:
        backend.set_weights(changed)
        counted = steps / len(batch) - graph.output.skip_steps
        return float(backend.forward(batch).values.mean()) / counted

    for index, layer in enumerate(graph.hidden):
        if (name := layer.connection.weight.name) not in given:
            measure = partial(firing_rate, start(graph.up_to(index)))
            scale_to_rate(weights, name, measure, setup.train.target_rate)
    if graph.output.spiking and (name := graph.readout.connection.weight.name) not in given:
        scale_to_rate(weights, name, partial(readout_rate, start(graph)), READOUT_RATE)
    return weights


def draw_weights(graph: Graph, seed: int, given: Tensors) -> Tensors:
    """Unscaled tensors. Each has its own random stream, so giving one changes no other."""
    return {
        param.name: given[param.name]
        if param.name in given
        else _draw(layer, param, np.random.default_rng([seed, *param.name.encode()]))
        for layer in graph.layers
        for param in layer.params
    }


def _draw(layer: Layer, param: Param, rng: np.random.Generator) -> Array:
    loop, neuron = layer.recurrence, layer.population.neuron
    for connection in layer.connections:
        if param == connection.list_senders:
            return draw_senders(connection, rng)
    if param.dynamics:
        value = param.dynamics.draw(rng, param.size)
    elif param.role == "delay":
        value = rng.uniform(0, param.longest, param.shape)
    elif param.role == "bias":
        value = np.zeros(param.shape)
    elif param is layer.connection.weight:
        value = (2 * rng.random(param.shape, np.float32) - 1) / math.sqrt(layer.connection.fan_in)
    elif loop and loop.op == "dense":
        q, r = np.linalg.qr(rng.standard_normal(param.shape))
        value = q * np.sign(r.diagonal()) * neuron.recurrent_gain * neuron.threshold
    elif loop and loop.op == "list":  # each row is as long as an orthogonal matrix's
        spread = neuron.recurrent_gain * neuron.threshold / math.sqrt(loop.fan_in)
        value = rng.standard_normal(param.shape, np.float32) * np.float32(spread)
    else:  # a neuron's weight on itself
        value = np.zeros(param.shape)
    return np.ascontiguousarray(value, np.float32)


def scale_to_rate(
    weights: Tensors,
    name: str,
    measure: Callable[[Tensors], float],
    target: float,
    tolerance: float = 0.1,
) -> None:
    """Scale `weights[name]` until `measure` of it is near `target`, or as near as it gets."""
    base = weights[name]
    for candidate in (base, np.abs(base)):  # the few neurons of a tiny layer may all be inhibited
        tried: dict[float, float] = {}
        low, high, log_scale = -math.inf, math.inf, 0.0
        for _ in range(16):
            weights[name] = candidate * np.float32(math.exp(log_scale))
            rate = tried[log_scale] = measure({name: weights[name]})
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
