"""An array that grows on disk."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikepod_engine.data.events import Array


class Spool:
    """No part of it stays mapped, for the pages that were touched would count as memory."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, 0
        self._row: np.dtype[Any] = np.dtype(np.float64)

    def __len__(self) -> int:
        return self._rows

    def append(self, rows: Array) -> None:
        """Add rows of the same type and shape as all others."""
        self._row = np.dtype((rows.dtype, rows.shape[1:]))
        with self._path.open("ab") as file:
            file.write(rows.tobytes())
        self._rows += len(rows)

    def read(self, first: int, end: int) -> Array:
        """The rows from `first` up to `end`, or to the last."""
        count = min(end, self._rows) - first
        return np.fromfile(self._path, self._row, count, offset=first * self._row.itemsize)

    def search(self, first: int, end: int, values: ArrayLike) -> list[int]:
        """Where these values belong among some rows that are sorted."""
        rows = np.memmap(self._path, self._row, "r", first * self._row.itemsize, end - first)
        return [first + int(place) for place in np.searchsorted(rows, np.asarray(values))]
