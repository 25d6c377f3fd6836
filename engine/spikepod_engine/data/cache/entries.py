"""A folder of the cache, and the locks that keep it from being removed while it is in use.

Each user of an entry holds a shared lock on its list of sizes. Removal needs the exclusive one.
"""

import fcntl
import json
import os
import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SIZES, _SOURCES = "sizes.json", "sources.json"


class Entry:
    """A whole entry, which stays on disk while this object lives, or until the process ends."""

    def __init__(self, path: Path) -> None:
        """Raises `OSError` or `ValueError` unless every file is there at its full size."""
        self.path = path
        file = (path / _SIZES).open("rb")
        release = weakref.finalize(self, file.close)
        try:
            fcntl.flock(file, fcntl.LOCK_SH)
            sizes = json.load(file)
            whole = all((path / name).stat().st_size == size for name, size in sizes.items())
            if not (whole and os.path.samestat(os.fstat(file.fileno()), (path / _SIZES).stat())):
                raise ValueError(f"{path} is damaged, or was removed while we waited")
        except BaseException:
            release()
            raise
        with suppress(OSError):
            os.utime(path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def __reduce__(self) -> tuple[type["Entry"], tuple[Path]]:
        return Entry, (self.path,)  # a copy in another process takes a lock of its own

    @property
    def sources(self) -> list[str]:
        """What it was made from."""
        return sources_of(self.path)


def seal(folder: Path, sources: Sequence[str]) -> None:
    """Make an entry of a folder that has been filled."""
    (folder / _SOURCES).write_text(json.dumps(list(sources)))
    sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
    (folder / _SIZES).write_text(json.dumps(sizes))


def sources_of(path: Path) -> list[str]:
    """The paths or built-in names behind an entry. Earlier releases did not note them."""
    with suppress(OSError, ValueError):
        return list(json.loads((path / _SOURCES).read_bytes()))
    return []


@contextmanager
def alone_with(path: Path) -> Iterator[None]:
    """Keep everyone from an entry. Raises `BlockingIOError` if it is in use or being built."""
    with locked(path.with_suffix(""), wait=False), ExitStack() as stack:
        with suppress(FileNotFoundError):
            file = stack.enter_context((path / _SIZES).open("r+b"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def remove(path: Path) -> bool:
    """Delete an entry, unless it is in use. Tells whether it is gone."""
    with suppress(OSError), alone_with(path):
        shutil.rmtree(path, ignore_errors=True)
    return not path.exists()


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
