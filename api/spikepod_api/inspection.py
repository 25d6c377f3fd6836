"""Looks inside an upload. The API's own process never parses one."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spikepod.errors import InputError, Unavailable
from spikepod.home import home
from spikepod.spec.data import Reading
from spikepod_api import pacing
from spikepod_api.turns import Turns
from spikepod_store import space
from spikepod_store.accounts.users import User
from spikepod_store.files import integrity, uploads
from spikepod_store.isolation import ChildDied, ChildKilled, call_in_child
from spikepod_store.store import Store

MAX_SECONDS = 1800
MAX_MEMORY = 4 * 2**30
_running = threading.BoundedSemaphore(3)
_turns = Turns("datasets being read", 2)


def inspect_upload(
    store: Store,
    user: User,
    blob: uploads.Blob,
    reading: dict[str, Any],
    watch: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """The report of `spikepod data inspect`. Raises `InputError` if the upload cannot be read.

    The reading stops if `watch` raises.
    """
    with _turns.take(user):
        pacing.step_aside()
        # Waiting here without end would, in a burst, take every thread that serves requests.
        if not _running.acquire(timeout=5):
            raise Unavailable("the service is busy reading other datasets: try again shortly")
        try:
            return _report(store, integrity.local_copy(store, blob), blob.label, reading, watch)
        finally:
            _running.release()


def _report(
    store: Store, path: Path, label: str, reading: dict[str, Any], watch: Callable[[], None]
) -> dict[str, Any]:
    folder = store.settings.home
    arguments = str(path), label, reading, space.reserve(store.settings, folder)
    limits: dict[str, Any] = {"seconds": MAX_SECONDS, "memory_bytes": MAX_MEMORY}
    try:
        return dict(call_in_child(_inspect, *arguments, home=folder, watch=watch, **limits))
    except ChildKilled as error:
        raise Unavailable(f"{label}: reading it {error}; try again") from None
    except ChildDied as error:
        raise InputError(f"{label}: reading it {error}") from None


def _inspect(path: str, label: str, reading: dict[str, Any], reserved: int) -> Any:
    from spikepod_engine.data.inspect.report import inspect_source

    def renamed(text: str) -> str:
        return text.replace(path, label).replace(path.rpartition("/")[2], label)

    try:
        guard = space.conversion_guard(home(), reserved)
        report = inspect_source(path, Reading.model_validate(reading), guard)
    except InputError as error:
        raise InputError(renamed(str(error))) from None
    return report.model_dump(mode="json") | {"warnings": list(map(renamed, report.warnings))}
