"""The optional limits on what one user may store and queue."""

from sqlalchemy import Connection, func, select, union

from spikepod.display import size_text
from spikepod.errors import Conflict, TooLarge
from spikepod.records import State
from spikepod_store.db.tables import blob_claims, blobs, datasets, job_inputs, jobs
from spikepod_store.settings import Settings


def stored_bytes(connection: Connection, owner: str) -> int:
    """The files of a user's jobs, and once each the uploads that they have sent or use."""
    digests = union(
        select(blob_claims.c.sha256).where(blob_claims.c.owner == owner),
        select(datasets.c.sha256).where(datasets.c.owner == owner),
        select(job_inputs.c.sha256).join(jobs).where(jobs.c.owner == owner),
    )
    uploaded = select(func.sum(blobs.c.size)).where(blobs.c.sha256.in_(digests))
    made = select(func.sum(jobs.c.files_bytes)).where(jobs.c.owner == owner)
    return sum(int(connection.scalar(query) or 0) for query in (uploaded, made))


def over_storage(owner: str, quota: int) -> str:
    """What to tell a user who has no room left."""
    return (
        f"{owner} may store {size_text(quota)} (SPIKEPOD_STORAGE_QUOTA): remove some jobs or "
        "datasets. An upload that nothing uses counts for a day"
    )


def check_storage(connection: Connection, settings: Settings, owner: str) -> None:
    """Call after adding to a user's things: raising `TooLarge` undoes the transaction."""
    if (quota := settings.storage_quota) is not None:
        _wait_for_turn(connection, owner)
        if stored_bytes(connection, owner) > quota:
            raise TooLarge(over_storage(owner, quota))


def check_queue(connection: Connection, settings: Settings, owner: str) -> None:
    """Call after queueing jobs. Paused ones count, and so does storage, which jobs will fill."""
    check_storage(connection, settings, owner)
    if (quota := settings.queue_quota) is not None:
        _wait_for_turn(connection, owner)
        waiting = jobs.c.state.in_((State.QUEUED, State.PAUSED))
        count = connection.scalar(select(func.count()).where(jobs.c.owner == owner, waiting)) or 0
        if count > quota:
            raise Conflict(
                f"{owner} would have {count:,} jobs queued or paused, and may have {quota:,} "
                "(SPIKEPOD_QUEUE_QUOTA): wait for some, or cancel them"
            )


def _wait_for_turn(connection: Connection, owner: str) -> None:
    """Two transactions must not each count without the other. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(owner))))
