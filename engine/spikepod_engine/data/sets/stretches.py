"""Unbroken runs of a long recording's steps: windows to train on, and held-out stretches."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.cache.builds import key_of
from spikepod_engine.data.cache.timelines import Timeline
from spikepod_engine.data.events import MAX_SAMPLES, Array
from spikepod_engine.data.sets.clocks import Clocks
from spikepod_engine.data.sets.legend import are_present, no_targets
from spikepod_engine.data.sets.samples import Samples, copied_rows, digest_of

ENOUGH_WINDOWS = 1000


class Stretches(Samples):
    """`spans` has a row for each: its recording, its first step there, and its steps.

    `targets` has a row for each step, and `places` says where each stretch's begin.
    """

    def __init__(
        self,
        clocks: Clocks,
        timeline: Timeline,
        spans: NDArray[np.int64],
        targets: Array,
        steps: int,
        places: NDArray[np.int64] | None = None,
    ) -> None:
        indices, firsts, self.lengths = spans.T
        super().__init__(clocks.recordings, indices)
        self.targets, self._spans, self._steps = targets, spans, steps
        self._clocks, self._timeline = clocks, timeline
        self._places = np.cumsum(self.lengths) - self.lengths if places is None else places
        self._rows = (np.cumsum(clocks.steps) - clocks.steps)[indices] + firsts
        offsets, ends = timeline.offsets, self._rows + self.lengths
        self.entries = int((offsets[ends] - offsets[self._rows]).sum())
        self.dropped_entries = round(self.entries * timeline.dropped / max(1, offsets[-1]))

    @property
    def cuts(self) -> list[dict[str, Any]]:
        """Where each lies in its recording."""
        return [self._clocks.place(*span) for span in self._spans.tolist()]

    @cached_property
    def names(self) -> list[str]:
        """A part of a recording is named as a manifest's segment is."""
        are_whole = self.lengths == self._clocks.steps[self._indices]
        return [
            cut["recording"] + ("" if is_whole else f"[{cut['start']:.16g}-{cut['end']:.16g}]")
            for cut, is_whole in zip(self.cuts, are_whole.tolist(), strict=True)
        ]

    @cached_property
    def busiest_step(self) -> int:
        """Of the steps from the first stretch to the last, which may be more than its own."""
        first, end = self._rows.min(), (self._rows + self.lengths).max()
        return int(np.diff(self._timeline.offsets[first : end + 1]).max())

    @property
    def checksum(self) -> str:
        return key_of(self._timeline.checksum, digest_of(self._spans), digest_of(self.targets))

    def usual_stride(self) -> int:
        """From a tenth to half of a window, so that even a short recording gives enough."""
        stride = int(self.lengths.sum()) // ENOUGH_WINDOWS
        return max(1, min(max(stride, self._steps // 10), self._steps // 2))

    def windows(self, stride: int, skip_steps: int) -> "Stretches":
        """A window every `stride` steps, and one at each end. Those with no target are left out."""
        if (count := int(self.lengths.sum()) // stride) > MAX_SAMPLES:
            raise InputError(f"data.stride: gives {count:,} windows; the limit is {MAX_SAMPLES:,}")
        present = are_present(self.targets).reshape(len(self.targets), -1).any(axis=1)
        before = np.concatenate([[0], np.cumsum(present)])
        spans, places = [], []
        for (recording, first, length), place in zip(self._spans, self._places, strict=True):
            size = min(length, self._steps)
            starts = np.union1d(np.arange(0, length - size + 1, stride), [length - size])
            counted = before[place + starts + size] - before[place + starts + min(skip_steps, size)]
            starts = starts[counted > 0]
            spans.append(np.stack(np.broadcast_arrays(recording, first + starts, size), axis=1))
            places.append(place + starts)
        found = np.concatenate(spans), self.targets, self._steps, np.concatenate(places)
        return Stretches(self._clocks, self._timeline, *found)

    def batch(self, indices: NDArray[np.int64], elapsed: int = 0) -> Batch:
        lengths = np.minimum(self.lengths[indices] - elapsed, self._steps)
        step, ends = np.arange(self._steps + 1), lengths[:, None]
        offsets = self._timeline.offsets[
            self._rows[indices, None] + elapsed + np.minimum(step, ends)
        ]
        rows = copied_rows(self._timeline, np.diff(offsets), offsets[:, 0], offsets[:, -1])
        targets = no_targets((len(indices), self._steps, *self.targets.shape[1:]), self.targets)
        within = step[:-1] < ends
        targets[within] = self.targets[(self._places[indices, None] + elapsed + step[:-1])[within]]
        return Batch(*rows, targets, lengths.astype(np.int32), elapsed)
