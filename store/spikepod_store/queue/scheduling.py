"""Who runs what: the highest priority, then the user who has had least, then the oldest job.

No query here reads the whole queue, so each takes about as long with 100,000 jobs as with ten.
"""

import logging
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select, update

from spikepod.display import size_text
from spikepod.errors import Unavailable
from spikepod.records import State, Worker
from spikepod_store.db.tables import jobs
from spikepod_store.queue import members, usage
from spikepod_store.queue.partitions import Needs, Offer, Partition, read_partitions
from spikepod_store.store import Store

log = logging.getLogger("spikepod.jobs")
_QUEUED = jobs.c.state == State.QUEUED
_NEEDS = select(jobs.c.id, jobs.c.priority, *jobs.c[Needs._fields]).where(_QUEUED)


class Candidate(NamedTuple):
    """A queued job that a partition could take."""

    id: int
    owner: str
    priority: int
    replicas: int


def best_job(connection: Connection, offer: Offer, skip: Collection[int] = ()) -> Candidate | None:
    """The queued job that this partition should run next.

    One that workers already wait for goes before any other of its priority.
    """
    peers, heads = members.peers(connection, offer), list[Candidate]()
    awaited = {peer.waits_for for peer in peers if peer.waits_for}
    for backend in offer.accepts:
        fits = offer.fitting_jobs() & members.enough(peers, backend) & jobs.c.id.not_in(skip)
        queries = [_heads_of_lines(backend, fits)]
        if awaited:
            its = _QUEUED & (jobs.c.backend == backend) & jobs.c.id.in_(awaited)
            queries.append(select(*jobs.c[Candidate._fields]).where(its, fits))
        heads += [Candidate(*row) for query in queries for row in connection.execute(query)]
    if not heads:
        return None
    busy = select(jobs.c.owner, func.sum(jobs.c.replicas)).where(jobs.c.state == State.RUNNING)
    running = Counter({row[0]: row[1] for row in connection.execute(busy.group_by(jobs.c.owner))})
    used = usage.recent(connection, {head.owner for head in heads})

    def place_in_line(job: Candidate) -> tuple[float, ...]:
        share = (-1, 0) if job.id in awaited else (running[job.owner], used[job.owner])
        return -job.priority, *share, job.id

    return min(heads, key=place_in_line)


