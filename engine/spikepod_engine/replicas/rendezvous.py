"""Where replicas listen, and how they find their leader."""

import socket
from importlib.util import find_spec

import psutil
from pydantic import BaseModel

from spikepod.errors import InputError, SpikepodError

LOOPBACK = "127.0.0.1"


class ReplicaLost(SpikepodError):
    """Another replica has gone, has fallen silent or cannot be reached. The job is not at fault."""


class Rendezvous(BaseModel):
    """What a replica needs to join the others."""

    address: str
    port: int
    replicas: int
    token: str  # tells this group from a later one on the same port. It authenticates nobody


def is_installed() -> bool:
    """Whether this installation can be a replica."""
    return find_spec("torch") is not None


def require(key: str = "resources.replicas") -> None:
    """Refuse before any data is read."""
    if not is_installed():
        raise InputError(f"{key}: needs torch.distributed; install spikepod[replicas]")


def interfaces() -> dict[str, str]:
    """This machine's IPv4 addresses, each with the name of its interface."""
    return {
        each.address: name
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET
    }


def own_address(wanted: str) -> str | None:
    """The address that an address or an interface's name stands for, if this machine has it."""
    return next((ip for ip, name in interfaces().items() if wanted in (ip, name)), None)
