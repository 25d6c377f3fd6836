"""A binned set, or a part of one, and the batches cut from it."""

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.data.batch import Batch
from spikepod_engine.data.cache.binning import Binned
from spikepod_engine.data.cache.builds import key_of
from spikepod_engine.data.cache.recordings import Recordings


class Samples:
    """Some samples of a source, numbered from 0."""

    def __init__(
        self,
        recordings: Recordings,
        binned: Binned,
        indices: NDArray[np.int64],
        labels: NDArray[np.int32],
    ) -> None:
        chosen = indices.tolist()
        self.labels = labels  # positions in the model's classes; -1 where unknown
        self.label_names = [recordings.labels[i] for i in chosen]  # as the source has them
        self.names = [recordings.names[i] for i in chosen]
        self.splits = [recordings.splits[i] for i in chosen]  # as the source itself has them
        self.groups = {key: [of[i] for i in chosen] for key, of in recordings.groups.items()}
        self.busiest_step = int(binned.busiest[indices].max(initial=0))  # entries in a row
        self.entries = int((binned.starts[indices + 1] - binned.starts[indices]).sum())
        self.usual_step = self.entries / max(1, len(indices) * binned.counts.shape[1])
        self.events = int(recordings.events[indices].sum())
        self.late_events = int(binned.late[indices].sum())  # at or past `steps`, so left out
        self.dropped_entries = int(binned.dropped[indices].sum())  # under `max_inputs`
        self.silent = [recordings.names[i] for i in indices[recordings.events[indices] == 0]]
        self.silence = recordings.silence  # why those have no events
        self.warnings = recordings.warnings  # of what was guessed or left out in reading
        self._binned = binned
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    @property
    def checksum(self) -> str:
        """A digest of the inputs and labels, the same however the files were packed."""
        return key_of(self._binned.checksum, self._indices.tolist(), self.labels.tolist())

    def batch(self, indices: NDArray[np.int64]) -> Batch:
        """These samples, copied out of the mapped files at one slice a sample."""
        binned, chosen = self._binned, self._indices[indices]
        counts = binned.counts[chosen]
        offsets = np.zeros(counts.size + 1, np.int64)
        np.cumsum(counts, out=offsets[1:])
        spans = list(map(slice, binned.starts[chosen].tolist(), binned.starts[chosen + 1].tolist()))
        channels = np.concatenate([binned.channels[span] for span in spans], dtype=np.int32)
        values = None
        if binned.values is not None:
            values = np.concatenate([binned.values[span] for span in spans], dtype=np.float32)
        return Batch(offsets, channels, values, self.labels[indices])
