"""Looks inside an upload. The API's own process never parses one."""

import threading
from typing import Any

from spikepod.errors import InputError, Unavailable
from spikepod.spec.data import Reading
from spikepod_api import pacing
from spikepod_store.files import uploads
from spikepod_store.isolation import ChildDied, call_in_child
from spikepod_store.store import Store

MAX_SECONDS = 1800
MAX_MEMORY = 4 * 2**30
_running = threading.BoundedSemaphore(2)


def inspect_upload(store: Store, blob: uploads.Blob, reading: dict[str, Any]) -> dict[str, Any]:
    """The report of `spikepod data inspect`. Raises `InputError` if the upload cannot be read."""
    # Waiting here without end would, in a burst, take every thread that serves requests.
    if not _running.acquire(timeout=5):
        raise Unavailable("the service is busy reading other datasets: try again shortly")
    try:
        pacing.step_aside()
        path = uploads.local_copy(store, blob)
        limits: dict[str, Any] = {"seconds": MAX_SECONDS, "memory_bytes": MAX_MEMORY}
        return dict(
            call_in_child(
                _inspect, str(path), blob.label, reading, home=store.settings.home, **limits
            )
        )
    except ChildDied as error:
        raise InputError(f"{blob.label}: reading it {error}") from None
    finally:
        _running.release()


def _inspect(path: str, label: str, reading: dict[str, Any]) -> Any:
    from spikepod_engine.data.inspect.report import inspect_source

    def renamed(text: str) -> str:
        return text.replace(path, label).replace(path.rpartition("/")[2], label)

    try:
        report = inspect_source(path, Reading.model_validate(reading))
    except InputError as error:
        raise InputError(renamed(str(error))) from None
    return report.model_dump(mode="json") | {"warnings": list(map(renamed, report.warnings))}
