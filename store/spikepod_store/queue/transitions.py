"""The one statement through which every job changes its state."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, func, insert, select, update

from spikepod.errors import NotFound
from spikepod.records import State
from spikepod_store.db.database import after_commit, now
from spikepod_store.db.tables import jobs, logs
from spikepod_store.queue import usage

log = logging.getLogger("spikepod.jobs")

SOURCES = {
    State.QUEUED: (State.RUNNING, State.PAUSED, State.FAILED),
    State.RUNNING: (State.QUEUED,),
    State.PAUSED: (State.QUEUED, State.RUNNING),
    State.SUCCEEDED: (State.RUNNING,),
    State.FAILED: (State.RUNNING,),
    State.CANCELLED: (State.QUEUED, State.RUNNING, State.PAUSED),
}


def no_job(job_id: int) -> NotFound:
    """The error for an id that names no job."""
    return NotFound(f"there is no job {job_id}")


def read_job(connection: Connection, job_id: int, *, lock: bool = False) -> RowMapping:
    """A job's row. With `lock`, nobody else changes it until the transaction ends."""
    query = select(jobs).where(jobs.c.id == job_id)
    row = connection.execute(query.with_for_update() if lock else query).mappings().first()
    if row is None:
        raise no_job(job_id)
    return row


def move(
    connection: Connection, which: ColumnElement[bool], to: State, note: str, **values: Any
) -> RowMapping | None:
    """Move a job to a state, and note why in its log. None if `which` or its state forbids it."""
    return next(iter(_move(connection, which, to, note, values, jobs.c)), None)


def move_all(connection: Connection, which: ColumnElement[bool], to: State, note: str) -> int:
    """Move any number of jobs in a few statements, and count them."""
    return len(_move(connection, which, to, note, {}, jobs.c["id", "attempt", "log_lines"]))


def _move(
    connection: Connection,
    which: ColumnElement[bool],
    to: State,
    note: str,
    values: dict[str, Any],
    columns: Iterable[ColumnElement[Any]],
) -> Sequence[RowMapping]:
    changes: dict[str, Any] = {
        "state": to,
        "stop_request": None,
        "lease_until": None,
        "activity": None,
        "finished_at": now() if to.ended else None,
        "revision": jobs.c.revision + 1,
        "log_lines": jobs.c.log_lines + 1,
    }
    if to is State.RUNNING:
        changes["started_at"] = func.coalesce(jobs.c.started_at, now())
        changes["attempt_began_at"] = now()
    else:
        usage.charge(connection, which)
    statement = update(jobs).where(which, jobs.c.state.in_(SOURCES[to])).values(changes | values)
    rows = connection.execute(statement.returning(*columns)).mappings().all()

    def announce() -> None:
        for row in rows:
            fields = {"job": row["id"], "state": to, "attempt": row["attempt"]}
            log.info("job %s %s: %s", row["id"], to, note, extra=fields)

    if rows:
        lines = [{"job_id": row["id"], "number": row["log_lines"]} for row in rows]
        connection.execute(insert(logs).values(text=f"{to}: {note}", time=now()), lines)
        after_commit(connection, announce)
    return rows
