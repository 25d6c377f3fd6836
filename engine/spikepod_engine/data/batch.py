"""What a back end is fed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Batch:
    """Samples as compressed rows: row `sample * steps + step` lists that step's active inputs.

    Within a row no channel appears twice.
    """

    offsets: NDArray[np.int64]  # (samples * steps + 1,), from 0
    channels: NDArray[np.int32]  # (entries,)
    values: NDArray[np.float32] | None  # (entries,); None when every value is 1
    labels: NDArray[np.int32]  # (samples,); -1 where the class is unknown

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def steps(self) -> int:
        """Time steps a sample."""
        return (len(self.offsets) - 1) // len(self)

    def dense(self, inputs: int) -> NDArray[np.float64]:
        """The same data with the shape (samples, steps, inputs)."""
        rows = np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))
        x = np.zeros((len(self.offsets) - 1, inputs))
        x[rows, self.channels] = 1 if self.values is None else self.values
        return x.reshape(len(self), self.steps, inputs)

    @classmethod
    def from_dense(cls, x: NDArray[np.generic], labels: NDArray[np.integer]) -> "Batch":
        """Compress an array of the shape (samples, steps, inputs)."""
        flat, inputs = x.ravel(), x.shape[-1]
        # NumPy finds the true entries of a flat mask many times faster than any other nonzeros.
        found = np.flatnonzero(flat.astype(bool, copy=False))
        starts = np.arange(0, len(flat) + 1, inputs)
        offsets = np.searchsorted(found, starts).astype(np.int64)
        values = flat[found].astype(np.float32, copy=False)
        return cls(
            offsets=offsets,
            channels=(found - np.repeat(starts[:-1], np.diff(offsets))).astype(np.int32),
            values=None if np.all(values == 1) else values,
            labels=np.asarray(labels, np.int32),
        )
