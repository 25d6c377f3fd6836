"""What a back end is fed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Batch:
    """Samples as compressed rows: row `sample * steps + step` lists that step's active inputs.

    Within a row no channel appears twice. Rows past a sample's length are never read.
    """

    offsets: NDArray[np.int64]  # (samples * steps + 1,), from 0
    channels: NDArray[np.int32]  # (entries,)
    values: NDArray[np.float32] | None  # (entries,); None when every value is 1
    # Classes are int32, (samples,) or (samples, steps), with -1 for none. Numbers are float32,
    # with a last axis of outputs, and NaN for none.
    targets: NDArray[Any]
    lengths: NDArray[np.int32] | None = None  # (samples,), from 1 to steps; None if all are whole
    elapsed: int = 0  # the steps before these, where a pass goes on from another's state

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def steps(self) -> int:
        """Rows a sample."""
        return (len(self.offsets) - 1) // len(self)

    @property
    def own_lengths(self) -> NDArray[np.int32]:
        """The steps that each sample lasts."""
        return np.full(len(self), self.steps, np.int32) if self.lengths is None else self.lengths

    def dense(self, inputs: int) -> NDArray[np.float64]:
        """The same data with the shape (samples, steps, inputs)."""
        rows = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        x = np.zeros((len(self.offsets) - 1, inputs))
        x[rows, self.channels] = 1 if self.values is None else self.values
        return x.reshape(len(self), self.steps, inputs)

    @classmethod
    def from_dense(
        cls,
        x: NDArray[np.generic],
        targets: NDArray[Any],
        lengths: ArrayLike | None = None,
        kept: NDArray[np.bool_] | None = None,
    ) -> "Batch":
        """Compress an array of the shape (samples, steps, inputs). Zeros stay where `kept`."""
        flat, inputs = x.ravel(), x.shape[-1]
        # NumPy finds the true entries of a flat mask many times faster than any other nonzeros.
        present = flat.astype(bool, copy=False)
        found = np.flatnonzero(present if kept is None else present | kept.ravel())
        starts = np.arange(0, len(flat) + 1, inputs)
        offsets = np.searchsorted(found, starts).astype(np.int64)
        values = flat[found].astype(np.float32, copy=False)
        return cls(
            offsets=offsets,
            channels=(found - np.repeat(starts[:-1], np.diff(offsets))).astype(np.int32),
            values=None if np.all(values == 1) else values,
            targets=np.asarray(targets, np.float32 if targets.dtype.kind == "f" else np.int32),
            lengths=None if lengths is None else np.asarray(lengths, np.int32),
        )
