"""The chores that the API and every worker share, so that none depends on one process."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from spikepod.errors import Unavailable
from spikepod_store.files import copies, garbage, uploads
from spikepod_store.queue import leases, partitions, scheduling, usage
from spikepod_store.store import Store
from spikepod_store.sweeps import halving

log = logging.getLogger("spikepod.upkeep")
KEEP_LOCAL_SECONDS = {"inputs": 7 * 24 * 3600, "incoming": 24 * 3600}


@contextmanager
def surviving(activity: str) -> Iterator[None]:
    """Log an error in place of raising it: a loop that died would leave a healthy-looking shell."""
    try:
        yield
    except Unavailable as error:
        log.warning("%s: %s", activity, error)
    except Exception:
        log.exception("%s went wrong", activity)


@contextmanager
def repeating(name: str, seconds: float, chore: Callable[[], None]) -> Iterator[None]:
    """Do a chore in a thread, now and then every so many seconds, until the block ends."""
    ended = threading.Event()

    def loop() -> None:
        while not ended.is_set():
            with surviving(name):
                chore()
            ended.wait(seconds)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(5)


@contextmanager
def running(store: Store, cache: copies.Cache) -> Iterator[None]:
    """Recover lost jobs, pre-empt, thin out sweeps and clear up, until the block ends."""

    def keep_jobs_moving() -> None:
        leases.recover(store)
        scheduling.preempt(store)

    def free_storage() -> None:
        garbage.collect(store, limit=1000)
        if store.db.ballast:
            store.db.ballast.fill()

    lease = store.settings.lease_seconds
    with (
        repeating("recovery", min(5, lease / 4), keep_jobs_moving),
        repeating("halving", 1, lambda: halving.stop_poor_settings(store)),
        repeating("freeing storage", lease, free_storage),
        repeating("dropping copies", lease, lambda: copies.drop_unwanted(store, cache)),
        repeating("clearing up", 3600, lambda: clear_up(store)),
    ):
        yield


def clear_up(store: Store) -> None:
    """Drop unused uploads, departed workers, and this machine's stale copies of files."""
    uploads.free_abandoned_blobs(store)
    partitions.forget_departed(store)
    usage.forget_old(store)
    for folder, seconds in KEEP_LOCAL_SECONDS.items():
        for entry in (store.settings.home / folder).glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - entry.stat().st_mtime > seconds:
                    shutil.rmtree(entry, ignore_errors=True)
