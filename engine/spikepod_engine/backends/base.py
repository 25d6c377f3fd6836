"""What the trainer asks of a back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import Problem, SpecError, SpikepodError
from spikepod.spec import Resources, Train
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network, Tensors

DeviceFacts = dict[str, int | float | str]


class DeviceError(SpikepodError):
    """The device failed, not the job. Unless `recoverable`, its partition is unfit for use."""

    def __init__(self, message: str, *, recoverable: bool) -> None:
        super().__init__(message)
        self.recoverable = recoverable


@dataclass(frozen=True)
class Setup:
    """What stays fixed while a back end lives."""

    network: Network
    train: Train = field(default_factory=Train)
    resources: Resources = field(default_factory=Resources)
    busiest_step: int | None = None  # the most entries in any input row; None if unknown


@dataclass(frozen=True)
class Outputs:
    """One batch's results. Counts are per hidden layer, summed over samples and steps."""

    logits: NDArray[np.float32]  # (samples, classes)
    fired: list[int]
    dropped: list[int]  # spikes that found no slot
    listed: list[int]  # meaningful after `step` only
    gradient_norm: float | None = None  # before clipping; after `step`, if the device tells
    raster: list[NDArray[np.bool_]] | None = None  # per layer, (samples, steps, size)


class Backend(ABC):
    """Keeps the weights and the optimiser's state on a device, and computes with them.

    A batch has at most `train.batch_size` samples. Call `load` first.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def load(self, weights: Tensors, moments: Tensors) -> None:
        """Set every weight, and the optimiser's state; with no `moments` that starts afresh."""

    @abstractmethod
    def step(self, batch: Batch, *, lr: float, grad_threshold: float | None, seed: int) -> Outputs:
        """Forward, backward and update. `seed` is 32 bits, for dropout."""

    @abstractmethod
    def forward(self, batch: Batch, *, raster: bool = False) -> Outputs:
        """Run with no dropout, and keep no history."""

    @abstractmethod
    def weights(self) -> Tensors:
        """A copy of every tensor of the network."""

    @abstractmethod
    def moments(self) -> Tensors:
        """A copy of Adam's state: `m.<name>` and `v.<name>` of each trained tensor, and `step`.

        `step` has the shape (2,): see `pack_step`. For `sgd` the result is empty.
        """

    def expect_activity(self, firing_rate: list[float], listed_rate: list[float]) -> None:  # noqa: B027
        """Each hidden layer's rates in the last epoch, for choosing between ways to compute.

        Checkpoints hold them, so a resumed run makes the same choices and rounds the same way.
        """

    def facts(self) -> DeviceFacts:
        """What the run's summary says about the device."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Give the device back."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def plan(cls, setup: Setup) -> DeviceFacts:
        """How the job would lie on the device. Raises `SpecError` if it cannot run there."""
        if setup.resources.devices != 1:
            raise SpecError(Problem("resources.devices", "only IPU jobs can use several devices"))
        return {}

    @classmethod
    @abstractmethod
    def host_memory(cls, setup: Setup) -> int:
        """About how many bytes of the host's memory the back end takes in training."""

    @classmethod  # noqa: B027
    def require_device(cls) -> None:
        """Raise `InputError` if this machine lacks the hardware, before a run reads its data."""

    @classmethod
    def count_devices(cls, partition: str | None, wanted: int | None) -> int:
        """The size of a partition. Raises `SpikepodError` if it cannot be used."""
        return 1

    @classmethod
    def environment(cls, partition: str | None) -> dict[str, str]:
        """The variables that bind a process to a partition."""
        return {}


def pack_step(updates: int) -> NDArray[np.float32]:
    """Adam's count of updates as two floats, since one is exact only up to 2²⁴."""
    return np.array(divmod(updates, 2**24), np.float32)


def unpack_step(moments: Tensors) -> int:
    """The count that `pack_step` stored, or 0 for a fresh optimiser."""
    return int(moments["step"][0]) * 2**24 + int(moments["step"][1]) if moments else 0
