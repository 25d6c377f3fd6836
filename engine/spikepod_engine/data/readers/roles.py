"""Gives each column of a table a role, from the user's settings, the names and the values.

The settings come first. Then the clock is found; then whether the rows are events, the steps of a
log or samples of features; then which columns tell samples apart; and last the inputs. Where two
readings fit, the table is refused with the setting for each.
"""

import re

from spikepod.sources.columns import split_named
from spikepod.sources.faults import BadData, quoted
from spikepod.sources.table import is_number
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import some, tidy
from spikepod_engine.data.readers import clocks, grouping, nameless
from spikepod_engine.data.readers.assignment import ROW_NUMBER, Assignment, Rows
from spikepod_engine.data.readers.columns import Columns
from spikepod_engine.data.readers.context import Context

_FILE_NAME = re.compile(r"\.[A-Za-z]\w+$")
_NARROW = 4  # up to so many columns of unknown meaning may well be events


def assign(table: Columns, context: Context, given: dict[int, str] | None = None) -> Assignment:
    """The role of every column. `given` holds those that the file's format settles."""
    found = Assignment(table, context, given or {})
    _take_facts(found)
    _take_clock(found)
    if found.first("time") is None:
        found.rows = _rows_without_clock(found)
    else:
        found.rows = _rows_with_clock(found)
    if found.rows == "samples":
        _take_features(found)
    else:
        grouping.take_samples(found)
        if found.rows == "steps":
            _take_inputs(found)
    found.close()
    return found


def _take_facts(found: Assignment) -> None:
    """Row numbers, labels, splits and groups are never inputs."""
    table = found.table
    for n in found.open():
        hint = found.hints[n]
        if table.has_header and not table.header[n].name:
            found.roles[n] = ROW_NUMBER if n == 0 else LEFT_OUT
        elif hint == "split" and not any(map(split_named, table.texts(n)[0] or ["train"])):
            found.roles[n] = "group" if any(table.texts(n)[0]) else LEFT_OUT
        elif hint in ("label", "split") and found.is_set(hint):
            found.roles[n] = "group"
        elif hint in ("label", "split"):
            found.take_one(hint)
        elif hint in ("sample", "group"):
            found.roles[n] = hint


def _take_clock(found: Assignment) -> None:
    table = found.table
    if found.first("time") is not None:
        return
    has_place = bool(found.hinted("channel")) or any(
        map(found.is_polarity, found.hinted("polarity"))
    )
    if not has_place:
        _doubt_temperatures(found)
    if named := found.hinted("time"):
        if has_place:
            found.take_one("time")
        elif len(named) == 1:
            found.roles[named[0]] = "time"
        else:  # a log may tell the time in several ways
            found.roles[max(named, key=lambda n: _clock_merit(table, n))] = "time"
            for n in found.hinted("time"):
                if (values := table.peek(n)) is not None and not clocks.pace_of(values).rises:
                    found.hints[n] = None  # T may be a temperature
        return
    if not table.has_header and nameless.take_events(found):
        return
    columns = found.likely_columns()
    for n in sorted(columns, key=lambda n: not found.sounds_like("time", n)):
        if has_place and found.sounds_like("time", n) and table.peek(n) is not None:
            is_clock = True
        else:
            is_clock = not has_place and _is_clock(found, n, is_first=n == columns[0])
        if is_clock:
            found.guess(n, "time", "the clock")
            return
        if found.is_counter(n) and n == columns[0]:
            columns = columns[1:] or columns  # the clock may follow the row numbers


def _doubt_temperatures(found: Assignment) -> None:
    """A bare T is no clock if another column is a steadier one, or if it cannot be one at all."""
    table = found.table
    for n in found.hinted("time"):
        values = table.peek(n) if table.title(n) in ("t", "T") else None
        if values is None or (pace := clocks.pace_of(values)).is_steady:
            continue
        others = [other for other in found.likely_columns() if other != n]
        are_signals = all(table.peek(m) is not None and not table.is_whole(m) for m in others)
        if (others and are_signals and not (pace.rises or found.all("sample"))) or any(
            found.sounds_like("time", m) and _is_clock(found, m, is_first=False) for m in others
        ):
            found.hints[n] = None


def _clock_merit(table: Columns, n: int) -> tuple[bool, bool, bool]:
    times = table.dates(n) if table.is_text(n) else table.peek(n)
    if times is None:
        return False, False, False
    return True, clocks.pace_of(times).is_steady, bool(table.header[n].tick or table.is_text(n))


