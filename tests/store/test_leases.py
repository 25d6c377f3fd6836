from concurrent.futures import ThreadPoolExecutor

import pytest

from spikepod.errors import Conflict, Forbidden, NotFound
from spikepod.records import Artifact
from spikepod.results import Summary
from spikepod_store.accounts.users import User
from spikepod_store.db.paging import Window
from spikepod_store.queue import history, jobs, leases
from spikepod_store.queue.leases import LeaseLost, Snapshot
from spikepod_store.store import Store

ANN = User("ann")
SUMMARY = Summary(
    backend="cpu",
    epochs=1,
    best_epoch=1,
    firing_rate=[],
    seconds=1,
    warnings=[],
    device={},
    versions={},
    data_checksum="",
)


def snapshot(epoch):
    return Snapshot(f"jobs/1/{epoch}", [Artifact(name="checkpoint", size=1, sha256="0")], epoch)


def test_each_job_is_claimed_once_however_many_compete(lab, settings):
    submitted = [lab.submit(f"user{i % 3}") for i in range(40)]

    def drain(session):
        with Store(settings) as own:
            claimed = []
            while lease := leases.claim(own, session):
                claimed.append(lease.job_id)
                leases.fail(own, lease, "done")
            return claimed

    with ThreadPoolExecutor(4) as pool:
        claims = pool.map(drain, [lab.worker(f"w{i}") for i in range(4)])
    assert sorted(job for claimed in claims for job in claimed) == submitted


@pytest.mark.parametrize("retaken", [False, True], ids=["requeued", "retaken"])
def test_a_worker_that_lost_its_lease_can_change_nothing(lab, store, retaken):
    job = lab.submit()
    stale = leases.claim(store, lab.worker("old"))
    lab.expire_leases()
    leases.recover(store)
    if retaken:
        assert leases.claim(store, lab.worker("new")).attempt == 2
    before = lab.job(job)
    for write in (
        lambda: leases.renew(store, stale, 1),
        lambda: leases.report(store, stale, [(9, "late")], lab.epochs(1)),
        lambda: leases.save(store, stale, snapshot(1), advanced=True),
        lambda: leases.succeed(store, stale, SUMMARY, snapshot(1)),
        lambda: leases.fail(store, stale, "late"),
        lambda: leases.release(store, stale, "late"),
    ):
        with pytest.raises(LeaseLost):
            write()
    assert lab.job(job) == before
    assert history.list_metrics(store, job, Window()).items == []


def test_a_live_lease_is_not_recovered(lab, store):
    job = lab.submit()
    lease = leases.claim(store, lab.worker())
    lab.expire_leases()
    leases.renew(store, lease, 1)
    leases.recover(store)
    assert lab.job(job).state == "running"


def test_epochs_past_the_checkpoint_are_replaced_and_not_doubled(lab, store):
    job, worker = lab.submit(), lab.worker()
    first = leases.claim(store, worker)
    leases.report(store, first, epochs=lab.epochs(1, 2, 3, 4, loss=1))
    leases.save(store, first, snapshot(2), advanced=True)
    lab.expire_leases()
    leases.recover(store)
    second = leases.claim(store, worker)
    assert (second.snapshot.epoch, lab.job(job).epoch, lab.job(job).latest.epoch) == (2, 2, 2)
    for _ in range(2):  # as after a commit whose answer was lost
        leases.report(store, second, [(second.log_lines + 1, "once")], lab.epochs(3, 4, loss=2))
    curve = history.list_metrics(store, job, Window()).items
    assert [(m.epoch, m.train_loss) for m in curve] == [(1, 1), (2, 1), (3, 2), (4, 2)]
    assert [line.text for line in history.list_log(store, job, Window()).items].count("once") == 1