def _heads_of_lines(backend: str, fits: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    """Each user's first job that fits. The recursion hops from user to user along the index."""
    waiting = _QUEUED & (jobs.c.backend == backend)
    users = select(func.min(jobs.c.owner).label("name")).where(waiting).cte(recursive=True)
    following = select(func.min(jobs.c.owner)).where(waiting, jobs.c.owner > users.c.name)
    users = users.union_all(select(following.scalar_subquery()).where(users.c.name.is_not(None)))
    first = (
        select(jobs.c.id)
        .where(waiting, jobs.c.owner == users.c.name, fits)
        .order_by(jobs.c.priority.desc(), jobs.c.id)
        .limit(1)
        .correlate(users)
    )
    head = jobs.alias("head")
    return select(*head.c[Candidate._fields]).join_from(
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
    # A job that workers are kept for comes first for them, even if it outranks nobody.
    awaited = {p.worker.waits_for for p in usable if p.worker.waits_for}
    queries = [_NEEDS.where(jobs.c.id.in_(awaited)), *(_more_urgent(p, usable) for p in busy)]
    urgent = {row["id"]: row for query in queries for row in connection.execute(query).mappings()}
    line = sorted(urgent.values(), key=lambda j: (-j["priority"], j["id"] not in awaited, j["id"]))
    victims: list[int] = []
    for job in line:
        outranked = [p for p in busy if p.priority < job["priority"]]
        places = _places(needs := Needs.of(job), free + outranked, free)
        # Too few for its replicas are left at work. It would be first in line for them, though.
        if len(places) == needs.replicas:
            stopped = {p.worker.job for p in places if p in busy and p.worker.job}
            victims += stopped
            free += [p for p in busy if p.worker.job in stopped]
        free = [p for p in free if p not in places]
        busy = [p for p in busy if p not in places and p.worker.job not in victims]
    return victims


def _places(needs: Needs, ordered: list[Partition], free: list[Partition]) -> list[Partition]:
    """The first that fit, in the network where the fewest give way. There may be too few."""
    choices = [group[: needs.replicas] for group in _by_network(needs, ordered)]
    return min(choices, key=lambda c: (-len(c), sum(p not in free for p in c)), default=[])


def _by_network(needs: Needs, partitions: list[Partition]) -> list[list[Partition]]:
    """Those that fit, in groups that could run the job together."""
    groups: dict[str | None, list[Partition]] = {}
    for partition in partitions:
        if partition.offer.fits(needs):
            network = partition.offer.network if needs.replicas > 1 else None
            groups.setdefault(network, []).append(partition)
    return list(groups.values())


def _more_urgent(partition: Partition, usable: list[Partition]) -> Select[*tuple[Any, ...]]:
    offer = partition.offer
    near = [p.offer for p in usable if offer.network and p.offer.network == offer.network]
    peers = [members.Peer(each.name, each.backends, None) for each in near]
    possible = [(jobs.c.backend == name) & members.enough(peers, name) for name in offer.accepts]
    return (
        _NEEDS.where(jobs.c.priority > partition.priority)
        .where(or_(*possible), offer.fitting_jobs())
        .order_by(jobs.c.priority.desc())
        .limit(len(usable))
    )


def why_waiting(needs: Needs, partitions: list[Partition], job_id: int | None = None) -> str | None:
    """What keeps a queued job from starting. None if a worker is free to take it."""
    online = [p for p in partitions if p.worker.status != "offline"]
    fitting = [p.worker for p in online if p.offer.fits(needs._replace(replicas=1))]
    if not fitting:
        return _why_none_fits(needs, [p.offer for p in online])
    if needs.replicas > 1:
        return _why_too_few(needs, online, fitting, job_id)
    if idle := [worker for worker in fitting if worker.status == "idle"]:
        if not all(worker.waits_for for worker in idle):
            return None
        return f"the free workers are kept for job {idle[0].waits_for}, which needs several at once"
    if any(worker.status == "busy" for worker in fitting):
        return "every worker that can run it is busy"
    states = ", ".join(f"{worker.name} is {worker.status}" for worker in fitting[:5])
    return f"every worker that can run it is out of service: {states}"


def _why_too_few(
    needs: Needs, online: list[Partition], fitting: list[Worker], job_id: int | None
) -> str | None:
    groups = [[p.worker for p in group] for group in _by_network(needs, online)]
    needed, largest = f"it needs {needs.replicas} workers at once", max(groups, key=len, default=[])
    if len(fitting) < needs.replicas:
        return f"{needed}, and only {len(fitting)} can run it"
    if len(largest) < needs.replicas:
        if sum(map(len, groups)) < needs.replicas:
            names = ", ".join([worker.name for worker in fitting if not worker.address][:5])
            return f"{needed}, and spikepod's `replicas` extra is not installed for {names}"
        return (
            f"{needed}, and only {len(largest)} can reach each other: give each worker a "
            "SPIKEPOD_REPLICA_ADDRESS that the other machines can reach"
        )
    usable = [[w for w in group if w.status in ("idle", "busy")] for group in groups]
    if not (usable := [group for group in usable if len(group) >= needs.replicas]):
        away = [f"{w.name} is {w.status}" for w in largest if w.status not in ("idle", "busy")]
        return f"{needed}, and too many are out of service: {', '.join(away[:5])}"
    free = max(sum(w.status == "idle" and w.waits_for in (None, job_id) for w in g) for g in usable)
    if free >= needs.replicas:
        return None
    return f"{needed}, and {free or 'none'} {'are' if free > 1 else 'is'} free for it"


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
