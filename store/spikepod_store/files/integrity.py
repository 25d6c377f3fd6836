"""No upload is read unchecked, and one that is lost or damaged is mended by sending it again."""

import os
import time
from contextlib import suppress
from functools import lru_cache
from hashlib import file_digest
from pathlib import Path

from sqlalchemy import update

from spikepod_store.db.tables import blobs
from spikepod_store.files.storage import CHECK_AT_ONCE_BYTES, Damaged
from spikepod_store.files.uploads import Blob
from spikepod_store.store import Store

_SETTLE_SECONDS = 3  # a file could be written twice within one tick of its file system's clock


def local_copy(store: Store, blob: Blob) -> Path:
    """A file on this machine with the upload's content, to be read and not changed.

    Raises `Damaged` if the storage no longer has that content.
    """
    try:
        path = _checked_file(store, blob)
    except Damaged as error:
        _mark(store, blob, damaged=True)
        raise lost(blob, error.how) from None
    _mark(store, blob, damaged=False)
    return path


def lost(blob: Blob, how: str = "lost or damaged") -> Damaged:
    """The error for an upload that has to be sent again."""
    return Damaged(f"the upload {blob.label}", how, "upload it again to mend it")


def is_sound(store: Store, blob: Blob, *, thorough: bool = False) -> bool:
    """Unless `thorough`, a large upload is judged by its size and by what its last reader found."""
    with suppress(Damaged):
        if not thorough and blob.size > CHECK_AT_ONCE_BYTES:
            return not blob.damaged and store.storage.size(blob.key) == blob.size
        store.storage.verify(blob.key, blob.sha256)
        _mark(store, blob, damaged=False)
        return True
    return False


def stamp(path: Path) -> tuple[int, ...] | None:
    """Something that changes when the file is written to, replaced or removed."""
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _checked_file(store: Store, blob: Blob) -> Path:
    if store.storage.folder is not None:
        path = store.storage.folder / blob.key
        if not _holds(path, blob):
            store.storage.verify(blob.key, blob.sha256)  # says what is wrong
        return path
    path = store.settings.home / "inputs" / blob.sha256 / blob.sha256
    path.parent.mkdir(parents=True, exist_ok=True)
    os.utime(path.parent)  # marks it as in use; the file's own time keys the data cache
    if not _holds(path, blob):
        store.storage.fetch(blob.key, blob.sha256, path)
    return path


def _holds(path: Path, blob: Blob) -> bool:
    """A large file is hashed only once a day while it stays untouched, not for each run."""
    with suppress(OSError):
        status, today = path.stat(), time.time() // 86_400
        if blob.size <= CHECK_AT_ONCE_BYTES or time.time() - status.st_ctime < _SETTLE_SECONDS:
            return _digest(path) == blob.sha256
        return _remembered(path, (stamp(path), status.st_ctime_ns, today)) == blob.sha256
    return False


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


@lru_cache(256)
def _remembered(path: Path, _version: object) -> str:
    return _digest(path)


def _mark(store: Store, blob: Blob, *, damaged: bool) -> None:
    if damaged != blob.damaged:
        with store.db.write() as connection:
            connection.execute(update(blobs).where(blobs.c.key == blob.key).values(damaged=damaged))