def test_the_fourth_lost_lease_without_progress_fails_the_job(lab, store):
    job, worker = lab.submit(), lab.worker()

    def lose_lease(advanced):
        leases.save(store, leases.claim(store, worker), snapshot(1), advanced=advanced)
        lab.expire_leases()
        leases.recover(store)
        return lab.job(job).state

    history = [False, False, False, True, False, False, False]
    assert list(map(lose_lease, history)) == ["queued"] * 6 + ["failed"]
    assert "interrupted 4 times" in lab.job(job).error
    assert jobs.resume(store, ANN, job).error is None
    assert lose_lease(False) == "queued"


def test_handing_back_is_never_held_against_a_job(lab, store):
    job, worker = lab.submit(), lab.worker()
    for _ in range(6):
        leases.release(store, leases.claim(store, worker), "shutting down")
    assert (lab.job(job).state, lab.job(job).attempt) == ("queued", 6)


@pytest.mark.parametrize(("act", "state"), [(jobs.pause, "paused"), (jobs.cancel, "cancelled")])
def test_a_stop_request_outlives_its_worker(lab, store, act, state):
    job = lab.submit()
    lease = leases.claim(store, lab.worker())
    assert act(store, ANN, job).stop_request == leases.renew(store, lease, 1) == act.__name__
    lab.expire_leases()
    leases.recover(store)
    assert (lab.job(job).state, lab.job(job).stop_request) == (state, None)


def test_a_cancel_overrides_a_pause_but_not_the_other_way(lab, store):
    job = lab.submit()
    leases.claim(store, lab.worker())
    jobs.pause(store, ANN, job)
    assert jobs.cancel(store, ANN, job).stop_request == "cancel"
    with pytest.raises(Conflict, match="being cancelled"):
        jobs.pause(store, ANN, job)


def test_a_restarted_worker_frees_its_job_without_waiting_for_the_lease(lab, store):
    job = lab.submit()
    old = lab.worker()
    leases.claim(store, old)
    with pytest.raises(Conflict, match="already has a worker, on here"):
        lab.worker(host="elsewhere")
    lab.worker()
    leases.recover(store)
    assert lab.job(job).state == "queued"
    assert leases.claim(store, old) is None


def test_a_claim_whose_answer_was_lost_is_undone_by_the_next(lab, store):
    forgotten, _, worker = lab.submit(), lab.submit(), lab.worker()
    leases.claim(store, worker)
    leases.claim(store, worker)
    assert lab.job(forgotten).state == "queued"


ALLOWED = {
    "queued": {"pause": "paused", "cancel": "cancelled", "remove": None},
    "running": {"pause": "running", "cancel": "running"},
    "paused": {"resume": "queued", "cancel": "cancelled", "remove": None},
    "failed": {"resume": "queued", "remove": None},
    "succeeded": {"remove": None},
    "cancelled": {"remove": None},
}


@pytest.mark.parametrize("state", ALLOWED)
def test_what_each_state_allows(lab, store, state):
    for action in ("pause", "resume", "cancel", "remove"):
        job, act = lab.submit(partition=action), getattr(jobs, action)
        if state in ("paused", "cancelled"):
            (jobs.pause if state == "paused" else jobs.cancel)(store, ANN, job)
        elif state != "queued":
            lease = leases.claim(store, lab.worker(action))
            if state == "failed":
                leases.fail(store, lease, "broken")
            elif state == "succeeded":
                leases.succeed(store, lease, SUMMARY, snapshot(1))
        with pytest.raises(Forbidden):
            act(store, User("bob"), job)
        if action not in ALLOWED[state]:
            with pytest.raises(Conflict, match=state):
                act(store, ANN, job)
            assert lab.job(job).state == state
        elif action == "remove":
            act(store, User("root", admin=True), job)
            with pytest.raises(NotFound):
                lab.job(job)
            assert lab.submit() > job
        else:
            assert act(store, ANN, job).state == ALLOWED[state][action]


def test_one_key_sent_by_many_at_once_makes_one_job(lab):
    key = jobs.RequestKey("key", "digest")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: lab.submit(key=key), range(8)))) == 1
