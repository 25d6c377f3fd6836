"""The rows of a sensor's log as evenly spaced frames."""

from dataclasses import replace

import numpy as np

from spikepod.sources.columns import Column
from spikepod.sources.faults import BadData, quoted
from spikepod.spec.data import SECONDS
from spikepod_engine.data.events import (
    MAX_MICROSECONDS,
    Array,
    Events,
    nonzero_values,
    tick_seconds,
)
from spikepod_engine.data.readers import clocks
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.tracks import Track, interpolated

_MOST_GROWTH = 20  # times the rows that a log may have once its pauses are filled


def stated_tick(column: Column, context: Context) -> float | None:
    """The seconds in the unit of a column of times, by its name or by `data.time_unit`."""
    reading = context.reading
    given = tick_seconds(reading)
    if not (given and column.tick) or given == column.tick:
        return column.tick or given
    if (reading.roles or {}).get(column.name) == "time":
        return given
    context.account.warn(
        f"{quoted(column.name)} states its own unit, so data.time_unit is not used for it. To "
        f"overrule the name, also set data.roles={{{column.name}: time}}."
    )
    return column.tick


def clock_tick(column: Column, times: Array, context: Context) -> float:
    """The seconds in the unit of a log's clock. If nothing states it, the likeliest."""
    if tick := stated_tick(column, context):
        return tick
    gap = clocks.pace_of(times).gap or clocks.pace_of(np.unique(times)).gap
    if gap == 0 or context.reading.sample_rate:
        return 1.0 if gap == 0 else SECONDS[clocks.likely_unit(float(times[0]), gap)]
    unit = context.account.layout["clock_unit"] = clocks.likely_unit(float(times[0]), gap)
    context.account.warn(
        f"Nothing gives the clock's unit, so it is taken for {unit}, which makes "
        f"{1 / (gap * SECONDS[unit]):.4g} rows a second. Set data.time_unit to confirm or change "
        "that."
    )
    return SECONDS[unit]


def given_period(context: Context) -> float:
    """The seconds a row by `data.sample_rate`, or 0."""
    if not context.reading.sample_rate:
        return 0.0
    context.account.settings.add("sample_rate")
    return 1 / context.reading.sample_rate


def frames(
    values: Array, seconds: Array | None, context: Context, track: Track | None = None
) -> tuple[Events, Track | None]:
    """One sample of (rows, channels), and its targets. Unevenly spaced rows are interpolated."""
    period, origin = given_period(context), 0.0
    if seconds is not None and len(seconds):
        if not (good := np.abs(seconds) < MAX_MICROSECONDS / 1e6).all():
            raise BadData(f"the time is {seconds[np.argmin(good)]}", int(np.argmin(good)))
        if (seconds[1:] < seconds[:-1]).any():
            order = np.argsort(seconds, kind="stable")
            values, seconds = values[order], seconds[order]
            track = track and replace(track, values=track.values[order])
            context.account.warn("Some rows are out of order, and are sorted by their time.")
        origin = float(seconds[0])
        if not period and len(seconds) > 1:
            period, grid = _even_spacing(seconds := seconds - origin, context)
            if grid is not None:
                values = interpolated(values, seconds, grid, linear=True)
            if grid is not None and track:  # whole numbers may be classes, which have no between
                linear = bool((track.values % 1 > 0).any())
                track = replace(track, values=interpolated(track.values, seconds, grid, linear))
        elif period and (gap := clocks.pace_of(seconds).gap) and not 0.8 < gap / period < 1.25:
            context.account.warn(
                f"The sample rate is given as {1 / period:g} Hz, which wins over the clock's "
                f"{1 / gap:.4g} Hz. Set data.sample_rate to null to go by the clock."
            )
    events = nonzero_values(values[None], "frames")
    return events.timed(origin=round(origin * 1e6), period=period), track


def _even_spacing(seconds: Array, context: Context) -> tuple[float, Array | None]:
    """The seconds a row, and the times to interpolate to if the rows will not do as they are."""
    gaps = np.diff(seconds)
    if gaps.max() < 1.5 * gaps.min():
        return float(seconds[-1]) / len(gaps), None
    if np.count_nonzero(gaps) < 0.75 * len(gaps):
        context.account.warn(
            "Many rows share their time, so they are taken to be evenly spaced. If they belong to "
            "different samples, tell those apart in a column named sample; data.sample_rate sets "
            "the rate."
        )
        ticks = np.flatnonzero(gaps) + 1  # the rows at which a coarse clock moves on
        if len(ticks) < 2:
            return 0.0, None
        return float(seconds[ticks[-1]] - seconds[ticks[0]]) / int(ticks[-1] - ticks[0]), None
    usual = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    period = float(gaps[(gaps > usual / 4) & (gaps < 1.75 * usual)].mean())
    longest, row = float(gaps.max()), int(gaps.argmax()) + 1
    steps = even_rows(float(seconds[-1]), period, len(seconds), longest, context, row)
    return period, np.arange(steps) * period


def even_rows(
    span: float, period: float, rows: int, longest: float, context: Context, row: int | None = None
) -> int:
    """How many even rows replace a log's uneven ones, whose `longest` gap ends at `row`."""
    if (steps := span / period + 1) > _MOST_GROWTH * rows + 1000:
        raise BadData(
            f"the clock jumps by {longest:g} s, where rows are {period:g} s apart. Tell the "
            "stretches apart in a column named sample, or set data.sample_rate to ignore the clock",
            row,
        )
    context.account.warn(
        f"The rows are unevenly spaced, up to {longest:.3g} s apart, and are interpolated to "
        f"one every {period:.3g} s. Set data.sample_rate to take them as they are."
    )
    return int(steps + 1e-3)
