"""What users do to a job: submit, read, cancel, pause, resume and remove it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, func, insert, select, update

from spikepod.errors import Conflict
from spikepod.records import JobRecord, Page, State, StopRequest
from spikepod.spec import JobSpec
from spikepod.spec.loading import filled_in
from spikepod_store.accounts import quotas
from spikepod_store.accounts.users import User
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.paging import Window, read_page
from spikepod_store.db.tables import blobs, job_inputs, jobs
from spikepod_store.files import garbage, uploads
from spikepod_store.queue import members, scheduling
from spikepod_store.queue.partitions import Needs, read_partitions
from spikepod_store.queue.transitions import move, read_job
from spikepod_store.store import Store


@dataclass(frozen=True)
class Submission:
    """A spec that has been checked, with its inputs pinned."""

    spec: JobSpec
    needs: Needs


@dataclass(frozen=True)
class RequestKey:
    """An `Idempotency-Key`, and the digest of the request that came with it."""

    key: str
    digest: str


def input_digests(spec: JobSpec) -> set[str]:
    """The uploads that a pinned spec reads."""
    sources: list[str] = []

    def note(key: str, source: str) -> str:
        sources.append(source)
        return source

    spec.map_inputs(note)
    return {source.removeprefix("sha256:") for source in sources if source.startswith("sha256:")}


def submit(
    store: Store, user: User, submission: Submission, request: RequestKey | None = None
) -> JobRecord:
    """Queue a job. A request that has been seen before gives the job that it made then."""
    values, digests = row_for(user, submission), input_digests(submission.spec)
    if request:
        values |= {"idempotency_key": request.key, "request_digest": request.digest}
    with store.db.write() as connection:
        statement = insert_new(connection, jobs).values(**values, created_at=now())
        if row := connection.execute(statement.returning(jobs)).mappings().first():
            add_inputs(connection, user, {row["id"]: digests})
            quotas.check_queue(connection, store.settings, user.name)
        row = row or _earlier(connection, user, request)
    assert row is not None
    scheduling.reschedule(store)
    with store.db.read() as connection:
        return to_records(connection, [row])[0]


def row_for(user: User, submission: Submission) -> dict[str, Any]:
    """A new job's row, but for its time. Call `scheduling.reschedule` once that is committed."""
    spec = submission.spec
    return {
        "name": spec.name,
        "owner": user.name,
        "spec": filled_in(spec),
        "epochs": spec.train.epochs,
        "priority": spec.resources.priority,
        "state": State.QUEUED,
        **submission.needs._asdict(),
    }


def add_inputs(connection: Connection, user: User, digests: Mapping[int, set[str]]) -> None:
    """Keep the uploads of new jobs for as long as those jobs."""
    if rows := [{"job_id": job, "sha256": each} for job, its in digests.items() for each in its]:
        uploads.use_blobs(connection, user, set().union(*digests.values()))
        connection.execute(insert(job_inputs), rows)


def find_repeat(store: Store, user: User, request: RequestKey) -> JobRecord | None:
    """The job that this request made before, if it has been seen."""
    with store.db.read() as connection:
        row = _earlier(connection, user, request)
        return to_records(connection, [row])[0] if row else None


def _earlier(connection: Connection, user: User, request: RequestKey | None) -> RowMapping | None:
    if request is None:
        return None
    query = select(jobs).where(jobs.c.idempotency_key == request.key, jobs.c.owner == user.name)
    row = connection.execute(query).mappings().first()
    if row and row["request_digest"] != request.digest:
        raise Conflict(f"this Idempotency-Key was used for job {row['id']}, with another spec")
    return row


def to_records(connection: Connection, rows: Sequence[RowMapping]) -> list[JobRecord]:
    """Rows as users see them, with the reason why each queued one waits."""
    queued = [row for row in rows if row["state"] == State.QUEUED]
    partitions = read_partitions(connection) if queued else []
    reasons = {r["id"]: scheduling.why_waiting(Needs.of(r), partitions, r["id"]) for r in queued}
    names = members.names_by_job(connection, [row["id"] for row in rows if row["replicas"] > 1])
    return [
        JobRecord.model_validate(
            {**row, "waiting": reasons.get(row["id"]), "replicas": names.get(row["id"], [])}
        )
        for row in rows
    ]


def get(store: Store, job_id: int) -> JobRecord:
    """One job."""
    with store.db.read() as connection:
        return to_records(connection, [read_job(connection, job_id)])[0]


