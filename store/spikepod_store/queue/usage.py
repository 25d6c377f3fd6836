"""How much each user has had of the workers lately."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select

from spikepod.records import State
from spikepod_store.db.database import now
from spikepod_store.db.tables import jobs, members, usage
from spikepod_store.store import Store

RECENT_SECONDS = 3600
_LEAST_SECONDS = 1  # so that even attempts which end at once take turns


def charge(connection: Connection, which: ColumnElement[bool]) -> None:
    """Note the attempts among `which` that are about to end, once for each worker."""
    ending = select(jobs.c.owner, jobs.c.attempt_began_at, now()).outerjoin(members)
    ending = ending.where(which, jobs.c.state == State.RUNNING)
    connection.execute(insert(usage).from_select(["owner", "began_at", "ended_at"], ending))


def recent(connection: Connection, owners: Collection[str]) -> dict[str, float]:
    """The seconds of the last hour that each user's ended attempts took."""
    since = now() - RECENT_SECONDS
    seconds = usage.c.ended_at - case((usage.c.began_at > since, usage.c.began_at), else_=since)
    charged = case((seconds > _LEAST_SECONDS, seconds), else_=_LEAST_SECONDS)
    query = select(usage.c.owner, func.sum(charged)).group_by(usage.c.owner)
    rows = connection.execute(query.where(usage.c.owner.in_(owners), usage.c.ended_at > since))
    return dict.fromkeys(owners, 0.0) | {row[0]: row[1] for row in rows}


def forget_old(store: Store) -> None:
    """Drop what no longer counts."""
    with store.db.write() as connection:
        connection.execute(delete(usage).where(usage.c.ended_at < now() - RECENT_SECONDS))
