"""What each worker publishes about its partition, and which jobs fit it."""

import ipaddress
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple, Self

from sqlalchemy import (
    ColumnElement,
    Connection,
    RowMapping,
    and_,
    delete,
    func,
    or_,
    select,
    update,
)

from spikepod.errors import Conflict, NotFound
from spikepod.records import Page, State, Worker
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.paging import Window, each, read_page
from spikepod_store.db.tables import jobs, members, workers
from spikepod_store.store import Store

# A job stays `auto` only if both of these can run it, and goes to whichever is free first.
AUTOMATIC = ("cpu", "cuda")
FORGET_AFTER_SECONDS = 7 * 24 * 3600

IN_SERVICE = and_(workers.c.alive_until > now(), ~workers.c.draining, workers.c.fault.is_(None))

# A row for each worker of each running job.
HOLDERS = (
    select(
        func.coalesce(members.c.worker, jobs.c.worker).label("worker"),
        members.c.rank.label("replica"),
        jobs.c.id.label("job"),
        jobs.c.priority,
        jobs.c.stop_request,
    )
    .outerjoin_from(jobs, members)
    .where(jobs.c.state == State.RUNNING)
    .subquery()
)
_WITH_JOBS = select(
    workers,
    (workers.c.alive_until > now()).label("alive"),
    *HOLDERS.c["replica", "job", "priority", "stop_request"],
).outerjoin_from(workers, HOLDERS, HOLDERS.c.worker == workers.c.name)


class Needs(NamedTuple):
    """What a job asks of a partition."""

    backend: str
    devices: int
    memory_bytes: int
    partition: str | None
    replicas: int = 1

    @classmethod
    def of(cls, job: RowMapping) -> Self:
        """The needs in a job's row."""
        return cls(*(job[field] for field in cls._fields))


@dataclass(frozen=True)
class Offer:
    """What a partition has."""

    name: str
    backends: list[str]
    devices: int
    cores: int
    memory_bytes: int
    address: str | None = None  # as a replica
    network: str | None = None  # see `network_of`

    @property
    def accepts(self) -> list[str]:
        """The values of `resources.backend` that it takes."""
        return [*self.backends, "auto"] if self.backends[0] in AUTOMATIC else self.backends

    def fits(self, needs: Needs) -> bool:
        """Whether it can run such a job, or be one of its replicas."""
        return (
            needs.backend in self.accepts
            and needs.partition in (None, self.name)
            and needs.devices <= self.devices
            and needs.memory_bytes <= self.memory_bytes
            and (needs.replicas == 1 or self.network is not None)
        )

    def fitting_jobs(self) -> ColumnElement[bool]:
        """`fits` as SQL, but for the back end and the replicas, which are left to the caller."""
        return and_(
            or_(jobs.c.partition.is_(None), jobs.c.partition == self.name),
            jobs.c.devices <= self.devices,
            jobs.c.memory_bytes <= self.memory_bytes,
        )


def network_of(address: str, host: str) -> str:
    """Workers on loopback reach only their own host. All others are taken to share a network."""
    return f"loopback of {host}" if ipaddress.ip_address(address).is_loopback else "shared"


@dataclass(frozen=True)
class Partition:
    """A partition as the scheduler sees it, with its running job's priority and stop request."""

    offer: Offer
    worker: Worker
    priority: int | None
    stop_request: str | None


def _to_worker(row: RowMapping) -> Worker:
    if not row["alive"]:
        status = "offline"
    elif row["fault"]:
        status = "faulty"
    elif row["draining"]:
        status = "draining" if row["job"] else "drained"
    else:
        status = "busy" if row["job"] else "idle"
    return Worker.model_validate({**row, "status": status})


def read_partitions(connection: Connection) -> list[Partition]:
    """Every partition, the offline ones too."""
    return [
        Partition(
            Offer(*(row[field.name] for field in fields(Offer))),
            _to_worker(row),
            row["priority"],
            row["stop_request"],
        )
        for row in connection.execute(_WITH_JOBS.order_by(workers.c.name)).mappings()
    ]


