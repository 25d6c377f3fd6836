"""A binned set, or a part of one, and the batches cut from it."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.data.batch import Batch
from spikepod_engine.data.cache.binning import Binned
from spikepod_engine.data.cache.builds import key_of
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.timelines import Timeline
from spikepod_engine.data.events import CHUNK_EVENTS, Array
from spikepod_engine.data.sets.marks import Marks, marks_of
from spikepod_engine.data.sets.splits import distinct


class Samples(ABC):
    """Some samples of a source, numbered from 0. `targets` are as a `Batch` holds them."""

    targets: Array
    lengths: NDArray[np.int64]  # a stretch of a long recording may have more steps than a batch
    entries: int
    dropped_entries: int  # under `max_inputs`
    late_events = 0  # at or past `steps`, so left out

    def __init__(self, recordings: Recordings, indices: NDArray[np.int64]) -> None:
        chosen, once = indices.tolist(), distinct(indices)
        self.splits = [recordings.splits[i] for i in chosen]  # as the source itself has them
        self.groups = {key: [of[i] for i in chosen] for key, of in recordings.groups.items()}
        self.events = int(recordings.events[once].sum())
        self.silent = [recordings.names[i] for i in once[recordings.events[once] == 0]]
        self.silence = recordings.silence  # why those have no events
        self.warnings = recordings.warnings  # of what was guessed or left out in reading
        self._recordings, self._indices = recordings, indices

    def __len__(self) -> int:
        return len(self._indices)

    @cached_property
    def names(self) -> list[str]:
        """As the user knows them."""
        return [self._recordings.names[i] for i in self._indices.tolist()]

    @property
    def marks(self) -> Marks:
        """Of the recordings that they are, or that they are cut from."""
        return marks_of(self._recordings, self._indices)

    @property
    @abstractmethod
    def busiest_step(self) -> int:
        """The most entries in a row."""

    @property
    def usual_step(self) -> float:
        """The mean of the entries in a row."""
        return self.entries / max(1, int(self.lengths.sum()))

    @property
    def mapped_bytes(self) -> int:
        """About what they take of the cache's files."""
        return 4 * int(self.lengths.sum()) + 3 * self.entries

    @property
    @abstractmethod
    def checksum(self) -> str:
        """A digest of the inputs and targets, the same however the files were packed."""

    @abstractmethod
    def batch(self, indices: NDArray[np.int64], elapsed: int = 0) -> Batch:
        """Up to `steps` steps of these samples, after their first `elapsed`."""


class WholeSamples(Samples):
    """Samples that each fit into a batch."""

    def __init__(
        self,
        recordings: Recordings,
        binned: Binned,
        indices: NDArray[np.int64],
        targets: Array,
        lengths: NDArray[np.int64] | None,
    ) -> None:
        super().__init__(recordings, indices)
        self.targets = targets
        self.lengths = np.full(len(self), binned.counts.shape[1]) if lengths is None else lengths
        self.entries = int((binned.starts[indices + 1] - binned.starts[indices]).sum())
        self.dropped_entries = int(binned.dropped[indices].sum())
        self.late_events = int(binned.late[indices].sum())
        self._binned, self._is_padded = binned, lengths is None

    @property
    def busiest_step(self) -> int:
        return int(self._binned.busiest[self._indices].max(initial=0))

    @property
    def checksum(self) -> str:
        # Checkpoints of 0.1.0 hold this digest for a label a sample.
        targets = self.targets.tolist() if self.targets.ndim == 1 else digest_of(self.targets)
        lengths = [] if self._is_padded else [digest_of(self.lengths)]
        return key_of(self._binned.checksum, self._indices.tolist(), targets, *lengths)

    def batch(self, indices: NDArray[np.int64], elapsed: int = 0) -> Batch:
        binned, chosen = self._binned, self._indices[indices]
        entries = binned.starts[chosen], binned.starts[chosen + 1]
        lengths = None if self._is_padded else self.lengths[indices].astype(np.int32)
        rows = copied_rows(binned, binned.counts[chosen], *entries)
        return Batch(*rows, self.targets[indices], lengths)


def copied_rows(
    source: Binned | Timeline, counts: Array, firsts: Array, ends: Array
) -> tuple[Array, Array, Array | None]:
    """A batch's offsets, channels and values, out of the mapped files at one slice a sample."""
    offsets = np.zeros(counts.size + 1, np.int64)
    for start in range(0, counts.size, CHUNK_EVENTS):  # a cumsum first widens all that it is given
        sums = offsets[start + 1 : start + 1 + CHUNK_EVENTS]
        np.cumsum(counts.ravel()[start : start + CHUNK_EVENTS], out=sums)
        sums += offsets[start]
    spans = list(map(slice, firsts.tolist(), ends.tolist()))
    channels = np.concatenate([source.channels[span] for span in spans], dtype=np.int32)
    if source.values is None:
        return offsets, channels, None
    values = np.concatenate([source.values[span] for span in spans], dtype=np.float32)
    return offsets, channels, values


def digest_of(array: Array) -> str:
    """Of an array's shape and content."""
    return key_of(array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest())
