"""How tensors and a batch's steps lie in the device's arrays."""

import math

import numpy as np

from spikepod_engine.backends.cuda.device import DeviceArray, pitch
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Graph, Layer, Param, Tensors
from spikepod_engine.model.neurons import Array


def recurrent(layer: Layer, op: str) -> Param | None:
    """The weights from a layer to itself, if they are of that kind."""
    return layer.recurrence.weight if layer.recurrence and layer.recurrence.op == op else None


class Layout:
    """Where each tensor lies in one padded array: the vectors, then the matrices as [from, to].

    A layer's vectors are its bias, its `self` recurrence and its neuron's parameters. The first
    two have a place even where the layer lacks them.
    """

    def __init__(self, graph: Graph) -> None:
        self.first_vector: dict[str, int] = {}  # of each population
        self.vectors: list[Param] = []
        self._params, self._starts = graph.params, dict[str, int]()
        self.floats = 0
        for layer in graph.layers:
            population = layer.population
            self.first_vector[population.name] = self.floats
            for param in (population.bias, recurrent(layer, "diagonal"), *population.dynamics):
                if param:
                    self._starts[param.name] = self.floats
                    self.vectors.append(param)
                self.floats += pitch(population.size)
        self.vector_floats = self.floats
        for matrix in (c.weight for c in graph.connections if c.op == "dense"):
            self._starts[matrix.name] = self.floats
            self.floats += math.prod(map(pitch, matrix.shape))

    def padded(self, flat: DeviceArray | Array, param: Param) -> DeviceArray:
        """A view of a tensor as the kernels see it."""
        start, shape = self._starts[param.name], tuple(map(pitch, reversed(param.shape)))
        return flat[start : start + math.prod(shape)].reshape(shape)

    def tensor(self, flat: Array, param: Param) -> Array:
        """A view of a tensor as the weights file has it."""
        view: Array = self.padded(flat, param).T[tuple(map(slice, param.shape))]
        return view

    def pack(self, tensors: Tensors) -> Array:
        """The whole array, with zeros for the tensors that are not given."""
        flat = np.zeros(self.floats, np.float32)
        for name, tensor in tensors.items():
            self.tensor(flat, self._params[name])[:] = tensor
        return flat

    def unpack(self, flat: Array, params: dict[str, Param]) -> Tensors:
        """Copies of those tensors."""
        return {name: self.tensor(flat, param).copy() for name, param in params.items()}


class Rows:
    """A batch's steps on the device, where those past a sample's length have no row."""

    def __init__(self, batch: Batch) -> None:
        self.samples, self.steps = len(batch), batch.steps
        self.starts = np.concatenate([[0], batch.own_lengths.cumsum()]).astype(np.int32)
        self.count = int(self.starts[-1])
        self._alive = np.arange(self.steps) < batch.own_lengths[:, None]

    def pack(self, x: Array) -> Array:
        """(samples, steps, …) as (rows, …)."""
        return np.asarray(x[self._alive])

    def unpack(self, rows: Array) -> Array:
        """The reverse, with zeros past each sample's length."""
        x = np.zeros((self.samples, self.steps, *rows.shape[1:]), rows.dtype)
        x[self._alive] = rows
        return x
