"""What a machine has fetched and converted of an upload goes when nobody wants it."""

import hashlib
import os
from functools import partial

import pytest

from spikepod_engine.data.cache import inventory
from spikepod_store.accounts.users import User
from spikepod_store.files import copies, integrity, uploads
from spikepod_store.queue import jobs
from tests.engine.data.making import prepare
from tests.harness.deployment import Deployment, tiny_spec, write_table
from tests.harness.processes import until

ANN = User("ann")


def test_a_removed_datasets_copies_wait_for_its_jobs(store, lab, tmp_path, monkeypatch):
    home = store.settings.home
    monkeypatch.setenv("SPIKEPOD_HOME", str(home))
    table = write_table(tmp_path / "rows.csv")
    digest = hashlib.sha256(table.read_bytes()).hexdigest()
    uploads.add_blob(store, digest, 1, "rows", partial(store.storage.put, file=table), sender=ANN)
    uploads.add_dataset(store, ANN, "rows", digest, {})
    prepare(table)

    def copies_stay():
        prepare(stored := integrity.local_copy(store, blob))
        (fetched := home / "inputs" / digest).mkdir(parents=True, exist_ok=True)
        os.utime(fetched, (0, 0))
        if meanwhile:
            meanwhile.pop()()
        copies.drop_unwanted(store, inventory)
        assert inventory.sources(home) == {str(table), *[str(stored)] * fetched.exists()}
        return fetched.exists()

    blob, meanwhile = uploads.find_blob(store, digest), []
    before = lab.submit(source=f"sha256:{digest}")
    assert copies_stay()
    uploads.remove_dataset(store, ANN, "rows")
    assert copies_stay()
    jobs.cancel(store, ANN, before)
    assert not copies_stay()
    jobs.cancel(store, ANN, after := lab.submit(source=f"sha256:{digest}"))
    assert copies_stay()
    jobs.remove(store, ANN, before)
    meanwhile.append(lambda: jobs.remove(store, ANN, after))
    assert not copies_stay()


@pytest.mark.slow
def test_the_api_and_a_worker_drop_theirs(tmp_path, cluster):
    def kept():
        patterns = ("home*/cache/*/*", "home*/inputs/*")
        return {path.relative_to(tmp_path).parts[:2] for p in patterns for path in tmp_path.glob(p)}

    with Deployment(tmp_path, cluster, lease_seconds=4).serve() as service:
        service.worker("w")
        service.client.add_dataset("rows", write_table(tmp_path / "rows.csv"))
        service.client.submit(tiny_spec() | {"data": {"source": "dataset:rows"}}).wait()
        assert kept() == {(h, kind) for h in ("home", "home-w") for kind in ("cache", "inputs")}
        service.client.remove_dataset("rows")
        until(lambda: not kept())
