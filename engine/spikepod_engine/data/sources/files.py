"""A file of a source."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

SMALL_BYTES = 1 << 20  # files up to this size are read several at a time, and whole


class Zipped:
    """A small member of a zip that is still open. Many are read with no copy on disk."""

    __slots__ = ("_copy", "_inflate", "_new_path", "size")
    _saving = threading.Lock()

    def __init__(
        self, size: int, inflate: Callable[[], bytes], new_path: Callable[[], Path]
    ) -> None:
        self.size, self._inflate, self._new_path = size, inflate, new_path
        self._copy: Path | None = None

    def read_bytes(self) -> bytes:
        """Its content."""
        return self._copy.read_bytes() if self._copy else self._inflate()

    def on_disk(self, content: bytes | None) -> Path:
        """Its one copy, however often a manifest lists it."""
        with self._saving:
            if not self._copy:
                (path := self._new_path()).write_bytes(content or self._inflate())
                self._copy = path
        return self._copy


@dataclass(frozen=True)
class File:
    """A file on disk or in an archive."""

    origin: Path | Zipped
    title: str  # what the user knows it as
    companions: "tuple[tuple[str, File], ...]" = ()  # the other files of its recording, by name
    # A small table or member is read ahead, and the table decoded.
    content: bytes | None = field(default=None, compare=False, repr=False)
    text: str | None = field(default=None, compare=False, repr=False)

    @property
    def path(self) -> Path:
        """Where it lies on disk. A member is put there now."""
        return self.origin.on_disk(self.content) if isinstance(self.origin, Zipped) else self.origin

    @cached_property
    def size(self) -> int:
        """Its bytes."""
        if self.content is not None:
            return len(self.content)
        return self.origin.size if isinstance(self.origin, Zipped) else self.path.stat().st_size

    def read(self) -> bytes:
        """All of it."""
        return self.origin.read_bytes() if self.content is None else self.content

    def head(self, size: int = 4096) -> bytes:
        """Its first bytes, which tell its format."""
        if self.content is not None:
            return self.content[:size]
        with self.path.open("rb") as file:
            return file.read(size)
