from spikepod_store.accounts.users import User
from spikepod_store.db import tables
from spikepod_store.queue import jobs, leases, partitions, scheduling

GIB = 2**30


def claimed(store, session):
    lease = leases.claim(store, session)
    return lease and lease.job_id


def test_priority_comes_first_then_the_user_with_fewest_running_then_age(lab, store):
    ann = [lab.submit("ann") for _ in range(3)]
    bob = [lab.submit("bob", backend="cpu") for _ in range(2)]
    low, urgent = lab.submit("cat", priority=-1), lab.submit("ann", priority=1)
    order = [claimed(store, lab.worker(f"w{i}")) for i in range(8)]
    assert order == [urgent, bob[0], ann[0], bob[1], ann[1], ann[2], low, None]


def test_a_job_that_fits_no_worker_blocks_no_one_and_says_why(lab, store):
    cpu, _ = lab.worker("cores"), lab.worker("pod", "ipu", devices=4)
    reasons = {
        "it needs about 9.0 GiB of memory, and the largest worker has 4.0 GiB": {"memory": 9 * GIB},
        "no cuda worker is running": {"backend": "cuda"},
        "it needs 8 devices, and the largest partition has 4": {"backend": "ipu", "devices": 8},
        "no worker is bound to the partition 'gone'": {"partition": "gone"},
        "the partition 'pod' runs ipu, and resources.backend is cpu": {
            "partition": "pod",
            "backend": "cpu",
        },
    }
    for reason, needs in reasons.items():
        assert lab.job(lab.submit(priority=5, **needs)).waiting.startswith(reason)
    small, behind = lab.submit(), lab.submit()
    assert lab.job(small).waiting is None
    assert claimed(store, cpu) == small
    assert lab.job(small).stop_request is None
    assert lab.job(behind).waiting == "every worker that can run it is busy"


def test_auto_is_never_simulated(lab, store):
    job = lab.submit()
    for backend in ("ipu-sim", "reference"):
        assert claimed(store, lab.worker(backend, backend)) is None
    assert lab.job(job).waiting.startswith("no CPU worker is running")
    assert leases.claim(store, lab.worker("gpu", "cuda")).backend == "cuda"


def test_a_drained_partition_takes_nothing_even_after_a_restart(lab, store):
    lab.worker()
    assert partitions.set_draining(store, "w", True).status == "drained"
    job, restarted = lab.submit(), lab.worker()
    assert claimed(store, restarted) is None
    assert lab.job(job).waiting.endswith("out of service: w is drained")
    partitions.set_draining(store, "w", False)
    assert claimed(store, restarted) == job


def requests(lab, *ids):
    return [lab.job(job).stop_request for job in ids]


def test_one_urgent_job_preempts_the_least_urgent_and_no_other(lab, store):
    running = [lab.submit(priority=priority) for priority in (1, 0, -1)]
    workers = [lab.worker(f"w{i}") for i in range(3)]
    held = [leases.claim(store, worker) for worker in workers]
    lab.submit(priority=-1)
    assert requests(lab, *running) == [None, None, None]
    urgent = lab.submit(priority=5)
    scheduling.preempt(store)
    assert requests(lab, *running) == [None, None, "preempt"]
    leases.release(store, held[2], "pre-empted")
    scheduling.preempt(store)
    assert claimed(store, workers[2]) == urgent
    assert requests(lab, *running) == [None, None, None]


def test_nothing_is_preempted_while_a_fitting_worker_is_idle(lab, store):
    running = lab.submit()
    leases.claim(store, lab.worker("large", memory=16 * GIB))
    lab.worker("small")
    lab.submit(priority=5)
    assert requests(lab, running) == [None]
    lab.submit(priority=5, memory=9 * GIB)
    assert requests(lab, running) == ["preempt"]


def test_preemption_does_not_replace_a_pause(lab, store):
    running = lab.submit()
    leases.claim(store, lab.worker())
    jobs.pause(store, User("ann"), running)
    lab.submit(priority=5)
    assert requests(lab, running) == ["pause"]


def served(store, worker, count):
    """The jobs that one worker takes, one after the other."""
    for _ in range(count):
        lease = leases.claim(store, worker)
        leases.fail(store, lease, "over")
        yield lease.job_id


def test_on_one_worker_another_users_job_does_not_wait_for_a_whole_sweep(lab, store):
    ann, bob = [lab.submit("ann") for _ in range(8)], lab.submit("bob")
    assert list(served(store, lab.worker(), 3)) == [ann[0], bob, ann[1]]


def test_use_counts_by_its_length_for_an_hour_even_if_its_job_is_removed(lab, store):
    def move_back(column, seconds):
        with store.db.write() as connection:
            connection.execute(column.table.update().values({column: column - seconds}))

    long, worker = lab.submit("ann"), lab.worker()
    lease = leases.claim(store, worker)
    move_back(tables.jobs.c.attempt_began_at, 1800)
    leases.fail(store, lease, "over")
    jobs.remove(store, User("ann"), long)
    ann, bob = lab.submit("ann"), [lab.submit("bob") for _ in range(4)]
    assert list(served(store, worker, 3)) == bob[:3]
    move_back(tables.usage.c.ended_at, 3601)
    assert list(served(store, worker, 2)) == [ann, bob[3]]
