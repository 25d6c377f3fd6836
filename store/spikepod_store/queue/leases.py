"""What a worker does to its job. Each write names the attempt, so a stale worker changes nothing.

Every function here may be called again after an error that left its outcome unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, exists, select, update

from spikepod.pictures import Picture
from spikepod.records import Artifact, State, StopRequest
from spikepod.results import EpochMetrics, Summary
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.tables import jobs, logs, metrics, workers
from spikepod_store.db.tables import members as member_rows
from spikepod_store.files import garbage
from spikepod_store.queue import members, pictures, scheduling
from spikepod_store.queue.members import Membership
from spikepod_store.queue.partitions import HOLDERS, Session
from spikepod_store.queue.transitions import move
from spikepod_store.store import Store

MAX_INTERRUPTIONS = 3


class LeaseLost(Exception):
    """The job is no longer this attempt's."""


@dataclass(frozen=True)
class Snapshot:
    """A copy of a run's folder in the storage, which holds `epoch` whole epochs."""

    prefix: str
    files: list[Artifact]
    epoch: int


@dataclass(frozen=True)
class Lease:
    """One attempt's hold on a job, and where the attempt starts from."""

    job_id: int
    attempt: int
    spec: dict[str, Any]
    backend: str
    snapshot: Snapshot | None
    log_lines: int
    run_seconds: float

    @property
    def fence(self) -> ColumnElement[bool]:
        """The job's row, while it is still this attempt's."""
        held = (jobs.c.id == self.job_id) & (jobs.c.attempt == self.attempt)
        return held & (jobs.c.state == State.RUNNING)


class _Contested(Exception):
    """Another worker was quicker."""


def claim(store: Store, session: Session) -> Lease | Membership | None:
    """Take the best job that fits, or wait for it if it needs more workers than are free.

    An idle worker only reads, and so holds up no writer.
    """
    in_service = select(workers.c.waits_for).where(
        session.row, ~workers.c.draining, workers.c.fault.is_(None)
    )
    contested: list[int] = []
    while True:
        with store.db.read() as connection:
            own = connection.execute(in_service).first()
            if (membership := members.find(connection, session)) or own is None:
                return membership
            best = scheduling.best_job(connection, session.offer, contested)
        if best is None and own.waits_for is None:
            return None
        try:
            with store.db.write() as connection:
                # With its row locked, no leader can take this worker while it decides.
                still = connection.execute(in_service.with_for_update()).first()
                if (membership := members.find(connection, session)) or still is None:
                    return membership
                if still.waits_for is not None:
                    members.wait_for(connection, session, None)
                lease = _take(store, connection, best, session) if best else None
        except _Contested:
            assert best is not None
            contested.append(best.id)
            continue
        if lease and best and best.replicas > 1:
            store.waker.wake()
        return lease


def _take(
    store: Store, connection: Connection, best: scheduling.Candidate, session: Session
) -> Lease | None:
    job_id, name, seconds = best.id, session.offer.name, store.settings.lease_seconds
    free = select(*jobs.c["id", "attempt", "files_epoch", "replicas", "memory_bytes"]).where(
        jobs.c.id == job_id, jobs.c.state == State.QUEUED, session.offer.fitting_jobs()
    )
    # Those that gather for a job take turns, so that the last to come sees all the others.
    job = connection.execute(free.with_for_update(skip_locked=best.replicas == 1)).first()
    if job is None:
        raise _Contested
    # If an earlier claim was committed but its answer was lost, nobody is running that job.
    held = jobs.c.id.in_(select(HOLDERS.c.job).where(HOLDERS.c.worker == name))
    running = select(jobs).where(jobs.c.state == State.RUNNING, held)
    for stray in connection.execute(running.with_for_update(skip_locked=True)).mappings().all():
        _hand_back(connection, stray, "its worker lost track of it", True)
    names = members.gather(connection, session, job, seconds) if job.replicas > 1 else [name]
    if names is None:
        return None
    # The epochs past the checkpoint will be trained again.
    its_metrics = metrics.c.job_id == job_id
    connection.execute(delete(metrics).where(its_metrics, metrics.c.epoch > job.files_epoch))
    pictures.forget_after(connection, job_id, job.files_epoch)
    latest = select(metrics.c.figures).where(its_metrics, metrics.c.epoch == job.files_epoch)
    row = move(
        connection,
        jobs.c.id == job_id,
        State.RUNNING,
        f"attempt {job.attempt + 1}, on {', '.join(names)}",
        attempt=job.attempt + 1,
        worker=name,
        lease_until=now() + seconds,
        rendezvous=None,
        epoch=job.files_epoch,
        latest=latest.scalar_subquery(),
        activity="starting",
        progress=0,
    )
    assert row is not None
    files = [Artifact.model_validate(file) for file in row["files"]]
    return Lease(
        job_id,
        row["attempt"],
        row["spec"],
        session.offer.backends[0] if row["backend"] == "auto" else row["backend"],
        Snapshot(row["files_prefix"], files, row["files_epoch"]) if files else None,
        row["log_lines"],
        row["run_seconds"],
    )


