"""From a master weight to the working copy that products read. The gradient passes straight back.

`kernels/cpu/runtime/working_copy.hpp` keeps such a copy on the device, and so does
`kernels/cuda/optimizer.cu` for float16.
"""

import numpy as np

from spikepod_engine.model.graph import Graph, Param, Tensors
from spikepod_engine.model.neurons import Array

FIXED_BITS = 10  # so that the kernels can sum 64 weights in 16 bits


def working_copy(graph: Graph, weights: Tensors) -> dict[str, Array]:
    """The values that the graph computes with, as float64."""
    return {
        name: _transform(param, weights[name]).astype(np.float64)
        for name, param in graph.params.items()
    }


def _transform(param: Param, master: Array) -> Array:
    if param.bits:
        return rounded(master, param.bits)
    match param.transform:
        case None:
            return master
        case "float16":
            return master.astype(np.float16)
        case "fixed16":
            return rounded(master, FIXED_BITS)
        case "bfloat16":
            return bfloat16(master)


def bfloat16(values: Array) -> Array:
    """The nearest float32s with 8 significant bits. Halves go away from zero."""
    return ((values.astype(np.float32).view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def twinned(values: Array) -> Array:
    """Rounded to 8 significant bits, with two neurons of the last axis to a 32-bit word.

    Of each 32, neurons 0 to 15 become `bfloat16`. Neuron i + 16 becomes the nearest float32 whose
    low 16 bits are those of neuron i, and so needs no widening to be read. Zeros stay.
    """
    exact = values.astype(np.float32) + 0  # the sum makes −0 into 0
    own = bfloat16(exact)
    highs = np.flatnonzero(np.arange(values.shape[-1]) % 32 >= 16)
    low = own[..., highs - 16].view(np.uint32) >> 16
    words = (exact[..., highs].view(np.uint32) + 0x8000 - low) & 0xFFFF0000 | low
    is_zero = np.abs(exact[..., highs]) < np.finfo(np.float32).tiny
    own[..., highs] = np.where(is_zero, 0, words.view(np.float32))
    return own


def largest_integer(bits: int) -> int:
    """Rounded weights are whole multiples of a scale, from minus this to this."""
    return (1 << bits - 1) - 1


def scales(weights: Array, bits: int) -> Array:
    """For each neuron or channel, the step that makes its largest weight the largest integer."""
    largest = np.abs(weights, dtype=np.float32).reshape(len(weights), -1).max(1)
    return np.asarray(np.maximum(largest / largest_integer(bits), np.finfo(np.float32).tiny))


def rounded(weights: Array, bits: int) -> Array:
    """The nearest multiples of the `scales`, ties to even. Rounding these again changes nothing.

    Each operation is in float32, as in the kernels, so that both find the same bits.
    """
    scale = scales(weights, bits).reshape(-1, *[1] * (weights.ndim - 1))
    integers = np.rint(weights.astype(np.float32) / scale) + 0  # the sum makes −0 into 0
    return np.asarray(integers * scale)
