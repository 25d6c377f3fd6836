"""A table in a text, with or without a header, and its way of writing numbers."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from spikepod.sources.columns import Column, column_named, unit_named
from spikepod.sources.faults import BadData, quoted
from spikepod.sources.table import HEAD_LINES, Head, Rows, Table, is_number
from spikepod_engine.data.events import Size

_GAPS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_NAME = re.compile(r"(?i)(?!nan?$|inf|null$|none$|n/a$)[^\W\d]")
_OTHER_MARK = {".": ",", ",": "."}
_WITH_DECIMAL = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in _OTHER_MARK.items()
}


@dataclass(frozen=True)
class TextTable(Table):
    """A table whose cells can be read as numbers."""

    sensor: Size | None = None  # from a line such as `240 180` above the rows
    has_comment_header: bool = False  # which may be a remark of as many words

    def named(self, name: str) -> int | None:
        """The position of the column with this name, or of the `first` or `last` one."""
        names = [column.name.casefold() for column in self.columns]
        if name.casefold() in names:
            return names.index(name.casefold())
        return {"first": 0, "last": len(names) - 1}.get(name)

    def number(self, cell: str) -> float:
        """The number in a cell."""
        text = cell
        if not (text.isascii() and text.isdigit()):
            text = _ungapped(cell)
            marks = _decimal_marks(text)
            if len(marks) == 2:
                marks = [self.decimal_mark("," if "," in text else ".") or ""]
            if marks == [""]:
                raise BadData(
                    f"the mark in {quoted(cell)} could be for decimals or for thousands; save the "
                    "table with commas between the columns and no marks for thousands"
                )
            if marks:
                text = text.replace(_OTHER_MARK[marks[0]], "").replace(",", ".")
        with suppress(ValueError):
            return float(text.replace("_", "?"))
        raise BadData(f"{quoted(cell)} is not a number" if cell else "a value is missing")

    def decimal_mark(self, seen: str) -> str | None:
        """The decimal mark of a number such as 1.234 or 1,234, whose own mark is `seen`."""
        usual = "," if self.separator == ";" else "."  # semicolons go with decimal commas
        if seen == usual == "." and (self.separator == "," or not self._has_commas):
            return "."
        return self._shown_mark or (usual if seen == usual else None)

    @cached_property
    def _has_commas(self) -> bool:
        return "," in self.body

    @cached_property
    def _shown_mark(self) -> str | None:
        """The decimal mark of the first unambiguous numbers, if they agree."""
        shown: set[str] = set()
        for count, (_, cells) in enumerate(self.rows()):
            if shown and count > HEAD_LINES:
                break
            readings = (_decimal_marks(_ungapped(cell)) for cell in cells if is_number(cell))
            shown.update(marks[0] for marks in readings if len(marks) == 1)
        return shown.pop() if len(shown) == 1 else None


def _ungapped(cell: str) -> str:
    return _GAPS.sub("", unicodedata.normalize("NFKC", cell).replace("−", "-"))


def _decimal_marks(text: str) -> list[str]:
    """The decimal marks with which a text that has a point or a comma is a number."""
    if "." not in text and "," not in text:
        return []
    return [mark for mark, pattern in _WITH_DECIMAL.items() if pattern.fullmatch(text)]


def find_table(text: str) -> TextTable:
    """The table in a text, below any title."""
    head, sensor = Head(text), None
    if (table := head.headed_table()) is None:
        separator = max(head.rows, key=lambda candidate: _numeric_share(head.rows[candidate]))
        table, sensor = _without_known_names(head, separator)
    columns, body, start = list(table.columns), table.body, table.first_line - 1
    first_row = head.rows[table.separator].get(start, [])
    for n, (column, cell) in enumerate(zip(columns, first_row, strict=False)):
        number, _, unit = cell.partition(" ")  # MATLAB's timetables hold 0.5 sec
        if column.role == "time" and is_number(number) and (tick := unit_named(unit)):
            columns[n], body = column._replace(tick=tick), body.replace(f" {unit}", "")
    commented = start > 0 and head.is_comment(start - 1)
    return TextTable(columns, table.separator, body, table.first_line, sensor, commented)


def _numeric_share(rows: Rows) -> float:
    last = list(rows.values())[-10:]
    return sum(_count_numbers(cells) / len(cells) for cells in last if len(cells) > 1)


def _count_numbers(cells: list[str]) -> int:
    if all(map(str.isdecimal, cells)):  # as in a row of pixels
        return len(cells)
    return sum(map(is_number, cells))


def _without_known_names(head: Head, separator: str) -> tuple[Table, Size | None]:
    """The rows of numbers, below a header of unknown names, a sensor's size, or neither."""
    rows = head.rows[separator]
    numbers = {line: _count_numbers(cells) for line, cells in rows.items()}
    numbers = {line: n for line, n in numbers.items() if not _is_remark(head, line)} or numbers
    if not any(numbers.values()):
        raise BadData(
            "is text, but holds no table of numbers; a manifest needs the header path,label"
        )
    [(usual, _)] = Counter(filter(None, reversed(numbers.values()))).most_common(1)
    start = next(line for line, count in numbers.items() if count == usual)
    width = len(rows[start])
    for line in (start - 1, start):
        if _is_numbering(rows, line) or _numbers_channels(rows, line):
            return head.table_below(separator, line), None
    if start - 1 in rows and head.has_row_names(separator, start - 1):
        return head.table_below(separator, start - 1), None
    size = None
    while numbers.get(start - 1) and not head.is_comment(start - 1):
        above = rows[start - 1]
        if width == 4 and len(above) == 2 and all(c.isdecimal() and 0 < len(c) < 5 for c in above):
            size = int(above[0]), int(above[1])
            break
        start -= 1  # a faulty row is to be reported, not taken for a title
    if len(rows.get(start - 1, [])) == width:
        return head.table_below(separator, start - 1), None
    return head.table_from(separator, start, [Column()] * width), size


