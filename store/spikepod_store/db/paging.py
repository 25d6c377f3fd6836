"""Cursor paging. A cursor is the sort key of the last row served, so every page costs the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Column, Connection, Integer, RowMapping, Select

from spikepod.errors import Problem, SpecError
from spikepod.records import Page

Item = TypeVar("Item")
MAX_ID = 2**31 - 1


@dataclass(frozen=True)
class Window:
    """Which page to read."""

    cursor: str | None = None
    limit: int = 100


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: Column[Any],
    window: Window,
    convert: Callable[[Sequence[RowMapping]], list[Item]],
    *,
    descending: bool = False,
) -> Page[Item]:
    """One page of a query's rows, in the order of the unique column `key`."""
    if window.cursor is not None:
        last = _number(window.cursor) if isinstance(key.type, Integer) else window.cursor
        query = query.where(key < last if descending else key > last)
    query = query.order_by(key.desc() if descending else key).limit(window.limit + 1)
    rows = connection.execute(query).mappings().all()
    shown = rows[: window.limit]
    return Page(items=convert(shown), next=str(shown[-1][key]) if len(rows) > len(shown) else None)


def each(convert: Callable[[RowMapping], Item]) -> Callable[[Sequence[RowMapping]], list[Item]]:
    """A page's converter, from a row's."""
    return lambda rows: [convert(row) for row in rows]


def _number(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and int(cursor) <= MAX_ID):
        raise SpecError(Problem("cursor", "should be the `next` of an earlier page of this list"))
    return int(cursor)
