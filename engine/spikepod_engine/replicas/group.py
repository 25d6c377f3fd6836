"""The connections between a job's replicas: Gloo for messages and CPUs, NCCL for GPUs.

A group is an object of its own, so a program's own `init_process_group` is left alone.
"""

import os
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from spikepod.errors import SpikepodError
from spikepod_engine.replicas.rendezvous import Rendezvous, ReplicaLost, interfaces

# The store warns, in C++, of each address that has no host name.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")

_CONNECT = timedelta(seconds=30)
_GATHER_SECONDS = 300  # for the others to start


def listen(address: str, replicas: int) -> tuple[socket.socket, Rendezvous]:
    """The leader's socket. Without one, the store would listen on every interface."""
    try:
        listener = socket.create_server((address, 0), backlog=replicas)
    except OSError as error:
        raise SpikepodError(f"cannot listen for replicas on {address}: {error.strerror}") from None
    port, token = listener.getsockname()[1], secrets.token_hex(8)
    return listener, Rendezvous(address=address, port=port, replicas=replicas, token=token)


class Group:
    """One replica's end. A wait that outlasts `patience` seconds raises `ReplicaLost`."""

    def __init__(self, store: Any, rank: int, size: int, address: str) -> None:
        import torch
        from torch.distributed import ProcessGroupGloo

        self.rank, self.size, self.patience = rank, size, 30 * 24 * 3600.0
        self._store, self._address, self._tensor = store, address, torch.from_dlpack
        options = ProcessGroupGloo._Options()
        options._devices = [ProcessGroupGloo.create_device(hostname=address)]
        options._timeout, options._threads = _CONNECT, 1
        self._gloo = ProcessGroupGloo(store, rank, size, options)

    @classmethod
    def lead(cls, listener: socket.socket, at: Rendezvous, watch: Callable[[], None]) -> "Group":
        """Wait for the others, calling `watch` meanwhile. It may raise, to give up."""
        from torch.distributed import PrefixStore, TCPStore

        deadline = time.monotonic() + _GATHER_SECONDS
        options = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
        with _blaming("the replicas could not connect"):
            server = TCPStore(at.address, at.port, is_master=True, timeout=_CONNECT, **options)
            store = PrefixStore(at.token, server)
            for rank in range(1, at.replicas):
                while not store.check([f"arrived/{rank}"]):
                    watch()
                    if time.monotonic() > deadline:
                        raise ReplicaLost(f"replica {rank} did not come in {_GATHER_SECONDS} s")
                    time.sleep(0.01)
            store.set("complete", "")
            return cls(store, 0, at.replicas, at.address)

    @classmethod
    def join(cls, at: Rendezvous, rank: int, address: str) -> "Group":
        """Connect to the leader, and then to the others. This replica listens on `address`."""
        from torch.distributed import PrefixStore, TCPStore

        with _blaming(f"replica {rank} could not connect to {at.address}:{at.port}"):
            store = PrefixStore(at.token, TCPStore(at.address, at.port, timeout=_CONNECT))
            store.set(f"arrived/{rank}", "")
            store.wait(["complete"], timedelta(seconds=_GATHER_SECONDS))
            return cls(store, rank, at.replicas, address)

    def send(self, messages: Mapping[int, bytes]) -> None:
        """Each to the replica of that rank, all at once."""
        under_way = []
        for rank, message in messages.items():
            size, body = np.array([len(message)]), np.frombuffer(bytearray(message), np.uint8)
            with self._talking_to(rank):
                under_way += [
                    (rank, self._gloo.send([self._tensor(part)], rank, tag))
                    for tag, part in enumerate((size, body))
                ]
        for rank, work in under_way:
            with self._talking_to(rank):
                work.wait(self._timeout)

    def receive(self, rank: int) -> bytes:
        """That replica's next message."""
        with self._talking_to(rank):
            size = np.zeros(1, np.int64)
            self._gloo.recv([self._tensor(size)], rank, 0).wait(self._timeout)
            body = np.empty(size[0], np.uint8)
            self._gloo.recv([self._tensor(body)], rank, 1).wait(self._timeout)
        return body.tobytes()

    def sum(self, array: Any) -> None:
        """Replace each replica's array, NumPy's or CuPy's, by the sum of them all."""
        from torch.distributed import AllreduceOptions

        tensor, options = self._tensor(array), AllreduceOptions()
        options.timeout = self._timeout
        with _blaming("a replica was lost as the gradients were summed"):
            (self._nccl if tensor.is_cuda else self._gloo).allreduce([tensor], options).wait()

    def close(self) -> None:
        """The others notice at once."""
        for name in ("_nccl", "_gloo", "_store"):
            vars(self).pop(name, None)

    @cached_property
    def _nccl(self) -> Any:
        from torch import distributed

        if not distributed.is_nccl_available():
            raise SpikepodError("resources.replicas: on cuda, this needs a PyTorch built with NCCL")
        os.environ["NCCL_SOCKET_IFNAME"] = f"={interfaces()[self._address]}"
        store = distributed.PrefixStore("nccl", self._store)
        options = distributed.ProcessGroupNCCL.Options()
        options._timeout = self._timeout
        return distributed.ProcessGroupNCCL(store, self.rank, self.size, options)

    @property
    def _timeout(self) -> timedelta:
        return timedelta(seconds=self.patience)

    def _talking_to(self, rank: int) -> Any:
        return _blaming(f"replica {rank} was lost")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        timed_out = any(word in str(error).lower() for word in ("timed out", "timeout"))
        cause = "no answer came in time" if timed_out else "the connection failed"
        raise ReplicaLost(f"{what}: {cause}") from error
