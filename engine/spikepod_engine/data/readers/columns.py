"""Columns of one length, whether a text, a structured array or several variables held them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from spikepod.sources.columns import Column, column_named
from spikepod.sources.faults import BadData
from spikepod.sources.text import encoding_of
from spikepod_engine.data.events import Array, Size
from spikepod_engine.data.names import label_text
from spikepod_engine.data.readers import clocks

POLARITIES = dict.fromkeys(("true", "on", "+", "up", "pos", "positive"), 1)
POLARITIES |= dict.fromkeys(("false", "off", "-", "down", "neg", "negative"), 0)
Texts = tuple[list[str], Array]  # the distinct cells as they first appear, and each row's


class Columns(ABC):
    """A table, read column by column as the roles are worked out."""

    sensor: Size | None = None
    is_binary = False  # and so has typed columns: whole-number times are microseconds by custom
    has_comment_header = False

    def __init__(self, header: Sequence[Column]) -> None:
        self.header = list(header)
        self.has_header = any(column.name for column in header)
        self._texts: dict[int, Texts] = {}
        self._whole: dict[int, bool] = {}
        self._dates: dict[int, Array | None] = {}

    @abstractmethod
    def is_text(self, n: int) -> bool:
        """Whether a column holds words, or nothing, rather than numbers with a faulty one."""

    @abstractmethod
    def numbers(self, n: int) -> Array:
        """A column's numbers. Raises `BadData` at a cell that is none."""

    @abstractmethod
    def _read_texts(self, n: int) -> Texts: ...

    @abstractmethod
    def row_name(self, row: int) -> str:
        """Where the user finds a row."""

    def __len__(self) -> int:
        return len(self.codes(0))

    def title(self, n: int) -> str:
        """What the user knows a column as."""
        return self.header[n].name or f"column {n + 1}"

    def grid(self, columns: Sequence[int]) -> Array:
        """Some columns' numbers as (rows, columns)."""
        return np.stack([self.numbers(n) for n in columns], axis=1)

    def peek(self, n: int) -> Array | None:
        """A column's numbers, if all of its cells are."""
        try:
            return None if self.is_text(n) else self.numbers(n)
        except BadData:
            return None

    def texts(self, n: int) -> Texts:
        """A column as text."""
        if n not in self._texts:
            self._texts[n] = self._read_texts(n)
        return self._texts[n]

    def codes(self, n: int) -> Array:
        """Numbers that are equal where the cells are."""
        return self.texts(n)[1] if (numbers := self.peek(n)) is None else numbers

    def is_whole(self, n: int) -> bool:
        """Whether a column holds whole numbers."""
        if n not in self._whole:
            self._whole[n] = (numbers := self.peek(n)) is not None and are_whole(numbers)
        return self._whole[n]

    def dates(self, n: int) -> Array | None:
        """The seconds in a column of calendar times or times of day."""
        if n not in self._dates:
            self._dates[n] = None
            if self.is_text(n) and clocks.is_date(self.texts(n)[0]):
                with self.naming_rows():
                    self._dates[n] = clocks.seconds_of(*self.texts(n))
        return self._dates[n]

    def times(self, n: int) -> Array:
        """A column of times: numbers as they are, and dates in seconds."""
        return self.numbers(n) if (dates := self.dates(n)) is None else dates

    def polarities(self, n: int) -> Array:
        """A column of polarities, which may also be true and false, or on and off."""
        if self.peek(n) is None:
            distinct, rows = self.texts(n)
            if {cell.lower() for cell in distinct} <= POLARITIES.keys():
                return np.array([POLARITIES[cell.lower()] for cell in distinct], np.int8)[rows]
        return self.numbers(n)

    @contextmanager
    def naming_rows(self, order: Array | None = None) -> Iterator[None]:
        """Add the place to an error about one row. `order` says where rows were before sorting."""
        try:
            yield
        except BadData as error:
            if error.event is None:
                raise
            row = error.event if order is None else int(order[error.event])
            raise BadData(f"{self.row_name(row)}: {error}") from None


class ArrayColumns(Columns):
    """Vectors in memory."""

    is_binary = True

    def __init__(self, header: Sequence[Column], vectors: Sequence[Array]) -> None:
        super().__init__(header)
        self._vectors = vectors

    @classmethod
    def named(cls, vectors: Mapping[str, Array]) -> "ArrayColumns":
        """Variables or fields. Their roles are read from the ends of their paths."""
        return cls([variable_named(name) for name in vectors], list(vectors.values()))

    def is_text(self, n: int) -> bool:
        return self._vectors[n].dtype.kind not in "biuf"

    def numbers(self, n: int) -> Array:
        if self.is_text(n):
            raise BadData(f"{self.title(n)} holds {self._vectors[n].dtype}, not plain numbers")
        return self._vectors[n]

    def _read_texts(self, n: int) -> Texts:
        return texts_of(self._vectors[n])

    def row_name(self, row: int) -> str:
        return f"row {row}"


def variable_named(path: str) -> Column:
    """Read a path such as `events/t` or `target/0` by its last part that is no number."""
    own = next((part for part in reversed(path.split("/")) if not part.isdecimal()), "")
    return column_named(own)._replace(name=path)


def texts_of(vector: Array) -> Texts:
    """A vector's items as text."""
    distinct, firsts, rows = np.unique(vector, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    items = distinct[order] if distinct.dtype.kind in "SO" else distinct[order].astype(str)
    cells = items.tolist()
    if encoded := [cell for cell in cells if isinstance(cell, bytes)]:
        encoding = encoding_of(b"\n".join(encoded))
        cells = [c.decode(encoding, "replace") if isinstance(c, bytes) else c for c in cells]
    return list(map(str, cells)), np.argsort(order)[rows]


def labels_of(vector: Array) -> list[str]:
    """Each of a vector's items as a label."""
    distinct, rows = texts_of(vector)
    labels = list(map(label_text, distinct))
    return [labels[row] for row in rows.tolist()]


def are_whole(numbers: Array) -> bool:
    """Whether all numbers are whole."""
    if numbers.dtype.kind != "f" or numbers.size == 0:
        return True
    return not numbers.item(0) % 1 > 0 and bool((numbers == np.rint(numbers)).all())
