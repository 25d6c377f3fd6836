"""Text tables: events, rows of features, or the steps of one sample."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from spikepod.sources.columns import split_named
from spikepod.sources.faults import BadData, quoted
from spikepod.sources.table import Table, find_table, is_number
from spikepod.sources.text import decode, tidy
from spikepod_engine.data.events import Array, Chunk, Sample, Task, finite_values, nonzero_values
from spikepod_engine.data.readers import cells
from spikepod_engine.data.readers.columns import (
    NUMERIC,
    SERIES_HINT,
    event_roles,
    events_from,
    guess_roles,
    time_tick,
)
from spikepod_engine.data.readers.context import Context, dense_tasks, label_text, one_recording
from spikepod_engine.data.sources.files import File

MAX_BYTES = 1 << 30
_FILE_NAME = re.compile(r"\.[A-Za-z]\w+$")
_PLACEHOLDER = re.compile(r"((V|Var|Column ?)?\d+)?")  # from pandas, R, MATLAB and Excel
_NARROW = 4  # up to so many columns of unknown meaning may well be events


def tasks(file: File, context: Context) -> Iterator[Task]:
    """The samples of a table."""
    if file.size > MAX_BYTES:
        raise BadData("is larger than 1 GiB, the limit for one table; split it into several files")
    table, reading = find_table(decode(file.path.read_bytes())), context.reading
    if table.is_manifest:
        raise BadData(
            "is a manifest, without its files. Name it with the extension .csv, or upload it with "
            "`spikepod submit` or `spikepod data add`, which take the files along."
        )
    has_label = "label" in table.roles or (reading.label_column and not context.labelled)
    is_features = bool(has_label or (context.expected and context.expected.kind == "features"))
    if _is_series(table, context, is_features):
        yield _frames(file, table, context)
        return
    is_events = table.holds_events or "time" in (reading.columns or ()) or not is_features
    roles = event_roles(table.columns, reading) if is_events else None
    layout = {}
    if roles is None and not is_features and _is_unclear(table, context):
        layout["columns"] = _guess(table)
        roles = {role: n for n, role in enumerate(layout["columns"])}
    if roles is not None:
        yield _events(file, table, roles, context, layout)
    elif context.rows_are_steps:
        yield _frames(file, table, context)
    else:
        yield from _features(file, table, context)


def split_of(cell: str) -> str | None:
    """The split that a cell names, or None if it is empty."""
    if (split := split_named(cell)) is None and cell:
        raise BadData(f"the split {quoted(cell)} is none of train, validation and test")
    return split


def _is_series(table: Table, context: Context, is_features: bool) -> bool:
    """Whether a table is a time beside a column for each channel, as a sensor's log is."""
    given = context.reading.columns or ()
    if "time" not in table.roles or table.holds_events or "time" in given or is_features:
        return False
    if given or context.expected:
        return bool(context.rows_are_steps)
    gaps = np.diff(cells.numbers(table, [table.find("time") or 0])[:, 0])
    is_even = len(gaps) > 2 and gaps.max() < 1.5 * gaps.min()
    if is_even and len(_value_columns(table)) > 2 and "sample" not in table.roles:
        return True
    if table.has_three_axes:
        raise BadData(f"has x, y and z, so it holds no camera's events. {SERIES_HINT}")
    return False


def _is_unclear(table: Table, context: Context) -> bool:
    if table.roles & {"channel", "polarity"} and len(table.columns) <= 2 * _NARROW:
        return True
    is_narrow = len(_named_columns(table)) <= _NARROW
    return is_narrow and not (context.reading.columns or context.expected)


def _named_columns(table: Table) -> list[int]:
    """All but the row numbers that pandas and R write under no name."""
    return [n for n, column in enumerate(table.columns) if column.name or not table.has_header]


def _guess(table: Table) -> list[str]:
    columns = _named_columns(table)
    _refuse_file_names(table, columns)
    is_nameless = all(_PLACEHOLDER.fullmatch(table.columns[n].name) for n in columns)
    if is_nameless and (roles := guess_roles(cells.numbers(table, columns))):
        guessed = dict(zip(columns, roles, strict=True))
        return [guessed.get(n, "skip") for n in range(len(table.columns))]
    names = ", ".join(quoted(column.name) for column in table.columns)
    raise BadData(
        (f"has no time column among {names}" if table.has_header else "has no header")
        + ", and what its columns hold is unclear. Add a header such as time_ms,channel, or set "
        "data.columns, as in [time, channel]; for rows of features, set data.label_column."
    )


def _refuse_file_names(table: Table, columns: Sequence[int]) -> None:
    _, row = next(table.rows(), (0, []))
    for n in columns:
        if row and _FILE_NAME.search(row[n]) and not is_number(row[n]):
            name = table.columns[n].name
            raise BadData(
                f"lists files under {quoted(name)}; a manifest calls that column path"
                if name
                else "lists files but has no header; a manifest starts with the line path,label"
            )


def _events(
    file: File, table: Table, roles: dict[str, int], context: Context, layout: dict[str, list[str]]
) -> Task:
    numeric = {role: n for role, n in roles.items() if role in NUMERIC}
    grid = cells.numbers(table, list(numeric.values()), roles.get("polarity"))
    names, owner, order = [""], np.zeros(len(grid), np.int64), None
    if "sample" in roles and len(grid):
        names, owner = cells.texts(table, roles["sample"])
        if "" in names:
            with cells.naming_lines(table):
                raise BadData("the sample is missing", int(np.argmax(owner == names.index(""))))
        grid = grid[order := np.argsort(owner, kind="stable")]
    tick = time_tick(table.columns[roles["time"]], context.reading)
    lengths = np.bincount(owner, minlength=len(names))
    with cells.naming_lines(table, order):
        events = events_from(dict(zip(numeric, grid.T, strict=True)), tick, lengths)
    if not len(grid):
        return one_recording(file, events, layout)
    facts = {key: n for key, n in roles.items() if key in ("label", "split")}
    name = context.reading.label_column
    if name and "sample" in roles and (named := table.named(name)) is not None:
        facts["label"] = named
    samples = _samples(table, list(map(tidy, names)), owner, {} if context.labelled else facts)
    chunk = Chunk(samples, [events], file.size, layout=layout)
    return lambda: chunk


