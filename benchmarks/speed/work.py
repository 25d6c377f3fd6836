"""What a step would ask of more threads than the machine has.

A traced pool cuts the work as it would for those threads, then does the tasks one by one and times
each. The prediction gives each task, in its order, to the thread that is free first.
"""

import heapq
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.speed.jobs import Job, open_job
from benchmarks.speed.runners import ROUNDS
from spikepod_engine.backends import Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.bench.workload import LEARNING_RATE
from spikepod_engine.data.batch import Batch

THREADS = (2, 16, 64)
_STEPS_A_ROUND = 6


class Step(NamedTuple):
    """Bytes, and the seconds outside any task and of each phase's tasks."""

    read: int
    merged: int
    serial: float
    phases: list[list[float]]

    @property
    def seconds(self) -> float:
        return self.serial + sum(map(sum, self.phases))

    def gain(self, threads: int) -> float:
        total = self.serial
        for tasks in self.phases:
            free_at = [0.0] * threads
            for seconds in tasks:
                heapq.heapreplace(free_at, free_at[0] + seconds)
            total += max(free_at)
        return self.seconds / total


def count(job: Job) -> Iterator[dict[str, Any]]:
    """A row for each count of threads."""
    opened = [open_job(job, threads=threads, traced=True) for threads in THREADS]
    training = Training(job.spec.sparsity.grad_threshold)
    rounds = [[_usual_step(*each, training) for each in opened] for _ in range(ROUNDS)]
    for threads, steps in zip(THREADS, zip(*rounds, strict=True), strict=True):
        yield {
            "threads": threads,
            "read": steps[-1].read,
            "merged": steps[-1].merged,
            "serial": median(step.serial / step.seconds for step in steps),
            "longest": median(max(map(max, step.phases)) / step.seconds for step in steps),
            "gain": [round(step.gain(threads), 2) for step in steps],
        }


def _usual_step(backend: CpuBackend, build: Callable[[], Batch], training: Training) -> Step:
    """With each task's median over some steps, as an interrupt can make any the longest."""
    batch, serial, phases = build(), [], []
    for _ in range(_STEPS_A_ROUND):
        backend.take_trace()
        backend.during_next_step(build)
        started = time.perf_counter()
        backend.step(batch, training, LEARNING_RATE)
        seconds, trace = time.perf_counter() - started, backend.take_trace()
        phases.append([chores + tasks for chores, tasks in trace.phases])
        serial.append(seconds - sum(map(sum, phases[-1])))
    # The first step of all has more phases, in which memory is first touched.
    usual = [np.median(tasks, axis=0).tolist() for tasks in zip(*phases[1:], strict=True)]
    return Step(trace.read, trace.merged, median(serial[1:]), usual)
