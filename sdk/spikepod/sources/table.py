"""Finds the table in a text: its separator, its header and its rows."""

import csv
import io
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from spikepod.sources.columns import Column, column_named, unit_named
from spikepod.sources.faults import BadData, quoted

SEPARATORS = "\t;,| "  # on a tie the first wins; a space stands for any run of white space
HEAD_LINES = 100
MAX_COLUMNS = 200_000
BLOCK_CHARACTERS = 1 << 20

Rows = Mapping[int, list[str]]  # the cells of a text's first lines that are not blank

_HEAD_CHARACTERS = 1 << 18  # no further line is begun
_FIRST_LINES = re.compile(rf"(?:.*\n?){{,{HEAD_LINES}}}")
_NOT_BARE = '" \t\r\v\f\x1c\x1d\x1e\x1f'  # without these, no cell needs unquoting or stripping
_LETTER = re.compile(r"[A-DF-Za-df-z]")  # e may be an exponent
_NUMBER = re.compile(r"[-+−]?(\d[\d'’\u00a0\u202f.,]*|[.,]\d+)(?<![,])([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Table:
    """A table's layout, and its rows as text."""

    columns: list[Column]  # nameless if there is no header
    separator: str
    body: str
    first_line: int  # of the body, from 1

    @property
    def roles(self) -> set[str | None]:
        """The roles that the header names."""
        return {column.role for column in self.columns}

    @property
    def is_manifest(self) -> bool:
        """Whether the rows name files."""
        holds_events = "time" in self.roles and self.roles & {"channel", "x", "index"}
        return "path" in self.roles and not holds_events

    def find(self, role: str, but: Container[int | None] = ()) -> int | None:
        """The position of the one column with this role, `but` for some."""
        found = [n for n, column in enumerate(self.columns) if column.role == role and n not in but]
        if len(found) > 1:
            one, other = (quoted(self.columns[n].name) for n in found[:2])
            raise BadData(f"both {one} and {other} could be the {role} column; rename one")
        return found[0] if found else None

    def blocks(self) -> Iterator[tuple[str, int]]:
        """The body in pieces of whole rows, each with the number of lines before it."""
        body, position, lines = self.body, 0, 0
        while end := body.find("\n", position + BLOCK_CHARACTERS) + 1:
            block = body[position:end]
            if '"' in block and block.count('"') % 2:  # the cut would fall inside a quoted cell
                break
            yield block, lines
            position, lines = end, lines + block.count("\n")
        if position < len(body):
            yield body[position:], lines

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        for block, start in self.blocks():
            yield from self.rows_in(block, start)

    def rows_in(self, block: str, start: int) -> Iterator[tuple[int, list[str]]]:
        """The rows of one block."""
        width = len(self.columns)
        for line, cells in _split(block, self.separator):
            line += self.first_line + start
            if not any(cells) or _is_comment(cells, self.separator):
                continue
            if any(cells[width:]):
                raise BadData(
                    f"line {line} has {len(_trimmed(cells))} values, but the table has {width} "
                    "columns" + ("; is a comma part of a number?" if self.separator == "," else "")
                )
            yield line, (cells + [""] * (width - len(cells)))[:width]


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number in some country."""
    return _NUMBER.fullmatch(cell) is not None


class Head:
    """A text's first lines, split by each separator that they hold."""

    def __init__(self, text: str) -> None:
        most = text.find("\n", _HEAD_CHARACTERS - 1) + 1 or len(text)
        end = next(_FIRST_LINES.finditer(text, 0, most)).end()
        if end > 50 * MAX_COLUMNS:
            raise BadData("has a line too long for a table")
        self.text, self.lines = text, text[:end].split("\n")
        self.rows = {
            separator: _head_rows(text[:end], self.lines, separator)
            for separator in SEPARATORS
            if text.find(separator, 0, end) >= 0 or separator == ","
        }

    def headed_table(self) -> Table | None:
        """The table below the row that names most roles, if any row does."""
        best, found = (0, 1, 0), None
        for separator, rows in self.rows.items():
            for line, cells in rows.items():
                if not _LETTER.search(self.lines[line]):
                    if len(cells) > 5:
                        break  # this is data, and no title
                    continue
                score = _header_score(cells, separator), -SEPARATORS.index(separator), len(cells)
                if score > best and not self._is_remark(line, rows):
                    best, found = score, (separator, line)
                if sum(map(is_number, cells)) >= len(cells) - 1 > 4:
                    break
        return found and self.table_below(*found)

    def table_below(self, separator: str, header: int) -> Table:
        """The table whose header is this line."""
        rows = self.rows[separator]
        columns, start = [column_named(name) for name in rows[header]], header + 1
        if self.has_row_names(separator, header):
            columns.insert(0, Column())
        if _is_units(units := rows.get(start, [])):
            ticks = map(unit_named, units + [""] * len(columns))
            columns = [c._replace(tick=c.tick or t) for c, t in zip(columns, ticks, strict=False)]
            start += 1
        return self.table_from(separator, start, columns)

    def table_from(self, separator: str, start: int, columns: list[Column]) -> Table:
        """The table whose first row is this line."""
        if len(columns) > MAX_COLUMNS:
            raise BadData(f"has more than {MAX_COLUMNS:,} columns")
        body = self.text[sum(len(line) + 1 for line in self.lines[:start]) :]
        return Table(columns, separator, body, start + 1)

    def has_row_names(self, separator: str, header: int) -> bool:
        """R's write.table starts each row with its name, for which the header has no cell."""
        rows = self.rows[separator]
        width = len(rows[header])
        if any(len(row) != width + 1 for n, row in rows.items() if n > header):
            return False
        if not (below := {n: cells for n, cells in rows.items() if n > header}):
            return False
        first = self.lines[min(below)]
        if [cells[0] for cells in below.values()] == [str(n + 1) for n in range(len(below))]:
            return first.startswith('"') or (separator != "," and len(below) > 1)
        return re.match(r'"\d+"', first) is not None and first.count('"') < 2 * width + 2

    def is_comment(self, line: int) -> bool:
        """Whether a line starts as a comment does. NumPy and MATLAB write headers so too."""
        return self.lines[line].lstrip().startswith(("#", "%", "//"))

    def _is_remark(self, line: int, rows: Rows) -> bool:
        """A comment is a header only if it has a cell for each column of the rows below."""
        if not self.is_comment(line):
            return False
        below = {len(cells) for n, cells in rows.items() if n > line and not self.is_comment(n)}
        return bool(below) and len(rows[line]) not in below


@dataclass
class _BareRows(Rows):
    """Each is split when it is asked for: below a plain header, few are."""

    lines: list[str]
    separator: str

    def __getitem__(self, line: int) -> list[str]:
        if 0 <= line < len(self.lines) and (text := self.lines[line].rstrip(self.separator)):
            return text.split(self.separator)
        raise KeyError(line)

    def __iter__(self) -> Iterator[int]:
        return (n for n, text in enumerate(self.lines) if text.rstrip(self.separator))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line, from 0, and its cells."""
    if separator == " ":
        text = text.replace("\t", " ")
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num
    except csv.Error:
        raise BadData("has a quote that is never closed, or a cell that is too long") from None


def _head_rows(head: str, lines: list[str], separator: str) -> Rows:
    rows = {}
    if separator == " ":
        head = re.sub(r"(?<=\w) (?=[(\[]\w+[)\]])", "", head)  # time (ms) is one name
    elif not any(mark in head for mark in _NOT_BARE if mark != separator) and head.isascii():
        return _BareRows(lines, separator)
    with suppress(BadData):  # a wide row, read with the wrong separator
        for line, cells in _split(head, separator):
            if cells := _trimmed(cells):
                rows[line] = cells[1:] if cells[0] in ("#", "%") and separator == " " else cells
    return rows


def _trimmed(cells: list[str]) -> list[str]:
    if cells and cells[-1]:
        return cells
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def _is_comment(cells: list[str], separator: str) -> bool:
    """A lone # before further cells may be a label."""
    alone = cells[0] == "#" and (separator == " " or not any(cells[1:]))
    return alone or cells[0].startswith("# ")


def _could_be_names(cells: list[str], roles: set[str | None]) -> bool:
    """Channels and features may be named by numbers. A row of the class `target` is no header."""
    numbers = [cell for cell in cells if is_number(cell)]
    if "time" in roles and all(map(str.isdecimal, numbers)) and len({*numbers}) == len(numbers) > 1:
        return True
    try:
        return not numbers or (
            "label" in roles and all(a < b for a, b in pairwise(map(float, numbers)))
        )
    except ValueError:
        return False


def _header_score(cells: list[str], separator: str) -> int:
    names = [cell for cell in cells if not is_number(cell)]
    roles: set[str | None] = {column_named(name).role for name in names} - {None}
    if not _could_be_names(cells, roles):
        return 0
    if separator == " " and (len(roles) < max(2, len(cells) / 2) or set("".join(cells)) & {*",;|"}):
        return 0  # a sentence, or a row of another separator
    return len(roles)


def _is_units(cells: list[str]) -> bool:
    """Whether the row below the header holds units."""
    return not re.search(r"[\d./]", "".join(cells)) and any(
        unit_named(cell) or cell.startswith(("(", "[")) or cell == "-" for cell in cells
    )