def _is_clock(found: Assignment, n: int, *, is_first: bool) -> bool:
    """The less its name and place suggest a clock, the more its values must."""
    table = found.table
    times = table.dates(n) if table.is_text(n) else table.peek(n)
    if times is None or len(times) < 3 or times[1] < times[0]:
        return False
    named = found.sounds_like("time", n) or table.is_text(n)
    if not named and found.ends_in_id(n):
        return False
    if not (named or (len(times) >= clocks.CONVINCING_ROWS and times[2] > times[0])):
        return False
    if found.is_counter(n) and not named and times[0] < clocks.SINCE_1970:
        return False
    pace = clocks.pace_of(times)
    if named or (is_first and times[0] > clocks.SINCE_1970):
        is_long = len(times) >= clocks.CONVINCING_ROWS
        return pace.is_steady or (pace.rises and (is_long or found.first("label") is None))
    if is_first and pace.is_steady and not found.hints[n]:
        return pace.is_even or _restarts_alike(times)
    if (is_first or times[0] > clocks.SINCE_1970) and clocks.keeps_time(times):
        return True
    return pace.is_even and _restarts_alike(times)


def _restarts_alike(times: Array) -> bool:
    """A clock starts again from the same time, or never. A sawtooth signal need not."""
    return bool((times[1:][times[1:] < times[:-1]] == times[0]).all())


def _rows_with_clock(found: Assignment) -> Rows:
    table, context = found.table, found.context
    if any(found.first(role) is not None for role in ("channel", "x", "y")):
        _take_place(found)
        return "events"
    if _names_a_place(found):
        _take_place(found)
        return "events"
    signals = found.signals()
    if not signals:
        words = [n for n in found.open() if table.is_text(n) and grouping.varies(found, n)]
        if len(words) == 1:
            found.guess(words[0], "channel", "the channel")
        return "events"
    if context.expects("frames", "features"):
        return "samples" if context.expects("features") else "steps"
    pace, has_label = found.pace, found.has_targets()
    if has_label and not pace.rises and found.first("sample") is None and not context.labelled:
        found.leave_out(found.all("time")[0])
        return "samples"
    is_narrow = len(signals) == 1 or (pace.is_bursty and len(signals) <= _NARROW)
    has_polarity = any(
        found.is_polarity(n)
        for n in found.likely_columns()
        if found.sounds_like("polarity", n) or found.hints[n] == "polarity"
    )
    has_pixel = pace.is_bursty and any(map(found.is_address, found.hinted("x", "y")))
    if (is_narrow or has_polarity or has_pixel) and not pace.is_steady and not found.has_z():
        counts = [n for n in signals if found.is_address(n) and found.roles[n] is None]
        if counts:
            name = table.title(counts[0])
            raise BadData(
                f"has a time column, but neither a channel nor x and y among {found.titles()}. "
                f"If each row is an event, say so, as in data.roles={{{name}: channel}}; if it is "
                f"a step of a log, set data.columns={found.as_log()}"
            )
    return "steps"


def _names_a_place(found: Assignment) -> bool:
    """Whether the columns that are named like a channel or a pixel hold one."""
    table = found.table
    for n in found.hinted("index"):
        if found.is_counter(n) and len(found.open()) > 1:
            found.roles[n] = ROW_NUMBER
    pixel = found.hinted("x", "y") if found.hinted("x") and found.hinted("y") else []
    strong = [] if pixel else found.hinted("channel")
    place = pixel or strong or found.hinted("x") or found.hinted("index")
    if not place:
        return False
    polarity = found.hinted("polarity")
    others = [n for n in found.signals() if n not in place and found.hints[n] != "value"]
    if found.hints[place[0]] == "x" and not pixel and not found.pace.is_steady:
        for n in others:
            if found.is_address(n) and not found.is_polarity(n) and not found.hints[n]:
                x, name = table.title(place[0]), table.title(n)
                raise BadData(
                    f"has an x but no y. If {quoted(name)} is the y, set data.roles={{{name}: y}}; "
                    f"if {quoted(x)} is a channel, {{{x}: channel}}"
                )
    if strong:
        return _holds_channels(found, strong[0], others)
    if polarity and (found.is_polarity(polarity[0]) or not found.pace.is_steady):
        return all(map(found.is_address, place)) or not found.pace.is_steady
    if found.has_z():
        return False
    if not all(found.is_address(n) or (table.is_text(n) and not pixel) for n in place):
        return any(table.peek(n) is None for n in place)  # to report the faulty cell
    if found.context.expected and found.pace.is_steady:
        return not found.context.expects("frames")
    if not pixel and found.hints[place[0]] == "index" and others and not found.pace.is_bursty:
        return False
    if not found.pace.is_steady:
        return True
    if any(not found.is_polarity(n) for n in others):
        return False
    if len(table) < clocks.CONVINCING_ROWS or any(found.sounds_like("polarity", n) for n in others):
        return True
    events = list(found.roles)
    for n in place + others[: bool(pixel)]:
        events[n] = "polarity" if n in others else found.hints[n] if pixel else "channel"
    raise BadData(
        f"has evenly spaced times, so {some([quoted(table.title(n)) for n in place])} could say "
        f"where events happen, or be a sensor's values. For events set data.columns="
        f"{found.as_setting(events)}; for a log, data.columns={found.as_log()}"
    )


