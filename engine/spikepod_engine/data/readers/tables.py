"""From columns with roles to samples: of events, of a log's steps, or of a row of features each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spikepod.sources.columns import split_named
from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.account import ROW_LABEL
from spikepod_engine.data.events import (
    Array,
    Events,
    Sample,
    Task,
    channel_addresses,
    check_count,
    finite_values,
    join,
    microseconds,
    pixel_addresses,
)
from spikepod_engine.data.names import label_text, likeness, tidy
from spikepod_engine.data.readers import logs, targets
from spikepod_engine.data.readers.assignment import Assignment
from spikepod_engine.data.readers.columns import Columns
from spikepod_engine.data.readers.context import Context, dense_tasks, several_samples
from spikepod_engine.data.readers.roles import assign
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.tracks import Track

_CALENDAR_US = 10**14  # three years: no recording is that long, so this is a date


def tasks(
    file: File, table: Columns, context: Context, given: dict[int, str] | None = None
) -> Iterator[Task]:
    """The samples of a table. `given` holds the roles that the file's format settles."""
    found = assign(table, context, given)
    if found.rows == "samples":
        rows = np.arange(len(table))
        samples = _samples(found, list(map(str, rows)), rows, _own_targets(found, rows))
        return dense_tasks(file, inputs_of(found)[:, None], "features", samples)
    if len(table) == 0:
        context.account.silence = "the table has no rows"
    order = np.argsort(found.owner, kind="stable") if found.owner.any() else None
    if found.rows == "events":
        events, tracks = events_of(found, order), _own_targets(found, found.owner)
    else:
        events, tracks = _frames(found, order)
    samples = _samples(found, _names(found), found.owner, tracks) if len(table) else [Sample("")]
    return iter([several_samples(file, samples, events)])


def split_of(cell: str) -> str | None:
    """The split that a cell names, or None if it is empty."""
    if (split := split_named(cell)) is None and cell:
        raise BadData(f"the split {quoted(cell)} is none of train, validation and test")
    return split


def events_of(found: Assignment, order: Array | None) -> Events:
    """The rows of a table of events, in that order."""
    table, context = found.table, found.context
    clock, channel, x, y, polarity, value = map(
        found.first, ("time", "channel", "x", "y", "polarity", "value")
    )
    assert clock is not None
    check_count(count := len(table))
    if len(values := found.all("value")) > 1:
        found.refuse_rivals(values, "value")

    def ordered(column: Array) -> Array:
        return column if order is None else column[order]

    tick, names = _event_tick(found, clock), None
    planes = np.zeros(count, np.uint8) if polarity is None else _planes(table, polarity)
    with table.naming_rows(order):
        times = microseconds(ordered(table.times(clock)), tick, context.reading)
        if x is not None and y is not None:
            place = ordered(table.numbers(y)), ordered(table.numbers(x))
            addresses = pixel_addresses(ordered(planes), *place)
        elif (planes != planes[:1]).any():
            raise BadData("has two polarities but no x and y; give each polarity its own channels")
        elif channel is None:
            addresses = np.zeros(count, np.uint32)
        elif count and (table.is_text(channel) or _has_named_channels(context)):
            names, rows = table.texts(channel)
            addresses = ordered(rows)
            if "" in names:
                raise BadData(
                    "the channel is missing", int(np.argmax(addresses == names.index("")))
                )
        else:
            addresses = channel_addresses(ordered(table.numbers(channel)))
            context.account.layout |= {"named": False} if count else {}
        events = Events(
            np.array([count]) if order is None else np.bincount(found.owner),
            times,
            addresses,
            None if value is None else finite_values(ordered(table.numbers(value))),
            kind="events" if tick else "unitless",
            spatial=x is not None and y is not None,
            device_clock=bool(tick and count and times.min() >= _CALENDAR_US),
        )
    if names is not None:
        return context.named(events, [label_text(name) for name in names])
    if table.sensor and events.spatial:
        return _on_sensor(events, found, planes)
    return events


def _has_named_channels(context: Context) -> bool:
    return context.expects("events") and context.channel_names.is_fixed


def _event_tick(found: Assignment, clock: int) -> float | None:
    table, context = found.table, found.context
    if table.dates(clock) is not None:
        return 1.0
    if tick := logs.stated_tick(table.header[clock], context):
        return tick
    if table.is_whole(clock) and (tick := logs.given_period(context)):
        return tick
    if not (table.is_binary and table.has_header and table.numbers(clock).dtype.kind in "iu"):
        return None
    context.account.warn(
        "Times are whole numbers with no unit, and are taken for microseconds, as tonic keeps "
        "them. Set data.time_unit to confirm or change that; data.sample_rate for a clock's ticks."
    )
    return 1e-6


def _planes(table: Columns, n: int) -> Array:
    polarity = table.polarities(n)
    if polarity.dtype.kind not in "if" or not (negative := polarity == -1).any():
        return polarity
    if (polarity == 0).any() and (polarity == 1).any():
        raise BadData(
            f"{quoted(table.title(n))} has three polarities, -1, 0 and 1, where a camera has two. "
            "Remove the rows that are no events, or read the column as a value in data.columns"
        )
    return np.where(negative, 0, polarity + (polarity == 0))


