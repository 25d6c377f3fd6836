"""Folders that are built once, whole or not at all, however many processes want them."""

import fcntl
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from spikepod.errors import SpikepodError
from spikepod.home import home

# Raise this with any change to what a reader returns or to how an entry is laid out.
VERSION = 10
KEEP_UNUSED_SECONDS = 30 * 24 * 3600
_SIZES = "sizes.json"


def key_of(*parts: object) -> str:
    """A digest of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def cached(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The entry's folder. If there is none yet, `build` fills an empty one."""
    root = home() / "cache" / f"v{VERSION}"
    entry = root / f"{kind}-{key[:40]}"
    try:
        if not _use(entry):
            root.mkdir(parents=True, exist_ok=True)
            _sweep(root)
            with locked(entry):
                if not _use(entry):
                    _build(entry, build)
    except OSError as error:
        raise SpikepodError(
            f"cannot write the data cache in {root}: {error.strerror or error}. "
            "SPIKEPOD_HOME moves it."
        ) from error
    return entry


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock for `path`. The system releases it if the process is killed."""
    file = path.with_name(f"{path.name}.lock")
    while True:
        with file.open("a") as handle:
            fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if os.fstat(handle.fileno()).st_nlink == 0:
                continue  # the last holder removed this file while we waited on it
            try:
                yield
            finally:
                file.unlink(missing_ok=True)
            return


def _use(entry: Path) -> bool:
    """Whether the entry is there with every file at its full size. If so, mark it as in use."""
    try:
        sizes = json.loads((entry / _SIZES).read_bytes())
        whole = all((entry / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False
    with suppress(OSError):
        os.utime(entry)
    return whole


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    partial = entry.with_suffix(".partial")
    for leftover in (entry, partial):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir()
    try:
        build(partial)
        sizes = {file.name: file.stat().st_size for file in partial.iterdir()}
        (partial / _SIZES).write_text(json.dumps(sizes))
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _sweep(root: Path) -> None:
    """Remove what killed processes left, and entries that have long gone unused."""
    for path in list(root.iterdir()):
        with suppress(BlockingIOError, FileNotFoundError):
            unused = time.time() - path.stat().st_mtime > KEEP_UNUSED_SECONDS
            if path.is_dir() and (unused or path.suffix == ".partial"):
                with locked(path.with_suffix(""), wait=False):
                    shutil.rmtree(path, ignore_errors=True)