def list_workers(store: Store, window: Window) -> Page[Worker]:
    """Every worker, by name."""
    with store.db.read() as connection:
        return read_page(connection, _WITH_JOBS, workers.c.name, window, each(_to_worker))


def set_draining(store: Store, name: str, draining: bool) -> Worker:
    """Stop giving a partition jobs, or put it back in service, even after a device error."""
    values: dict[str, Any] = {"draining": True} if draining else {"draining": False, "fault": None}
    with store.db.write() as connection:
        connection.execute(update(workers).where(workers.c.name == name).values(values))
        row = connection.execute(_WITH_JOBS.where(workers.c.name == name)).mappings().first()
    if row is None:
        raise NotFound(f"there is no worker '{name}': `spikepod workers` shows them")
    store.waker.wake()
    return _to_worker(row)


@dataclass(frozen=True)
class Session:
    """One worker process's hold on a partition's name."""

    offer: Offer
    id: str

    @property
    def row(self) -> ColumnElement[bool]:
        """Its row, unless another process has since taken the name."""
        return (workers.c.name == self.offer.name) & (workers.c.session == self.id)


def register(store: Store, session: Session, host: str) -> None:
    """Take a partition's name. A drained partition stays drained.

    The caller holds the partition's lock in its home folder, so an earlier worker there is dead,
    and its job need not wait for the lease to run out.
    """
    name, home = session.offer.name, str(store.settings.home)
    values = {**asdict(session.offer), **_alive(store), "session": session.id, "fault": None}
    values |= {"host": host, "home": home, "waits_for": None}
    with store.db.write() as connection:
        connection.execute(insert_new(connection, workers).values(values))
        free = or_(
            workers.c.alive_until <= now(), (workers.c.host == host) & (workers.c.home == home)
        )
        taking = update(workers).where(workers.c.name == name, free).values(values)
        if not connection.execute(taking).rowcount:
            holder = connection.scalar(select(workers.c.host).where(workers.c.name == name))
            raise Conflict(f"the partition '{name}' already has a worker, on {holder}")
        abandoned = (jobs.c.state == State.RUNNING) & (jobs.c.worker == name)
        connection.execute(update(jobs).where(abandoned).values(lease_until=0))
        _give_up_places(connection, name)


def _give_up_places(connection: Connection, name: str) -> None:
    running = select(jobs.c.id).where(jobs.c.state == State.RUNNING)
    held = members.c.job_id.in_(running) & (members.c.worker == name) & (members.c.rank > 0)
    connection.execute(update(members).where(held).values(lease_until=0))


def _alive(store: Store) -> dict[str, Any]:
    return {"seen_at": now(), "alive_until": now() + store.settings.lease_seconds}


def heartbeat(store: Store, session: Session) -> bool:
    """Show that the worker lives. False if another has taken its partition."""
    return _change(store, session, **_alive(store))


def report_fault(store: Store, session: Session, fault: str) -> None:
    """Take the partition out of service. An earlier fault stands."""
    _change(store, session, fault=func.coalesce(workers.c.fault, fault))


def withdraw_fault(store: Store, session: Session, fault: str) -> None:
    """Put the partition back in service, if that is what took it out."""
    statement = update(workers).where(session.row, workers.c.fault == fault).values(fault=None)
    with store.db.write() as connection:
        connection.execute(statement)


def sign_off(store: Store, session: Session) -> None:
    """Show the worker as offline at once."""
    with store.db.write() as connection:
        if connection.execute(update(workers).where(session.row).values(alive_until=0)).rowcount:
            _give_up_places(connection, session.offer.name)


def _change(store: Store, session: Session, **values: Any) -> bool:
    with store.db.write() as connection:
        return bool(connection.execute(update(workers).where(session.row).values(values)).rowcount)


def forget_departed(store: Store) -> None:
    """Drop workers that have long been offline, unless an admin drained them."""
    departed = workers.c.seen_at < now() - FORGET_AFTER_SECONDS
    with store.db.write() as connection:
        connection.execute(delete(workers).where(departed, ~workers.c.draining))
