import hashlib
import os
import random
from contextlib import nullcontext
from functools import partial

import pytest

from spikepod.errors import Conflict, NotFound, SpikepodError, Unavailable
from spikepod_store import upkeep
from spikepod_store.accounts.users import User
from spikepod_store.files import garbage, integrity, uploads
from spikepod_store.files.storage import Storage
from spikepod_store.queue import jobs
from spikepod_store.settings import Settings
from tests.harness.servers import BUCKET

ANN = User("ann")


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def storage(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return Storage(Settings(home=tmp_path))
    for name, value in request.getfixturevalue("s3").environment.items():
        monkeypatch.setenv(name, value)
    return Storage(Settings(home=tmp_path, storage_url=f"s3://{BUCKET}/{tmp_path.name}"))


@pytest.mark.parametrize("size", [0, 11 * 2**20], ids=["empty", "several parts"])
def test_a_file_comes_back_as_it_went(storage, tmp_path, size):
    content = random.Random(0).randbytes(size)
    (tmp_path / "in").write_bytes(content)
    storage.put("a/1/file", tmp_path / "in")
    storage.copy("a/1/file", "a/10/file")
    storage.delete("a/1")
    assert storage.keys("a") == ["a/10/file"]
    storage.fetch("a/10/file", hashlib.sha256(content).hexdigest(), tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content
    with pytest.raises(NotFound):
        storage.read("a/1/file", "0" * 64)
    with pytest.raises(SpikepodError, match="damaged"):
        storage.fetch("a/10/file", "0" * 64, tmp_path / "bad")
    assert not [*tmp_path.glob("bad"), *tmp_path.glob(".*partial")]


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["s3"], indirect=True)
def test_parts_grow_so_that_s3s_limit_on_their_number_holds(storage, s3, tmp_path, monkeypatch):
    monkeypatch.setattr("spikepod_store.files.storage._MAX_PARTS", 2)
    (tmp_path / "in").write_bytes(bytes(11 * 2**20 + 1))
    storage.put("file", tmp_path / "in")
    assert s3.objects(tmp_path.name).head("file")["e_tag"].strip('"').endswith("-2")


@pytest.fixture
def upload(store, tmp_path):
    def add(content, sender=ANN):
        file, sha256 = tmp_path / "upload", hashlib.sha256(content).hexdigest()
        file.write_bytes(content)
        write = partial(store.storage.put, file=file)
        uploads.add_blob(store, sha256, len(content), "x", write, sender=sender)
        return sha256

    return add


def test_an_upload_is_kept_once_and_until_its_last_user_goes(lab, store, upload):
    sha256, _ = upload(b"spikes"), upload(b"spikes")
    uploads.add_dataset(store, ANN, "set", sha256, {})
    first, second = (lab.submit(source=f"sha256:{sha256}") for _ in range(2))
    jobs.remove(store, ANN, first)
    uploads.remove_dataset(store, ANN, "set")
    assert len(store.storage.keys("blobs")) == 1
    jobs.remove(store, ANN, second)
    assert store.storage.keys("blobs") == []
    with pytest.raises(NotFound, match="has been uploaded"):
        lab.submit(source=f"sha256:{sha256}")


def test_removing_a_dataset_spares_the_same_content_that_another_has_just_sent(store, upload):
    uploads.add_dataset(store, ANN, "set", upload(b"spikes"), {})
    sha256 = upload(b"spikes", User("bob"))
    uploads.remove_dataset(store, ANN, "set")
    uploads.add_dataset(store, User("bob"), "his", sha256, {})
    uploads.remove_dataset(store, User("bob"), "his")
    assert store.storage.keys("blobs") == []


def test_a_large_upload_is_known_to_be_damaged_once_it_has_been_read(store, upload, monkeypatch):
    monkeypatch.setattr(integrity, "CHECK_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(integrity, "_SETTLE_SECONDS", -1)
    blob = partial(uploads.find_blob, store, upload(b"spikes"))
    path = integrity.local_copy(store, blob())
    for content, sound in ((b"spokes", False), (b"spikes", True)):  # and then from a backup
        path.write_bytes(content)
        os.utime(path, (sound, sound))
        with nullcontext() if sound else pytest.raises(NotFound, match="upload x is damaged"):
            integrity.local_copy(store, blob())
        assert integrity.is_sound(store, blob()) == sound


def test_a_name_keeps_its_content(store, upload):
    uploads.add_dataset(store, ANN, "set", upload(b"one"), {})
    uploads.add_dataset(store, ANN, "set", upload(b"one"), {})
    with pytest.raises(Conflict, match="holds other data"):
        uploads.add_dataset(store, ANN, "set", upload(b"two"), {})


def test_only_old_and_unused_uploads_are_cleared_up(lab, store, upload, monkeypatch):
    used, unused = upload(b"used"), upload(b"unused")
    lab.submit(source=f"sha256:{used}")
    upkeep.clear_up(store)
    assert uploads.look_up_blob(store, unused)
    monkeypatch.setattr(uploads, "KEEP_UNUSED_SECONDS", -1)
    upkeep.clear_up(store)
    assert uploads.look_up_blob(store, used)
    assert not uploads.look_up_blob(store, unused)


def test_files_removed_during_an_outage_are_freed_after_it(lab, store, upload, monkeypatch):
    def down(prefix):
        raise Unavailable("down")

    job = lab.submit(source=f"sha256:{upload(b'spikes')}")
    with monkeypatch.context() as patch:
        patch.setattr(store.storage, "delete", down)
        jobs.remove(store, ANN, job)
    assert store.storage.keys("blobs") != []
    garbage.collect(store)
    assert store.storage.keys("blobs") == []
