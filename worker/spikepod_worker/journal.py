"""Gathers a run's log lines, epochs and progress, and writes them twice a second."""

import time

from spikepod.display import printable
from spikepod.pictures import Confusion, Picture, Raster, Scatter
from spikepod.results import EpochMetrics
from spikepod_store.queue import leases
from spikepod_store.store import Store
from spikepod_worker import messages

_FLUSH_SECONDS = 0.5  # a write takes some milliseconds from the cores that train
_MAX_TEXT = 4000


class Journal:
    """Lines are numbered here, so writing a batch again after an error doubles none of them."""

    def __init__(self, store: Store, lease: leases.Lease) -> None:
        self.names: dict[str, str] = {}  # what the user calls each file of this machine
        self._store, self._lease = store, lease
        self._number, self._flushed_at = lease.log_lines, time.monotonic()
        self._lines: list[tuple[int, str]] = []
        self._epochs: list[EpochMetrics] = []
        self._pictures: list[Picture] = []
        self._progress: tuple[str, float] | None = None

    def clean(self, text: str) -> str:
        """Text from the training process, made fit to store and show."""
        for path, name in self.names.items():
            text = text.replace(path, name).replace(path.rpartition("/")[2], name)
        return printable(text[:_MAX_TEXT].expandtabs())

    def add(self, message: messages.Progress | messages.Line | messages.Epoch | Picture) -> None:
        """Keep a message for the next flush."""
        match message:
            case messages.Progress():
                self._progress = self.clean(message.activity), message.share
            case messages.Epoch():
                self._epochs.append(message.metrics)
            case Raster() | Confusion() | Scatter():
                self._pictures.append(message)
            case messages.Line():
                for line in message.text.splitlines():
                    self._number += 1
                    self._lines.append((self._number, self.clean(line)))

    @property
    def due(self) -> bool:
        """Whether it is time to flush."""
        return time.monotonic() - self._flushed_at >= _FLUSH_SECONDS

    def flush(self) -> None:
        """Write what has gathered. After an error, it is all still here."""
        if self._lines or self._epochs or self._progress or self._pictures:
            leases.report(
                self._store, self._lease, self._lines, self._epochs, self._progress, self._pictures
            )
            self._lines, self._epochs, self._progress, self._pictures = [], [], None, []
            self._flushed_at = time.monotonic()