def list_jobs(
    store: Store, window: Window, *, state: State | None = None, owner: str | None = None
) -> Page[JobRecord]:
    """Jobs, newest first."""
    filters: list[ColumnElement[bool]] = []
    if state is not None:
        filters.append(jobs.c.state == state)
    if owner is not None:
        filters.append(jobs.c.owner == owner)
    with store.db.read() as connection:
        return read_page(
            connection,
            select(jobs).where(*filters),
            jobs.c.id,
            window,
            lambda rows: to_records(connection, rows),
            descending=True,
        )


def count_by_state(store: Store) -> dict[State, int]:
    """How many jobs are in each state."""
    with store.db.read() as connection:
        rows = connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state))
        return dict.fromkeys(State, 0) | {State(state): count for state, count in rows}


def cancel(store: Store, user: User, job_id: int) -> JobRecord:
    """End a job for good. A running one ends when its worker has stopped it."""
    return _stop(store, user, job_id, "cancel", State.CANCELLED)


def pause(store: Store, user: User, job_id: int) -> JobRecord:
    """Hold a job until it is resumed. A running one saves a checkpoint first."""
    return _stop(store, user, job_id, "pause", State.PAUSED)


def _stop(store: Store, user: User, job_id: int, request: StopRequest, to: State) -> JobRecord:
    this = jobs.c.id == job_id
    with store.db.write(urgent=True) as connection:
        row = _own(connection, user, job_id)
        if row["stop_request"] == "cancel" and request != "cancel":
            raise Conflict(f"job {job_id} is being cancelled, so it cannot be {to}")
        if row["state"] == State.RUNNING:
            connection.execute(
                update(jobs).where(this).values(stop_request=request, revision=jobs.c.revision + 1)
            )
        elif not move(connection, this, to, f"by {user.name}"):
            raise _refusal(row, to)
    store.waker.wake()
    return get(store, job_id)


def resume(store: Store, user: User, job_id: int) -> JobRecord:
    """Queue a paused or failed job again, to go on from its last checkpoint."""
    with store.db.write() as connection:
        row = _own(connection, user, job_id)
        if row["state"] not in (State.PAUSED, State.FAILED):
            raise _refusal(row, "resumed")
        # A job that ran out of time gets its whole allowance again.
        spent = 0 if row["state"] == State.FAILED else row["run_seconds"]
        fresh = {"error": None, "interruptions": 0, "run_seconds": spent}
        move(connection, jobs.c.id == job_id, State.QUEUED, f"resumed by {user.name}", **fresh)
        if row["state"] == State.FAILED:
            quotas.check_queue(connection, store.settings, user.name)
    scheduling.reschedule(store)
    return get(store, job_id)


def remove(store: Store, user: User, job_id: int) -> None:
    """Delete a job with its metrics, log and files, and the uploads that only it used."""
    with store.db.write(urgent=True) as connection:
        row = _own(connection, user, job_id)
        if row["state"] == State.RUNNING:
            raise Conflict(f"job {job_id} is running: cancel it first")
        delete_jobs(connection, [job_id])
    garbage.collect(store)


def delete_jobs(connection: Connection, job_ids: Sequence[int]) -> None:
    """Delete jobs that the caller has locked. Call `garbage.collect` after the commit."""
    inputs = select(job_inputs.c.sha256).where(job_inputs.c.job_id.in_(job_ids))
    digests = connection.scalars(inputs.distinct()).all()
    statement = delete(jobs).where(jobs.c.id.in_(job_ids)).returning(jobs.c.id, jobs.c.attempt)
    deleted = connection.execute(statement).all()
    garbage.discard(connection, *(f"jobs/{job.id}" for job in deleted if job.attempt))
    uploads.free_blobs(connection, blobs.c.sha256.in_(digests))


def _own(connection: Connection, user: User, job_id: int) -> RowMapping:
    row = read_job(connection, job_id, lock=True)
    user.require_owner(row["owner"], f"job {job_id}")
    return row


def _refusal(row: RowMapping, done: str) -> Conflict:
    if row["state"] == done:
        return Conflict(f"job {row['id']} is already {done}")
    verb = "has" if row["state"] in (State.SUCCEEDED, State.FAILED) else "is"
    return Conflict(f"job {row['id']} {verb} {row['state']}, so it cannot be {done}")
