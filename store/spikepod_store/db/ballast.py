"""A file that holds room for SQLite, which needs some even to delete a job or record a failure."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

# Four times the write-ahead log, which SQLite starts again from its beginning at 4 MiB.
_BYTES = 16 * 2**20
_SHARES = 4  # given up one at a time, in case whatever filled the disk takes some


class Ballast:
    """Any number of processes may share the file."""

    def __init__(self, database: Path) -> None:
        self._file = database.with_name(f"{database.name}.ballast")

    def _sizes(self) -> tuple[int, int, int]:
        """What it should hold, what it holds, and what is free."""
        disk = shutil.disk_usage(self._file.parent)
        held = self._file.stat().st_size if self._file.exists() else 0
        return min(_BYTES, disk.total // 8), held, disk.free

    def fill(self) -> None:
        """Take the room, or take it back, if the disk can spare it."""
        with suppress(OSError):
            wanted, held, free = self._sizes()
            if held < wanted and free >= 2 * wanted:
                with self._file.open("ab") as file:
                    file.write(os.urandom(wanted - held))  # zeros might be compressed away
                    file.truncate(wanted)

    def give_way(self) -> None:
        """If the disk is full, free enough for a transaction."""
        with suppress(OSError):
            wanted, held, free = self._sizes()
            if held and (missing := wanted // _SHARES - free) > 0:
                os.truncate(self._file, max(0, held - missing))
