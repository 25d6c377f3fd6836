"""A table of events or a log, read in pieces. The first piece settles the columns' roles."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from spikepod.sources.text import decode
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import CHUNK_EVENTS, Array, Events, nonzero_values
from spikepod_engine.data.readers import logs
from spikepod_engine.data.readers.assignment import Assignment
from spikepod_engine.data.readers.cells import TextColumns
from spikepod_engine.data.readers.columns import Columns
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.readers.roles import assign
from spikepod_engine.data.readers.tables import events_of, inputs_of
from spikepod_engine.data.readers.text_tables import find_table
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.streams.signals import EventSpool, Signal, of_frames
from spikepod_engine.data.streams.spool import Spool
from spikepod_engine.data.tracks import interpolated

_DAY_US = 86_400 * 10**6


class NotInPieces(Exception):
    """Only the reader of whole files can make sense of this one."""


def text_pieces(file: File, size: int) -> Iterator[Columns]:
    """The table in a text file, about `size` bytes at a time."""
    texts = _texts(file, size)
    table = find_table(text := next(texts))
    if table.is_manifest or not text.rstrip().endswith(table.body.rstrip()):
        raise NotInPieces
    yield TextColumns(table)
    lines = text.count("\n")
    for text in texts:
        yield TextColumns(replace(table, body=text, first_line=lines + 1))
        lines += text.count("\n")


def _texts(file: File, size: int) -> Iterator[str]:
    with file.path.open("rb") as stream:
        while piece := stream.read(size) + stream.readline():
            if piece.count(b'"') % 2:  # the cut falls inside a quoted cell
                raise NotInPieces
            yield decode(piece)


def of_table(
    pieces: Iterator[Columns],
    given: dict[int, str],
    context: Context,
    encoding: Encoding,
    folder: Path,
) -> Signal:
    """Read the whole table into `folder`, so that any fault shows before the first step."""
    first = assign(next(pieces), context, given)
    if first.rows == "samples" or first.owner.any():
        raise NotInPieces
    assigned = chain([first], _alike(first, pieces))
    if first.rows == "steps":
        return _of_log(assigned, context, encoding, folder)
    spool, last = EventSpool(folder, encoding), 0
    for found in assigned:
        spool.add(events := events_of(found, None))
        if len(events.times) and found.table.dates(found.all("time")[0]) is not None:
            if events.times[0] < last - 0.9 * _DAY_US:  # times of day, past midnight
                raise NotInPieces
            last = events.times[-1]
    return spool.signal(context.reading)


def _alike(first: Assignment, pieces: Iterable[Columns]) -> Iterator[Assignment]:
    for table in filter(len, pieces):
        if any(table.texts(n)[0] != first.table.texts(n)[0] for n in first.keys):
            raise NotInPieces  # a second sample
        found = copy(first)
        found.table, found.owner = table, np.zeros(len(table), np.int64)
        yield found


def _of_log(
    assigned: Iterable[Assignment], context: Context, encoding: Encoding, folder: Path
) -> Signal:
    values, seconds = Spool(folder / "values"), Spool(folder / "seconds")
    tick, origin, last = 0.0, 0.0, -np.inf
    for found in assigned:
        table = found.table
        values.append(inputs_of(found))
        if (clock := found.first("time")) is None:
            continue
        times = table.times(clock).astype(np.float64)
        if not tick:
            has_dates = table.dates(clock) is not None
            tick = 1.0 if has_dates else logs.clock_tick(table.header[clock], times, context)
            origin = float(times[0] * tick)
        if not (np.isfinite(times).all() and (np.diff(times, prepend=last) >= 0).all()):
            raise NotInPieces
        seconds.append(times * tick - origin)
        last = times[-1]
    period, grid = logs.given_period(context), 0
    if not period and len(seconds) > 1:
        period, grid = _spacing(seconds, context)

    def read(first: int, end: int) -> Events:
        if not grid:
            return nonzero_values(values.read(first, end)[None], "frames")
        places: Array = np.arange(first, end) * period
        low, high = seconds.search(0, len(seconds), places[[0, -1]])
        around = max(low - 1, 0), high + 2
        rows = interpolated(values.read(*around), seconds.read(*around), places, linear=True)
        return nonzero_values(rows[None], "frames")

    return of_frames(read, grid or len(values), period, round(origin * 1e6), encoding)


def _spacing(seconds: Spool, context: Context) -> tuple[float, int]:
    """The seconds a row, and if the rows are uneven, how many even ones take their place.

    It decides as `logs.frames` does, in passes over the clock.
    """

    def gaps() -> Iterator[Array]:
        for first in range(0, count, CHUNK_EVENTS):
            yield np.diff(seconds.read(first, first + CHUNK_EVENTS + 1))

    count = len(seconds) - 1
    span = float(seconds.read(count, count + 1)[0])
    least, most, moving = np.array([(g.min(), g.max(), np.count_nonzero(g)) for g in gaps()]).T
    if most.max() < 1.5 * least.min():
        return span / count, 0
    if moving.sum() < 0.75 * count:
        raise NotInPieces
    # The median, by bisection: positive floats are in the order of their bits.
    rank, low, high = count - moving.sum() + (moving.sum() - 1) // 2, 0, 2**63 - 1
    while low < high:
        middle = (low + high) // 2
        below = sum(np.count_nonzero(g.view(np.int64) <= middle) for g in gaps())
        low, high = (low, middle) if below > rank else (middle + 1, high)
    usual = np.int64(low).view(np.float64)
    near = (g[(g > usual / 4) & (g < 1.75 * usual)] for g in gaps())
    total, number = np.sum([(g.sum(), len(g)) for g in near], axis=0)
    period = float(total / number)
    return period, logs.even_rows(span, period, count + 1, float(most.max()), context)
