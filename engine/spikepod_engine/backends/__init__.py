"""Finds a back end by name, and answers the service's questions about it."""

from dataclasses import replace
from importlib import import_module
from itertools import pairwise

from pydantic import BaseModel

from spikepod.errors import SpecError, SpikepodError
from spikepod.spec import JobSpec
from spikepod_engine.backends.auto import gpu_is_sound
from spikepod_engine.backends.base import (
    Backend,
    DeviceError,
    DeviceFacts,
    Outputs,
    State,
    Training,
)
from spikepod_engine.backends.setup import Setup
from spikepod_engine.model import shapes
from spikepod_engine.model.graph import Graph
from spikepod_engine.model.network import Network

__all__ = [
    "NAMES",
    "Backend",
    "DeviceError",
    "Outputs",
    "Plan",
    "Setup",
    "State",
    "Training",
    "backend_class",
    "can_run",
    "layer_memory",
    "least_setup",
    "partition_environment",
    "plan",
    "plan_setup",
    "probe",
    "resolve",
]

_CLASSES = {
    "cpu": ("cpu", "CpuBackend"),
    "cuda": ("cuda", "CudaBackend"),
    "ipu": ("ipu", "IpuBackend"),
    "ipu-sim": ("ipu", "SimulatedIpuBackend"),
    "reference": ("reference", "ReferenceBackend"),
}
NAMES = tuple(_CLASSES)
# The interpreter and its libraries; the trainer's copies of the weights, as it saves a checkpoint;
# and a batch's rows and entries, as they are cut out and as a back end reads them.
_PROCESS_BYTES = 100 * 2**20
_PARAMETER_BYTES, _ROW_BYTES, _ENTRY_BYTES = 32, 16, 12
_SENDER_BYTES = 16  # a list's senders are copied with its weights, but have no moments
_TORCH_BYTES = 200 * 2**20
_MESSAGE_BYTES = 28  # for a parameter: the flat gradient, and two copies of it with its moments


class Plan(BaseModel):
    """What a job needs, or each of its replicas. `memory_bytes` estimates the host's peak.

    It includes `mapped_bytes` of data, which the system reads again from disk if memory is short.
    """

    backend: str
    parameters: int
    memory_bytes: int
    mapped_bytes: int
    device: DeviceFacts

    @property
    def least_bytes(self) -> int:
        """The memory without which the job cannot run."""
        return self.memory_bytes - self.mapped_bytes


def backend_class(name: str) -> type[Backend]:
    """Import the back end of that name."""
    module, attribute = _CLASSES[name]
    found: type[Backend] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found


def can_run(name: str, setup: Setup) -> bool:
    """Whether that back end supports the job, and has room for it as far as a plan can tell."""
    try:
        plan_setup(replace(setup, resources=setup.resources.model_copy(update={"backend": name})))
    except SpecError:
        return False
    return True


def resolve(setup: Setup) -> type[Backend]:
    """The job's back end on this machine. `auto` takes a sound GPU if `cuda` can run the job."""
    name = setup.resources.backend
    if name == "auto":
        alone = setup.resources.replicas == 1
        name = "cuda" if alone and gpu_is_sound() and can_run("cuda", setup) else "cpu"
    return backend_class(name)


def plan_setup(setup: Setup) -> Plan:
    """Plan a job whose sizes are known. Raises `SpecError` if its back end cannot run it.

    This touches no device, so `auto` is planned as `cpu`.
    """
    backend = backend_class("cpu" if setup.resources.backend == "auto" else setup.resources.backend)
    backend.check(setup)
    device, parameters = backend.plan(setup.of_replica()), setup.graph.parameters
    rows = setup.train.batch_size * setup.steps
    trainer_bytes = _PROCESS_BYTES + _copies_bytes(setup.graph)
    trainer_bytes += int(rows * (_ROW_BYTES + _ENTRY_BYTES * setup.usual_step))
    if setup.resources.replicas > 1:
        trainer_bytes += _TORCH_BYTES + _MESSAGE_BYTES * parameters
    return Plan(
        backend=backend.name,
        parameters=parameters,
        device=device,
        memory_bytes=trainer_bytes + backend.host_memory(setup.of_replica()) + setup.mapped_bytes,
        mapped_bytes=setup.mapped_bytes,
    )


def _copies_bytes(graph: Graph) -> int:
    senders = sum(param.size for param in graph.params.values() if param.role == "senders")
    return _PARAMETER_BYTES * graph.parameters + _SENDER_BYTES * senders


def layer_memory(name: str, setup: Setup) -> list[int]:
    """The bytes that each layer adds to a plan on that back end, the readout last."""
    backend, graph = backend_class(name), setup.graph
    parts = [*map(graph.up_to, range(len(graph.hidden))), graph]
    sums = [backend.part_memory(setup.of_replica(), x) + _copies_bytes(x) for x in parts]
    return [max(0, more - less) for less, more in pairwise([0, *sums])]


def least_setup(spec: JobSpec) -> Setup:
    """From the spec alone. Sizes that only the data can tell are taken at their smallest."""
    network = Network.from_spec(spec, inputs=shapes.least_input(spec), classes=2)
    return Setup.for_job(spec, network, busiest_step=1, usual_step=0)


def plan(spec: JobSpec) -> Plan:
    """Plan `least_setup`. Raises `SpecError` if its back end cannot run it, whatever the data."""
    return plan_setup(least_setup(spec))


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