def renew(store: Store, lease: Lease, run_seconds: float) -> StopRequest | None:
    """Extend the lease, and learn whether the job has been asked to stop."""
    until = now() + store.settings.lease_seconds
    with store.db.write() as connection:
        row = _change(connection, lease, lease_until=until, run_seconds=run_seconds)
    request: StopRequest | None = row.stop_request
    return request


def _change(connection: Connection, lease: Lease, **values: Any) -> Any:
    statement = update(jobs).where(lease.fence).values(values)
    row = connection.execute(statement.returning(jobs.c.stop_request)).first()
    if row is None:
        raise LeaseLost
    return row


def publish(store: Store, lease: Lease, rendezvous: dict[str, Any]) -> None:
    """Tell the job's other workers where its leader listens."""
    with store.db.write() as connection:
        _change(connection, lease, rendezvous=rendezvous)


def report(
    store: Store,
    lease: Lease,
    lines: Sequence[tuple[int, str]] = (),
    epochs: Sequence[EpochMetrics] = (),
    progress: tuple[str, float] | None = None,
    shown: Sequence[Picture] = (),
) -> None:
    """Record numbered log lines, finished epochs, the present activity's progress, and pictures."""
    values: dict[str, Any] = {"revision": jobs.c.revision + 1}
    if lines:
        values["log_lines"] = lines[-1][0]
    if epochs:
        values |= {"epoch": epochs[-1].epoch, "latest": epochs[-1].model_dump()}
    if progress:
        values |= {"activity": progress[0], "progress": progress[1]}
    with store.db.write() as connection:
        _change(connection, lease, **values)
        pictures.replace(connection, lease.job_id, shown)
        if lines:
            statement = insert_new(connection, logs).values(job_id=lease.job_id, time=now())
            connection.execute(statement, [{"number": n, "text": text} for n, text in lines])
        if epochs:
            statement = insert_new(connection, metrics).values(job_id=lease.job_id)
            rows = [{"epoch": each.epoch, "figures": each.model_dump()} for each in epochs]
            connection.execute(statement, rows)


def save(store: Store, lease: Lease, snapshot: Snapshot, *, advanced: bool) -> None:
    """Make a stored snapshot the job's own. If it has `advanced`, earlier mishaps are forgiven."""
    values = _pointer(snapshot) | ({"interruptions": 0} if advanced else {})
    with store.db.write() as connection:
        _change(connection, lease, **values, revision=jobs.c.revision + 1)


def _pointer(snapshot: Snapshot) -> dict[str, Any]:
    files = [file.model_dump() for file in snapshot.files]
    place = {"files_prefix": snapshot.prefix, "files_epoch": snapshot.epoch}
    return place | {"files": files, "files_bytes": sum(file.size for file in snapshot.files)}


