"""The weights on the device, their gradients, and the optimiser of `optimizer.cu`."""

import math
from collections.abc import Callable

import numpy as np

from spikepod_engine.backends import structs
from spikepod_engine.backends.base import pack_step, unpack_step
from spikepod_engine.backends.cuda.buffers import MOST_BLOCKS, Buffers
from spikepod_engine.backends.cuda.device import Device, DeviceArray
from spikepod_engine.backends.cuda.layout import Layout
from spikepod_engine.backends.setup import Setup
from spikepod_engine.model.graph import Param, Population, Tensors
from spikepod_engine.model.neurons import Array

_RULE = np.dtype([("trained", "i4"), ("kind", "i4"), ("low", "f4"), ("high", "f4")])
_THREADS = 256


def _rules(layout: Layout) -> Array:
    """How the optimiser treats each value of the vectors. Padding stays fixed."""
    rules = np.zeros(layout.vector_floats, _RULE)
    for param in layout.vectors:
        p = param.dynamics
        dynamics = (structs.DYNAMICS.index(p.kind), p.low, p.high) if p else (0, 0, 0)
        layout.tensor(rules, param)[:] = (param.trained, *dynamics)
    return rules


class Parameters:
    """Each of `weights`, their gradient, their float16 rounding and Adam's moments is one array."""

    def __init__(self, device: Device, buffers: Buffers, setup: Setup) -> None:
        self._buffers, self._graph, self._train = buffers, setup.graph, setup.train
        self.layout = layout = Layout(setup.graph)
        self._weights, self._gradient = buffers["weights"], buffers["gradient"]
        self._rounded = buffers.get("rounded")
        self._moments = {key: x for key in "mv" if (x := buffers.get(key)) is not None}
        self._updates = 0
        self._rules = buffers["rules"]
        self._rules.set(_rules(layout).view(np.int32))
        self._grid = (min(MOST_BLOCKS, math.ceil(layout.floats / (4 * _THREADS))),)
        self._sizes = layout.vector_floats, np.int64(layout.floats)
        self._finish_gradient = device.kernel("optimizer.cu", "finish_gradient")
        self._update = device.kernel("optimizer.cu", "update")

    def matrix(self, param: Param) -> tuple[DeviceArray, DeviceArray]:
        """The working copy to multiply by, and the place for its gradient."""
        working = self._rounded if param.transform else self._weights
        return self.layout.padded(working, param), self.layout.padded(self._gradient, param)

    def vectors(self, population: Population) -> DeviceArray:
        """Where a population's vectors start."""
        return self._weights[self.layout.first_vector[population.name] :]

    def dvectors(self, population: Population) -> DeviceArray:
        """Where the first sample's gradients of them do."""
        return self._buffers["dvectors"][self.layout.first_vector[population.name] :]

    def load(self, weights: Tensors, moments: Tensors) -> None:
        """See `Backend.load`."""
        flat = self.layout.pack({name: weights[name] for name in self._graph.params})
        self._weights.set(flat)
        if self._rounded is not None:
            with np.errstate(over="ignore"):
                self._rounded.set(flat.astype(np.float16).astype(np.float32))
        for key, array in self._moments.items():
            saved = {name: moments[f"{key}.{name}"] for name in self._graph.trained if moments}
            array.set(self.layout.pack(saved))
        self._updates = unpack_step(moments)

    def read_weights(self) -> Tensors:
        """See `Backend.weights`."""
        return self.layout.unpack(self._weights.get(), self._graph.params)

    def read_gradient(self) -> Tensors:
        """See `Backend.gradient`."""
        return self.layout.unpack(self._gradient.get(), self._graph.trained)

    def read_moments(self) -> Tensors:
        """See `Backend.moments`."""
        moments = {"step": pack_step(self._updates)} if self._moments else {}
        for key, array in self._moments.items():
            tensors = self.layout.unpack(array.get(), self._graph.trained)
            moments |= {f"{key}.{name}": tensor for name, tensor in tensors.items()}
        return moments

    def change_gradient(self, change: Callable[[DeviceArray], None]) -> None:
        """See `Backend.change_gradient`."""
        change(self._gradient)
        self.finish_gradient(0)

    def finish_gradient(self, samples: int) -> None:
        """Sum what the layers' backward kernels left for each sample, and measure the result."""
        buffers = self._buffers
        self._finish_gradient(
            self._grid,
            _THREADS,
            *(self._gradient, buffers["squares"], buffers["dvectors"] if samples else None),
            *(self._weights, self._rules, samples, *self._sizes),
        )

    def update(self, lr: float) -> float:
        """See `Backend.update`."""
        self._updates += 1
        norm = self._buffers["norm"]
        self._update(
            self._grid,
            _THREADS,
            *(self._weights, self._rounded, self._moments.get("m"), self._moments.get("v")),
            *(norm, self._gradient, self._buffers["squares"], self._rules),
            *(structs.update(self._train, lr, self._updates), *self._sizes),
        )
        return float(norm.get()[0])
