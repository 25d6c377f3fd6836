"""Linear maps, as matrices or as convolutions, and their products."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spikepod_engine.model.graph import Pair
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer.hdf5 import MAX_VALUES
from spikepod_engine.nir.importer.nodes import Shape

MAX_SIGNALS = 2**24  # that all nodes together send in one step
_MAX_TAPS = 1024  # of a kernel that is merged with another map


class TooLarge(Exception):
    """The message reads on from the name of a node."""


class Budget:
    """A few numbers in a file can stand for a vast network, so all is counted before it is made."""

    def __init__(self) -> None:
        self._weights = self._signals = 0

    def take_weights(self, *shape: int) -> None:
        """For an array that the file does not hold as it is."""
        self._weights += math.prod(shape)
        if self._weights > MAX_VALUES:
            raise TooLarge(
                f"needs {list(shape)} weights, which takes the graph past the limit of "
                f"{MAX_VALUES:,}"
            )

    def take_signals(self, shape: Shape) -> None:
        """For what a node sends."""
        self._signals += math.prod(shape)
        if self._signals > MAX_SIGNALS:
            raise TooLarge(
                f"sends {list(shape)} values, which takes the graph past the limit of "
                f"{MAX_SIGNALS:,} a step"
            )


@dataclass(frozen=True)
class Kernel:
    """A convolution of maps of the shape `source`. `weight` is [to, from, height, width]."""

    weight: Array
    source: Shape
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)

    @property
    def size(self) -> Shape:
        """Its height and width."""
        return tuple(self.weight.shape[2:])

    @property
    def shape(self) -> Shape:
        """Of the maps that it makes."""
        axes = zip(self.source[1:], self.padding, self.size, self.stride, strict=True)
        return len(self.weight), *((n + 2 * p - k) // s + 1 for n, p, k, s in axes)

    def apply(self, x: Array) -> Array:
        """Of one flat input."""
        padded = np.pad(x.reshape(self.source), [(0, 0), *((p, p) for p in self.padding)])
        maps = np.zeros(self.shape)
        for tap, cells in self._taps(self.shape[1:]):
            maps += np.tensordot(tap, padded[cells], 1)
        return maps.ravel()

    def spread(self, maps: Array, sides: Shape, budget: Budget) -> Array:
        """The transpose: from [n, to, y, x] to [n, from, *sides], whose padding is kept."""
        budget.take_weights(len(maps), self.source[0], *sides)
        result = np.zeros((len(maps), self.source[0], *sides))
        for tap, cells in self._taps(maps.shape[2:]):
            result[cells] += np.moveaxis(np.tensordot(maps, tap, (1, 0)), -1, 1)
        return result

    def _taps(self, sides: Shape) -> Iterator[tuple[Array, Any]]:
        """Each place of the kernel: its weights, and the padded inputs that they meet."""
        if math.prod(self.size) > _MAX_TAPS:
            raise TooLarge(
                f"would merge a kernel of {list(self.size)} with another node; the limit is "
                f"{_MAX_TAPS:,} places"
            )
        for place in np.ndindex(self.size):
            axes = zip(place, sides, self.stride, strict=True)
            yield self.weight[:, :, *place], (..., *(slice(i, i + n * s, s) for i, n, s in axes))


Map = Kernel | Array  # a matrix is [to, from]


def apply(weights: Map, x: Array) -> Array:
    """Of one flat input."""
    return weights.apply(x) if isinstance(weights, Kernel) else np.asarray(weights @ x)


def matrix_of(weights: Map, budget: Budget) -> Array:
    """The same map with every synapse written out."""
    if not isinstance(weights, Kernel):
        return weights
    shape = math.prod(weights.shape), math.prod(weights.source)
    budget.take_weights(*shape)
    places = []
    for axis, size in enumerate(weights.size):
        starts = np.arange(weights.shape[1 + axis]) * weights.stride[axis] - weights.padding[axis]
        places.append((np.arange(weights.source[1 + axis]) - starts[:, None]).clip(-1, size))
    edged = np.pad(weights.weight, [(0, 0), (0, 0), (0, 1), (0, 1)])  # −1 and `size` find a zero
    cells = edged[:, :, places[0][:, :, None, None], places[1]]
    return np.asarray(cells.transpose(0, 2, 4, 1, 3, 5).reshape(shape))


def product(second: Map, first: Map, budget: Budget) -> Map:
    """One map that does both. It is a convolution if they are, and their borders allow."""
    if not isinstance(first, Kernel):
        second = matrix_of(second, budget)
        budget.take_weights(len(second), first.shape[1])
        return np.asarray(second @ first)
    if isinstance(second, Kernel) and _merges(second, first):
        (down, across), (top, left) = first.stride, first.padding
        sides = [
            (n - 1) * s + k for n, s, k in zip(second.size, first.stride, first.size, strict=True)
        ]
        stride = second.stride[0] * down, second.stride[1] * across
        padding = second.padding[0] * down + top, second.padding[1] * across + left
        weight = first.spread(second.weight, tuple(sides), budget)
        return Kernel(weight, first.source, stride, padding)
    (_, height, width), (top, left) = first.source, first.padding
    rows = matrix_of(second, budget).reshape(-1, *first.shape)
    padded = first.spread(rows, (height + 2 * top, width + 2 * left), budget)
    return padded[..., top : top + height, left : left + width].reshape(len(rows), -1)


def _merges(second: Kernel, first: Kernel) -> bool:
    """Where the second finds padding, the first must find no input."""
    return second.source == first.shape and all(
        not second.padding[axis]
        or (
            first.size[axis] <= stride + first.padding[axis]
            and first.shape[1 + axis] * stride >= first.source[1 + axis] + first.padding[axis]
        )
        for axis, stride in enumerate(first.stride)
    )


def by_channel(values: Array, shape: Shape) -> Array | None:
    """One for each map, if all its neurons share it."""
    maps = values.reshape(shape[0], -1)
    return maps[:, 0] if np.all(maps == maps[:, :1]) else None


def scaled(weights: Map, gain: Array, budget: Budget) -> Map:
    """With a gain for each receiver."""
    if isinstance(weights, Kernel) and (shared := by_channel(gain, weights.shape)) is not None:
        return replace(weights, weight=shared[:, None, None, None] * weights.weight)
    return np.asarray(gain[:, None] * matrix_of(weights, budget))


def identity(shape: Shape, budget: Budget) -> Map:
    """The map that changes nothing."""
    size = shape[0] if len(shape) == 3 else math.prod(shape)
    budget.take_weights(size, size)
    return Kernel(np.eye(size)[..., None, None], shape) if len(shape) == 3 else np.eye(size)