def _on_sensor(events: Events, found: Assignment, planes: Array) -> Events:
    """A line of two numbers above the events is the sensor's size, if they all fit in it."""
    assert found.table.sensor
    (width, height), account = found.table.sensor, found.context.account
    x, y = (found.table.numbers(found.all(axis)[0]).max(initial=0) for axis in "xy")
    if x >= width or y >= height or planes.max(initial=0) > 1:
        account.leave_out(f"{width} {height}", remedy="That line is no size that holds the events")
        return events
    account.use("sensor size", f"the line {width} {height}")
    return replace(events, shape=(2, height, width))


def _frames(found: Assignment, order: Array | None) -> tuple[Events, list[Track | None]]:
    """Each sample's frames, and the label or the targets on its rows."""
    table, context, values = found.table, found.context, inputs_of(found)
    owner, seconds = found.owner, None
    if (clock := found.first("time")) is not None and len(table):
        seconds = table.times(clock).astype(np.float64)
        if table.dates(clock) is None:
            longest = slice(None) if order is None else owner == np.bincount(owner).argmax()
            seconds *= logs.clock_tick(table.header[clock], seconds[longest], context)
    columns = found.all("target") or found.all(ROW_LABEL) or found.all("label")
    whole = targets.of_columns(table, columns) if columns and len(table) else None
    if order is None:
        with table.naming_rows():
            events, track = logs.frames(values, seconds, context, whole)
        return events, [track]
    samples = []
    for rows in np.split(order, np.cumsum(np.bincount(owner))[:-1]):
        track = whole and replace(whole, values=whole.values[rows])
        with table.naming_rows(rows):
            own = None if seconds is None else seconds[rows]
            samples.append(logs.frames(values[rows], own, context, track))
    return join([events for events, _ in samples]), [track for _, track in samples]


def _own_targets(found: Assignment, owner: Array) -> list[Track | None]:
    """The numbers of each sample, in the columns that have the role target."""
    if not (len(owner) and (columns := found.all("target"))):
        return []
    whole = targets.of_columns(found.table, columns)
    own = whole.values[_first_rows(owner)]
    if not np.array_equal(own[owner], whole.values, equal_nan=True):
        raise BadData(
            "its targets change within one sample of events; give them a table of their own, "
            "with their times, in data.targets"
        )
    return [replace(whole, form="vector", values=row[None]) for row in own]


def inputs_of(found: Assignment) -> Array:
    """(rows, inputs), in the order of a model's inputs where both have names."""
    table, expected, columns = found.table, found.context.expected, found.all("value")
    positions = {tidy(table.header[n].name).casefold(): n for n in columns}
    if all(positions) and len(positions) == len(columns):
        names = list((expected and expected.names) or positions)
        for name in names:
            if name not in positions:
                raise BadData(f"lacks the column {quoted(name)}, which the training data has")
        columns, found.context.account.layout["features"] = [positions[n] for n in names], names
    grid = table.grid(columns)
    with table.naming_rows():
        try:
            return finite_values(grid)
        except BadData as error:
            raise BadData(str(error), (error.event or 0) // len(columns)) from None


def _names(found: Assignment) -> list[str]:
    """Each sample's name: the cells that tell it apart, and a number where they do not."""
    table, parts = found.table, []
    rows = _first_rows(found.owner)
    for n in sorted(found.keys):
        distinct, codes = table.texts(n)
        if "" in distinct and found.roles[n] == "sample":
            with table.naming_rows():
                raise BadData("the sample is missing", int(np.argmax(codes == distinct.index(""))))
        parts.append([tidy(distinct[code]) for code in codes[rows].tolist()])
    names = ["/".join(cells) for cells in zip(*parts, strict=True)] if parts else [""] * len(rows)
    if len(set(names)) == len(names):
        return names
    return [f"{name}/{n}" if name else str(n) for n, name in enumerate(names)]


def _first_rows(owner: Array) -> Array:
    """Samples are numbered in the order in which they first appear."""
    if not owner.any():
        return np.arange(min(len(owner), 1))
    return np.flatnonzero(np.diff(np.maximum.accumulate(owner), prepend=-1))


def _samples(
    found: Assignment, names: list[str], owner: Array, tracks: list[Track | None]
) -> list[Sample]:
    """The samples that own the rows, with the label, split and groups that their rows agree on."""
    table, first_rows = found.table, _first_rows(owner)

    def of_each(column: int | None) -> list[str]:
        if column is None:
            return [""] * len(names)
        distinct, rows = table.texts(column)
        texts = [label_text(cell) for cell in distinct]
        alike = np.unique([likeness(text) for text in texts], return_inverse=True)[1][rows]
        if (differs := alike != alike[first_rows][owner]).any():
            with table.naming_rows():
                raise BadData(
                    f"{quoted(table.title(column))} changes within one sample; "
                    "tell samples apart in a column named sample",
                    int(np.argmax(differs)),
                )
        return [texts[code] for code in rows[first_rows].tolist()]

    groups = {table.title(n).rpartition("/")[2].casefold(): of_each(n) for n in found.all("group")}
    is_own = not found.context.labelled or found.rows == "samples"
    labels, splits = (of_each(found.first(role) if is_own else None) for role in ("label", "split"))
    return [
        Sample(
            name,
            labels[n] or None,
            split_of(splits[n]),
            {k: g[n] for k, g in groups.items()},
            tracks[n] if tracks else None,
        )
        for n, name in enumerate(names)
    ]
