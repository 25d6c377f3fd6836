"""Looks inside an upload. The API's own process never parses one."""

import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from spikepod.errors import InputError, Unavailable
from spikepod.home import home
from spikepod.spec.data import BUILT_IN, MAX_FOLDS, Reading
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
_MOST_KNOWN = 16
_known_groups: dict[tuple[str, str], dict[str, list[str]]] = {}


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
    return _read(store, user, _inspect, blob, reading, watch)


def groups_in(
    store: Store, user: User, source: str, reading: dict[str, Any]
) -> dict[str, list[str]]:
    """Each group's values in an upload or a built-in set, up to one more than `MAX_FOLDS`."""
    key = source, json.dumps(reading, sort_keys=True)
    if (groups := _known_groups.get(key)) is None:  # a draft asks again at each keystroke
        digest = source.removeprefix("sha256:")
        place = source if source in BUILT_IN else uploads.find_blob(store, digest)
        groups = _read(store, user, _list_groups, place, reading, lambda: None)
        if len(_known_groups) >= _MOST_KNOWN:
            _known_groups.clear()
        _known_groups[key] = groups
    return groups


def _read(
    store: Store,
    user: User,
    reader: Callable[..., Any],
    source: uploads.Blob | str,
    reading: dict[str, Any],
    watch: Callable[[], None],
) -> dict[str, Any]:
    with _turns.take(user):
        pacing.step_aside()
        # Waiting here without end would, in a burst, take every thread that serves requests.
        if not _running.acquire(timeout=5):
            raise Unavailable("the service is busy reading other datasets: try again shortly")
        try:
            if isinstance(source, str):
                return _in_child(store, reader, source, source, reading, watch)
            path = str(integrity.local_copy(store, source))
            return _in_child(store, reader, path, source.label, reading, watch)
        finally:
            _running.release()


def _in_child(
    store: Store,
    reader: Callable[..., Any],
    path: str,
    label: str,
    reading: dict[str, Any],
    watch: Callable[[], None],
) -> dict[str, Any]:
    folder = store.settings.home
    arguments = path, label, reading, space.reserve(store.settings, folder)
    limits: dict[str, Any] = {"seconds": MAX_SECONDS, "memory_bytes": MAX_MEMORY}
    try:
        return dict(call_in_child(reader, *arguments, home=folder, watch=watch, **limits))
    except ChildKilled as error:
        raise Unavailable(f"{label}: reading it {error}; try again") from None
    except ChildDied as error:
        raise InputError(f"{label}: reading it {error}") from None


def _inspect(path: str, label: str, reading: dict[str, Any], reserved: int) -> Any:
    from spikepod_engine.data.inspect.report import inspect_source

    renamed = partial(_renamed, path, label)
    try:
        guard = space.conversion_guard(home(), reserved)
        report = inspect_source(path, Reading.model_validate(reading), guard)
    except InputError as error:
        raise InputError(renamed(str(error))) from None
    return report.model_dump(mode="json") | {"warnings": list(map(renamed, report.warnings))}


def _list_groups(path: str, label: str, reading: dict[str, Any], reserved: int) -> Any:
    from spikepod_engine.data.cache.recordings import open_recordings

    try:
        guard = space.conversion_guard(home(), reserved)
        groups = open_recordings(path, Reading.model_validate(reading), guard).groups
    except InputError as error:
        raise InputError(_renamed(path, label, str(error))) from None
    return {key: sorted(set(of) - {""})[: MAX_FOLDS + 1] for key, of in groups.items() if any(of)}


def _renamed(path: str, label: str, text: str) -> str:
    return text.replace(path, label).replace(path.rpartition("/")[2], label)
