import gc
import json
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod.spec import Data
from spikepod_engine import data
from spikepod_engine.data.cache import inventory
from spikepod_engine.data.sources import fingerprint
from tests.engine.data.making import (
    dense,
    prepare,
    read,
    refusal,
    table,
    write,
    write_folder,
    write_hdf5,
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path / "home"))
    return tmp_path / "home/cache"


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "set", {"a/1.csv": table((15, 0)), "b/1.csv": table((5, 1))})


def work_for(source, **keys):
    labels = set()
    data.prepare(Data(source=str(source), validation=0, **keys), lambda name, *_: labels.add(name))
    return labels


def test_content_is_parsed_once_and_binned_once_for_each_setting(folder):
    assert work_for(folder) == {"reading recordings", "binning"}
    assert work_for(folder.rename(folder.with_name("moved"))) == set()
    assert work_for(folder.with_name("moved"), steps=7) == {"binning"}


def test_changed_steps_are_used(folder):
    assert dense(prepare(folder, dt=0.01, steps=1)).sum() == 1
    assert dense(prepare(folder, dt=0.01, steps=2)).sum() == 2


@pytest.mark.parametrize("remembered", [False, True])
def test_a_changed_file_of_the_same_size_and_date_is_used(folder, monkeypatch, remembered):
    if remembered:
        monkeypatch.setattr(fingerprint, "REMEMBER_FROM_BYTES", 0)
        monkeypatch.setattr(fingerprint, "SETTLE_SECONDS", 0)
    file = folder / "a/1.csv"
    before, stat = prepare(folder, dt=0.01, steps=3), file.stat()
    while file.stat().st_ctime_ns == stat.st_ctime_ns:
        file.write_text(table((25, 0)))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = prepare(folder, dt=0.01, steps=3)
    assert dense(after)[0, :, 0].tolist() == [0, 0, 1]
    assert after.checksum != before.checksum


def test_a_file_moved_to_another_class_is_used(folder):
    write(folder / "a/2.csv", table((1, 1)))
    assert prepare(folder).train.targets.tolist() == [0, 0, 1]
    (folder / "a/2.csv").rename(folder / "b/2.csv")
    assert prepare(folder).train.targets.tolist() == [0, 1, 1]


def test_a_file_that_changes_while_it_is_read_is_not_kept(folder, cache):
    def changing(source):
        data.prepare(Data(source=str(source)), lambda *_: write(folder / "a/1.csv", table()))

    assert "changed while it was being read" in refusal(folder, changing)
    assert list(cache.glob("*/*")) == []


def test_a_damaged_entry_is_built_again(folder, cache):
    expected = dense(prepare(folder))
    for name in ("channels", "0.part"):
        next(cache.rglob(name)).write_bytes(b"")
    assert np.array_equal(dense(prepare(folder)), expected)


def test_runs_that_start_together_convert_once(folder):
    with ThreadPoolExecutor(4) as pool:
        work = list(pool.map(work_for, [folder] * 4))
    assert sum("reading recordings" in labels for labels in work) == 1


def test_what_a_killed_conversion_leaves_is_cleared(folder, cache):
    code = (
        "import os, sys; from spikepod.spec import Data; from spikepod_engine import data;"
        "data.prepare(Data(source=sys.argv[1]), lambda *_: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", code, folder]).returncode == 9
    assert list(cache.glob("*/*.partial"))
    prepare("randman")
    assert not list(cache.glob("*/*.partial"))


def size_of(cache):
    return sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())


def test_the_least_recently_used_goes_when_the_bound_is_passed(folder, cache, monkeypatch):
    for steps in (5, 6):
        work_for(folder, steps=steps)
    for entry in cache.glob("*/*"):
        os.utime(entry, (earlier := entry.stat().st_mtime - 60, earlier))
    assert work_for(folder, steps=5) == set()
    monkeypatch.setenv("SPIKEPOD_CACHE_SIZE", str(bound := size_of(cache) + 50))
    assert work_for(folder, steps=7) == {"binning"}
    assert size_of(cache) <= bound
    assert [work_for(folder, steps=steps) for steps in (7, 5, 6)] == [set(), set(), {"binning"}]


def test_what_has_long_gone_unused_goes_whichever_release_made_it(folder, cache):
    for name in ("old", "new"):
        write(cache / f"v1/binned-{name}/counts", "1")
    os.utime(cache / "v1/binned-old", (0, 0))
    prepare(folder)
    assert [entry.name for entry in cache.glob("v1/*")] == ["binned-new"]


def test_a_bad_bound_is_named(folder, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_CACHE_SIZE", "lots")
    with pytest.raises(InputError, match="SPIKEPOD_CACHE_SIZE: should be a size"):
        prepare(folder)


def test_nothing_in_use_is_removed_even_as_it_is_built(folder, cache, monkeypatch):
    expected = dense(prepare(folder))
    monkeypatch.setenv("SPIKEPOD_CACHE_SIZE", "0")
    gc.collect()

    def empty(*_):
        inventory.trim(cache.parent, 0)

    def run(steps):
        return data.prepare(Data(source=str(folder), validation=0, steps=steps), empty)

    with ThreadPoolExecutor(4) as pool:
        shapes = list(pool.map(lambda steps: dense(run(steps)).shape[1], [3, 4, 5] * 8))
    assert shapes == [3, 4, 5] * 8
    held = run(expected.shape[1])
    empty()
    assert len(list(cache.glob("*/binned-*"))) == 1
    assert np.array_equal(dense(held), expected)
    del held
    gc.collect()
    empty()
    assert size_of(cache) == 0


def test_the_commands_show_it_and_clear_what_no_other_process_uses(folder, cache, cli, tmp_path):
    prepare(other := write_hdf5(tmp_path / "set.h5", [([0], [0])] * 2))
    held = read(folder)
    gc.collect()
    report = json.loads(cli("cache", "info", "--json").stdout)
    assert (report["bytes"], report["bound"]) == (size_of(cache), 10 * 2**30)
    assert {row["source"]: row["entries"] for row in report["sources"]} == {
        str(other): 2,
        str(folder): 1,
    }
    assert "that is in use" in cli("cache", "clear").stdout
    assert list(cache.glob("*/*")) == [held.folder.path]
    assert held.sample(0).lengths.tolist() == [1]


def test_opening_a_cached_set_loads_no_reader_library(tmp_path):
    prepare(path := write_hdf5(tmp_path / "set.h5", [([0], [0])] * 2))
    code = (
        "import sys; from spikepod.spec import Data; from spikepod_engine import data;"
        "data.prepare(Data(source=sys.argv[1], validation=0), print); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"h5py", "faery", "soundfile", "PIL", "pooch", "spikepod_engine.data.readers"} & set(
        loaded
    )


def test_memory_does_not_grow_with_the_set(tmp_path, monkeypatch):
    monkeypatch.setattr("spikepod_engine.data.cache.parallel.MAX_THREADS", 1)
    random = np.random.default_rng(0)
    sample = np.sort(random.random(20_000)), random.integers(0, 700, 20_000)

    def peak(samples):
        path = write_hdf5(tmp_path / f"{samples}.h5", [sample] * samples, time_type="f2")
        tracemalloc.start()
        try:
            prepare(path).train.batch(np.arange(8))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(600) < 1.5 * peak(60)
