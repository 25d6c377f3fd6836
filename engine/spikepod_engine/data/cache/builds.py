"""Folders that are built once, whole or not at all, however many processes want them."""

import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from spikepod.errors import SpikepodError
from spikepod.home import home
from spikepod_engine.data.cache import inventory
from spikepod_engine.data.cache.entries import Entry, locked, seal

# Raise this with any change to what a reader returns or to how an entry is laid out.
VERSION = 12


def key_of(*parts: object) -> str:
    """A digest of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cached(
    kind: str, key: str, build: Callable[[Path], None], sources: Sequence[str] = ()
) -> Entry:
    """The entry, to be kept while its files are read. If there is none, `build` fills a folder.

    `sources` name the data that it is made from. An entry with none is a mere note, and makes
    no room for itself: that could cost the very data that it leads to.
    """
    root = home() / "cache" / f"v{VERSION}"
    path, most = root / f"{kind}-{key[:40]}", inventory.bound() if sources else sys.maxsize
    with suppress(OSError, ValueError):
        return Entry(path)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with locked(path):
            with suppress(OSError, ValueError):
                return Entry(path)
            inventory.remove_leftovers(home())
            _build(path, build, sources)
            entry = Entry(path)
        inventory.trim(home(), most)
    except OSError as error:
        raise SpikepodError(
            f"cannot write the data cache in {root}: {error.strerror or error}. "
            "SPIKEPOD_HOME moves it."
        ) from error
    return entry


def _build(path: Path, build: Callable[[Path], None], sources: Sequence[str]) -> None:
    partial = path.with_suffix(".partial")
    for leftover in (path, partial):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir()
    try:
        build(partial)
        seal(partial, sources)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
