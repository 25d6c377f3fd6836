"""What a reader is told besides the file, and the chunks that readers have in common."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from spikepod.sources.faults import BadData, naming_file
from spikepod.spec.data import Reading
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import (
    CHUNK_EVENTS,
    MAX_SAMPLES_A_CHUNK,
    Array,
    Chunk,
    Events,
    Expected,
    Kind,
    Sample,
    Task,
    nonzero_values,
)
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import Unpacker

MAX_CHANNEL_NAMES = 100_000


class ChannelNames:
    """Numbers for the named channels of a source: a model's, or else in the order of reading."""

    def __init__(self, known: Sequence[str] | None = None) -> None:
        self.numbers = {name: n for n, name in enumerate(known or ())}
        self.is_fixed = known is not None
        self._lock = threading.Lock()

    def numbers_of(self, names: Sequence[str]) -> Array:
        """Each name's number, or -1 where the model lacks it."""
        with self._lock:
            if not self.is_fixed:
                for name in names:
                    self.numbers.setdefault(name, len(self.numbers))
                if len(self.numbers) > MAX_CHANNEL_NAMES:
                    raise BadData(f"has more than {MAX_CHANNEL_NAMES:,} names of channels")
            return np.array([self.numbers.get(name, -1) for name in names], np.int64)


@dataclass(frozen=True)
class Context:
    """How to read a file. All but the last two fields are the same for all files of a source."""

    reading: Reading
    unpacker: Unpacker
    expected: Expected | None = None
    channel_names: ChannelNames = field(default_factory=ChannelNames)
    labelled: bool = False  # a folder, a pattern or a manifest gives the file's label
    account: Account = field(default_factory=Account)

    def expects(self, *kinds: Kind) -> bool:
        """Whether the file is read for a model of one of these kinds."""
        return self.expected is not None and self.expected.kind in kinds

    def named(self, events: Events, names: Sequence[str]) -> Events:
        """Events whose addresses are positions in `names`, on the source's channels."""
        if self.expected and not self.expected.names:
            raise BadData("has named channels, but those of the training data are numbered")
        self.account.layout["named"] = True
        numbers = self.channel_names.numbers_of(names)
        unknown = [name for name, number in zip(names, numbers, strict=True) if number < 0]
        self.account.leave_out(*unknown, remedy="The training data has no such channels")
        addresses = numbers[events.addresses]
        renamed = replace(events, addresses=addresses.astype(np.uint32))
        return renamed.kept(addresses >= 0) if unknown else renamed


def one_recording(file: File, events: Events) -> Task:
    """The task for a file of one sample, which takes the file's name."""
    return several_samples(file, [Sample("")], events)


def several_samples(file: File, samples: Sequence[Sample], events: Events) -> Task:
    """The task for a file that has been read whole."""
    chunk = Chunk(samples, [events], file.size)
    return lambda: chunk


def _without_padding(frames: Array, timing: Array) -> Array:
    """Steps at a sample's end that are all NaN become silent, and shorten its length."""
    if frames.size == 0 or not np.isnan(frames[:, -1]).any():
        return frames
    is_blank = np.asarray(np.isnan(frames).reshape(*frames.shape[:2], -1).all(axis=2))
    padding = np.logical_and.accumulate(is_blank[:, ::-1], axis=1)[:, ::-1]
    timing["length"] = np.minimum(timing["length"], np.count_nonzero(~padding, axis=1))
    frames = frames.copy()
    frames[padding] = 0
    return frames


def dense_tasks(
    file: File, dense: Array, kind: Kind, samples: Sequence[Sample], timing: Array | None = None
) -> Iterator[Task]:
    """The tasks for an array of [sample, step, …]."""

    def convert(span: slice) -> Chunk:
        with naming_file(file.title):
            values = np.asarray(dense[span])
            known = None if timing is None else timing[span].copy()
            if known is not None and kind == "frames" and values.dtype.kind == "f":
                values = _without_padding(values, known)
            events = nonzero_values(values, kind)
            events = events if known is None else replace(events, timing=known)
            return Chunk(samples[span], [events], file.size * len(samples[span]) / len(samples))

    stride = min(4 * CHUNK_EVENTS * len(dense) // max(dense.size, 1) + 1, MAX_SAMPLES_A_CHUNK)
    for start in range(0, len(dense), stride):
        yield partial(convert, slice(start, start + stride))
