"""`density` and `fan_in`: which synapses a layer keeps.

In a pruned matrix, a weight of zero is an absent synapse, and the optimiser leaves it at zero. So
the weights are their own mask, and neither a checkpoint nor a weights file needs another.
"""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from spikepod import spec
from spikepod_engine.model.graph import Connection, Graph, Layer, Param, Pruning, Tensors
from spikepod_engine.model.neurons import Array


def with_connectivity(layer: Layer, settings: spec.Layer) -> Layer:
    """The layer under the `density` and `fan_in` of its settings."""
    if not (settings.density or settings.fan_in):
        return layer
    forward, loop = _shares_of_fan_in(layer, settings.fan_in)
    recurrence = layer.recurrence
    if recurrence and recurrence.op == "dense":
        recurrence = _pruned(recurrence, settings.density, loop)
    connection = _pruned(layer.connection, settings.density, forward)
    return replace(layer, connection=connection, recurrence=recurrence)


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
        weight.name: (int(np.count_nonzero(weights[weight.name])), weight.size)
        for connection in graph.connections
        if (weight := connection.weight).pruning
    }
