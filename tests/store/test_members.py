"""Jobs with replicas: all their workers or none, and a lease for each."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from spikepod_store.accounts.users import User
from spikepod_store.db import tables
from spikepod_store.db.paging import Window
from spikepod_store.queue import following, jobs, leases, partitions, scheduling, usage
from spikepod_store.queue.leases import Lease, LeaseLost
from spikepod_store.queue.members import Membership

GIB, LOOPBACK = 2**30, "127.0.0.1"


def team(lab, count, **options):
    return [lab.worker(f"w{n}", at=LOOPBACK, **options) for n in range(count)]


def submit(lab, replicas, owner="ann", **options):
    return lab.submit(owner, replicas=replicas, backend="cpu", **options)


def start(store, workers):
    """The leader's lease, and the others' places."""
    *waited, lease = (leases.claim(store, worker) for worker in workers)
    assert waited == [None] * len(waited)
    return lease, [leases.claim(store, worker) for worker in workers[:-1]]


def listed(store):
    return partitions.list_workers(store, Window()).items


def last_line(lab, job):
    with lab.store.db.read() as connection:
        rows = connection.execute(tables.logs.select().order_by("number")).all()
    return [row.text for row in rows if row.job_id == job][-1]


def test_the_last_worker_to_come_takes_them_all(lab, store):
    workers, job = team(lab, 3), submit(lab, 3)
    assert lab.job(job).waiting is None
    began = time.monotonic()
    lease, places = start(store, workers)
    assert places == [Membership(job, 1, 1), Membership(job, 1, 2)]
    assert lab.job(job).replicas == ["w2", "w0", "w1"]
    assert [(w.job, w.replica) for w in listed(store)] == [(job, 1), (job, 2), (job, 0)]
    assert following.rendezvous(store, places[0]) is None
    leases.publish(store, lease, {"port": 1})
    assert following.rendezvous(store, places[0]) == {"port": 1}
    leases.fail(store, lease, "over")
    assert {(w.status, w.waits_for) for w in listed(store)} == {("idle", None)}
    with store.db.read() as connection:
        assert 3 <= usage.recent(connection, ["ann"])["ann"] <= 3 * max(1, time.monotonic() - began)


def test_a_job_that_cannot_gather_says_why_and_holds_nobody(lab, store):
    (first,), job = team(lab, 1), submit(lab, 2, memory=2 * GIB)

    def reason():
        small = lab.submit()
        lease = leases.claim(store, first)
        assert lease.job_id == small
        leases.fail(store, lease, "over")
        return lab.job(job).waiting.removeprefix("it needs 2 workers at once, and ")

    lab.worker("small", at=LOOPBACK, memory=GIB)
    lab.worker("gpu", "cuda", at=LOOPBACK)
    assert reason() == "only 1 can run it"
    lab.worker("bare")
    assert reason() == "spikepod's `replicas` extra is not installed for bare"
    lab.worker("far", at=LOOPBACK, host="there")
    assert reason().startswith("only 1 can reach each other: give each worker a SPIKEPOD_REPLICA")
    lab.worker("near", at=LOOPBACK)
    partitions.set_draining(store, "near", True)
    assert reason() == "too many are out of service: near is drained"


def test_workers_on_other_machines_gather_once_they_have_addresses(lab, store):
    job = submit(lab, 2)
    start(store, [lab.worker(name, at=f"192.0.2.{name}", host=name) for name in "12"])
    assert lab.job(job).replicas == ["2", "1"]


def test_smaller_jobs_cannot_starve_it_but_a_more_urgent_one_goes_first(lab, store):
    a, b, c = team(lab, 3)
    lab.submit("ann")
    leases.claim(store, c)  # for good, so that ann always has more running than bob
    job, small = submit(lab, 2), [lab.submit("bob") for _ in range(3)]
    running = leases.claim(store, a)
    assert running.job_id == small[0]
    with store.db.write() as connection:
        spent = {"owner": "bob", "began_at": 0, "ended_at": 2e10}
        connection.execute(tables.usage.insert().values(spent))
    assert leases.claim(store, b) is None
    assert lab.job(job).waiting == "it needs 2 workers at once, and 1 is free for it"
    assert lab.job(small[1]).waiting.startswith(f"the free workers are kept for job {job}")
    urgent = lab.submit("bob", priority=1)
    assert lab.job(small[0]).stop_request is None
    lease = leases.claim(store, b)
    assert lease.job_id == urgent
    leases.fail(store, lease, "over")
    assert leases.claim(store, b) is None
    leases.fail(store, running, "over")
    assert leases.claim(store, a).job_id == job


def test_a_worker_stops_waiting_for_a_cancelled_job(lab, store):
    (a, _), job = team(lab, 2), submit(lab, 2)
    leases.claim(store, a)
    assert listed(store)[0].waits_for == job
    jobs.cancel(store, User("ann"), job)
    assert leases.claim(store, a) is None
    assert listed(store)[0].waits_for is None


def test_workers_of_many_sizes_that_race_finish_every_job_and_share_no_worker(lab, store):
    rng = random.Random(0)
    workers = [lab.worker(f"w{n}", at=LOOPBACK, memory=(n + 1) * GIB) for n in range(5)]
    sizes = {}
    for replicas in rng.choices(range(1, 6), k=20):
        memory = rng.randint(1, 6 - replicas) * GIB
        sizes[submit(lab, replicas, rng.choice("abc"), memory=memory)] = replicas
    running, done = [], {}
    with ThreadPoolExecutor(5) as pool:
        for _ in range(10 * len(sizes)):
            taken = {name for lease in running for name in done[lease.job_id]}
            idle = [worker for worker in workers if worker.offer.name not in taken]
            for lease in pool.map(lambda w: leases.claim(store, w), rng.sample(idle, len(idle))):
                if isinstance(lease, Lease):
                    record = lab.job(lease.job_id)
                    done[lease.job_id] = record.replicas or [record.worker]
                    running.append(lease)
            names = [name for lease in running for name in done[lease.job_id]]
            assert len(names) == len(set(names))
            if running:
                leases.fail(store, running.pop(rng.randrange(len(running))), "over")
            elif len(done) == len(sizes):
                break
    assert {job: len(names) for job, names in done.items()} == sizes
    assert {lab.job(job).attempt for job in sizes} == {1}


@pytest.mark.parametrize("end", ["lapses", "restarts", "signs off"])
def test_a_lost_member_requeues_the_job_and_is_fenced(lab, store, end):
    (a, b, c), job = team(lab, 3), submit(lab, 2)
    lease, (place,) = start(store, [a, b])
    following.renew(store, place)
    leases.recover(store)
    assert lab.job(job).state == "running"
    if end == "lapses":
        with store.db.write() as connection:
            connection.execute(tables.members.update().filter_by(rank=1).values(lease_until=0))
    elif end == "restarts":
        assert leases.claim(store, lab.worker("w0", at=LOOPBACK)) is None
    else:
        partitions.sign_off(store, a)
    leases.recover(store)
    assert last_line(lab, job) == "queued: the worker w0 lost its lease"
    assert start(store, [c, b])[1] == [Membership(job, 2, 1)]
    following.ask_to_leave(store, place)
    for stale in (
        lambda: following.renew(store, place),
        lambda: following.rendezvous(store, place),
        lambda: leases.release(store, place, "late"),
        lambda: leases.publish(store, lease, {}),
    ):
        with pytest.raises(LeaseLost):
            stale()
    assert (lab.job(job).state, lab.job(job).stop_request) == ("running", None)


def test_a_member_that_shuts_down_has_the_leader_stop(lab, store):
    workers, job = team(lab, 2), submit(lab, 2)
    lease, (place,) = start(store, workers)
    following.ask_to_leave(store, place)
    assert leases.renew(store, lease, 0) == "preempt"
    leases.release(store, lease, "pre-empted")
    assert last_line(lab, job) == "queued: the worker w0 is shutting down"


def requests(lab, *ids):
    scheduling.preempt(lab.store)
    return [lab.job(job).stop_request for job in ids]


def test_it_preempts_as_many_as_it_needs_or_none(lab, store):
    running = [lab.submit(priority=priority) for priority in (9, 1, 0, -1)]
    for worker in team(lab, 4):
        leases.claim(store, worker)
    submit(lab, 5, priority=7)
    too_large = submit(lab, 4, priority=6)
    submit(lab, 2, priority=5)
    assert requests(lab, *running) == [None] * 4
    jobs.cancel(store, User("ann"), too_large)
    assert requests(lab, *running) == [None, None, "preempt", "preempt"]


def test_preempting_it_frees_all_its_workers(lab, store):
    *pair, third = team(lab, 3)
    job = submit(lab, 2, priority=-1)
    start(store, pair)
    single = lab.submit()
    leases.claim(store, third)
    for _ in range(2):
        lab.submit(priority=5)
    assert requests(lab, job, single) == ["preempt", None]


def test_a_worker_that_is_kept_for_it_is_not_free_for_another_job(lab, store):
    cpu, lowly = lab.worker("cpu"), lab.submit(priority=-1)
    leases.claim(store, cpu)
    busy, kept = (lab.worker(name, "cuda", at=LOOPBACK) for name in "ab")
    lab.submit()
    leases.claim(store, busy)
    job = lab.submit(replicas=2, backend="cuda")
    leases.claim(store, kept)
    lab.submit()
    assert leases.claim(store, kept) is None
    assert lab.job(job).waiting == "it needs 2 workers at once, and 1 is free for it"
    assert requests(lab, lowly) == ["preempt"]