def _holds_channels(found: Assignment, n: int, others: list[int]) -> bool:
    """Beside an even clock, `unit` may say mV, and `ch` may be the first of `ch2` and `ch3`."""
    table = found.table
    if not (others or (table.is_text(n) and found.hinted("value"))) or not found.pace.is_steady:
        return True
    stem = table.title(n).casefold()
    if any(table.title(other).casefold().rstrip("0123456789 _") == stem for other in others):
        return False
    return (table.is_text(n) or found.is_address(n)) and grouping.varies(found, n)


def _take_place(found: Assignment) -> None:
    table = found.table
    if found.first("channel") is None:
        if all(found.first(axis) is not None or found.hinted(axis) for axis in "xy"):
            found.take_one("x")
            found.take_one("y")
        elif found.first("x") is not None or found.first("y") is not None:
            raise BadData("has only one of x and y; give the other its role, or make it a channel")
        else:  # tonic keeps a sound's channels in x, and Brian its neurons in i
            hint = next(hint for hint in ("channel", "x", "index") if found.hinted(hint))
            found.take_one(hint, "channel")
    if found.first("x") is not None or all(found.is_polarity(n) for n in found.hinted("polarity")):
        found.take_one("polarity")
    found.take_one("value")
    if found.first("x") is not None and found.first("polarity") is None:
        likely = [n for n in found.open() if found.is_polarity(n)]
        likely = [n for n in likely if found.sounds_like("polarity", n)] or [
            n for n in likely if grouping.flickers(table.codes(n))
        ]
        if len(likely) > 1:
            found.refuse_rivals(likely, "polarity")
        for n in likely:
            found.guess(n, "polarity", "the polarity")
    for n in found.hinted("path") if found.first("sample") is None else ():
        found.roles[n] = "sample"


def _rows_without_clock(found: Assignment) -> Rows:
    table, context = found.table, found.context
    if any(found.first(role) is not None for role in ("channel", "x")):
        raise BadData("has no time among the roles that data.columns or data.roles gives")
    has_label = found.has_targets() or found.wants_label
    if context.expects("features"):
        return "samples"
    places = [] if has_label else found.hinted("channel", "polarity")
    if len(table.header) <= 2 * _NARROW and any(map(found.is_address, places)):
        raise _unclear(found)
    if context.expects("frames") or (
        has_label and (context.labelled or context.reading.sample_rate)
    ):
        return "steps"
    if has_label:
        return "steps" if grouping.has_runs_of_samples(found) else "samples"
    if found.first("value") is not None:
        return "steps"
    if len(columns := found.open()) + len(found.all("group")) <= _NARROW:
        if nameless.take_events(found):
            return "events"
        real = [n for n in found.signals() if not found.is_address(n)]
        is_wide = len(columns) > 2 or any(map(found.is_counter, found.all("sample")))
        has_no_times = table.has_header and is_wide and len(table) >= clocks.CONVINCING_ROWS
        has_no_times &= not any(clocks.pace_of(table.codes(n)).rises for n in columns)
        is_signal = len(real) >= min(2, len(columns)) or (has_no_times and not real)
        if not (is_signal and context.labelled and len(table) > 1):
            raise _unclear(found)
    is_log = context.labelled or context.reading.sample_rate or grouping.has_runs_of_samples(found)
    return "steps" if is_log else "samples"


