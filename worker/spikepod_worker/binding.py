"""Binds this process to a partition: locks it, checks its device, and publishes its size."""

import fcntl
import logging
import re
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from spikepod.errors import Conflict, InputError, SpikepodError
from spikepod.records import NAME_PATTERN, NAME_RULE
from spikepod.retrying import retries
from spikepod_engine.replicas import rendezvous
from spikepod_engine.system import machine
from spikepod_store.isolation import ChildDied, call_in_child
from spikepod_store.outages import at_start_up, when_there_is_room
from spikepod_store.queue import partitions
from spikepod_store.queue.partitions import Offer, Session
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from spikepod_store.upkeep import surviving
from spikepod_worker import probing

log = logging.getLogger("spikepod.worker")
_PROBE_SECONDS = 1800  # an IPU compiles its graph first
_ORPHAN_SECONDS = 3  # for a dead worker's training process to go
_MAX_UNNAMED = 256


@dataclass(frozen=True)
class Request:
    """The options of `spikepod worker`."""

    backend: str = "auto"
    partition: str | None = None
    device: int | None = None
    devices: int | None = None
    memory_bytes: int | None = None
    share: int | None = None  # which one of a split machine's, counting from 1

    def __post_init__(self) -> None:
        if self.partition is not None and not re.fullmatch(NAME_PATTERN, self.partition):
            raise InputError(f"--partition should be {NAME_RULE}")
        if self.device is not None and self.backend not in ("auto", "cuda"):
            raise InputError("--device picks a GPU, and goes with --backend cuda")
        if self.devices is not None and not self.backend.startswith("ipu"):
            raise InputError("--devices counts IPUs, and goes with --backend ipu or ipu-sim")
        if self.share and (self.backend in ("cuda", "ipu") or self.device is not None):
            raise InputError(
                "--split shares out cores: start one worker for each GPU or IPU partition"
            )
        if (
            self.share
            and self.partition
            and not re.fullmatch(NAME_PATTERN, self.numbered(self.partition))
        ):
            raise InputError("--partition is too long to have a number added")

    def numbered(self, stem: str) -> str:
        """The name of its share. The first has no number, like the first unnamed worker."""
        return f"{stem}-{self.share}" if self.share and self.share > 1 else stem


@dataclass(frozen=True)
class Binding:
    """A partition that this process holds."""

    session: Session
    environment: dict[str, str]  # binds a child to the device
    scratch: Path
    lock: int  # a descriptor. The training process shares it, so the lock lasts as long as either
    heartbeat: Path  # a container's health check reads this file's age


@contextmanager
def bound(store: Store, request: Request) -> Iterator[Binding]:
    """Hold a partition. An unnamed CPU worker takes the first free of host, host-2, and so on."""
    host, address = socket.gethostname(), _replica_address(store.settings)
    network = address and partitions.network_of(address, host)
    examine = cache(lambda backend: _examine(store, request, backend))
    may_take_gpu = request.backend == "auto" and request.share in (None, 1)
    gpu = may_take_gpu and request.device is None and _gpu_works(examine)
    refusal = Conflict("there is no free name for this worker: give one with --partition")
    for name, backends, exact in _candidates(request, host, gpu):
        folder = store.settings.home / "partitions" / name
        when_there_is_room(partial(folder.mkdir, parents=True, exist_ok=True))
        scratch, heartbeat = folder / "scratch", folder / "heartbeat"
        with (folder / "lock").open("a") as lock:
            try:
                _take_lock(lock.fileno(), name, _ORPHAN_SECONDS if exact else 0)
                heartbeat.unlink(missing_ok=True)  # an earlier worker's
                device = examine(backends[0])
                memory = request.memory_bytes or machine.memory_bytes()
                offer = Offer(
                    name, backends, device["devices"], machine.cores(), memory, address, network
                )
                session = Session(offer, uuid.uuid4().hex)
                register = partial(partitions.register, store, session, host)
                store.db.make_room()  # so that it can show as faulty
                when_there_is_room(partial(at_start_up, register))
            except Conflict as error:
                refusal = error
                continue
            try:
                yield Binding(session, device["environment"], scratch, lock.fileno(), heartbeat)
            finally:
                with surviving("signing off"):
                    partitions.sign_off(store, session)
            return
    raise refusal


def _replica_address(settings: Settings) -> str | None:
    """None if this worker cannot be a replica."""
    wanted = settings.replica_address
    if wanted is None:
        return rendezvous.LOOPBACK if rendezvous.is_installed() else None
    if (address := rendezvous.own_address(wanted)) is None:
        known = ", ".join(f"{ip} ({name})" for ip, name in rendezvous.interfaces().items())
        raise InputError(
            "SPIKEPOD_REPLICA_ADDRESS should be an IPv4 address or interface of this machine: "
            + known
        )
    rendezvous.require("SPIKEPOD_REPLICA_ADDRESS")
    return address


def _gpu_works(examine: Callable[[str], object]) -> bool:
    if find_spec("cupy") is None:
        return False
    try:
        examine("cuda")
    except SpikepodError as error:
        log.warning("leaving the GPU out: %s", error)
        return False
    return True


def _candidates(request: Request, host: str, gpu: bool) -> Iterator[tuple[str, list[str], bool]]:
    """Names to try, each with its back ends and whether it is the only choice."""
    stem = re.sub(r"[^A-Za-z0-9-]+", "", host.partition(".")[0]).strip("-")[:60] or "worker"
    backend = request.backend
    if backend == "auto" and request.device is not None:
        backend = "cuda"
    if backend == "cuda":
        yield request.partition or f"{stem}-gpu{request.device or 0}", ["cuda"], True
        return
    if backend == "ipu":
        yield request.partition or f"{stem}-ipu", ["ipu"], True
        return
    if gpu:
        yield request.partition or f"{stem}-gpu0", ["cuda", "cpu", "reference"], False
    backends = ["cpu", "reference"] if backend in ("auto", "cpu") else [backend]
    stem += "" if backends[0] == "cpu" else f"-{backend}"
    if request.partition or request.share:
        yield request.numbered(request.partition or stem), backends, True
        return
    for number in range(1, _MAX_UNNAMED):
        yield f"{stem}-{number}" if number > 1 else stem, backends, False


def _take_lock(descriptor: int, name: str, seconds: float) -> None:
    try:
        retries(seconds, on=BlockingIOError)(fcntl.flock, descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Conflict(f"the partition '{name}' already has a worker here") from None


def _examine(store: Store, request: Request, backend: str) -> dict[str, Any]:
    partition = str(request.device or 0) if backend == "cuda" else request.partition
    arguments = (backend, partition, request.devices)
    try:
        return dict(
            call_in_child(
                probing.examine, *arguments, home=store.settings.home, seconds=_PROBE_SECONDS
            )
        )
    except ChildDied as error:
        raise SpikepodError(f"the check of the {backend} back end {error}") from None
