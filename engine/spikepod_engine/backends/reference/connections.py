"""Each kind of connection, forward and back. Arrays are (samples, steps, neurons)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from spikepod_engine.model.graph import Connection
from spikepod_engine.model.neurons import Array


class Synapses(ABC):
    """A linear map from spikes to currents."""

    def __init__(self, connection: Connection, weights: dict[str, Array]) -> None:
        self.name, self.lag = connection.weight.name, connection.lag
        self.weight = weights[self.name]

    def forward(self, x: Array) -> Array:
        """The currents. `x` has one step more, at its start: the one before the pass."""
        self.arrived = x[:, 1 - self.lag : x.shape[1] - self.lag]
        return self.apply(self.arrived)

    def backward(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        """Fill in the weights' gradient, and return that of the pass's own steps of `x`."""
        gradients[self.name] = self.weight_gradient(dcurrent, self.arrived)
        return np.pad(self.transposed(dcurrent)[:, self.lag :], ((0, 0), (0, self.lag), (0, 0)))

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """W x, along the last axis."""

    @abstractmethod
    def transposed(self, dcurrent: Array) -> Array:
        """Wᵀ ∂L/∂I, likewise."""

    @abstractmethod
    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        """Summed over samples and steps."""


class Dense(Synapses):
    """Every sender reaches every neuron."""

    def apply(self, x: Array) -> Array:
        return np.asarray(x @ self.weight.T)

    def transposed(self, dcurrent: Array) -> Array:
        return np.asarray(dcurrent @ self.weight)

    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        return np.tensordot(dcurrent, x, axes=((0, 1), (0, 1)))


class Diagonal(Synapses):
    """Each sender reaches the neuron of its own number."""

    def apply(self, x: Array) -> Array:
        return np.asarray(x * self.weight)

    def transposed(self, dcurrent: Array) -> Array:
        return self.apply(dcurrent)

    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        return np.asarray((dcurrent * x).sum((0, 1)))


class Convolution(Synapses):
    """`torch.nn.Conv2d`, as one dense product between channels for each place in the kernel."""

    def __init__(self, connection: Connection, weights: dict[str, Array]) -> None:
        super().__init__(connection, weights)
        self.source, self.stride = connection.source_shape, connection.stride
        self.padding = connection.padding

    def apply(self, x: Array) -> Array:
        padded = self._padded(x)
        current = sum(
            np.einsum("oi,stiyx->stoyx", self.weight[tap], padded[seen], optimize=True)
            for tap, seen in self._taps(padded)
        )
        return np.reshape(current, (*x.shape[:2], -1))

    def transposed(self, dcurrent: Array) -> Array:
        padded = self._padded(np.zeros((*dcurrent.shape[:2], *self.source)))
        for tap, seen in self._taps(padded):
            maps = self._as_maps(dcurrent, padded[seen])
            padded[seen] += np.einsum("oi,stoyx->stiyx", self.weight[tap], maps, optimize=True)
        (top, left), (_, height, width) = self.padding, self.source
        return padded[..., top : top + height, left : left + width].reshape(*padded.shape[:2], -1)

    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        padded, gradient = self._padded(x), np.zeros_like(self.weight)
        for tap, seen in self._taps(padded):
            maps = self._as_maps(dcurrent, padded[seen])
            gradient[tap] = np.einsum("stoyx,stiyx->oi", maps, padded[seen], optimize=True)
        return gradient

    def _padded(self, x: Array) -> Array:
        maps = x.reshape(*x.shape[:2], *self.source)
        return np.pad(maps, [(0, 0)] * 3 + [(margin, margin) for margin in self.padding])

    def _taps(self, padded: Array) -> Iterator[tuple[Any, Any]]:
        """Each place in the kernel, and what of the input the neurons see through it."""
        kernel, (down, across) = self.weight.shape[2:], self.stride
        rows, columns = np.subtract(padded.shape[3:], kernel) + 1
        for y, x in np.ndindex(kernel):
            yield np.s_[..., y, x], np.s_[..., y : y + rows : down, x : x + columns : across]

    @staticmethod
    def _as_maps(dcurrent: Array, seen: Array) -> Array:
        return dcurrent.reshape(*dcurrent.shape[:2], -1, *seen.shape[3:])


_KINDS: dict[str, type[Synapses]] = {"dense": Dense, "diagonal": Diagonal, "conv": Convolution}


def connect(connection: Connection, weights: dict[str, Array]) -> Synapses:
    """The synapses of a graph's connection."""
    return _KINDS[connection.op](connection, weights)
