"""What the cache holds, and the removal of what is old, unwanted or past its bound."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ByteSize, TypeAdapter, ValidationError

from spikepod.errors import InputError
from spikepod_engine.data.cache import entries

KEEP_UNUSED_SECONDS = 30 * 24 * 3600
_USUAL_BOUND = "10GiB"


class Item(NamedTuple):
    """An entry as it was seen, or one that is being built."""

    used_at: float
    size: int
    path: Path


def bound() -> int:
    """The most bytes that the cache keeps, unless more are in use."""
    text = os.environ.get("SPIKEPOD_CACHE_SIZE") or _USUAL_BOUND
    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise InputError(f"SPIKEPOD_CACHE_SIZE: should be a size such as {_USUAL_BOUND}") from None


def items(home: Path) -> list[Item]:
    """The entries of every release's layout, the least recently used first."""
    found = []
    for path in _folders(home):
        with suppress(FileNotFoundError):
            with os.scandir(path) as files:
                size = sum(file.stat().st_size for file in files)
            found.append(Item(path.stat().st_mtime, size, path))
    return sorted(found)


def _folders(home: Path) -> list[Path]:
    return list((home / "cache").glob("v[0-9]*/*-*/"))


def remove_leftovers(home: Path) -> None:
    """Remove what killed processes were building."""
    for path in list((home / "cache").glob("v[0-9]*/*.partial")):
        entries.remove(path)


def trim(home: Path, most: int) -> None:
    """Remove what has long gone unused, and the least recently used above `most` bytes."""
    found = items(home)
    total, long_ago = sum(item.size for item in found), time.time() - KEEP_UNUSED_SECONDS
    for used_at, size, path in found:
        if (total > most or used_at < long_ago) and entries.remove(path):
            total -= size


def sources(home: Path) -> set[str]:
    """The paths and built-in names that entries were made from."""
    return {source for path in _folders(home) for source in entries.sources_of(path)}


def forget(home: Path, unwanted: Collection[str]) -> None:
    """Remove what was made from any of these sources, unless it is in use."""
    for path in _folders(home):
        if any(source in unwanted for source in entries.sources_of(path)):
            entries.remove(path)
