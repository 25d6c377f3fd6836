"""Targets in arrays, in a table's columns, and in a table of their own beside a recording."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spikepod.sources.columns import words_of
from spikepod.sources.faults import BadData, naming_file, quoted
from spikepod.sources.text import is_text
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import MAX_MICROSECONDS, Array, tick_seconds
from spikepod_engine.data.names import label_text, some, tidy
from spikepod_engine.data.readers import cells
from spikepod_engine.data.readers.assignment import matching
from spikepod_engine.data.readers.columns import Columns, Texts, texts_of
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import is_compressed
from spikepod_engine.data.tracks import Floats, Form, Track, checked, is_missing, number_in

_LAYOUTS = "a time and a column for each output, or start, end and label"


def of_array(array: Array) -> list[Track]:
    """Each sample's part of [sample], [sample, n] or [sample, time, n]."""
    form: Form = "matrix" if array.ndim == 3 else "vector"
    if array.dtype.kind in "biuf":
        values, labels = checked(array), list[str]()
    else:
        values, labels = _coded(texts_of(array.ravel()))
    shape = (*array.shape, 1, 1)[:3]
    return [Track(form, own, labels=labels) for own in values.reshape(shape)]


def of_columns(table: Columns, columns: Sequence[int]) -> Track:
    """A row of targets for each row: columns of numbers, or one of labels."""
    names = [tidy(table.header[n].name) for n in columns]
    numbers = [_numbers(table, n) for n in columns]
    if len(columns) == 1 and numbers[0] is None:
        values, labels = _coded(table.texts(columns[0]))
        return Track("rows", values[:, None], names if all(names) else (), labels)
    filled = [
        table.numbers(n) if own is None else own  # this names the cell that is no number
        for n, own in zip(columns, numbers, strict=True)
    ]
    is_named = all(names) and len(set(names)) == len(names)
    return Track("rows", checked(np.stack(filled, axis=1)), names if is_named else ())


def read(file: File, context: Context) -> Track:
    """The table that `data.targets` or a manifest names."""
    with naming_file(file.title):
        if is_compressed(file.head()):
            file = context.unpacker.decompressed(file)
        if not is_text(file.head()):
            raise BadData(f"is no CSV or TSV table; targets are {_LAYOUTS}")
        table = cells.read(file)
        if len(table) == 0:
            raise BadData("has no rows, so all targets are missing")
        roles = _roles(table, context)
        clocks = [
            roles.index(role) for role in ("time", "start", "end", "duration") if role in roles
        ]
        times = _times(table, clocks, context)
        times[:, -1] += times[:, 0] * ("duration" in roles)
        if len(clocks) == 2 and (wrong := times[:, 1] < times[:, 0]).any():
            raise BadData(f"{table.row_name(int(wrong.argmax()))}: the end is before the start")
        order = np.lexsort((-times[:, -1], times[:, 0]))
        track, times = of_columns(table, _outputs(table, roles, context)), times[order][:, [0, -1]]
    context.account.use("time of the targets", *map(table.title, clocks))
    if len(clocks) == 2 and (times[1:, 0] < times[:-1, 1]).any():
        context.account.warn("Some intervals overlap. There, the one that starts later wins.")
    return replace(
        track,
        form="points" if len(clocks) == 1 else "intervals",
        values=track.values[order],
        times=times,
        span=(int(times.min()), int(times.max())),
    )


def _numbers(table: Columns, n: int) -> Floats | None:
    """A column's numbers, with NaN for those that are missing. None if it holds words."""
    if (numbers := table.peek(n)) is not None:
        return numbers.astype(np.float64)
    distinct, rows = table.texts(n)
    found = [number_in(cell) for cell in distinct]
    return None if None in found else np.array(found, np.float64)[rows]


def _coded(texts: Texts) -> tuple[Floats, list[str]]:
    """Each row's position among the labels, and those labels."""
    positions: dict[str, int] = {}
    codes = [
        np.nan if is_missing(label) else positions.setdefault(label, len(positions))
        for label in map(label_text, texts[0])
    ]
    return np.array(codes, np.float64)[texts[1]], list(positions)


def _roles(table: Columns, context: Context) -> list[str | None]:
    """What the settings and the names say, with either a time, or a start and its end."""
    titles = [table.title(n) for n in range(len(table.header))]
    roles = [column.role for column in table.header]
    roles = [role if role in ("time", "start", "end", "label", "index") else None for role in roles]
    for n, column in enumerate(table.header):
        if words_of(column.name)[:1] == ["duration"] and "start" in roles and "end" not in roles:
            roles[n] = "duration"
        elif table.has_header and not column.name:
            roles[n] = "index"
    named = dict(context.reading.roles or {})
    named |= {context.reading.label_column: "label"} if context.reading.label_column else {}
    for name, role in named.items():
        for n in matching(name, titles) if role in ("time", "label", "target", "skip") else ():
            roles = [None if role == own == "time" else own for own in roles]
            roles[n] = "target" if role == "label" else role
            context.account.settings.add(f"roles.{name}")
    if "start" in roles and {"end", "duration"} & set(roles):
        return ["skip" if role == "time" else role for role in roles]
    if not table.has_header and len(roles) == 3 and table.is_text(2):  # Audacity's labels
        return ["start", "end", "label"]
    if not table.has_header and "time" not in roles:
        roles[0] = "time"
        context.account.warn("The table of targets has no header; its first column is the time.")
    if "time" not in roles:
        listed = some(list(map(quoted, titles)), 8)
        raise BadData(f"has no time among {listed}; targets are {_LAYOUTS}. See data.roles")
    return [None if role in ("start", "end") else role for role in roles]


def _times(table: Columns, clocks: Sequence[int], context: Context) -> Array:
    """(rows, clocks) in microseconds. A unit that nothing states is the second."""
    ticks = [table.header[n].tick for n in clocks]
    usual = next(filter(None, ticks), None) or tick_seconds(context.reading) or 1.0
    columns = [
        table.times(n) * (1e6 * (tick or usual) if table.dates(n) is None else 1e6)
        for n, tick in zip(clocks, ticks, strict=True)
    ]
    times = np.rint(np.stack(columns, axis=1))
    if not (good := (np.abs(times) < MAX_MICROSECONDS / 2).all(axis=1)).all():
        raise BadData(f"{table.row_name(int(good.argmin()))}: the time is missing or out of range")
    return times.astype(np.int64)


def _outputs(table: Columns, roles: list[str | None], context: Context) -> list[int]:
    """The columns that the user chooses; or the label; or all numbers; or the only words."""
    rest = [n for n, role in enumerate(roles) if role in (None, "label")]
    words = [n for n in rest if table.is_text(n) and _numbers(table, n) is None]
    labels = [n for n in rest if roles[n] == "label" and (n in words or "start" in roles)]
    numbers = [n for n in rest if n not in words]
    given = [n for n, role in enumerate(roles) if role == "target"]
    guessed = labels[:1] or (words[:1] or numbers if "start" in roles else numbers or words[:1])
    if not (chosen := given or guessed):
        raise BadData(f"has only times; targets are {_LAYOUTS}")
    unused = [table.title(n) for n in rest if n not in chosen]
    context.account.use("target", *map(table.title, chosen))
    context.account.use(
        LEFT_OUT, *unused, *(table.title(n) for n, r in enumerate(roles) if r == "skip")
    )
    context.account.leave_out(*[] if given else unused, remedy="data.roles can make one the target")
    return chosen