def _is_remark(head: Head, line: int) -> bool:
    """A lone # before further cells may be a label."""
    return head.is_comment(line) and not re.match(r"\s*[#%][,;\t|]", head.lines[line])


def _numbers_channels(rows: Rows, line: int) -> bool:
    """Whether a row is a header such as `Elapsed,410,435`, or `1,2,3` above fractions."""
    cells, below = rows.get(line, []), rows.get(line + 1, [])
    if len(cells) < 2 or len(cells) != len(below) or not all(map(is_number, below)):
        return False
    if cells[0] in ("0", "1"):
        counts = cells == [str(int(cells[0]) + n) for n in range(len(cells))]
        return counts and len(cells) > 2 and all("." in cell for cell in below)
    if len(cells) == 2:
        return column_named(cells[0]).role == "time" and cells[1] in ("0", "1")
    with suppress(ValueError):
        rises = all(a < b for a, b in pairwise(map(float, cells[1:])))
        return rises and _NAME.match(cells[0]) is not None
    return False


def _is_numbering(rows: Rows, line: int) -> bool:
    """Whether a row is the 0, 1, … that pandas writes above columns that have no name."""
    cells = rows.get(line, [])
    numbers = cells[1:] if cells[:1] == [""] else cells
    if len(numbers) < 2 or numbers != [str(n) for n in range(len(numbers))]:
        return False
    if len(cells) > 4 or len(numbers) < len(cells):
        return True
    # So short a row could be an event, unless the others write 1 as 1.0, or have a polarity there.
    below = list(zip(*(row for n, row in rows.items() if n > line), strict=False))
    return any(cell.endswith(".0") for column in below for cell in column) or (
        len(below) == 4 and any(set(column) <= {"-1", "0", "1"} for column in below[2:])
    )
