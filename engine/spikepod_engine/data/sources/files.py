"""A file of a source."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

SMALL_BYTES = 1 << 20  # files up to this size are read several at a time, and whole


class Zipped(NamedTuple):
    """A small member of a zip that is still open. Many are read with no copy on disk."""

    size: int
    read_bytes: Callable[[], bytes]
    save: Callable[[bytes], Path]


@dataclass(frozen=True)
class File:
    """A file on disk or in an archive."""

    origin: Path | Zipped
    title: str  # what the user knows it as
    companions: "tuple[tuple[str, File], ...]" = ()  # the other files of its recording, by name
    # A small table or member is read ahead, and the table decoded.
    content: bytes | None = field(default=None, compare=False, repr=False)
    text: str | None = field(default=None, compare=False, repr=False)

    @cached_property
    def path(self) -> Path:
        """Where it lies on disk. A member is put there now."""
        return self.origin.save(self.read()) if isinstance(self.origin, Zipped) else self.origin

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
