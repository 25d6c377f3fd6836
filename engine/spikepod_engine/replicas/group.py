"""The connections between a job's replicas: Gloo for messages and CPUs, NCCL for GPUs.

A group is an object of its own, so a program's own `init_process_group` is left alone.
"""

import os
import secrets
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import SpikepodError
from spikepod_engine.replicas.rendezvous import Rendezvous, ReplicaLost, interfaces

# The store warns, in C++, of each address that has no host name.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")

_CONNECT = timedelta(seconds=30)
_GATHER_SECONDS = 300  # for the others to start
_LENGTH = struct.Struct("<q")
_LEAST_FRAME, _MOST_FRAME = 2**12, 2**20


def listen(address: str, replicas: int) -> tuple[socket.socket, Rendezvous]:
    """The leader's socket. Without one, the store would listen on every interface."""
    try:
        listener = socket.create_server((address, 0), backlog=replicas)
    except OSError as error:
        raise SpikepodError(f"cannot listen for replicas on {address}: {error.strerror}") from None
    port, token = listener.getsockname()[1], secrets.token_hex(8)
    return listener, Rendezvous(address=address, port=port, replicas=replicas, token=token)


class Group:
    """One replica's end. A wait that outlasts `patience` raises `ReplicaLost`."""

    def __init__(self, store: Any, rank: int, size: int, address: str) -> None:
        import torch
        from torch.distributed import AllreduceOptions, ProcessGroupGloo

        self.rank, self.size, self.patience = rank, size, timedelta(days=30)
        self._store, self._address, self._summing = store, address, AllreduceOptions()
        self._tensor, self._device_tensor = torch.from_numpy, torch.from_dlpack
        options = ProcessGroupGloo._Options()
        options._timeout, options._threads = _CONNECT, 1
        with _starting_patient_threads():
            options._devices = [ProcessGroupGloo.create_device(hostname=address)]
            self._gloo = ProcessGroupGloo(store, rank, size, options)
        self._frame_bytes: dict[tuple[int, int], int] = {}  # by sender and receiver
        self._awaited: dict[int, tuple[NDArray[np.uint8], Any]] = {}
        self._under_way: dict[int, list[Any]] = {}  # a send that is dropped is called off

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
        """Start each on its way to that rank. Its answer must be received before the next."""
        for rank, message in messages.items():
            size = self._frame_bytes.get((self.rank, rank), _LEAST_FRAME)
            self._frame_bytes[self.rank, rank] = _frame_after(len(message))
            whole = np.zeros(max(size, _LENGTH.size + len(message)), np.uint8)
            _LENGTH.pack_into(whole.data, 0, len(message))
            whole.data[_LENGTH.size : _LENGTH.size + len(message)] = message
            with self._talking_to(rank):
                self._under_way[rank] = [
                    self._gloo.send([self._tensor(part)], rank, tag)
                    for tag, part in enumerate((whole[:size], whole[size:]))
                    if part.size
                ]
                self._awaited[rank] = self._await_frame(rank)

    def flush(self) -> None:
        """Wait until the messages have left. Call it only with a short `patience`.

        If the other end hangs up meanwhile, Gloo fails a receive at once, but never such a wait.
        """
        for rank, works in self._under_way.items():
            with self._talking_to(rank):
                while works:
                    works.pop().wait(self.patience)

    def receive(self, rank: int) -> bytes:
        """That replica's next message."""
        with self._talking_to(rank):
            awaited = self._awaited
            frame, work = awaited.pop(rank) if rank in awaited else self._await_frame(rank)
            work.wait(self.patience)
            (length,), start = _LENGTH.unpack_from(frame.data), frame[_LENGTH.size :]
            rest = np.empty(max(0, length - start.size), np.uint8)
            if rest.size:
                self._gloo.recv([self._tensor(rest)], rank, 1).wait(self.patience)
        self._frame_bytes[rank, self.rank] = _frame_after(length)
        return b"".join((start[:length].data, rest.data))

    def _await_frame(self, rank: int) -> tuple[NDArray[np.uint8], Any]:
        frame = np.empty(self._frame_bytes.get((rank, self.rank), _LEAST_FRAME), np.uint8)
        return frame, self._gloo.recv([self._tensor(frame)], rank, 0)

    def sum(self, array: Any, meanwhile: Callable[[], None] | None = None) -> None:
        """Replace each replica's array, NumPy's or CuPy's, by the sum of them all."""
        tensor = (self._tensor if isinstance(array, np.ndarray) else self._device_tensor)(array)
        self._summing.timeout = self.patience
        with _blaming("a replica was lost"):
            work = (self._nccl if tensor.is_cuda else self._gloo).allreduce([tensor], self._summing)
        if meanwhile:
            meanwhile()
        with _blaming("a replica was lost"):
            work.wait()

    def close(self) -> None:
        """The others notice at once."""
        for name in ("_under_way", "_awaited", "_nccl", "_gloo", "_store"):
            vars(self).pop(name, None)

    @cached_property
    def _nccl(self) -> Any:
        from torch import distributed

        if not distributed.is_nccl_available():
            raise SpikepodError("resources.replicas: on cuda, this needs a PyTorch built with NCCL")
        os.environ["NCCL_SOCKET_IFNAME"] = f"={interfaces()[self._address]}"
        store = distributed.PrefixStore("nccl", self._store)
        options = distributed.ProcessGroupNCCL.Options()
        options._timeout = self.patience
        return distributed.ProcessGroupNCCL(store, self.rank, self.size, options)

    def _talking_to(self, rank: int) -> Any:
        return _blaming(f"replica {rank} was lost")


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """Turn Gloo's errors into `ReplicaLost`."""
    try:
        yield
    except RuntimeError as error:
        timed_out = any(word in str(error).lower() for word in ("timed out", "timeout"))
        cause = "no answer came in time" if timed_out else "the connection failed"
        raise ReplicaLost(f"{what}: {cause}") from error


def _frame_after(length: int) -> int:
    """Gloo must know a message's size. Both ends expect about the last one's, and any more follows.

    So the usual message needs no round trip.
    """
    return min(max(length + length // 8, _LEAST_FRAME), _MOST_FRAME)


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Gloo's socket thread spins on a lock, for a whole time slice if it has ousted the holder.

    Threads inherit their maker's policy, and those of this one oust nobody when they wake.
    """
    batch = getattr(os, "SCHED_BATCH", None)
    with ExitStack() as stack:
        with suppress(OSError):
            if batch is not None and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, batch, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
