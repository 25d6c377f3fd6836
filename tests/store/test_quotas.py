from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from spikepod.errors import Conflict, TooLarge
from spikepod.records import Artifact
from spikepod_store.accounts.users import User
from spikepod_store.queue import jobs, leases

ANN = User("ann")


def test_submissions_at_once_do_not_pass_the_queue_quota(lab, store):
    def submit(_):
        with suppress(Conflict):
            return lab.submit()

    store.settings.queue_quota = 3
    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(submit, range(16)))) == 3
    assert lab.submit("bob")


def test_neither_pausing_nor_resuming_gets_round_the_queue_quota(lab, store):
    store.settings.queue_quota, key = 1, jobs.RequestKey("k", "a")
    failed = lab.submit()
    leases.fail(store, leases.claim(store, lab.worker()), "too hot")
    paused = jobs.pause(store, ANN, lab.submit(key=key)).id
    for more in (lab.submit, lambda: jobs.resume(store, ANN, failed)):
        with pytest.raises(Conflict, match="SPIKEPOD_QUEUE_QUOTA"):
            more()
    assert lab.submit(key=key) == jobs.resume(store, ANN, paused).id


def test_a_jobs_files_count_as_storage(lab, store):
    store.settings.storage_quota = 100
    job, lease = lab.submit(), leases.claim(store, lab.worker())
    snapshot = leases.Snapshot("jobs/1/1", [Artifact(name="a", size=101, sha256="")], 1)
    leases.save(store, lease, snapshot, advanced=True)
    leases.fail(store, lease, "too hot")
    with pytest.raises(TooLarge, match="ann may store 100 B"):
        lab.submit()
    jobs.remove(store, ANN, job)
    assert lab.submit()
