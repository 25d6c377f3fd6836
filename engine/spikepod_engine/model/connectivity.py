"""`density` and `fan_in`: which synapses a layer keeps.

In a pruned matrix, a weight of zero is an absent synapse, and the optimiser leaves it at zero. So
the weights are their own mask, and neither a checkpoint nor a weights file needs another.

A list of synapses is never dense. It draws each neuron's senders at the start, and keeps them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from spikepod import spec
from spikepod_engine.model.graph import Connection, Graph, Layer, Param, Pruning, Tensors
from spikepod_engine.model.neurons import Array

# `storage: auto` lists a layer whose matrices would have more entries than this, if it keeps at
# most this share of them. Weights files depend on both, so they must never change.
_LARGE, _VERY_SPARSE = 2**20, Fraction(1, 20)


def with_connectivity(layer: Layer, settings: spec.Layer) -> Layer:
    """The layer under the `density` and `fan_in` of its settings."""
    if not (settings.density or settings.fan_in):
        return layer
    pruned = _with_each(layer, settings, _pruned)
    listed = settings.storage == "list" or (settings.storage == "auto" and _suits_a_list(pruned))
    return _with_each(layer, settings, _listed) if listed else pruned


def _with_each(
    layer: Layer,
    settings: spec.Layer,
    limited: Callable[[Connection, float | None, int | None], Connection],
) -> Layer:
    forward, loop = _shares_of_fan_in(layer, settings.fan_in)
    recurrence = layer.recurrence
    if recurrence and recurrence.op == "dense":
        recurrence = limited(recurrence, settings.density, loop)
    connection = limited(layer.connection, settings.density, forward)
    return replace(layer, connection=connection, recurrence=recurrence)


def _suits_a_list(pruned: Layer) -> bool:
    if any(each.op == "conv" or each.delay for each in pruned.connections):
        return False
    weights = [each.weight for each in pruned.connections if each.weight.pruning]
    entries = sum(weight.size for weight in weights)
    return entries > _LARGE and sum(map(most_synapses, weights)) <= _VERY_SPARSE * entries


def _shares_of_fan_in(layer: Layer, fan_in: int | None) -> tuple[int | None, int | None]:
    """W's and R's. Each has half, and takes what the other has no senders for."""
    if not (fan_in and layer.recurrence):
        return fan_in, None
    loop = min(layer.recurrence.fan_in, max(fan_in // 2, fan_in - layer.connection.fan_in))
    return fan_in - loop, loop


def _pruned(connection: Connection, density: float | None, fan_in: int | None) -> Connection:
    weight = connection.weight
    total = None if density is None else _share(density, weight.size)
    return replace(connection, weight=replace(weight, pruning=Pruning(total, fan_in)))


def _listed(connection: Connection, density: float | None, fan_in: int | None) -> Connection:
    neurons, senders = connection.weight.shape
    inputs = min(_share(density or 1, senders), fan_in or senders)
    weight = replace(connection.weight, shape=(neurons, inputs))
    return replace(connection, op="list", weight=weight, source_shape=(senders,))


def draw_senders(connection: Connection, rng: np.random.Generator) -> NDArray[np.int32]:
    """For each neuron of a list, one from each of k equal arcs around the ring of senders.

    The arcs are turned by a random amount, so every sender is as likely, and none comes twice.
    """
    (neurons, inputs), senders = connection.weight.shape, connection.senders
    arcs = np.arange(inputs + 1) * senders // inputs
    drawn = rng.integers(arcs[:-1], arcs[1:], (neurons, inputs), np.int32)
    drawn += rng.integers(senders, size=(neurons, 1), dtype=np.int32)
    drawn %= senders
    drawn.sort()
    return drawn


def entries_if_dense(connection: Connection) -> int:
    """The weights that it would have, were it not a list."""
    weight = connection.weight
    return weight.shape[0] * connection.senders if connection.op == "list" else weight.size


def _share(density: float, count: int) -> int:
    return max(1, math.floor(Fraction(str(density)) * count))


def most_synapses(param: Param) -> int:
    """The weights of a tensor that may be other than zero, once training is done."""
    pruning = param.pruning or Pruning(None, None)
    return min(
        param.size, pruning.total or param.size, (pruning.fan_in or param.size) * param.shape[0]
    )


def prune(param: Param, weight: Array, excess: float = 0) -> Array:
    """The weights without their smallest. That share of those that must go is still kept."""
    assert param.pruning
    rows = weight.reshape(len(weight), -1)
    if param.pruning.fan_in:
        rows = _largest(rows, param.pruning.fan_in, excess)
    if param.pruning.total:
        rows = _largest(rows.reshape(1, -1), param.pruning.total, excess)
    return rows.reshape(weight.shape)


def _largest(rows: Array, count: int, excess: float) -> Array:
    """Each row with zeros in place of all but its largest. Of equals, the first are kept."""
    width = rows.shape[1]
    count += int(excess * (width - count))
    if count >= width:
        return rows
    sizes = np.abs(rows)
    least = np.partition(sizes, width - count, axis=1)[:, width - count, None]
    kept, equal = ~(sizes <= least), sizes == least  # NaN stays, for the trainer to report
    room = count - np.count_nonzero(kept, axis=1, keepdims=True)
    return np.where(kept | (equal & (equal.cumsum(1) <= room)), rows, 0)


def count_synapses(graph: Graph, weights: Tensors) -> dict[str, tuple[int, int]]:
    """For each sparse connection, its weights that are not zero, and those of a dense one."""
    return {
        weight.name: (int(np.count_nonzero(weights[weight.name])), entries_if_dense(connection))
        for connection in graph.connections
        if (weight := connection.weight).pruning or connection.op == "list"
    }
