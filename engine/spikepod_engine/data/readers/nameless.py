"""Roles from values alone, for tables and arrays whose columns have no names that help."""

import re

import numpy as np

from spikepod.sources.faults import BadData
from spikepod.spec.data import MAX_CHANNELS, MAX_SIDE
from spikepod_engine.data.events import Array
from spikepod_engine.data.readers import clocks
from spikepod_engine.data.readers.assignment import Assignment
from spikepod_engine.data.readers.columns import Columns

_PLACEHOLDER = re.compile(r"((V|Var|Column ?)?\d+)?")  # from pandas, R, MATLAB and Excel


def take_events(found: Assignment) -> bool:
    """Read two or four columns as events, where their values make the order plain."""
    table, columns, account = found.table, found.open(), found.context.account
    is_nameless = all(_PLACEHOLDER.fullmatch(table.header[n].name) for n in columns)
    if len(columns) not in (2, 4) or not (is_nameless or table.has_comment_header):
        return False
    if found.settled or found.context.expects("frames", "features"):
        return False
    if any(table.peek(n) is None for n in columns):
        return False
    if not (roles := event_roles(table.grid(columns))):
        return False
    other = "."
    if len(roles) == 2 and clocks.pace_of(table.numbers(columns[roles.index("time")])).is_even:
        log = ["time" if role == "time" else "value" for role in roles]
        other = f"; the times are evenly spaced, and as a log it is {found.as_setting(log)}."
    for n, role in zip(columns, roles, strict=True):
        found.roles[n] = role
    account.layout["columns"] = [role if role in roles else "skip" for role in found.roles]
    account.warn(
        f"The columns have no names, and are read as {', '.join(account.layout['columns'])}: each "
        f"row holds one of the events. Set data.columns to confirm or change that{other}"
    )
    return True


def take_label(found: Assignment, columns: list[int]) -> None:
    """Look for the label of rows of features in the first and the last of some columns."""
    ends = {"first": columns[0], "last": columns[-1]} if columns else {}
    if found.wants_label and ends:
        found.roles[ends[str(found.context.reading.label_column)]] = "label"
        return
    likely = [end for end, column in ends.items() if _could_be_label(found.table, column)]
    if len(likely) != 1:
        raise BadData(
            "has no column named label, and its values do not show which is. For rows of features, "
            "set data.label_column to a name, first or last; for the steps of one recording, set "
            "data.sample_rate; for events, see data.columns."
        )
    found.roles[ends[likely[0]]] = "label"
    found.context.account.layout["label_column"] = likely[0]
    found.context.account.warn(
        f"No column is named label, so the {likely[0]} one is taken for it. "
        "Set data.label_column to confirm or change that."
    )


def _could_be_label(table: Columns, column: int) -> bool:
    """Names, or whole numbers from 0 or 1 with none left out; and each more than once."""
    values = np.unique(table.codes(column)).tolist()
    if not 2 <= len(values) <= len(table) / 2:
        return False
    counted = [-1, 1], list(range(len(values))), list(range(1, len(values) + 1))
    return table.is_text(column) or values in counted


def event_roles(grid: Array) -> list[str] | None:
    """The roles of two or four columns, if they are events and their order is plain."""
    if grid.shape[1] not in (2, 4) or grid.dtype.kind == "b":
        return None
    columns = list(np.nan_to_num(grid.astype(np.float64)).T)
    broken = [n for n, column in enumerate(columns) if (column != np.rint(column)).any()]
    highest = [column.max(initial=0) for column in columns]
    if len(broken) > 1:
        return None
    if len(columns) == 2:
        ordered = [bool((column[1:] >= column[:-1]).all()) for column in columns]
        is_long = len(grid) >= clocks.CONVINCING_ROWS
        if broken == [1] and is_long and not ordered[1] and clocks.pace_of(columns[0]).is_steady:
            return None  # a clock and a signal
        if broken == [1] or (not broken and highest[1] >= MAX_CHANNELS):
            return ["channel", "time"]
        return None if not broken and ordered == [False, True] else ["time", "channel"]
    time = broken[0] if broken else int(np.argmax(highest))
    rest = [n for n in range(4) if n != time]
    binary = [n for n in rest if highest[n] <= 2 and len(np.unique(columns[n])) <= 2]
    if len(binary) != 1 or any(highest[n] >= MAX_SIDE for n in rest):
        return None
    sides = iter("xy")
    return ["time" if n == time else "polarity" if n in binary else next(sides) for n in range(4)]
