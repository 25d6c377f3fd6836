"""Reads a text table's cells into columns: quickly where they are plain, else one by one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod.sources.table import is_number
from spikepod.sources.text import decode
from spikepod_engine.data.events import Array, check_count
from spikepod_engine.data.readers.columns import Columns, Texts, texts_of
from spikepod_engine.data.readers.text_tables import TextTable, find_table
from spikepod_engine.data.sources.files import File

MAX_BYTES = 1 << 30
_SKTIME = re.compile(r"(?im)^@(problemname|classlabel|targetlabel|univariate)\b")
_DIGITS_AS_0 = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_FINITE = re.compile(r"(?i)[-+]?(nan|inf|infinity)")


def read(file: File) -> "TextColumns":
    """The columns of the table in a text file."""
    if file.size > MAX_BYTES:
        raise BadData("is larger than 1 GiB, the limit for one table; split it into several files")
    text = file.text or decode(file.read())
    if "@" in text[: 1 << 16] and _SKTIME.search(text, 0, 1 << 16):
        raise BadData(
            "is in sktime's .ts format, which spikepod does not read. Load it with sktime or aeon, "
            "save x and y in an .npz, and set data.axes to [sample, channel, time]"
        )
    table = find_table(text)
    if table.is_manifest:
        raise BadData(
            "is a manifest, without its files. Name it with the extension .csv, or upload it with "
            "`spikepod submit` or `spikepod data add`, which take the files along."
        )
    return TextColumns(table)


class TextColumns(Columns):
    """The columns whose first cell is a number are parsed together, and others on demand."""

    def __init__(self, table: TextTable) -> None:
        super().__init__(table.columns)
        self.sensor, self.has_comment_header = table.sensor, table.has_comment_header
        self._table, self._faults = table, dict[int, BadData]()
        _, first = next(table.rows(), (0, ["0"] * len(table.columns)))
        numeric = [n for n, cell in enumerate(first) if is_number(cell)]
        self._places = {n: place for place, n in enumerate(numeric)}
        self._grid: Array | None = None
        self._numbers: dict[int, Array] = {}
        with suppress(BadData):  # the faulty column may not be needed
            self._grid = self._parse(numeric) if numeric else None

    def is_text(self, n: int) -> bool:
        if n in self._places:
            return False
        cells = [cell for cell in self.texts(n)[0][:50] if cell]
        numeric = [c for c in cells if is_number(c.replace(" ", "")) or _NOT_FINITE.fullmatch(c)]
        return not cells or len(numeric) < len(cells) / 2

    def numbers(self, n: int) -> Array:
        if n in self._faults:
            raise self._faults[n]
        if n not in self._numbers:
            try:
                self._numbers[n] = self.grid([n])[:, 0]
            except BadData as error:
                self._faults[n] = error
                raise
        return self._numbers[n]

    def grid(self, columns: Sequence[int]) -> Array:
        if self._grid is None or not all(n in self._places for n in columns):
            return self._parse(columns)
        places = [self._places[n] for n in columns]
        if places == list(range(places[0], places[-1] + 1)):
            return self._grid[:, places[0] : places[-1] + 1]
        return self._grid[:, places]

    def __len__(self) -> int:
        return super().__len__() if self._grid is None else len(self._grid)

    def row_name(self, row: int) -> str:
        return f"line {next(islice(self._table.rows(), row, None))[0]}"

    def _parse(self, columns: Sequence[int]) -> Array:
        table, parts, count = self._table, [np.empty((0, len(columns)))], 0
        for block, start in table.blocks():
            part = _plain(table, block, columns, np.float64)
            if part is None:
                rows = [
                    [_number(table, line, n, cells[n]) for n in columns]
                    for line, cells in table.rows_in(block, start)
                ]
                part = np.array(rows, np.float64).reshape(-1, len(columns))
            check_count((count := count + part.size) // 4)
            parts.append(part)
        return np.concatenate(parts)

    @cached_property
    def _has_one_spelling(self) -> bool:
        """Whether all cells are digits with no 0 in front, so that a number gives its cell back."""
        marks = bytes.maketrans(f"23456789{self._table.separator}".encode(), b"11111111\n")
        shapes = (f"\n{block}".encode().translate(marks) for block, _ in self._table.blocks())
        return not any(s.translate(None, b"01\n") or b"\n00" in s or b"\n01" in s for s in shapes)

    def _read_texts(self, n: int) -> Texts:
        is_parsed = self._grid is not None and n in self._places
        if is_parsed and self._has_one_spelling and self.numbers(n).max(initial=0) < 2**53:
            return texts_of(self.numbers(n).astype(np.int64))
        table, positions, parts = self._table, dict[str, int](), [np.empty(0, np.int64)]
        for block, start in table.blocks():
            plain = _plain(table, block, [n], object)
            if plain is None:
                cells = [row[n] for _, row in table.rows_in(block, start)]
            else:
                cells = plain[:, 0].tolist()
            own = {c: positions.setdefault(c.strip(), len(positions)) for c in dict.fromkeys(cells)}
            parts.append(np.fromiter(map(own.__getitem__, cells), np.int64, len(cells)))
        return list(positions), np.concatenate(parts)


def _plain(table: TextTable, block: str, columns: Sequence[int], kind: type) -> Array | None:
    """NumPy's reading of a block, if every line is a full row with nothing to interpret."""
    block, separator, width = block.strip("\n"), table.separator, len(table.columns)
    spaced = separator == " "
    if not block or '"' in block or "#" in block:
        return None
    if kind is object:
        if not spaced and f"\n{separator * (width - 1)}" in f"\n{block}":
            return None  # a row of bare separators, which NumPy refuses only as numbers
    else:
        if "." in block and table.decimal_mark(".") != ".":
            return None
        if separator != "," and "," in block and table.decimal_mark(",") == ",":
            block = block.replace(",", ".")
        if _has_only_integers(block, separator):
            kind = np.int64  # which NumPy parses twice as fast
    lines = block.split("\n")
    cells = len(block.split()) if spaced else block.count(separator) + len(lines)
    if cells != len(lines) * width:
        return None
    with suppress(ValueError):
        # With the last column in every row, the count above leaves none with too many.
        last: dict[int | str, Any] = {} if width - 1 in columns else {width - 1: len}
        part: Array = np.loadtxt(
            lines,
            kind,
            comments=None,
            delimiter=None if spaced else separator,
            usecols=[*columns, *map(int, last)],
            converters=last or None,
            ndmin=2,
        )
        return part[:, : len(columns)] if len(part) == len(lines) else None
    return None


def _has_only_integers(block: str, separator: str) -> bool:
    """Whether all cells are digits, and few enough for 64 bits."""
    if "." in block:
        return False
    shape = block.encode().translate(_DIGITS_AS_0)
    return not shape.translate(None, f"0\n{separator}".encode()) and b"0" * 19 not in shape


def _number(table: TextTable, line: int, column: int, cell: str) -> float:
    try:
        return table.number(cell)
    except BadData as error:
        name = table.columns[column].name
        raise BadData(
            f"line {line}, column {quoted(name) if name else column + 1}: {error}"
        ) from None
