"""Each kind of connection, forward and back. Arrays are (samples, steps, neurons)."""

from abc import ABC, abstractmethod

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


_KINDS: dict[str, type[Synapses]] = {"dense": Dense, "diagonal": Diagonal}


def connect(connection: Connection, weights: dict[str, Array]) -> Synapses:
    """The synapses of a graph's connection."""
    return _KINDS[connection.op](connection, weights)
