"""Deletes what this machine has fetched or converted of uploads that are no longer wanted."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import exists, select

from spikepod.records import State
from spikepod_store.db.tables import blob_claims, blobs, datasets, job_inputs, jobs
from spikepod_store.store import Store

_AT_ONCE = 500


class Cache(Protocol):
    """The engine's cache of converted data."""

    def sources(self, home: Path) -> set[str]:
        """The paths that its entries were made from."""

    def forget(self, home: Path, unwanted: Collection[str]) -> None:
        """Remove what was made from these, unless it is in use."""


def drop_unwanted(store: Store, cache: Cache) -> None:
    """An upload's copies go with it; or with its dataset, once the jobs from before have ended."""
    home, began = store.settings.home, time.time()
    root = store.storage.folder / "blobs" if store.storage.folder else home / "inputs"
    converted = [path for path in map(Path, cache.sources(home)) if path.is_relative_to(root)]
    fetched = list((home / "inputs").glob("*"))
    wanted = _wanted(store, sorted({path.name for path in converted + fetched}))
    if unwanted := {str(path) for path in converted if path.name not in wanted}:
        cache.forget(home, unwanted)
    for folder in fetched:
        with suppress(FileNotFoundError):
            # A job that has been submitted since marks the folder before it reads.
            if folder.name not in wanted and folder.stat().st_mtime < began - 1:
                shutil.rmtree(folder, ignore_errors=True)


def _wanted(store: Store, digests: list[str]) -> set[str]:
    unfinished = jobs.c.state.in_([state.value for state in State if not state.ended])
    in_use = exists().where(
        job_inputs.c.sha256 == blobs.c.sha256,
        job_inputs.c.job_id == jobs.c.id,
        unfinished | (jobs.c.created_at > blobs.c.unnamed_at),
    )
    named, claimed = (exists().where(t.c.sha256 == blobs.c.sha256) for t in (datasets, blob_claims))
    query = select(blobs.c.sha256).where(blobs.c.unnamed_at.is_(None) | named | claimed | in_use)
    wanted: set[str] = set()
    with store.db.read() as connection:
        for first in range(0, len(digests), _AT_ONCE):
            some = blobs.c.sha256.in_(digests[first : first + _AT_ONCE])
            wanted.update(connection.scalars(query.where(some)))
    return wanted
