"""Who runs what: the highest priority, then the user who has had least, then the oldest job.

No query here reads the whole queue, so each takes about as long with 100,000 jobs as with ten.
"""

import logging
from collections import Counter
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, func, select, update

from spikepod.display import size_text
from spikepod.errors import Unavailable
from spikepod.records import State
from spikepod_store.db.tables import jobs
from spikepod_store.queue import usage
from spikepod_store.queue.partitions import Needs, Offer, Partition, read_partitions
from spikepod_store.store import Store

log = logging.getLogger("spikepod.jobs")
_QUEUED = jobs.c.state == State.QUEUED


def best_job(connection: Connection, offer: Offer, skip: Collection[int] = ()) -> int | None:
    """The queued job that this partition should run next."""
    heads = [
        head
        for backend in offer.accepts
        for head in connection.execute(_heads_of_lines(offer, backend, skip))
    ]
    if not heads:
        return None
    running = Counter(connection.scalars(select(jobs.c.owner).where(jobs.c.state == State.RUNNING)))
    used = usage.recent(connection, {head.owner for head in heads})
    best: int = min(heads, key=lambda h: (-h.priority, running[h.owner], used[h.owner], h.id)).id
    return best


def _heads_of_lines(offer: Offer, backend: str, skip: Collection[int]) -> Select[*tuple[Any, ...]]:
    """Each user's first job that fits. The recursion hops from user to user along the index."""
    waiting = _QUEUED & (jobs.c.backend == backend)
    users = select(func.min(jobs.c.owner).label("name")).where(waiting).cte(recursive=True)
    following = select(func.min(jobs.c.owner)).where(waiting, jobs.c.owner > users.c.name)
    users = users.union_all(select(following.scalar_subquery()).where(users.c.name.is_not(None)))
    first = (
        select(jobs.c.id)
        .where(waiting, jobs.c.owner == users.c.name, offer.fitting_jobs(), jobs.c.id.not_in(skip))
        .order_by(jobs.c.priority.desc(), jobs.c.id)
        .limit(1)
        .correlate(users)
    )
    head = jobs.alias("head")
    return select(head.c.id, head.c.owner, head.c.priority).join_from(
        users, head, head.c.id == first.scalar_subquery()
    )


def reschedule(store: Store) -> None:
    """Act on a job that has joined the queue. If this fails, the periodic upkeep makes it good."""
    store.waker.wake()
    try:
        preempt(store)
    except Unavailable as error:
        log.warning("could not look for jobs to pre-empt: %s", error)


def preempt(store: Store) -> None:
    """Ask for one checkpoint and hand-back for each more urgent job that has nowhere else to go."""
    with store.db.read() as connection:
        victims = _victims(connection)
    if victims:
        undisturbed = (jobs.c.state == State.RUNNING) & jobs.c.stop_request.is_(None)
        request = {"stop_request": "preempt", "revision": jobs.c.revision + 1}
        with store.db.write() as connection:
            connection.execute(
                update(jobs).where(jobs.c.id.in_(victims), undisturbed).values(request)
            )
        store.waker.wake()


def _victims(connection: Connection) -> list[int]:
    lowest = select(func.min(jobs.c.priority)).where(jobs.c.state == State.RUNNING)
    highest = select(func.max(jobs.c.priority)).where(_QUEUED)
    if not connection.scalar(select(highest.scalar_subquery() > lowest.scalar_subquery())):
        return []
    usable = [p for p in read_partitions(connection) if p.worker.status in ("idle", "busy")]
    free = [p for p in usable if p.worker.job is None or p.stop_request]
    # The least urgent job gives way first, and among equals the newest.
    busy = sorted(
        (p for p in usable if p not in free), key=lambda p: (p.priority, -(p.worker.job or 0))
    )
    urgent = {
        row["id"]: row
        for partition in busy
        for row in connection.execute(_more_urgent(partition).limit(len(usable))).mappings()
    }
    victims = []
    for job in sorted(urgent.values(), key=lambda row: (-row["priority"], row["id"])):
        outranked = [p for p in busy if p.priority < job["priority"]]
        place = next((p for p in free + outranked if p.offer.fits(Needs.of(job))), None)
        if place in free:
            free.remove(place)
        elif place and place.worker.job:
            busy.remove(place)
            victims.append(place.worker.job)
    return victims


def _more_urgent(partition: Partition) -> Select[*tuple[Any, ...]]:
    offer = partition.offer
    return (
        select(jobs.c.id, jobs.c.priority, *(jobs.c[field] for field in Needs._fields))
        .where(_QUEUED, jobs.c.priority > partition.priority)
        .where(jobs.c.backend.in_(offer.accepts), offer.fitting_jobs())
        .order_by(jobs.c.priority.desc())
    )


def why_waiting(needs: Needs, partitions: list[Partition]) -> str | None:
    """What keeps a queued job from starting. None if a worker is free to take it."""
    online = [p for p in partitions if p.worker.status != "offline"]
    fitting = [p.worker for p in online if p.offer.fits(needs)]
    if not fitting:
        return _why_none_fits(needs, [p.offer for p in online])
    if any(worker.status == "idle" for worker in fitting):
        return None
    if any(worker.status == "busy" for worker in fitting):
        return "every worker that can run it is busy"
    states = ", ".join(f"{worker.name} is {worker.status}" for worker in fitting[:5])
    return f"every worker that can run it is out of service: {states}"


def _why_none_fits(needs: Needs, offers: list[Offer]) -> str:
    if needs.partition is not None:
        offers = [offer for offer in offers if offer.name == needs.partition]
        if not offers:
            return f"no worker is bound to the partition '{needs.partition}'"
        if needs.backend not in offers[0].accepts:
            return (
                f"the partition '{needs.partition}' runs {offers[0].backends[0]}, and "
                f"resources.backend is {needs.backend}"
            )
    offers = [offer for offer in offers if needs.backend in offer.accepts]
    if not offers and needs.backend in ("auto", "cpu", "reference"):
        return "no CPU worker is running: start one with `spikepod worker`"
    if not offers:
        return (
            f"no {needs.backend} worker is running: start one with "
            f"`spikepod worker --backend {needs.backend}`"
        )
    largest = max(offer.devices for offer in offers)
    if needs.devices > largest:
        return f"it needs {needs.devices} devices, and the largest partition has {largest}"
    memory = max(offer.memory_bytes for offer in offers if offer.devices >= needs.devices)
    return (
        f"it needs about {size_text(needs.memory_bytes)} of memory, and the largest worker has "
        f"{size_text(memory)}: shrink model.layers, data.steps or train.batch_size"
    )
