"""Each kind of connection, forward and back. Arrays are (samples, steps, neurons)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.backends.base import State
from spikepod_engine.model.graph import Connection, whole_steps
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.transforms import twinned

Lengths = NDArray[np.int32]


class Synapses(ABC):
    """A linear map from spikes to currents."""

    def __init__(self, connection: Connection, weights: dict[str, Array]) -> None:
        self.name, self.lag = connection.weight.name, connection.lag
        self.weight = weights[self.name]

    def begin(self, start: State, lengths: Lengths) -> None:  # noqa: B027
        """Before a pass."""

    def end_state(self) -> dict[str, Array]:
        """Its part of the state after each sample's last step."""
        return {}

    def hear(self, x: Array) -> None:
        """Keep the spikes. `x` has one step more, at its start: the one before the pass."""
        self.arrived = x[:, 1 - self.lag : x.shape[1] - self.lag]

    def forward(self, x: Array) -> Array:
        """Hear those spikes, and return the currents."""
        self.hear(x)
        return self.apply(self.arrived)

    def at_step(self, heard: Sequence[Array]) -> Array:
        """In a recurrence, the next step's currents from the spikes so far."""
        return self.apply(heard[-1])

    def back_from_step(self, dcurrent: Array, t: int) -> Array:
        """In a recurrence, ∂L/∂s[t − 1] from the steps from t on."""
        return self.transposed(dcurrent[:, t])

    def fill_gradients(self, dcurrent: Array, gradients: dict[str, Array]) -> None:
        """Of its tensors, from what it has heard."""
        gradients[self.name] = self.weight_gradient(dcurrent, self.arrived)

    def backward(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        """Fill in its tensors' gradients, and return that of the pass's own steps of `x`."""
        self.fill_gradients(dcurrent, gradients)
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


class Mixed(Dense):
    """`mixed16`: both of W's backward products read ∂L/∂I in 16 bits."""

    def backward(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        return super().backward(twinned(dcurrent).astype(np.float64), gradients)


class Delayed(Dense):
    """Dense synapses with delays, as one masked matrix for each whole number of steps.

    `heard` has the lag applied, and runs from step −`longest` to one past the last.
    """

    def __init__(self, connection: Connection, weights: dict[str, Array]) -> None:
        super().__init__(connection, weights)
        assert connection.delay
        self.delay, self.longest = connection.delay, connection.delay.longest
        self.line_name = connection.line
        steps = np.broadcast_to(whole_steps(weights[self.delay.name]), self.weight.shape)
        self.masks = {int(k): steps == k for k in np.unique(steps)}
        self.taps = {k: self.weight * mask for k, mask in self.masks.items()}

    def begin(self, start: State, lengths: Lengths) -> None:
        self.line, self.lengths = start[self.line_name].astype(np.float64), lengths

    def hear(self, x: Array) -> None:
        self.steps = x.shape[1] - 1
        own = x * (np.arange(x.shape[1]) <= self.lengths[:, None])[:, :, None]
        late = np.pad(own[:, 1 - self.lag :], ((0, 0), (0, 1 - self.lag), (0, 0)))
        self.heard = np.concatenate([self.line, late], axis=1)

    def forward(self, x: Array) -> Array:
        self.hear(x)
        return np.asarray(sum(self._arrived(k) @ tap.T for k, tap in self.taps.items()))

    def at_step(self, heard: Sequence[Array]) -> Array:
        past = [*self.line.swapaxes(0, 1), *heard]
        return np.asarray(sum(past[-1 - k] @ tap.T for k, tap in self.taps.items()))

    def back_from_step(self, dcurrent: Array, t: int) -> Array:
        arriving = (k for k in self.taps if t + k < dcurrent.shape[1])
        nothing = np.zeros((len(dcurrent), self.weight.shape[1]))
        return sum((dcurrent[:, t + k] @ self.taps[k] for k in arriving), nothing)

    def fill_gradients(self, dcurrent: Array, gradients: dict[str, Array]) -> None:
        gradients[self.name] = np.asarray(
            sum(
                mask * self.weight_gradient(dcurrent, self._arrived(k))
                for k, mask in self.masks.items()
            )
        )
        # The differences, from step −1 on, at every step that something heard can arrive at.
        padded = np.pad(dcurrent, ((0, 0), (2, 2), (0, 0)))
        difference = (padded[:, 2:] - padded[:, :-2]) / 2
        heard = np.pad(self.heard, ((0, 0), (1, 0), (0, 0)))
        each = np.asarray(
            sum(
                tap
                * self.weight_gradient(
                    difference, heard[:, self.longest - k :][:, : self.steps + 2]
                )
                for k, tap in self.taps.items()
            )
        )
        gradients[self.delay.name] = each.sum(0) if len(self.delay.shape) == 1 else each

    def backward(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        self.fill_gradients(dcurrent, gradients)
        padded = np.pad(dcurrent, ((0, 0), (0, self.longest + self.lag), (0, 0)))
        return np.asarray(
            sum(padded[:, self.lag + k :][:, : self.steps] @ tap for k, tap in self.taps.items())
        )

    def end_state(self) -> dict[str, Array]:
        lines = [
            x[end : end + self.longest] for x, end in zip(self.heard, self.lengths, strict=True)
        ]
        return {self.line_name: np.array(lines)}

    def _arrived(self, k: int) -> Array:
        """What reaches each step through a delay of k."""
        return self.heard[:, self.longest - k :][:, : self.steps]


class Diagonal(Synapses):
    """Each sender reaches the neuron of its own number."""

    def apply(self, x: Array) -> Array:
        return np.asarray(x * self.weight)

    def transposed(self, dcurrent: Array) -> Array:
        return self.apply(dcurrent)

    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        return np.asarray((dcurrent * x).sum((0, 1)))


class SynapseList(Synapses):
    """Each neuron has k weights, and their senders. It takes one of the k at a time."""

    def __init__(self, connection: Connection, weights: dict[str, Array]) -> None:
        super().__init__(connection, weights)
        assert connection.list_senders
        self.senders = weights[connection.list_senders.name].astype(np.intp).T
        self.sources = connection.senders

    def apply(self, x: Array) -> Array:
        pairs = zip(self.senders, self.weight.T, strict=True)
        return np.asarray(sum(x[..., senders] * weights for senders, weights in pairs))

    def transposed(self, dcurrent: Array) -> Array:
        dx = np.zeros((*dcurrent.shape[:-1], self.sources))
        for senders, weights in zip(self.senders, self.weight.T, strict=True):
            np.add.at(dx.T, senders, (dcurrent * weights).T)
        return dx

    def weight_gradient(self, dcurrent: Array, x: Array) -> Array:
        return np.stack([(dcurrent * x[..., senders]).sum((0, 1)) for senders in self.senders], 1)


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


_KINDS: dict[str, type[Synapses]] = {
    "dense": Dense,
    "diagonal": Diagonal,
    "conv": Convolution,
    "list": SynapseList,
}


def connect(connection: Connection, weights: dict[str, Array]) -> Synapses:
    """The synapses of a graph's connection."""
    if connection.weight.transform == "fixed16":
        return Mixed(connection, weights)
    return (Delayed if connection.delay else _KINDS[connection.op])(connection, weights)
