"""Tells an outage that will pass from one that will not."""

import errno
import logging
import re
from collections.abc import Callable
from typing import TypeVar

from spikepod.errors import Unavailable
from spikepod.retrying import retries

log = logging.getLogger("spikepod.store")
Result = TypeVar("Result")
START_UP_SECONDS = 15
_RESTARTING = re.compile("Connection refused|the database system is|closed the connection")
_NO_ROOM = re.compile(
    "No space left|disk is full|quota exceeded|File too large|Insufficient Storage", re.IGNORECASE
)


class DiskFull(Unavailable):
    """The database or the storage has no room, so waiting is unlikely to help."""


def outage(message: str) -> Unavailable:
    """The error for a server's complaint. Drivers differ in all but the system's own words."""
    return DiskFull(message) if _NO_ROOM.search(message) else Unavailable(message)


def at_start_up(step: Callable[[], None]) -> None:
    """Give a database that is itself starting a moment. A wrong password is raised at once."""
    retries(
        START_UP_SECONDS,
        unless=lambda error: not _RESTARTING.search(str(error)),
        warn=lambda error: log.warning("waiting up to %s s: %s", START_UP_SECONDS, error),
    )(step)


def when_there_is_room(step: Callable[[], Result]) -> Result:
    """Wait out a full disk, however long that takes."""

    def is_full(error: Exception) -> bool:
        return isinstance(error, DiskFull) or getattr(error, "errno", None) == errno.ENOSPC

    return retries(
        on=Exception,
        unless=lambda error: not is_full(error),
        warn=lambda error: log.warning("waiting for room on the disk: %s", error),
    )(step)