def start_afresh(store: Store, lease: Lease, reason: str) -> None:
    """Hand back a job whose checkpoint is lost, to be trained from its beginning."""
    nothing = _pointer(Snapshot("", [], 0)) | {"epoch": 0, "latest": None}
    with store.db.write() as connection:
        _hand_back(connection, _locked(connection, lease), reason, False, **nothing)
    store.waker.wake()


def abandon(store: Store, lease: Lease, prefix: str) -> None:
    """Discard files that an attempt stored, unless it turns out that they were committed."""
    committed = exists().where(jobs.c.id == lease.job_id, jobs.c.files_prefix == prefix)
    with store.db.write(urgent=True) as connection:
        if not connection.scalar(select(committed)):
            garbage.discard(connection, prefix)


def succeed(store: Store, lease: Lease, summary: Summary, snapshot: Snapshot) -> None:
    """End the job with its model. A stop request that came too late is dropped."""
    values = {"summary": summary.model_dump(mode="json"), "progress": 1, **_pointer(snapshot)}
    with store.db.write() as connection:
        _locked(connection, lease)
        move(connection, lease.fence, State.SUCCEEDED, "the model is stored", **values)


def fail(store: Store, lease: Lease, error: str) -> None:
    """End the job with its cause. Its last checkpoint stays, for `resume`."""
    with store.db.write() as connection:
        if _locked(connection, lease)["stop_request"] == "cancel":
            move(connection, lease.fence, State.CANCELLED, "on request")
        else:
            move(connection, lease.fence, State.FAILED, error, error=error)


def release(
    store: Store,
    lease: Lease | Membership,
    reason: str,
    *,
    interrupted: bool = False,
    memory_bytes: int | None = None,
) -> None:
    """Hand the job back: to the queue, or to the state that a stop request asks for.

    Being `interrupted` counts towards the cap on retries. `memory_bytes` corrects what it needs.
    """
    values = {} if memory_bytes is None else {"memory_bytes": memory_bytes}
    with store.db.write() as connection:
        job = _locked(connection, lease)
        if not interrupted and (name := _member_with(connection, job, member_rows.c.leaving)):
            reason = f"the worker {name} is shutting down"
        _hand_back(connection, job, reason, interrupted, **values)
    store.waker.wake()


def _locked(connection: Connection, lease: Lease | Membership) -> RowMapping:
    row = connection.execute(select(jobs).where(lease.fence).with_for_update()).mappings().first()
    if row is None:
        raise LeaseLost
    return row


def _member_with(connection: Connection, job: RowMapping, sign: ColumnElement[bool]) -> str | None:
    query = select(member_rows.c.worker).where(member_rows.c.job_id == job["id"], sign)
    return connection.scalar(query.limit(1)) if job["replicas"] > 1 else None


def _hand_back(
    connection: Connection, job: RowMapping, reason: str, interrupted: bool, **values: Any
) -> None:
    this, count = jobs.c.id == job["id"], job["interruptions"] + interrupted
    if job["stop_request"] in ("cancel", "pause"):
        to = State.CANCELLED if job["stop_request"] == "cancel" else State.PAUSED
        move(connection, this, to, "on request", **values)
    elif count > MAX_INTERRUPTIONS:
        error = f"interrupted {count} times with no progress between; the last time, {reason}"
        move(connection, this, State.FAILED, error, error=error)
    else:
        move(connection, this, State.QUEUED, reason, interruptions=count, **values)


def recover(store: Store) -> None:
    """Hand back every job whose lease has run out, or that of one of its members."""
    lapsed = member_rows.c.lease_until < now()
    of_member = exists().where(member_rows.c.job_id == jobs.c.id, lapsed)
    expired = select(jobs).where(
        jobs.c.state == State.RUNNING, (jobs.c.lease_until < now()) | of_member
    )
    with store.db.read() as connection:
        if connection.execute(expired.limit(1)).first() is None:
            return
    with store.db.write(urgent=True) as connection:
        for job in connection.execute(expired.with_for_update(skip_locked=True)).mappings().all():
            name = _member_with(connection, job, lapsed) or job["worker"]
            _hand_back(connection, job, f"the worker {name} lost its lease", True)
    store.waker.wake()
