"""A file of a source."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class File:
    """A file on disk, which may have come out of an archive."""

    path: Path
    title: str  # what the user knows it as
    companions: "tuple[tuple[str, File], ...]" = ()  # the other files of its recording, by name
    # A small table is read and decoded ahead.
    content: bytes | None = field(default=None, compare=False, repr=False)
    text: str | None = field(default=None, compare=False, repr=False)

    @cached_property
    def size(self) -> int:
        """Its bytes."""
        return self.path.stat().st_size if self.content is None else len(self.content)

    def head(self, size: int = 4096) -> bytes:
        """Its first bytes, which tell its format."""
        if self.content is not None:
            return self.content[:size]
        with self.path.open("rb") as file:
            return file.read(size)
