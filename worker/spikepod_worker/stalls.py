"""Tells a training process that has frozen from one that is only slow."""

import time
from contextlib import suppress

import psutil

from spikepod_store.settings import Settings
from spikepod_worker import messages

_LOOK_SECONDS = 0.5
_AT_WORK = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
_STOPPED = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)


class StallWatch:
    """A process is frozen if it does nothing for a lease, or reports nothing for much longer.

    Until it trains, it may sleep: on a download, a device, or a cache that another is filling.
    """

    def __init__(self, pid: int, settings: Settings) -> None:
        self._pid, self._settings = pid, settings
        self._training = False
        self._silent = self._still = self._cpu_seconds = 0.0
        self._looked_at = time.monotonic()

    def hear(self, message: messages.Message) -> None:
        """Note a message. What libraries print is no sign of progress."""
        if not isinstance(message, messages.Line):
            self._silent = self._still = 0
        if isinstance(message, messages.Progress):
            self._training |= message.activity == "training"

    def verdict(self) -> str | None:
        """Call often. If the process has frozen, how: as in "the process <did this>"."""
        if (elapsed := time.monotonic() - self._looked_at) < _LOOK_SECONDS:
            return None
        self._looked_at += elapsed
        # While the worker was away, storing a checkpoint perhaps, the process had to wait for it.
        watched = min(elapsed, 2 * _LOOK_SECONDS)
        self._silent += watched
        self._still = 0 if self._silent <= watched or self._stirs() else self._still + watched
        if self._still > self._settings.lease_seconds:
            return f"froze, and did nothing for {self._settings.lease_seconds:g} s"
        if self._silent > self._settings.stall_seconds:
            return (
                f"made no progress for {self._settings.stall_seconds:g} s (SPIKEPOD_STALL_SECONDS)"
            )
        return None

    def _stirs(self) -> bool:
        with suppress(psutil.Error):  # one of them has just ended, which is something
            process = psutil.Process(self._pid)
            family = [process, *process.children(recursive=True)]
            before, self._cpu_seconds = self._cpu_seconds, sum(sum(p.cpu_times()) for p in family)
            statuses = [process.status() for process in family]
            if statuses[0] in _STOPPED:
                return False
            working = self._cpu_seconds != before or any(s in _AT_WORK for s in statuses)
            return working or not self._training
        return True
