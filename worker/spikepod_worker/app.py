"""The Celery worker. Its one task only wakes the runner, so no message is held while a job runs."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spikepod.display import size_text
from spikepod.errors import SpikepodError
from spikepod_engine.data.cache import inventory
from spikepod_store import upkeep
from spikepod_store.outages import when_there_is_room
from spikepod_store.queue import wakeups
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from spikepod_worker.binding import Request, bound
from spikepod_worker.runner import Runner

log = logging.getLogger("spikepod.worker")


def run_worker(settings: Settings, request: Request, *, attached: bool = False) -> None:
    """Work until SIGTERM or Ctrl-C; if `attached`, also until standard input is closed."""
    _on_stop_signal(signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        try:
            if attached:
                threading.Thread(target=_stop_when_input_ends, daemon=True).start()
            _work(settings, request, attached=attached)
        finally:
            if attached:  # it is ending anyway, and its parent's hang-up would leave a traceback
                _on_stop_signal(signal.SIG_IGN)


def _work(settings: Settings, request: Request, *, attached: bool) -> None:
    with (
        when_there_is_room(lambda: Store(settings)) as store,
        bound(store, request) as binding,
        upkeep.running(store, inventory),
    ):
        offer, runner = binding.session.offer, Runner(store, binding)

        def stop(*_: object) -> None:
            runner.stop()
            if not attached:
                _on_stop_signal(signal.SIG_DFL)  # a second signal does not wait for a checkpoint

        _on_stop_signal(stop)
        _consume(settings, offer.name, runner.wake)
        size = f"{offer.cores} core{'s' * (offer.cores > 1)}, {size_text(offer.memory_bytes)}"
        log.info("worker %s is ready, for %s jobs: %s", offer.name, offer.backends[0], size)
        runner.run()
        if runner.displaced:
            raise SpikepodError(f"another worker has taken the partition '{offer.name}'")
        log.info("worker %s has stopped", offer.name)


def _on_stop_signal(handler: Callable[..., object] | int) -> None:
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)


def _stop_when_input_ends() -> None:
    while os.read(0, 1024):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _consume(settings: Settings, partition: str, wake: Callable[[], None]) -> None:
    """Celery gets a thread and no say in signals, so a dead broker cannot delay a shutdown."""
    app = wakeups.celery_app(settings, consumer=True)

    @app.task(name=wakeups.TASK, shared=False)  # type: ignore[untyped-decorator]
    def look_for_work() -> None:
        wake()

    def consume() -> None:
        app.set_current()  # for this thread
        while True:
            with upkeep.surviving("listening for wake-ups"):
                app.WorkController(
                    hostname=f"spikepod@{partition}",
                    queues=[wakeups.queue_of(partition)],
                    pool_cls="solo",
                    without_gossip=True,
                    without_mingle=True,
                    without_heartbeat=True,
                ).start()
            time.sleep(5)

    threading.Thread(target=consume, name="celery", daemon=True).start()
