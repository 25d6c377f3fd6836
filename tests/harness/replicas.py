"""Replicas as threads of the test, on real Gloo connections. They import PyTorch only once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from spikepod_engine.replicas import follower
from spikepod_engine.replicas.group import Group, listen
from spikepod_engine.replicas.launcher import Launcher
from spikepod_engine.replicas.leader import Leader
from spikepod_engine.replicas.rendezvous import LOOPBACK, ReplicaLost


class ThreadLauncher(Launcher):
    @contextmanager
    def launch(self, at, backend):
        with ThreadPoolExecutor(at.replicas) as pool:
            ends = [pool.submit(follower.follow, at, r, LOOPBACK) for r in range(1, at.replicas)]
            yield lambda: None
        for end in ends:
            end.result()


@contextmanager
def replicas_of(create, replicas, setup):
    """For any graph, also one that no spec describes. `backends` has each replica's."""
    setup = replace(setup, resources=setup.resources.model_copy(update={"replicas": replicas}))
    backends = [create(setup.of_replica()) for _ in range(replicas)]
    listener, at = listen(LOOPBACK, replicas)

    def serve(rank):
        with closing(Group.join(at, rank, LOOPBACK)) as group, suppress(ReplicaLost):
            follower.serve(backends[rank], group)

    with ThreadPoolExecutor(replicas) as pool:
        ends = [pool.submit(serve, rank) for rank in range(1, replicas)]
        with closing(Group.lead(listener, at, lambda: None)) as group:
            leader = Leader(setup, backends[0], group)
            leader.backends = backends
            yield leader
    for end in ends:
        end.result()
