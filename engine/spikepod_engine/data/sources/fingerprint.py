"""Identifies a source's files by their content."""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path

from spikepod.errors import InputError
from spikepod_engine.data.cache.builds import cached, key_of
from spikepod_engine.data.cache.parallel import Progress

# Smaller sources are simply hashed on every use.
REMEMBER_FROM_BYTES = 32 << 20
# A file written this recently could be written again within one tick of its file system's clock.
SETTLE_SECONDS = 3


class Fingerprint:
    """The state of some named files at one moment."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = dict(sorted(files.items()))
        self._stamps = {name: _stamp(path) for name, path in self._files.items()}
        self.size = sum(size for size, *_ in self._stamps.values())

    def digest(self, progress: Progress) -> str:
        """A SHA-256 of names and contents.

        For a large source it is remembered under each file's inode, size and change time, which,
        unlike the modification time, no program can set back.
        """
        size = self.size
        changed_ns = max((changed for _, changed, *_ in self._stamps.values()), default=0)
        if size < REMEMBER_FROM_BYTES or time.time() - changed_ns / 1e9 < SETTLE_SECONDS:
            return self._hash(size, progress)

        def remember(folder: Path) -> None:
            (folder / "digest").write_text(self._hash(size, progress))

        entry = cached("digest", key_of(self._stamps), remember)
        return (entry / "digest").read_text()

    def check_unchanged(self) -> None:
        """Refuse a result that may mix a file's old and new content."""
        for name, path in self._files.items():
            if _stamp(path) != self._stamps[name]:
                raise InputError(f"{path}: changed while it was being read; try again")

    def _hash(self, total: int, progress: Progress) -> str:
        digests, done, block = {}, 0, memoryview(bytearray(1 << 20))
        for name, path in self._files.items():
            digest = hashlib.sha256()
            try:
                with path.open("rb", buffering=0) as file:
                    while size := file.readinto(block):
                        digest.update(block[:size])
                        done += size
                        if total >= REMEMBER_FROM_BYTES:
                            progress("checking files", done, total)
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from None
            digests[name] = digest.hexdigest()
        return key_of(digests)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        stat = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns, stat.st_ino, stat.st_dev