def _samples(
    table: Table, names: list[str], owner: Array, facts: Mapping[str, int]
) -> list[Sample]:
    """The samples that own the rows, with the label, split and groups that their rows agree on."""
    _, first_rows = np.unique(owner, return_index=True)

    def of_each(column: int | None, *, required: bool = True) -> list[str]:
        if column is None:
            return [""] * len(names)
        distinct, rows = cells.texts(table, column)
        values, merged = np.unique([label_text(cell) for cell in distinct], return_inverse=True)
        rows = merged[rows]
        if (differs := rows != rows[first_rows][owner]).any():
            if not required:
                return [""] * len(names)
            with cells.naming_lines(table):
                raise BadData(
                    f"{quoted(table.columns[column].name)} changes within one sample; "
                    "tell samples apart in a column named sample",
                    int(np.argmax(differs)),
                )
        return list(values[rows[first_rows]].tolist())

    groups = {
        column.name.casefold(): of_each(n, required=False)
        for n, column in enumerate(table.columns)
        if column.role == "group" and n not in facts.values()
    }
    labels, splits = of_each(facts.get("label")), of_each(facts.get("split"))
    return [
        Sample(name, labels[n] or None, split_of(splits[n]), {k: g[n] for k, g in groups.items()})
        for n, name in enumerate(names)
    ]


def _value_columns(table: Table) -> list[int]:
    """All but those that name, number or group the rows, such as the index that pandas writes."""
    other = ("index", "sample", "split", "group")
    return [n for n in _named_columns(table) if table.columns[n].role not in other]


def _values(table: Table, columns: list[int]) -> Array:
    grid = cells.numbers(table, columns)
    with cells.naming_lines(table):
        try:
            return finite_values(grid)
        except BadData as error:
            raise BadData(str(error), (error.event or 0) // len(columns)) from None


def _frames(file: File, table: Table, context: Context) -> Task:
    columns = [n for n in _value_columns(table) if table.columns[n].role not in ("label", "time")]
    if given := context.reading.columns:
        if len(given) != len(table.columns):
            raise BadData(f"has {len(table.columns)} columns, but data.columns names {len(given)}")
        columns = [n for n, role in enumerate(given) if role == "value"]
    columns, layout = _by_name(table, columns, context)
    return one_recording(file, nonzero_values(_values(table, columns)[None], "frames"), layout)


def _features(file: File, table: Table, context: Context) -> Iterator[Task]:
    columns = _value_columns(table)
    label, layout = _label_column(table, columns, context)
    columns, names = _by_name(table, [n for n in columns if n != label], context)
    if not columns:
        raise BadData("has labels, but no column of features and no column named path")
    _refuse_file_names(table, columns)
    grid = _values(table, columns)
    if not len(grid):
        raise BadData("has a header but no rows")
    facts = {"label": label, "split": table.find("split")}
    rows = np.arange(len(grid))
    samples = _samples(
        table, list(map(str, rows)), rows, {key: n for key, n in facts.items() if n is not None}
    )
    return dense_tasks(file, grid[:, None], "features", samples, {**layout, **names})


def _by_name(
    table: Table, columns: list[int], context: Context
) -> tuple[list[int], dict[str, list[str]]]:
    """The columns in the order that a model was trained on, and their names."""
    if not table.has_header:
        return columns, {}
    positions = {tidy(table.columns[n].name).casefold(): n for n in columns}
    if len(positions) < len(columns):
        return columns, {}
    names = list((context.expected and context.expected.names) or positions)
    for name in names:
        if name not in positions:
            raise BadData(f"lacks the column {quoted(name)}, which the training data has")
    return [positions[name] for name in names], {"features": names}


def _label_column(
    table: Table, columns: list[int], context: Context
) -> tuple[int | None, dict[str, str]]:
    """The label's column, if there is one, and the guess that found it."""
    name, expected = context.reading.label_column, context.expected
    if expected and len(columns) <= expected.width and "label" not in table.roles:
        return None, {}
    if name not in (None, "first", "last") or "label" not in table.roles:
        if name and (found := table.named(name)) is not None:
            return (columns[0] if name == "first" else found), {}
        if name and not (expected and table.has_header):
            raise BadData(f"has no column {quoted(name)}, which data.label_column names")
    if "label" in table.roles or (expected and expected.names and table.has_header):
        return table.find("label"), {}
    ends = {"first": columns[0], "last": columns[-1]} if columns else {}
    likely = [end for end, column in ends.items() if _could_be_label(table, column)]
    if len(likely) != 1:
        raise BadData(
            "has no column named label, and its values do not show which is. For rows of features, "
            "set data.label_column to a name, first or last; for events, see data.columns."
        )
    return ends[likely[0]], {"label_column": likely[0]}


def _could_be_label(table: Table, column: int) -> bool:
    """Names, or whole numbers from 0 or 1 with none left out; and each more than once."""
    distinct, rows = cells.texts(table, column)
    if not 2 <= len(distinct) <= len(rows) / 2:
        return False
    if not any(map(is_number, distinct)):
        return True
    values = sorted({table.number(cell) for cell in distinct if is_number(cell)})
    return values in ([-1, 1], list(range(len(values))), list(range(1, len(values) + 1)))
