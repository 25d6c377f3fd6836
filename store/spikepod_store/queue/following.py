"""What a worker does to a job that another leads. It can only hold on, ask to leave, or give up."""

from typing import Any

from sqlalchemy import select, update

from spikepod_store.db.database import now
from spikepod_store.db.tables import jobs, members
from spikepod_store.queue.leases import LeaseLost
from spikepod_store.queue.members import Membership
from spikepod_store.store import Store


def renew(store: Store, membership: Membership) -> None:
    """Extend this member's own lease."""
    until = now() + store.settings.lease_seconds
    with store.db.write() as connection:
        statement = update(members).where(membership.row).values(lease_until=until)
        if not connection.execute(statement).rowcount:
            raise LeaseLost


def rendezvous(store: Store, membership: Membership) -> dict[str, Any] | None:
    """Where the leader listens, once it does."""
    with store.db.read() as connection:
        row = connection.execute(select(jobs.c.rendezvous).where(membership.fence)).first()
    if row is None:
        raise LeaseLost
    found: dict[str, Any] | None = row.rendezvous
    return found


def ask_to_leave(store: Store, membership: Membership) -> None:
    """Have the leader save a checkpoint and hand the job back, as for pre-emption."""
    undisturbed = membership.fence & jobs.c.stop_request.is_(None)
    request = {"stop_request": "preempt", "revision": jobs.c.revision + 1}
    with store.db.write() as connection:
        if connection.execute(update(jobs).where(undisturbed).values(request)).rowcount:
            connection.execute(update(members).where(membership.row).values(leaving=True))
    store.waker.wake()
