"""From a master weight to the working copy that products read. The gradient passes straight back.

`kernels/cpu/runtime/tensor.hpp` and `kernels/cuda/optimizer.cu` keep such a copy on the device.
"""

import numpy as np

from spikepod_engine.model.graph import Graph, Param, Tensors
from spikepod_engine.model.neurons import Array


def working_copy(graph: Graph, weights: Tensors) -> dict[str, Array]:
    """The values that the graph computes with, as float64."""
    return {
        name: _transform(param, weights[name]).astype(np.float64)
        for name, param in graph.params.items()
    }


def _transform(param: Param, master: Array) -> Array:
    match param.transform:
        case None:
            return master
        case "float16":
            return master.astype(np.float16)
