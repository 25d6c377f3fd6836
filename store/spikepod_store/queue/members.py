"""The workers of a job with replicas: how they gather, and what each holds.

A worker whose best job has replicas waits for it, and says so. The one that completes the number
takes them all in a single transaction, and leads. One that waits holds nothing, so no two jobs can
block each other; and a job that is waited for goes before others of its priority, so that smaller
ones cannot starve it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, insert, or_, select, update

from spikepod.records import State
from spikepod_store.db.database import now
from spikepod_store.db.tables import jobs, members, workers
from spikepod_store.queue.partitions import IN_SERVICE, Offer, Session


class Peer(NamedTuple):
    """A worker in service that could be a replica beside some other."""

    name: str
    backends: list[str]
    waits_for: int | None


@dataclass(frozen=True)
class Membership:
    """A worker's place in an attempt that another leads. It lets the worker write no result."""

    job_id: int
    attempt: int
    rank: int

    @property
    def fence(self) -> ColumnElement[bool]:
        """The job's row, while it is still this attempt's."""
        held = (jobs.c.id == self.job_id) & (jobs.c.attempt == self.attempt)
        return held & (jobs.c.state == State.RUNNING)

    @property
    def row(self) -> ColumnElement[bool]:
        """Its own row, as long as that."""
        place = (members.c.job_id == self.job_id) & (members.c.rank == self.rank)
        return place & (members.c.attempt == self.attempt) & exists().where(self.fence)


def peers(connection: Connection, offer: Offer) -> list[Peer]:
    """Those that it can reach, itself included."""
    if offer.network is None:
        return []
    query = select(workers.c.name, workers.c.backends, workers.c.waits_for)
    rows = connection.execute(query.where(IN_SERVICE, workers.c.network == offer.network))
    return [Peer(*row) for row in rows]


def enough(found: list[Peer], backend: str) -> ColumnElement[bool]:
    """The jobs on that back end for whose replicas these workers suffice, once they are free."""
    names = [peer.name for peer in found if backend in peer.backends]
    fitting = select(func.count()).select_from(workers).correlate(jobs)
    fitting = fitting.where(
        workers.c.name.in_(names), workers.c.memory_bytes >= jobs.c.memory_bytes
    )
    return or_(jobs.c.replicas == 1, jobs.c.replicas <= fitting.scalar_subquery())


def find(connection: Connection, session: Session) -> Membership | None:
    """The place that a leader has given this worker."""
    query = (
        select(members.c.job_id, members.c.attempt, members.c.rank)
        .join(jobs)
        .where(jobs.c.state == State.RUNNING, members.c.worker == session.offer.name)
        .where(members.c.lease_until > now(), exists().where(session.row))
    )
    row = connection.execute(query).first()
    return Membership(*row) if row else None


def wait_for(connection: Connection, session: Session, job_id: int | None) -> None:
    """Say which job this worker waits for, if any."""
    connection.execute(update(workers).where(session.row).values(waits_for=job_id))


def gather(connection: Connection, session: Session, job: Any, seconds: float) -> list[str] | None:
    """Give a locked job its workers, this one first, if enough wait for it. If not, wait too."""
    offer = session.offer
    waiting = (
        select(workers.c.name)
        .where(IN_SERVICE, workers.c.waits_for == job.id, workers.c.name != offer.name)
        .where(workers.c.network == offer.network, workers.c.memory_bytes >= job.memory_bytes)
        .order_by(workers.c.name)
        .limit(job.replicas - 1)
    )
    # A worker whose row is locked is deciding again, and will find this one waiting.
    names = [offer.name, *connection.scalars(waiting.with_for_update(skip_locked=True))]
    if len(names) < job.replicas:
        wait_for(connection, session, job.id)
        return None
    connection.execute(update(workers).where(workers.c.name.in_(names)).values(waits_for=None))
    connection.execute(delete(members).where(members.c.job_id == job.id))
    place = insert(members).values(job_id=job.id, attempt=job.attempt + 1)
    connection.execute(place.values(rank=0, worker=offer.name))
    others = [{"rank": rank, "worker": name} for rank, name in enumerate(names) if rank]
    connection.execute(place.values(lease_until=now() + seconds), others)
    return names


def names_by_job(connection: Connection, job_ids: list[int]) -> dict[int, list[str]]:
    """The workers of these jobs' latest attempts, by rank."""
    found: dict[int, list[str]] = {}
    query = select(members.c.job_id, members.c.worker).where(members.c.job_id.in_(job_ids))
    for job_id, name in connection.execute(query.order_by(members.c.rank)) if job_ids else ():
        found.setdefault(job_id, []).append(name)
    return found
