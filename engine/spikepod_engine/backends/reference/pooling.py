"""Pooling, forward and back. Arrays are (samples, steps, neurons)."""

import numpy as np

from spikepod_engine.model.graph import Pool
from spikepod_engine.model.neurons import Array


class Pooling:
    """Of maps of that shape. `members` lists each window's neurons, in row-major order."""

    def __init__(self, shape: tuple[int, ...], pool: Pool) -> None:
        (channels, height, width), (down, across) = shape, pool.size
        rows, columns = height // down, width // across
        self.kind, self.size = pool.kind, channels * height * width
        kept = np.arange(self.size).reshape(shape)[:, : rows * down, : columns * across]
        windows = kept.reshape(channels, rows, down, columns, across).swapaxes(2, 3)
        self.members = windows.reshape(-1, down * across)

    def forward(self, x: Array) -> Array:
        """`x` has one step more, at its start: the one before the pass."""
        windows = x[..., self.members]
        self.passes = np.ones_like(windows, bool)
        if self.kind == "max":  # the first of the largest
            self.passes = np.arange(windows.shape[-1]) == windows.argmax(-1)[..., None]
        return np.asarray((windows * self.passes).sum(-1))

    def backward(self, dout: Array) -> Array:
        """The gradient of the pass's own steps of `x`."""
        dx = np.zeros((*dout.shape[:2], self.size))
        dx[..., self.members] = dout[..., None] * self.passes[:, 1:]
        return dx
