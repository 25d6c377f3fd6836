"""Columns of times: whether one is a clock, what its unit is, and calendar times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.events import Array

CONVINCING_ROWS = 8  # fewer may rise evenly by chance
SINCE_1970 = 10**9  # seconds; a clock that reads more tells the date
_DAY = 86_400
_MOMENT = re.compile(
    r"(?:(?P<days>\d{1,6}) days?,? |(?P<date>\d{1,4}[-./]\d{1,2}[-./]\d{1,4}),?[ T_]+)?"
    r"(?P<clock>\d{1,4}(?::\d\d?){1,2})(?:[.,](?P<part>\d+)|:(?P<ms>\d{3}))? ?(?P<half>[AP]M)?"
    r"(?: ?(?:Z|UTC|[-+]\d\d:?\d\d))?",
    re.IGNORECASE | re.ASCII,
)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Pace(NamedTuple):
    """How a column's numbers advance from row to row."""

    rises: bool  # but for a few restarts
    is_steady: bool  # nine gaps in ten are near the usual one, as in a sensor's log
    is_even: bool  # all are, within 1 %
    is_bursty: bool  # some rows nearly coincide or are out of order, as events do
    gap: float  # the usual one


def pace_of(times: Array, owner: Array | None = None) -> Pace:
    """The pace within samples. `owner` gives each row's."""
    times = times.astype(np.float64, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        if owner is None:
            gaps = np.diff(times)
        else:
            order = np.argsort(owner, kind="stable")
            gaps = np.diff(times[order])[np.diff(owner[order]) == 0]
    if len(gaps) == 0 or not np.isfinite(gaps).all():
        return Pace(len(gaps) == 0, False, False, False, 0)
    forward = np.sort(gaps[gaps >= 0])
    if len(forward) < 0.75 * len(gaps):
        return Pace(False, False, False, True, 0)
    gap = float(forward[len(forward) // 2])
    near = np.count_nonzero(np.abs(forward - gap) < gap / 2)
    is_steady = len(forward) > 2 and bool(near >= 0.9 * len(forward))
    is_even = is_steady and bool(forward[-1] < 1.01 * forward[0])
    return Pace(bool(forward[-1] > 0), is_steady, is_even, bool(forward[0] <= gap / 10), gap)


def keeps_time(times: Array) -> bool:
    """Whether numbers rise as a clock that jitters: never a whole gap off a straight line."""
    if len(times) < 2 * CONVINCING_ROWS or not times[0] < times[1] < times[2]:
        return False
    if not times[0] < times[len(times) // 2] < times[-1]:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        line, gap = np.linspace(float(times[0]), float(times[-1]), len(times), retstep=True)
        return bool((np.abs(times - line) < gap).all())


def likely_unit(first: float, gap: float) -> str:
    """The unit in which a log's clock tells a likely date, or else a likely rate."""
    for unit, per_second in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if SINCE_1970 <= first / per_second < 4 * SINCE_1970 and gap / per_second < 400:
            return unit
    return "s" if gap < 0.4 else "ms" if gap < 400 else "us" if gap < 400_000 else "ns"


def is_date(cells: Sequence[str]) -> bool:
    """Whether cells start with a calendar time or a time of day."""
    return any(_MOMENT.fullmatch(cell) or _ISO_DAY.fullmatch(cell) for cell in cells[:1])


def seconds_of(cells: Sequence[str], rows: Array) -> Array:
    """The seconds of each row's cell. A time of day counts on past midnight."""
    seconds, days = np.empty(len(cells)), dict[str, float]()
    for n, cell in enumerate(cells):
        try:
            seconds[n] = _seconds(cell, days)
        except (ValueError, OverflowError):
            raise BadData(
                f"cannot tell the time {quoted(cell)}; write it as 2024-03-01 10:00:00.020",
                int(np.argmax(rows == n)),
            ) from None
    times: Array = seconds[rows]
    if times.max(initial=0) < _DAY:
        times[1:] += np.cumsum(np.diff(times) < -0.9 * _DAY) * _DAY
    return times


def _seconds(cell: str, days: dict[str, float]) -> float:
    if _ISO_DAY.match(cell):
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not (found := _MOMENT.fullmatch(cell)):
        raise ValueError
    parts = [int(part) for part in found["clock"].split(":")]
    if len(parts) == 2:  # minutes and seconds only if they have a fraction
        parts = [0, *parts] if found["part"] and not found["date"] else [*parts, 0]
    if found["half"]:
        parts[0] = parts[0] % 12 + 12 * (found["half"].upper() == "PM")
    if (date := found["date"]) and date not in days:
        days[date] = _midnight(date, is_first=not days)
    start = days[date] if date else int(found["days"] or 0) * _DAY
    fraction = float(f"0.{found['part'] or found['ms'] or 0}")
    return start + parts[0] * 3600 + parts[1] * 60 + parts[2] + fraction


def _midnight(date: str, *, is_first: bool) -> float:
    """01/02/2024 could be either day, which matters only if a recording has a second date."""
    first, second, third = map(int, re.split(r"[-./]", date))
    if first > 31:
        return datetime(first, second, third, tzinfo=UTC).timestamp()
    if "." not in date and first != second and max(first, second) <= 12 and not is_first:
        raise ValueError
    day, month = (second, first) if second > 12 else (first, second)
    return datetime(third if third > 99 else 2000 + third, month, day, tzinfo=UTC).timestamp()
