"""Takes an upload in, if there is room for it."""

import hashlib
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from spikepod.display import printable, size_text
from spikepod.errors import Problem, SpecError, TooLarge, Unavailable
from spikepod_api.turns import Turns
from spikepod_store import space
from spikepod_store.accounts import quotas
from spikepod_store.accounts.users import User
from spikepod_store.files import integrity, uploads
from spikepod_store.store import Store

_turns = Turns("uploads under way", 16)
_NO_ROOM = "the service's disk is nearly full, and keeps room for jobs (SPIKEPOD_DISK_RESERVE)"


class Limit(NamedTuple):
    """The most bytes that an upload may have, and why."""

    size: int
    reason: str


def upload_limit(store: Store, user: User, *, mending: bool = False) -> Limit:
    """The tightest limit just now. To mend a damaged upload takes nothing of a quota."""
    settings, storage = store.settings, store.storage
    largest = f"an upload may be at most {size_text(settings.max_upload)} (SPIKEPOD_MAX_UPLOAD)"
    limits = [Limit(int(settings.max_upload), largest)]
    for folder in filter(None, (settings.home, storage.folder)):
        limits.append(Limit(space.room(settings, folder), _NO_ROOM))
    if (quota := settings.storage_quota) is not None and not mending:
        with store.db.read() as connection:
            left = quota - quotas.stored_bytes(connection, user.name)
        limits.append(Limit(max(0, left), quotas.over_storage(user.name, quota)))
    return min(limits)


async def receive_blob(
    store: Store, user: User, request: Request, name: str, expected: str = ""
) -> str:
    """Store a request's body, and give its digest."""
    try:
        with _turns.take(user):
            known = await run_in_threadpool(uploads.look_up_blob, store, expected)
            limit = await run_in_threadpool(upload_limit, store, user, mending=bool(known))
            with tempfile.TemporaryDirectory(dir=incoming_folder(store)) as folder:
                path = Path(folder, "body")
                sha256 = await receive_file(store, request, path, limit, request.stream())
                if expected and sha256 != expected:
                    raise SpecError(Problem("sha256", "is not the digest of the body that arrived"))
                label = printable(name).replace("\n", " ") or f"sha256:{sha256[:12]}"
                await run_in_threadpool(_keep, store, user, path, sha256, label)
                return sha256
    except OSError as error:
        raise Unavailable(f"the service cannot take the upload: {error.strerror}") from error


def incoming_folder(store: Store) -> Path:
    """Where files in transit lie. What a killed process leaves there goes after a day."""
    (folder := store.settings.home / "incoming").mkdir(exist_ok=True)
    return folder


async def receive_file(
    store: Store, request: Request, path: Path, limit: Limit, chunks: AsyncIterator[bytes]
) -> str:
    """Write the chunks of a request's body to a file, and give its digest."""
    if int(request.headers.get("content-length", 0)) > limit.size:
        raise TooLarge(limit.reason)
    digest = hashlib.sha256()
    with path.open("wb") as file:

        def write(chunk: bytes) -> None:
            if file.tell() + len(chunk) > limit.size:
                raise TooLarge(limit.reason)
            # No room is promised ahead, or an upload that stalls could deny it to everyone.
            if len(chunk) > space.room(store.settings, path):
                raise TooLarge(_NO_ROOM)
            digest.update(chunk)
            file.write(chunk)

        async for chunk in chunks:
            await run_in_threadpool(write, chunk)
    return digest.hexdigest()


def _keep(store: Store, user: User, path: Path, sha256: str, label: str) -> None:
    stored = uploads.look_up_blob(store, sha256)
    if stored and integrity.is_sound(store, stored, thorough=True):
        return uploads.claim_blob(store, user, sha256)
    size, folder = path.stat().st_size, store.storage.folder
    copied = folder is not None and not store.storage.shares_disk_with(path)
    if folder and copied and size > space.room(store.settings, folder):
        raise TooLarge(_NO_ROOM)
    write = partial(store.storage.put, file=path, keep=False)
    return uploads.add_blob(store, sha256, size, label, write, sender=user, replacing=stored)
