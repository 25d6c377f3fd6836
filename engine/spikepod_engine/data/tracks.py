"""Targets as a source gives them, where they are more than one label. A job gives them meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spikepod.sources.faults import BadData

Floats = NDArray[np.float64]
# vector, matrix: a sample's part of an array of two or of three axes, which only the task explains.
# rows: one for each row of a log. points, intervals: a table with times of its own.
Form = Literal["vector", "matrix", "rows", "points", "intervals"]
TABLES = ("points", "intervals")
_MISSING = ("", "na", "n/a", "nan", "null")


@dataclass(frozen=True)
class Track:
    """The targets of one sample or recording. Times are microseconds on the table's clock."""

    form: Form
    values: Floats  # (rows, columns); NaN for none
    columns: Sequence[str] = ()  # their names, if they have any
    labels: Sequence[str] = ()  # if there are any, the values are positions among them
    times: NDArray[np.int64] | None = None  # (rows, 2): a start, ascending, and an end
    span: tuple[int, int] = (0, 0)  # the times that steps should cover
    zero: int = 0  # the time at which the recording's own times are 0

    def within(self, start: int, end: int) -> "Track":
        """What a table says of a segment of the recording, whose times count from `start`."""
        assert self.times is not None
        starts, ends = self.times.T
        keep = (starts < end) & (ends > start)
        if self.form == "points":  # their neighbours too, to interpolate from
            first, last = np.searchsorted(starts, [start, end], "right")
            keep[max(first - 1, 0) : last + 1] = True
        span = max(start, self.span[0]), min(end, self.span[1])
        return replace(
            self, values=self.values[keep], times=self.times[keep], span=span, zero=start
        )

    def at(self, times: Floats, *, linear: bool) -> Floats:
        """A table's values at some times, which ascend. Of two intervals the later one wins."""
        assert self.times is not None
        if self.form == "points":
            return interpolated(self.values, self.times[:, 0] - times[0], times - times[0], linear)
        found = np.full((len(times), self.values.shape[1]), np.nan)
        for row, (first, end) in enumerate(np.searchsorted(times, self.times).tolist()):
            found[first:end] = self.values[row]
        return found


def interpolated(values: Floats, known: NDArray[Any], wanted: Floats, linear: bool) -> Floats:
    """Rows at other places: on the line between two, or else the last one before."""
    if linear:
        return np.stack([np.interp(wanted, known, column) for column in values.T], axis=1)
    return values[np.maximum(np.searchsorted(known, wanted + 1e-9, "right") - 1, 0)]


def checked(values: NDArray[Any]) -> Floats:
    """Targets that a network can be trained on, or that are missing."""
    if np.isinf(numbers := values.astype(np.float64)).any():
        raise BadData("a target is infinite; write NaN for one that is missing")
    return numbers


def is_missing(cell: str) -> bool:
    """Whether a cell stands for no number."""
    return cell.casefold() in _MISSING


def number_in(cell: str) -> float | None:
    """The number that a label spells: NaN if it is missing, and None for any other text."""
    try:
        number = float(cell.replace(",", ".").replace("_", "?"))
    except ValueError:
        return np.nan if is_missing(cell) else None
    return None if np.isinf(number) else number


def label_of(number: float) -> str:
    """The class that a number stands for."""
    return f"{number:.15g}"
