"""A source's samples as checked events in the cache: parsed once, whatever `steps` and `dt`."""

import json
import tempfile
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.sources.faults import printable
from spikepod.spec.data import Reading
from spikepod_engine.data.account import Use
from spikepod_engine.data.cache.builds import cached, key_of
from spikepod_engine.data.cache.entries import Entry
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.parts import load_part
from spikepod_engine.data.cache.tracks import Tracks
from spikepod_engine.data.events import (
    Array,
    Events,
    Expected,
    Kind,
    Shape,
    coordinates,
    pixel_addresses,
)
from spikepod_engine.data.sources.fingerprint import Fingerprint
from spikepod_engine.data.sources.locate import find_source, find_table
from spikepod_engine.data.tracks import Track

_ONE_EACH_WAY = pixel_addresses(*np.ones((3, 1), np.uint8))[0]


@dataclass(frozen=True)
class Recordings:
    """A converted source. The lists and arrays have one item a sample; the events stay on disk."""

    title: str  # the source, as the user named it
    targets_title: str  # the table of its targets, or else the source again
    folder: Entry
    part_starts: list[int]  # the first sample of each part
    kind: Kind
    spatial: bool
    stated_shape: Shape | None
    counts_from_one: bool  # as MATLAB exports do: x, y and polarity start at 1
    classes: list[str]  # those that the source declares, in its order
    layout: dict[str, Any]  # see `Account.layout`
    header: list[str] | None  # of the tables that `data.columns` describes
    account: list[Use]  # the role of each column, array, page and sound channel
    warnings: list[str]  # of what was guessed or left out
    silence: str | None  # why the first sample with no events has none
    names: list[str]
    labels: list[str | None]
    tracks: Tracks | None  # the targets that are more than a label
    splits: list[str]
    groups: dict[str, list[str]]  # "" where a sample has none
    events: NDArray[np.int64]
    first_times: NDArray[np.int64]
    last_times: NDArray[np.int64]
    digests: NDArray[np.int64]  # equal for samples with the same events
    extents: NDArray[np.int64]  # (samples, 3): the least shape that holds each
    timing: Array  # of `TIMING`: each one's own length, rate and place on its recording's clock

    def __len__(self) -> int:
        return len(self.names)

    @property
    def shape(self) -> Shape:
        """The shape that the files state, or else the least that holds every event."""
        planes, height, width = np.maximum(self.extents.max(axis=0), 1).tolist()
        return self.stated_shape or (2 if self.spatial else planes, height, width)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """In frames or microseconds: as the source states them, or else up to the last event."""
        return np.where(self.timing["length"], self.timing["length"], self.last_times + 1)

    @property
    def parts(self) -> int:
        """The number of files that the events are kept in."""
        return len(self.part_starts)

    def indices(self, split: str) -> NDArray[np.int64]:
        """The samples that the source itself puts in a split."""
        return np.flatnonzero([own == split for own in self.splits])

    def track(self, index: int) -> Track | None:
        """A sample's targets, where they are more than a label."""
        return self.tracks[index] if self.tracks else None

    def part(self, number: int) -> Events:
        """The events of a run of samples."""
        events, start = load_part(self.folder / f"{number}.part"), self.part_starts[number]
        return replace(
            events,
            addresses=events.addresses - _ONE_EACH_WAY
            if self.counts_from_one
            else events.addresses,
            kind=self.kind,
            spatial=self.spatial,
            shape=self.stated_shape,
            timing=self.timing[start : start + len(events.lengths)],
        )

    def counted_from_one(self) -> "Recordings":
        """Read as a training set that counted from 1. A lone polarity of 1 does not show that."""
        if self.counts_from_one or self.stated_shape or not self.spatial:
            return self
        if not all(a.all() for _, part in self.each_part() for a in coordinates(part.addresses)):
            return self
        return replace(self, counts_from_one=True, extents=self.extents - 1)

    def each_part(self) -> Iterator[tuple[int, Events]]:
        """Every part, with the index of its first sample."""
        return ((start, self.part(number)) for number, start in enumerate(self.part_starts))

    def each_sample(self) -> Iterator[Events]:
        """The events of every sample."""
        for _, part in self.each_part():
            for n, end in enumerate(np.cumsum(part.lengths).tolist()):
                events = part.where(slice(end - part.lengths[n], end))
                yield replace(events, timing=part.timings()[n : n + 1])

    def sample(self, index: int) -> Events:
        """The events of one sample."""
        number = bisect_right(self.part_starts, index) - 1
        start = int(self.events[self.part_starts[number] : index].sum())
        events = self.part(number).where(slice(start, start + self.events[index]))
        return replace(events, timing=self.timing[index : index + 1])


def open_recordings(
    source: str,
    reading: Reading,
    progress: Progress,
    expected: Expected | None = None,
    targets: str | None = None,
) -> Recordings:
    """Convert a source, unless the cache holds the same content read in the same way.

    `targets` is the path of a table that goes with its recording.
    """
    found, table = find_source(source, progress), find_table(targets) if targets else None
    fingerprint = Fingerprint(found.files | ({"/targets": table.path} if table else {}))
    key = key_of(found.identity, fingerprint.digest(progress), reading.model_dump(), expected)

    def build(folder: Path) -> None:
        # Imported here so that a run on cached data starts without the readers.
        from spikepod_engine.data.cache.conversion import convert
        from spikepod_engine.data.readers.context import ChannelNames, Context
        from spikepod_engine.data.sources.discovery import open_source
        from spikepod_engine.data.sources.unpacking import Unpacker

        with (
            tempfile.TemporaryDirectory(dir=folder) as scratch,
            closing(Unpacker(Path(scratch), fingerprint.size, progress)) as unpacker,
        ):
            context = Context(
                reading, unpacker, expected, ChannelNames(expected and expected.names)
            )
            convert(source, open_source(found, context, table), context, folder, progress)
        fingerprint.check_unchanged()

    folder = cached("recordings", key, build, [source, *filter(None, [targets])])
    index = json.loads((folder / "index.json").read_bytes())
    index["stated_shape"] = index["stated_shape"] and tuple(index["stated_shape"])
    index["names"] = [name or printable(Path(source).name) for name in index["names"]]
    index["account"] = [Use(**use) for use in index["account"]]
    index["tracks"] = index["tracks"] and Tracks(folder, **index["tracks"])
    facts = np.load(folder / "samples.npy")
    return Recordings(
        source,
        targets or source,
        folder,
        **index,
        events=facts[:, 0],
        first_times=facts[:, 1],
        last_times=facts[:, 2],
        timing=np.load(folder / "timing.npy"),
        digests=facts[:, 3],
        extents=facts[:, 4:] - index["counts_from_one"],
    )
