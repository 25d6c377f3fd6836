"""Between the engine's arrays and the op's tensors, which have a row for each tile or hub."""

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod_engine.backends.base import Training
from spikepod_engine.backends.ipu import affine
from spikepod_engine.backends.ipu.stages import HEADER, PlacedLayer, Stage
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array, Written

Floats = NDArray[np.float32]


def _padded(layer: PlacedLayer, rows: Array) -> Floats:
    """(rows, size) as (tiles, rows, width), with zeros for the neurons that the last tile lacks."""
    full = np.zeros((len(rows), layer.tiles * layer.width), np.float32)
    full[:, : layer.size] = rows
    return full.reshape(len(rows), layer.tiles, layer.width).swapaxes(0, 1)


def by_neuron(layer: PlacedLayer, blocks: Array) -> Array:
    """A tensor with a row for each tile, as (rows of the tile's block, size)."""
    rows = blocks.reshape(layer.tiles, -1, layer.width).swapaxes(0, 1)
    return rows.reshape(len(rows), -1)[:, : layer.size]


def pack_parameters(layer: PlacedLayer, tensors: dict[str, Array], prefix: str = "") -> Floats:
    """All that a layer trains as one tensor. `prefix` picks one of Adam's moments instead."""
    columns = [tensors[prefix + param.name].reshape(layer.size, -1) for param in layer.trained]
    return _padded(layer, np.hstack(columns).T).reshape(layer.tiles, -1)


def unpack_parameters(layer: PlacedLayer, blocks: Array, prefix: str = "") -> Tensors:
    """The reverse of `pack_parameters`."""
    rows, end, tensors = by_neuron(layer, blocks), 0, {}
    for param in layer.trained:
        start, end = end, end + param.size // layer.size
        tensors[prefix + param.name] = rows[start:end].T.reshape(param.shape).copy()
    return tensors


def pack_dynamics(layer: PlacedLayer, weights: dict[str, Array], steps: int) -> Floats:
    """Each neuron's decays and gains, or its coefficients, side by side."""
    rows = [weights[param.name] for param in layer.population.dynamics]
    if isinstance(neuron := layer.population.neuron, Written):
        affine.check_stable(neuron, rows, layer.index, steps)
        rows = list(affine.coefficients(neuron, rows, layer.size))
    rows = rows or [np.full(layer.size, p.value) for p in layer.population.neuron.parameters]
    return _padded(layer, np.array(rows)).swapaxes(1, 2).reshape(layer.tiles, -1)


def pack_batch(stage: Stage, batch: Batch) -> Floats:
    """The first stage's lists. A short batch is filled up with empty samples."""
    slots, (samples, _) = stage.layers[0].heard.slots, stage.input_shape
    counts = np.diff(batch.offsets)
    if counts.max() > slots:
        raise InputError(f"a step has {counts.max()} active inputs, and the list {slots} slots")
    rows = np.repeat(np.arange(len(counts)), counts)
    order = np.lexsort((batch.channels, rows))  # the kernels search a list by index
    columns = HEADER + np.arange(len(rows)) - batch.offsets[rows]
    lists = np.zeros((samples * batch.steps, HEADER + 2 * slots), np.float32)
    lists[: len(counts), :HEADER] = counts[:, None]
    lists[rows, columns] = batch.channels[order]
    lists[rows, columns + slots] = 1 if batch.values is None else batch.values[order]
    return lists.reshape(samples, -1)


def pack_controls(samples: int, training: Training | None) -> dict[str, Array]:
    """What changes from batch to batch, and so cannot be compiled in."""
    grad_threshold, seed = (training.grad_threshold, training.seed) if training else (1, 0)
    return {
        "near": np.array([[-1e30 if grad_threshold is None else grad_threshold]], np.float32),
        "draws": np.array([[seed, samples]], np.uint32).view(np.int32),
    }


def pack_trace(readout: PlacedLayer, trace: Array, batch_size: int) -> Floats:
    """(samples, steps, units) in the layout of the readout's record."""
    samples, steps, units = trace.shape
    full = np.zeros((steps, batch_size, units), np.float32)
    full[:, :samples] = trace.swapaxes(0, 1)
    return _padded(readout, full.reshape(-1, units)).reshape(readout.tiles, -1)


def unpack_history(layer: PlacedLayer, blocks: Array, steps: int, samples: int) -> Array:
    """A layer's membranes or the readout's trace, as (samples, steps, size)."""
    return by_neuron(layer, blocks).reshape(steps, -1, layer.size).swapaxes(0, 1)[:samples]
