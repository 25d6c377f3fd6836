"""The roles of a table's columns while they are worked out, starting from the user's settings."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal, NoReturn, get_args

import numpy as np

from spikepod.sources.columns import words_of
from spikepod.sources.faults import BadData, quoted
from spikepod.spec.data import Column as Setting
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import some, tidy
from spikepod_engine.data.readers import clocks
from spikepod_engine.data.readers.columns import POLARITIES, Columns
from spikepod_engine.data.readers.context import Context

Rows = Literal["events", "steps", "samples"]  # what each row is
ROW_NUMBER = "row number"

_SINGLE = ("time", "channel", "x", "y", "polarity", "label", "split")
_WIDE = 64  # of more columns, only those at either end are examined
# Words that suggest a role, but settle it only together with the column's values.
_SUGGESTIVE = {
    "time": "time times timestamp stamp elapsed clock date datetime zeit temps tiempo tempo tijd "
    "latency onset tick ticks millis micros sec secs seconds ms us utc unix epoch ts",
    "counter": "i n no nr num number row line frame step seq sequence count counter packet "
    "sample samples index idx",
    "polarity": "sign polarity pol onoff direction dir",
    "sample": "sweep trial episode repetition rep repeat epoch segment run presentation window "
    "series sequence recording take lap id",
    "group": "subject subj sub animal mouse rat monkey patient person day block session",
    "label": "label class activity gesture condition cond stimulus stim cue action annotation "
    "marker stage state event trigger direction choice outcome",
}
_WORDS = {role: set(words.split()) for role, words in _SUGGESTIVE.items()}


class Assignment:
    """A column is open while its role is None."""

    rows: Rows
    owner: Array  # each row's sample, for events and steps
    keys: list[int]  # the columns that tell those samples apart

    def __init__(self, table: Columns, context: Context, given: dict[int, str]) -> None:
        self.table, self.context = table, context
        self.hints = [column.role for column in table.header]  # what the names say
        self.roles: list[str | None] = [given.get(n) for n in range(len(table.header))]
        self.wants_label = False  # `data.label_column` says first or last
        self._left_out: list[int] = []
        self._apply_columns()
        self._apply_names()
        self.settled = {n for n, role in enumerate(self.roles) if role}  # not by any guess
        for role in _SINGLE:
            if len(rivals := self.all(role)) > 1:
                self.refuse_rivals(rivals, role)
        self._apply_model()

    def all(self, role: str) -> list[int]:
        """The columns that have a role."""
        return [n for n, own in enumerate(self.roles) if own == role]

    def first(self, role: str) -> int | None:
        """The first column that has a role."""
        return self.roles.index(role) if role in self.roles else None

    def is_set(self, role: str) -> bool:
        """Whether the user has given a column this role."""
        return self.first(role) in self.settled

    def has_targets(self) -> bool:
        """Whether a column is the label, or numbers to be predicted."""
        return "label" in self.roles or "target" in self.roles

    def open(self) -> list[int]:
        """The columns that have no role yet."""
        return [n for n, role in enumerate(self.roles) if role is None]

    def hinted(self, *hints: str) -> list[int]:
        """The open columns whose names say one of these roles."""
        return [n for n, hint in enumerate(self.hints) if hint in hints and not self.roles[n]]

    def likely_columns(self) -> list[int]:
        """The open columns whose values are worth examining."""
        columns = self.open()
        return columns if len(columns) <= _WIDE else [*columns[:4], *columns[-4:]]

    def signals(self) -> list[int]:
        """The columns that are, or could be, inputs."""
        numeric = [n for n in self.open() if self.hints[n] != "time" and not self.table.is_text(n)]
        return sorted(numeric + self.all("value"))

    def take_one(self, hint: str, role: str | None = None) -> None:
        """Give a role to the column that is named for it, unless another has it."""
        role, named = role or hint, self.hinted(hint)
        if named and self.first(role) is None:
            if len(named) > 1:
                self.refuse_rivals(named, role)
            self.roles[named[0]] = role

    def guess(self, n: int, role: str, noun: str) -> None:
        """Give a role that the column's name does not state, and say so."""
        self.roles[n] = role
        name, setting = self.table.title(n), "skip" if role == ROW_NUMBER else role
        self.context.account.warn(
            f"{quoted(name) if self.table.header[n].name else name.capitalize()} is taken for "
            f"{noun}. Set data.roles={{{tidy(name)}: {setting}}} to confirm that, or give it "
            "another role, such as value."
        )

    def leave_out(self, n: int) -> None:
        """Read nothing from a column, and say so."""
        self.roles[n] = LEFT_OUT
        self._left_out.append(n)

    def close(self) -> None:
        """Leave out what has no role, and enter all columns in the account."""
        table, account = self.table, self.context.account
        for n in self.open():
            if self.hints[n] == "index" and self.is_counter(n):
                self.roles[n] = ROW_NUMBER
            else:
                self.leave_out(n)
        shown = {"value": "value" if self.rows == "events" else "input", "skip": LEFT_OUT}
        for role in dict.fromkeys(filter(None, self.roles)):
            account.use(shown.get(role, role), *map(table.title, self.all(role)))
        account.leave_out(*map(table.title, sorted(self._left_out)))

    def refuse_rivals(self, columns: Sequence[int], role: str) -> NoReturn:
        """Two columns fit one role."""
        one, other = (self.table.title(n) for n in columns[:2])
        raise BadData(
            f"both {quoted(one)} and {quoted(other)} could be the {role}; say which in "
            f"data.columns, or as in data.roles={{{one[:60]}: {role}, {other[:60]}: skip}}"
        )

    @cached_property
    def pace(self) -> clocks.Pace:
        """The clock's, within the samples that the names tell apart."""
        sample = self.first("sample")
        owner = None if sample is None or self.is_counter(sample) else self.table.codes(sample)
        return clocks.pace_of(self.table.times(self.all("time")[0]), owner)

    def sounds_like(self, role: str, n: int) -> bool:
        """Whether a column's name has a word that suggests a role."""
        column = self.table.header[n]
        if role == "time" and column.tick:
            return True
        return role in _suggested_by(column.name[-200:])

    def ends_in_id(self, n: int) -> bool:
        """Whether a column is named like `patient_id`."""
        return words_of(self.table.header[n].name[-200:])[-1:] == ["id"]

    def has_z(self) -> bool:
        """Whether x and y stand beside z, as in an accelerometer's log, and so are no pixel."""
        names = (self.table.header[n].name for n in self.likely_columns())
        return any({"z", "zs", "zpos", "posz"} & {*words_of(name[:200])} for name in names)

    def is_counter(self, n: int) -> bool:
        """Whether a column counts the rows, perhaps starting again now and then."""
        numbers = self.table.peek(n)
        if numbers is None or len(numbers) < 2 or float(numbers[1]) - float(numbers[0]) != 1:
            return False
        with np.errstate(invalid="ignore"):
            steps = np.diff(numbers.astype(np.float64))
        counts = np.mean(steps == 1) >= 0.75 and np.mean((steps == 1) | (steps < -1)) >= 0.9
        return bool(counts) and self.table.is_whole(n)

    def is_unique(self, n: int) -> bool:
        """Whether no two of several rows have the same cell in a column."""
        return len(self.table.texts(n)[0]) == len(self.table) > 1

    def is_address(self, n: int) -> bool:
        """Whether a column could number channels or pixels."""
        return self.table.is_whole(n) and bool(self.table.numbers(n).min(initial=0) >= 0)

    def is_polarity(self, n: int) -> bool:
        """Whether a column has only the values that a polarity is written with."""
        numbers: Array | None = self.table.peek(n)
        if numbers is None:
            return {cell.lower() for cell in self.table.texts(n)[0]} <= POLARITIES.keys()
        return (
            self.table.is_whole(n) and -1 <= numbers.min(initial=0) <= numbers.max(initial=0) <= 2
        )

    def titles(self) -> str:
        """The first few columns, for a message."""
        return some([quoted(self.table.title(n)) for n in range(len(self.roles))], 8)

    def as_log(self) -> str:
        """The `data.columns` that reads the table as a log."""
        signals = self.signals()
        return self.as_setting(["value" if n in signals else r for n, r in enumerate(self.roles)])

    @staticmethod
    def as_setting(roles: Sequence[str | None]) -> str:
        """Roles as the value of `data.columns`."""
        names = [role if role and role in get_args(Setting) else "skip" for role in roles]
        return f"[{', '.join(names[:16])}{', …' if names[16:] else ''}]"

    def _apply_columns(self) -> None:
        table, context = self.table, self.context
        columns: Sequence[str] | None = context.reading.columns
        names = [column.name for column in table.header]
        is_clear = "time" in self.hints and bool({"channel", "x"} & set(self.hints))
        if not columns and context.expected and context.expected.columns:
            # A model's columns describe its training files, not one whose header says otherwise.
            columns = context.expected.columns
            if names != context.expected.header and (
                is_clear or (table.has_header and len(columns) != len(names))
            ):
                return
        if not columns:
            return
        if len(columns) != len(names):
            raise BadData(f"has {len(names)} columns, but data.columns names {len(columns)}")
        self.roles = list(columns)
        context.account.settings.add("columns")
        context.account.header = names if table.has_header else None
        for n, (hint, role) in enumerate(zip(self.hints, columns, strict=True)):
            if hint and hint != role and {hint, role} <= set(_SINGLE):
                context.account.warn(f"data.columns reads {quoted(names[n])} as the {role}.")

    def _apply_names(self) -> None:
        table, context = self.table, self.context
        named, label = dict(context.reading.roles or {}), context.reading.label_column
        if not (named or label):
            return
        titles = [table.title(n) for n in range(len(self.roles))]
        is_open = not context.labelled and "label" not in self.roles
        if label and matching(label, titles):
            named[label] = "label"
        elif label in ("first", "last"):
            self.wants_label = is_open and not (context.expected and "label" in self.hints)
        elif label and is_open and not context.expected and "label" not in self.hints:
            raise BadData(f"has no column {quoted(label)}, which data.label_column names")
        for name, role in named.items():
            for n in matching(name, titles):
                self.roles[n] = role
                context.account.settings.add(f"roles.{name}")
        if self.wants_label and not context.expected:
            columns = [n for n, c in enumerate(table.header) if c.name or not table.has_header]
            columns = [n for n in columns if self.hints[n] != "index"] or columns
            self.roles[columns[0] if label == "first" else columns[-1]] = "label"

    def _apply_model(self) -> None:
        """A model's inputs are the columns of their names, or else all, if they are as many."""
        expected, table = self.context.expected, self.table
        if not (expected and self.context.expects("frames", "features")):
            return
        if expected.names and table.has_header:
            names = [tidy(column.name).casefold() for column in table.header]
            if (wanted := set(expected.names)) <= set(names):
                for n in self.open():
                    if names[n] in wanted:
                        self.roles[n] = "value"
                    elif self.hints[n] in ("channel", "x", "y", "polarity"):
                        self.hints[n] = None
        elif len(self.open()) == len(self.roles) == expected.width and not any(self.hints):
            self.roles = ["value"] * expected.width


@lru_cache(4096)
def _suggested_by(name: str) -> frozenset[str]:
    words = words_of(name.rpartition("/")[2])
    roles = [role for role, own in _WORDS.items() if own & {*words, "".join(words)}]
    return frozenset(["counter"] if name == "#" else roles)


def matching(name: str, titles: Sequence[str]) -> list[int]:
    """The titles that a name in a setting stands for: itself, a path's end, or a path's folder."""
    exact = [n for n, title in enumerate(titles) if title == name]
    pattern = re.compile(rf"(^|/){re.escape(name.strip().strip('/'))}(/|$)", re.IGNORECASE)
    return exact or [n for n, title in enumerate(titles) if pattern.search(title)]