def _unclear(found: Assignment) -> BadData:
    _refuse_file_names(found)
    for n in found.open():
        if not found.table.is_text(n):
            found.table.numbers(n)  # a faulty cell is the better explanation
    has_header = found.table.has_header
    return BadData(
        (f"has no time column among {found.titles()}" if has_header else "has no header")
        + ", and what its columns hold is unclear. Add a header such as time_ms,channel, or set "
        f"data.columns: as in [time, channel] for events, or {found.as_log()} for a log. For rows "
        "of features, set data.label_column."
    )


def _refuse_file_names(found: Assignment) -> None:
    for n in filter(found.table.is_text, found.open()):
        if any(_FILE_NAME.search(c) and not is_number(c) for c in found.table.texts(n)[0][:1]):
            name = found.table.header[n].name
            raise BadData(
                f"lists files under {quoted(name)}; a manifest calls that column path"
                if name
                else "lists files but has no header; a manifest starts with the line path,label"
            )


def _take_inputs(found: Assignment) -> None:
    """The remaining numbers are inputs, unless they count rows or tell the time once more."""
    table, examined, expected = found.table, found.likely_columns(), found.context.expected
    is_complete = expected and expected.names and len(found.all("value")) == expected.width
    for n in found.open():
        is_first = n == examined[0]
        if _is_index(found, n):
            found.roles[n] = ROW_NUMBER
        elif table.is_text(n) or found.hints[n] == "time" or is_complete:
            found.leave_out(n)
        elif n not in examined:
            found.roles[n] = "value"
        elif found.sounds_like("counter", n) and found.is_counter(n):
            found.roles[n] = ROW_NUMBER
        elif is_first and len(table) >= clocks.CONVINCING_ROWS and found.is_counter(n):
            found.guess(n, ROW_NUMBER, "the rows' numbers")
        elif _is_no_signal(found, n):
            found.leave_out(n)
        else:
            found.roles[n] = "value"
            if found.rows == "steps" and clocks.keeps_time(table.codes(n)):
                name = table.title(n)
                found.context.account.warn(
                    f"{quoted(name)} rises as a clock would, and is read as an input. Set "
                    f"data.roles={{{name}: value}} to confirm that, or make it the time, or skip."
                )
    if found.first("value") is None:
        raise BadData("has no column of numbers to be the input")


def _is_index(found: Assignment, n: int) -> bool:
    """`I` is a lead, and `Id` with fractions a current."""
    table = found.table
    if found.hints[n] != "index" or tidy(table.header[n].name).casefold() == "i":
        return False
    return table.peek(n) is None or table.is_whole(n)


def _is_no_signal(found: Assignment, n: int) -> bool:
    if found.sounds_like("time", n) and _is_clock(found, n, is_first=False):
        return True
    return found.rows == "samples" and _gives_away_the_label(found, n)


def _gives_away_the_label(found: Assignment, n: int) -> bool:
    """Whether a column is an identifier, such as `patient_id`, or the label as a number."""
    table, label = found.table, found.first("label")
    is_id = found.ends_in_id(n) and (found.sounds_like("group", n) or found.is_unique(n))
    if not (is_id or found.sounds_like("label", n)) or not table.is_whole(n):
        return False
    if is_id or label is None:
        return is_id
    return grouping.varies(found, n) and not grouping.varies(found, n, table.texts(label)[1])


def _take_features(found: Assignment) -> None:
    table, expected = found.table, found.context.expected
    for n in found.all("sample"):
        found.roles[n] = "group"
    if not found.has_targets():
        columns = [n for n in found.open() if found.hints[n] != "index"]
        width = len(columns) + len(found.all("value"))
        if not expected or (width > expected.width and not (expected.names and table.has_header)):
            nameless.take_label(found, columns)
    _refuse_file_names(found)
    if not found.signals():
        raise BadData("has labels, but no column of features and no column named path")
    _take_inputs(found)
    if len(table) == 0:
        raise BadData("has a header but no rows")
    if not expected and grouping.looks_like_steps(found):
        found.context.account.warn(
            "Each row is a sample, but neighbouring rows are so alike that they may be the steps "
            "of a log, which would make the accuracy too high. If they are, tell the recordings "
            "apart in a column named sample."
        )
