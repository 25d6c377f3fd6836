"""Who starts the other replicas: this process, or in the service, their workers."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from spikepod.display import size_text
from spikepod.errors import InputError
from spikepod_engine.backends import Backend, Setup, plan_setup
from spikepod_engine.replicas.rendezvous import LOOPBACK, Rendezvous, ReplicaLost
from spikepod_engine.system import machine, shares

Watch = Callable[[], None]


class Launcher(ABC):
    """`address` is where the leader listens."""

    address = LOOPBACK

    def fit(self, setup: Setup) -> Setup:
        """The job as the replicas' machines can run it."""
        return setup

    @abstractmethod
    def launch(self, at: Rendezvous, backend: type[Backend]) -> AbstractContextManager[Watch]:
        """Have the others join. The result is called until they have, and raises if one cannot."""


class LocalLauncher(Launcher):
    """Child processes, which divide this machine's cores or take a GPU each."""

    def __init__(self) -> None:
        self._cpus: list[list[int]] = []  # of each replica, unless they have to share some

    def fit(self, setup: Setup) -> Setup:
        resources, plan = setup.resources, plan_setup(setup)
        needed, present = resources.replicas * plan.least_bytes, machine.memory_bytes()
        if needed > present:
            raise InputError(
                f"resources.replicas: {resources.replicas} need about {size_text(needed)} of "
                f"memory, and this machine has {size_text(present)}"
            )
        threads = resources.threads or max(1, machine.cores() // resources.replicas)
        if hasattr(os, "sched_setaffinity") and resources.replicas * threads <= machine.cores():
            cpus = [share.cpus for share in shares.split(resources.replicas)]
            self._cpus = cpus if min(map(len, cpus)) >= threads else []
        return replace(setup, resources=resources.model_copy(update={"threads": threads}))

    @contextmanager
    def launch(self, at: Rendezvous, backend: type[Backend]) -> Iterator[Watch]:
        children: dict[int, subprocess.Popen[bytes]] = {}

        def watch() -> None:
            for rank, child in children.items():
                if child.poll() is not None:
                    raise ReplicaLost(f"replica {rank} ended before it had joined")

        command = [sys.executable, "-P", "-m", f"{__package__}.follower", at.model_dump_json()]
        with ExitStack() as stack:
            if self._cpus:
                stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            for rank in range(1, at.replicas):
                self._confine(rank)
                child = subprocess.Popen(
                    [*command, str(rank)],
                    stdin=subprocess.DEVNULL,
                    env={**os.environ, **backend.environment(str(rank))},
                    process_group=0,  # Ctrl-C is for the leader
                )
                children[rank] = stack.enter_context(child)
                stack.callback(child.kill)
            self._confine(0)
            yield watch

    def _confine(self, rank: int) -> None:
        """This thread, and the threads and processes that it starts next."""
        if self._cpus:
            os.sched_setaffinity(0, self._cpus[rank])
