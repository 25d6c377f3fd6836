"""One plain array, of any container: a table, the frames of a sample, or a set of samples."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from spikepod.sources.columns import Column
from spikepod.sources.faults import BadData
from spikepod_engine.data.events import (
    MAX_SAMPLES,
    TIMING,
    Array,
    Events,
    Kind,
    Sample,
    Task,
    check_count,
    microseconds,
    tick_seconds,
)
from spikepod_engine.data.readers import clocks, logs, nameless, tables
from spikepod_engine.data.readers.columns import ArrayColumns, are_whole
from spikepod_engine.data.readers.context import Context, dense_tasks, one_recording
from spikepod_engine.data.sources.files import File

MAX_VALUES = 1 << 29  # of one dense sample
_ORDER = ("sample", "time", "channel", "polarity", "y", "x")
_USUAL = {
    2: ["sample", "channel"],
    3: ["sample", "time", "channel"],
    5: ["sample", "time", "polarity", "y", "x"],
}


def tasks(file: File, name: str, array: Array, context: Context) -> Iterator[Task]:
    """The samples of an array that has no labels beside it."""
    if array.dtype.names:
        fields = {field: array[field].ravel() for field in array.dtype.names}
        flat = {field: column for field, column in fields.items() if len(column) == array.size}
        context.account.leave_out(*fields.keys() - flat.keys(), remedy="Each holds several values")
        return tables.tasks(file, ArrayColumns.named(flat), context)
    if axes := given_axes(name, array, context):
        return of_axes(file, name, array, axes, context)
    if array.ndim == 2 and (found := _of_columns(file, array, context)):
        return found
    if is_spike_train(array) and not context.expects("features"):
        return iter([spike_trains(file, {name: array}, context)])
    if context.expects("features") and array.ndim in (1, 2):
        array, axes = np.atleast_2d(array), ["sample", "channel"]
    elif array.ndim == 1 and (context.labelled or context.reading.sample_rate):
        axes = ["time" if context.reading.sample_rate else "channel"]
    elif array.ndim == 2 or (array.ndim == 4 and array.shape[1] <= 3):
        axes = _USUAL[array.ndim + 1][1:]
    elif array.ndim == 3 and array.shape[1] == 1:  # tonic's frames of sound
        array, axes = array[:, 0], ["time", "channel"]
    elif array.ndim in (3, 5) and not context.labelled:
        axes = usual_axes(array)
    else:
        raise BadData(
            f"has the shape {array.shape}; a sample is [time, channel] or [time, polarity, y, x]. "
            "Set data.axes for any other order"
        )
    return of_axes(file, name, array, guessed_axes(array, axes, context), context)


def given_axes(name: str, array: Array, context: Context) -> list[str] | None:
    """`data.axes`. A model that was trained on a set also reads one sample of it."""
    if not (axes := context.reading.axes):
        return None
    context.account.settings.add("axes")
    if context.expected and array.ndim == len(axes) - 1 and "sample" in axes:
        return [axis for axis in axes if axis != "sample"]
    if array.ndim != len(axes):
        raise BadData(f"{name} has the shape {array.shape}, but data.axes names {len(axes)} axes")
    return list(axes)


def usual_axes(array: Array) -> list[str]:
    """The axes of a set, where nothing says otherwise."""
    if array.ndim not in _USUAL or (array.ndim == 5 and array.shape[2] > 3):
        raise BadData(
            f"has inputs of the shape {array.shape}; a set is [sample, feature], [sample, time, "
            "channel] or [sample, time, polarity, y, x]. Set data.axes for any other order"
        )
    return _USUAL[array.ndim]


def guessed_axes(array: Array, axes: list[str], context: Context) -> list[str]:
    """The same axes, with a warning if time and channels may well be the other way round."""
    if axes[-2:] == ["time", "channel"] and not context.expected:
        steps, channels = array.shape[-2:]
        if steps < channels:
            swapped = ", ".join([*axes[:-2], "channel", "time"])
            context.account.warn(
                f"The axes are taken for [{', '.join(axes)}], which makes {steps:,} steps of "
                f"{channels:,} channels. Set data.axes to that to confirm it, or to [{swapped}]."
            )
    return axes


def of_axes(
    file: File,
    name: str,
    array: Array,
    axes: Sequence[str],
    context: Context,
    samples: Sequence[Sample] | None = None,
    **timing: Array | float,
) -> Iterator[Task]:
    """The samples of an array whose axes are known. `timing` has fields of `TIMING`."""
    context.account.use("input", f"{name} [{', '.join(axes)}]")
    context.account.silence = "every value is 0"
    wanted = [*_ORDER[:2], *(_ORDER[3:] if "x" in axes else _ORDER[2:3])]
    dense = array.transpose([axes.index(axis) for axis in wanted if axis in axes])
    dense = dense[tuple(slice(None) if axis in axes else None for axis in wanted)]
    if len(dense) > MAX_SAMPLES:
        raise BadData(f"has {len(dense):,} samples; the limit is {MAX_SAMPLES:,}")
    if math.prod(dense.shape[1:]) > MAX_VALUES:
        raise BadData(f"has a sample of more than {MAX_VALUES:,} values, which is the limit")
    kind: Kind = "frames" if "time" in axes else "images" if "x" in axes else "features"
    if kind == "images":
        dense = _as_brightness(dense, context)
    if samples is None:
        samples = [Sample(str(n) if "sample" in axes else "") for n in range(len(dense))]
    known = np.zeros(len(dense), TIMING)
    known["length"] = known["stored"] = dense.shape[1]
    for key, values in timing.items():
        known[key] = values
    if kind == "frames" and (period := logs.given_period(context)):
        known["period"] = period
    return dense_tasks(file, dense, kind, samples, known)


def _as_brightness(pixels: Array, context: Context) -> Array:
    if pixels.dtype == np.uint8 and pixels.max(initial=0) > 1:
        return pixels / np.float32(255)
    if pixels.min(initial=0) < 0 or pixels.max(initial=0) > 1:
        context.account.warn("Pixels are clipped to the range 0 to 1; scale them to it.")
    return np.asarray(np.clip(pixels, 0, 1))


def is_spike_train(vector: Array, least: int = clocks.CONVINCING_ROWS) -> bool:
    """Whether a vector is times in order, at uneven gaps."""
    if vector.ndim != 1 or vector.dtype.kind not in "iuf" or len(vector) < least:
        return False
    if not (vector[1:] > vector[:-1]).all():
        return False
    return len(vector) < clocks.CONVINCING_ROWS or not clocks.pace_of(vector).is_steady


def spike_trains(file: File, trains: dict[str, Array], context: Context) -> Task:
    """One recording, with a channel for each vector of times."""
    check_count(sum(map(len, trains.values())))
    context.account.use("spike times", *trains)
    if "time" not in (context.reading.roles or {}).values():
        context.account.warn(
            "Each vector of rising numbers is taken for the times of one channel's events. Give "
            "them the role time in data.roles to confirm that."
        )
    joined = np.concatenate(list(trains.values()))
    tick = tick_seconds(context.reading) or (are_whole(joined) and logs.given_period(context))
    events = Events.single(
        microseconds(joined, tick or None, context.reading),
        np.repeat(np.arange(len(trains), dtype=np.uint32), list(map(len, trains.values()))),
        kind="events" if tick else "unitless",
    )
    return one_recording(file, context.named(events, list(trains)) if len(trains) > 1 else events)


def _of_columns(file: File, grid: Array, context: Context) -> Iterator[Task] | None:
    """A plain array is a table only if a setting says so, or a column counts like a clock."""
    reading, expected = context.reading, context.expected
    columns = reading.columns or (expected and expected.columns)
    if columns:
        grid = grid.T if len(grid) == len(columns) != grid.shape[1] else grid
        if context.expects("features", "frames") and grid.shape[1] != len(columns):
            return None  # the model's columns were those of text tables
        return _as_table(file, grid, context, {})
    if grid.dtype.kind not in "iuf" or min(grid.shape) < 2 or context.expects("features"):
        return None
    if context.expects("frames"):
        is_log = expected and grid.shape[1] == expected.width + 1 and _starts_with_clock(grid)
        return _as_table(file, grid, context, {0: "time"}) if is_log else None
    rows = grid.T if len(grid) <= 4 < grid.shape[1] and _has_times(grid.T) else grid
    if _has_times(rows) and nameless.event_roles(rows):
        return _as_table(file, rows, context, {})
    if _starts_with_clock(rows) or (reading.roles and rows.shape[1] <= 4096):
        return _as_table(file, rows, context, {})
    if _has_times(rows) and rows is grid:
        raise BadData(
            "could be events or [time, channel]; set data.columns, as in [x, y, polarity, time], "
            "or data.axes to [time, channel]"
        )
    return None


def _as_table(file: File, grid: Array, context: Context, given: dict[int, str]) -> Iterator[Task]:
    return tables.tasks(
        file, ArrayColumns([Column()] * grid.shape[1], list(grid.T)), context, given
    )


def _starts_with_clock(grid: Array) -> bool:
    first = grid[:, 0]
    if len(first) < clocks.CONVINCING_ROWS or not first[0] < first[1] < first[2]:
        return False
    is_date = bool(first[0] > clocks.SINCE_1970)
    return is_date or clocks.pace_of(first).is_even or clocks.keeps_time(first)


def _has_times(grid: Array) -> bool:
    if not 2 <= grid.shape[1] <= 4:
        return False
    whole = grid[:, (grid == np.rint(grid)).all(axis=0)]
    if whole.shape[1] == grid.shape[1] - 1 and grid.min() >= 0 and whole.max() > 4:
        return True  # unsorted times beside channels
    return any((c[1:] >= c[:-1]).all() and len(np.unique(c)) > 4 for c in grid.T)
