"""What this machine, or the container that we are in, has to offer."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

CORES_VARIABLE = "SPIKEPOD_PARTITION_CORES"  # a split worker sets it, for its children too
_ROOT = Path("/")
_USUAL_L2_BYTES = 2**20


def cores() -> int:
    """The cores that the process may run on, or fewer if its CPU time is limited."""
    return max(1, math.ceil(cpu_time()))


def cpu_time() -> float:
    """How many cores' worth of time the process may have, by its control groups and its share."""
    limits: list[float] = [len(allowed_cpus())]
    if (share := os.environ.get(CORES_VARIABLE, "")).isdecimal():
        limits.append(int(share))
    for group in _control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = " ".join(_read(group / file) for file in files).split()
        if len(words) == 2 and all(word.isdigit() for word in words):
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def allowed_cpus() -> list[int]:
    """The CPUs that the process may run on. The kernel keeps these within any cpuset."""
    affinity = getattr(os, "sched_getaffinity", None)
    return sorted(affinity(0) if affinity else range(os.cpu_count() or 1))


def physical_cores() -> list[list[int]]:
    """The allowed CPUs, as each core's hyper-threads. Cores that share memory are neighbours."""
    found: dict[tuple[str, ...], list[int]] = {}
    for cpu in allowed_cpus():
        folder = _ROOT / f"sys/devices/system/cpu/cpu{cpu}"
        node = "".join(path.name for path in folder.glob("node[0-9]*"))
        siblings = _read(folder / "topology/thread_siblings_list") or str(cpu)
        found.setdefault((node, siblings), []).append(cpu)
    return [found[key] for key in sorted(found, key=lambda key: key[0])]


def memory_bytes() -> int:
    """The machine's memory, or the tightest limit that a control group sets."""
    texts = [
        _read(group / file).strip()
        for group in _control_groups("memory")
        for file in ("memory.max", "memory.limit_in_bytes")
    ]
    return min([psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())])


def l2_bytes() -> int:
    """The size of a core's second-level cache."""
    size = _read(_ROOT / "sys/devices/system/cpu/cpu0/cache/index2/size").strip()
    return int(size[:-1]) * 1024 if size[:-1].isdigit() and size[-1] == "K" else _USUAL_L2_BYTES


def oom_kills() -> int:
    """How many processes the kernel has killed for want of memory: in our group, if it tells."""
    own = [group / "memory.events" for group in _control_groups("memory")][:1]
    for file in (*own, _ROOT / "proc/vmstat"):
        if count := re.search(r"^oom_kill (\d+)$", _read(file), re.MULTILINE):
            return int(count[1])
    return 0


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of our control group and those above it, of either version."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(name.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
