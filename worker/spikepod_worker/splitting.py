"""`worker --split`: runs a worker for each share of the machine."""

import queue
import signal
from collections.abc import Sequence
from contextlib import suppress

from spikepod_store.local_workers import local_workers
from spikepod_store.outages import when_there_is_room
from spikepod_store.settings import Settings
from spikepod_store.store import Store


def run_split(settings: Settings, count: int, options: Sequence[str]) -> int:
    """Work until SIGTERM or Ctrl-C, or until a worker exits with an error. Gives the status."""
    statuses = queue.SimpleQueue[int]()

    def stop(*_: object) -> None:
        statuses.put(0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second signal does not wait
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        when_there_is_room(lambda: Store(settings)).close()  # a wrong setting is then told once
        signal.signal(signal.SIGTERM, stop)
        signal.signal(signal.SIGINT, stop)
        with local_workers(count, options, on_error=statuses.put):
            return statuses.get()
    return 0
