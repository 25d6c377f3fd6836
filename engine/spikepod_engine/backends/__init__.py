"""Finds a back end by name, and answers the service's questions about it."""

import math
from importlib import import_module

from pydantic import BaseModel

from spikepod.errors import SpikepodError
from spikepod.spec import JobSpec
from spikepod_engine.backends.auto import gpu_is_sound
from spikepod_engine.backends.base import Backend, DeviceError, DeviceFacts, Outputs, Setup
from spikepod_engine.model.network import Network

__all__ = [
    "Backend",
    "DeviceError",
    "Outputs",
    "Plan",
    "Setup",
    "backend_class",
    "check_spec",
    "partition_environment",
    "plan",
    "plan_setup",
    "probe",
    "resolve",
]

_CLASSES = {
    "cpu": ("cpu", "CpuBackend"),
    "cuda": ("cuda", "CudaBackend"),
    "reference": ("reference", "ReferenceBackend"),
    "ipu": ("ipu", "IpuBackend"),
    "ipu-sim": ("ipu", "SimulatedIpuBackend"),
}
# The interpreter and its libraries, and the trainer's own copies of the weights.
_PROCESS_BYTES = 100 * 2**20
_TRAINER_BYTES_PER_PARAMETER = 32


class Plan(BaseModel):
    """What a job needs. `memory_bytes` is an estimate of the host's share."""

    backend: str
    parameters: int
    memory_bytes: int
    device: DeviceFacts


def resolve(name: str) -> str:
    """The back end that a spec's choice means on this machine. `auto` may try out a GPU."""
    if name != "auto":
        return name
    return "cuda" if gpu_is_sound() else "cpu"


def backend_class(name: str) -> type[Backend]:
    """Import the back end of that name."""
    module, attribute = _CLASSES[resolve(name)]
    found: type[Backend] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found


def plan_setup(setup: Setup) -> Plan:
    """Plan a job whose sizes are known. Raises `SpecError` if its back end cannot run it.

    This touches no device, so `auto` is planned as `cpu`.
    """
    name = "cpu" if setup.resources.backend == "auto" else setup.resources.backend
    backend = backend_class(name)
    parameters = setup.network.parameters
    trainer_bytes = _PROCESS_BYTES + _TRAINER_BYTES_PER_PARAMETER * parameters
    return Plan(
        backend=name,
        parameters=parameters,
        device=backend.plan(setup),
        memory_bytes=trainer_bytes + backend.host_memory(setup),
    )


def plan(spec: JobSpec) -> Plan:
    """Plan from the spec alone. Sizes that only the data can tell are taken at their smallest."""
    inputs = math.ceil((spec.data.channels or 1) / spec.data.pool**2)
    network = Network.from_spec(spec, inputs=inputs, classes=2)
    return plan_setup(Setup(network, spec.train, spec.resources, busiest_step=1))


def check_spec(spec: JobSpec) -> None:
    """Raise `SpecError` if the spec's back end cannot run it, whatever the data."""
    plan(spec)


def probe(backend: str, partition: str | None, devices: int | None) -> int:
    """The number of devices in a partition, once it has computed a small case correctly."""
    from spikepod_engine.backends import conformance

    chosen = backend_class(backend)
    count = chosen.count_devices(partition, devices)
    if fault := conformance.find_fault(chosen, conformance.start_up_case(partition)):
        raise SpikepodError(f"the {backend} back end disagrees with the reference: {fault}")
    return count


def partition_environment(backend: str, partition: str | None) -> dict[str, str]:
    """What a child process needs in its environment to use that partition."""
    return backend_class(backend).environment(partition)
