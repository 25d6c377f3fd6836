"""Shares of made-up machines, each a tree of the files that Linux would show."""

import pytest

from spikepod.errors import InputError
from spikepod_engine.system import machine, shares

GIB = 2**30
V1 = "4:cpu,cpuacct:/a\n3:memory:/a"


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    def pretend(cpus, groups="0::/a", files=None, topology=None, gib=64):
        tree = {f"sys/fs/cgroup/{name}": text for name, text in (files or {}).items()}
        for cpu, (node, siblings) in (topology or {}).items():
            folder = f"sys/devices/system/cpu/cpu{cpu}"
            tree |= {f"{folder}/topology/thread_siblings_list": siblings, f"{folder}/node{node}": 0}
        for name, text in (tree | {"proc/self/cgroup": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        memory = machine.psutil.virtual_memory()._replace(total=gib * GIB)
        monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
        monkeypatch.setattr("os.sched_getaffinity", lambda _: set(cpus), raising=False)
        monkeypatch.setattr(machine, "_ROOT", tmp_path)

    return pretend


def split(text, memory_bytes=None):
    count = shares.count_shares("--split", text, memory_bytes)
    return [(s.cpus, s.cores, s.memory_bytes / GIB) for s in shares.split(count, memory_bytes)]


def test_a_cpuset_is_shared_out_whole(pretend):
    pretend([2, 3, 8, 9, 11])
    assert split("2") == [([2, 3, 8], 3, 32), ([9, 11], 2, 32)]
    assert split("auto", 10 * GIB) == [([cpu], 1, 2) for cpu in (2, 3, 8, 9, 11)]


def test_hyper_threads_and_memory_nodes_stay_together(pretend):
    pretend(range(8), topology={n: (n % 2, f"{n % 4},{n % 4 + 4}") for n in range(8)})
    assert [share[0] for share in split("2")] == [[0, 4, 2, 6], [1, 5, 3, 7]]
    assert [share[0] for share in split("auto")] == [[0, 4], [2, 6], [1, 5], [3, 7]]
    assert sorted(share[:2] for share in split("8")) == [([cpu], 1) for cpu in range(8)]


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a", {"a/cpu.max": "350000 100000", "memory.max": 12 * GIB}),
        (
            V1,
            {
                "cpu/a/cpu.cfs_quota_us": 350,
                "cpu/a/cpu.cfs_period_us": 100,
                "memory/a/memory.limit_in_bytes": 12 * GIB,
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_shares_stay_within_a_control_group(pretend, groups, files):
    pretend(range(6), groups, files)
    assert split("2") == [([0, 1, 2], 2, 6), ([3, 4, 5], 1, 6)]
    assert split("auto") == [([0, 1], 1, 4), ([2, 3], 1, 4), ([4, 5], 1, 4)]
    with pytest.raises(InputError, match="may use only 3 under its limit on CPU time"):
        split("4")


def test_auto_leaves_each_share_room_for_a_job(pretend):
    pretend(range(16), gib=7)
    assert (len(split("auto")), len(split("auto", GIB))) == (3, 1)


def test_a_confined_process_counts_only_its_share(pretend, monkeypatch):
    pretend(range(6))
    monkeypatch.setenv(machine.CORES_VARIABLE, "")
    monkeypatch.setattr("os.sched_setaffinity", lambda _, cpus: pretend(cpus), raising=False)
    shares.Share([3, 4, 5], 2, GIB).confine()
    assert (machine.allowed_cpus(), machine.cores()) == ([3, 4, 5], 2)


@pytest.mark.parametrize(
    ("text", "gib", "words"),
    [
        *((text, 1, "should be auto, or a whole number") for text in ("0", "-1", "", "1.5", "²")),
        ("9", 8, "each partition needs a core, and this process may use only 8$"),
        ("8", 1, "each partition needs 256.0 MiB of memory, and there is only 1.0 GiB"),
        ("2", 65, "--memory is more than the 64.0 GiB"),
    ],
)
def test_what_the_machine_cannot_hold_is_refused(pretend, text, gib, words):
    pretend(range(8))
    with pytest.raises(InputError, match=words):
        split(text, gib * GIB)
