"""From the files of a set, and what is said of each, to the tasks that read them."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spikepod.sources.faults import naming_file, printable, refusal
from spikepod.sources.listing import TABLE_SUFFIXES
from spikepod.sources.text import decode
from spikepod_engine.data import readers
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import (
    MAX_SAMPLES_A_CHUNK,
    Chunk,
    Events,
    Sample,
    Task,
    merge,
    timings_of,
)
from spikepod_engine.data.readers import targets
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import SMALL_BYTES, File, Zipped
from spikepod_engine.data.sources.segments import Segment, cut
from spikepod_engine.data.tracks import Track

_BRIEF_BYTES, _BRIEF_SUFFIXES = 1 << 17, (*TABLE_SUFFIXES, ".npy", ".bin")
ONE_TABLE = (
    "holds several recordings or names its own targets, but a table of targets goes with one "
    "recording. List each with its table in a manifest, under path and targets"
)


class Entry(NamedTuple):
    """A file, and either what its folder or manifest row says of it, or its segments."""

    file: File
    about: Sample
    segments: Sequence[Segment] = ()
    targets: File | None = None
    labelled: bool = False  # a manifest's columns are its targets, even where they are empty


def tasks_of(entries: Sequence[Entry], context: Context, title: str) -> Iterator[Task]:
    """The samples of all entries, in order."""
    turn = threading.Lock()

    def read_together(small: list[Entry]) -> Chunk:
        with turn if all(_is_brief(entry.file) for entry in small) else nullcontext():
            ready = [entry._replace(file=_read_ahead(entry.file)) for entry in small]
            chunks = [task() for entry in ready for task in _tasks(entry, context)]
        with naming_file(title):
            return merge(chunks)

    small: list[Entry] = []
    small_bytes = 0
    for entry in entries:
        size = entry.file.size
        if small and (small_bytes + size > SMALL_BYTES or len(small) == MAX_SAMPLES_A_CHUNK):
            yield partial(read_together, small)
            small, small_bytes = [], 0
        if size > SMALL_BYTES and (len(entries) == 1 or readers.holds_a_set(entry.file)):
            yield from _tasks(entry, context)
        else:
            small.append(entry)
            small_bytes += size
    if small:
        yield partial(read_together, small)


def _is_brief(file: File) -> bool:
    """Whether reading is many short NumPy calls, at each of which threads would swap the GIL."""
    return file.size < _BRIEF_BYTES and file.title.lower().endswith(_BRIEF_SUFFIXES)


def _read_ahead(file: File) -> File:
    """Small tables are decoded in one run, for chardet and the parser evict each other's data."""
    if file.size < _BRIEF_BYTES and file.title.lower().endswith(TABLE_SUFFIXES):
        with naming_file(file.title):
            content = file.read()
            return replace(file, content=content, text=decode(content))
    return replace(file, content=file.read()) if isinstance(file.origin, Zipped) else file


def _tasks(entry: Entry, context: Context) -> Iterator[Task]:
    labelled = entry.labelled or bool(entry.about.label or entry.targets)
    context = replace(context, labelled=labelled, account=Account())
    table = targets.read(entry.targets, context) if entry.targets else None
    if entry.segments:
        yield partial(_of_segments, entry, table, context)
    else:
        for task in readers.tasks(entry.file, context):
            yield partial(_finish, task, entry, table, context)


def _of_segments(entry: Entry, table: Track | None, context: Context) -> Chunk:
    segments = [
        segment._replace(sample=segment.sample._replace(track=table.within(*segment[1:])))
        if table
        else segment
        for segment in entry.segments
    ]
    return cut(entry.file, segments, context)


def _placed(table: Track, zeroed: Events, context: Context) -> Track:
    """A table is on the recording's own clock, unless `data.time_zero` says where its 0 lies."""
    zero, origin = context.reading.time_zero, int(zeroed.timings()["origin"][0])
    if isinstance(zero, float):
        context.account.settings.add("time_zero")
        return replace(table, zero=origin - round(zero * 1e6))
    return replace(table, zero=0 if zero == "first_event" else origin)


def _trimmed(
    samples: list[Sample], before: Sequence[Events], after: Sequence[Events]
) -> list[Sample]:
    """Targets lose the steps that `data.time_zero` takes off the start of their frames."""
    old, new = timings_of(before), timings_of(after)
    for n in np.flatnonzero(old["length"] > new["length"]).tolist():
        track, lost = samples[n].track, old["length"][n] - new["length"][n]
        if track and len(track.values) == max(old["length"][n], old["stored"][n]):
            samples[n] = samples[n]._replace(track=replace(track, values=track.values[lost:]))
    return samples


def _finish(task: Task, entry: Entry, table: Track | None, context: Context) -> Chunk:
    """What is said of a file from outside wins over what it says itself."""
    chunk, about, name = task(), entry.about, printable(entry.about.name)
    samples = [
        Sample(
            f"{name}:{own.name}" if name and own.name else name or own.name,
            about.label or own.label,
            about.split or own.split,
            {**own.groups, **about.groups},
            about.track or own.track,
        )
        for own in chunk.samples
    ]
    blocks = [block.zeroed(context.reading) for block in chunk.blocks]
    if table and len(samples) > 1:
        raise refusal(entry.file.title, ONE_TABLE)
    if table:
        samples = [samples[0]._replace(track=_placed(table, blocks[0], context))]
    elif blocks[0].kind == "frames" and any(sample.track for sample in samples):
        samples = _trimmed(samples, chunk.blocks, blocks)
    account = context.account
    if isinstance(zero := context.reading.time_zero, float) and blocks[0].kind != "frames":
        account.settings.add("time_zero")
        if sum(len(b.times) for b in blocks) < sum(len(b.times) for b in chunk.blocks):
            account.warn(f"Events before data.time_zero, {zero:g} s, are left out.")
            account.silence = "they all come before data.time_zero"
    if all(block.lengths.all() for block in blocks):
        account = replace(account, silence=None) if account.silence else account
    elif not account.silence:
        cause = "every value is 0" if blocks[0].kind in ("frames", "features") else None
        account = replace(account, silence=cause or "the file lists none")
    classes = () if about.label else chunk.classes
    return Chunk(samples, blocks, chunk.file_bytes, classes, account)
