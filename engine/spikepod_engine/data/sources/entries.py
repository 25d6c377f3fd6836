"""From the files of a set, and what is said of each, to the tasks that read them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from spikepod.sources.faults import naming_file, printable
from spikepod_engine.data import readers
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import MAX_SAMPLES_A_CHUNK, Chunk, Sample, Task, merge
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.segments import Segment, cut

SMALL_BYTES = 1 << 20  # smaller files are read several to a task


class Entry(NamedTuple):
    """A file, and either what its folder or manifest row says of it, or its segments."""

    file: File
    about: Sample
    segments: Sequence[Segment] = ()


def tasks_of(entries: Sequence[Entry], context: Context, title: str) -> Iterator[Task]:
    """The samples of all entries, in order."""

    def read_together(small: list[Entry]) -> Chunk:
        chunks = [task() for entry in small for task in _tasks(entry, context)]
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


def _tasks(entry: Entry, context: Context) -> Iterator[Task]:
    context = replace(context, labelled=entry.about.label is not None, account=Account())
    if entry.segments:
        yield partial(cut, entry.file, entry.segments, context)
    else:
        for task in readers.tasks(entry.file, context):
            yield partial(_finish, task, entry.about, context)


def _finish(task: Task, about: Sample, context: Context) -> Chunk:
    """What is said of a file from outside wins over what it says itself."""
    chunk, name = task(), printable(about.name)
    samples = [
        Sample(
            f"{name}:{own.name}" if name and own.name else name or own.name,
            about.label or own.label,
            about.split or own.split,
            {**own.groups, **about.groups},
        )
        for own in chunk.samples
    ]
    blocks = [block.zeroed(context.reading) for block in chunk.blocks]
    account = context.account
    if isinstance(zero := context.reading.time_zero, float) and blocks[0].kind != "frames":
        account.settings.add("time_zero")
        if sum(len(b.times) for b in blocks) < sum(len(b.times) for b in chunk.blocks):
            account.warn(f"Events before data.time_zero, {zero:g} s, are left out.")
            account.silence = "they all come before data.time_zero"
    if all(block.lengths.all() for block in blocks):
        account = replace(account, silence=None)
    elif not account.silence:
        cause = "every value is 0" if blocks[0].kind in ("frames", "features") else None
        account = replace(account, silence=cause or "the file lists none")
    classes = () if about.label else chunk.classes
    return replace(chunk, samples=samples, blocks=blocks, classes=classes, account=account)
