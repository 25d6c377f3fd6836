"""Cuts this machine's cores and memory into equal shares, for workers side by side."""

import math
import os
from dataclasses import dataclass
from itertools import chain, pairwise

from spikepod.display import size_text
from spikepod.errors import InputError
from spikepod_engine.system import machine

LEAST_BYTES = 256 * 2**20  # a worker and the smallest job
AUTO_BYTES = 2 * 2**30  # `auto` leaves each share at least this


@dataclass(frozen=True)
class Share:
    """`cores` is less than the number of `cpus` if a control group limits CPU time."""

    cpus: list[int]
    cores: int
    memory_bytes: int

    def confine(self) -> None:
        """Keep this thread, and the threads and processes that it starts, to the share's cores."""
        if pin := getattr(os, "sched_setaffinity", None):
            pin(0, self.cpus)
        os.environ[machine.CORES_VARIABLE] = str(self.cores)


def count_shares(option: str, text: str, memory_bytes: int | None = None) -> int:
    """Read an option that is a number or `auto`, and refuse more than this machine can hold."""
    cores, present = _whole_cores(), machine.memory_bytes()
    memory = memory_bytes or present
    if text == "auto":
        count = max(1, min(cores, len(machine.physical_cores()), memory // AUTO_BYTES))
    elif not (text.isdecimal() and len(text) < 10 and (count := int(text))):
        raise InputError(f"{option} should be auto, or a whole number from 1")
    if count == 1:
        return 1
    if count > cores:
        limited = cores < len(machine.allowed_cpus())
        raise InputError(
            f"{option} {count}: each partition needs a core, and this process may use only "
            f"{cores}{' under its limit on CPU time' * limited}"
        )
    if memory > present:
        raise InputError(f"--memory is more than the {size_text(present)} that there is to split")
    if memory // count < LEAST_BYTES:
        raise InputError(
            f"{option} {count}: each partition needs {size_text(LEAST_BYTES)} of memory, and "
            f"there is only {size_text(memory)} for all"
        )
    return count


def split(count: int, memory_bytes: int | None = None) -> list[Share]:
    """No CPU is in two shares. Hyper-threads of one core stay together, if there are cores enough.

    Under a limit on CPU time, the shares still spread over all the allowed CPUs: were they the
    first few, so would be those of every other container.
    """
    units = machine.physical_cores()
    if count > len(units):
        units = [[cpu] for cpu in chain(*units)]
    groups = [list(chain(*units[part])) for part in _parts(len(units), count)]
    cores = [len(cpus) for cpus in groups]
    if (quota := _whole_cores()) < sum(cores):
        parts = _parts(quota, count)
        cores = [min(n, part.stop - part.start) for n, part in zip(cores, parts, strict=True)]
    memory = (memory_bytes or machine.memory_bytes()) // count
    return [Share(cpus, n, memory) for cpus, n in zip(groups, cores, strict=True)]


def _parts(total: int, count: int) -> list[slice]:
    edges = (math.ceil(total * part / count) for part in range(count + 1))
    return [slice(*pair) for pair in pairwise(edges)]


def _whole_cores() -> int:
    return max(1, math.floor(machine.cpu_time()))
