"""What the trainer asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import Problem, SpecError, SpikepodError
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Graph, Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.train.objectives import Goal

DeviceFacts = dict[str, int | float | str]

# Where some samples stand between two steps. For each population, `<name>.state` holds its
# neurons' variables, (samples, states, size), membrane first. For a hidden one, `<name>.sent` is 1
# for each spike of the last step that found a slot, (samples, size). For a connection with
# delays, `Connection.line` holds what it heard in its last steps, (samples, longest, senders).
State = Tensors


class DeviceError(SpikepodError):
    """The device failed, not the job. Unless `recoverable`, its partition is unfit for use."""

    def __init__(self, message: str, *, recoverable: bool) -> None:
        super().__init__(message)
        self.recoverable = recoverable


class BlownUp(SpikepodError):
    """The state of a neuron from equations has become infinite or NaN."""

    def __init__(self, layer: int, step: int) -> None:
        super().__init__(
            f"the neurons of model.layers.{layer} blew up: by step {step} of a sample, their state "
            "is no longer finite. Bound it with min and max, reset it at a spike, or keep the "
            "arguments of log, sqrt and / in range. `spikepod neuron` draws a neuron's response"
        )


@dataclass(frozen=True)
class Share:
    """Where some samples lie in a batch that replicas share. Dropout and means follow the whole."""

    first: int
    samples: int  # of the whole batch
    targets: int  # that count, in the whole batch


@dataclass(frozen=True)
class Training:
    """Makes a forward pass one that drops spikes out, and keeps what `backward` needs."""

    grad_threshold: float | None
    seed: int = 0  # 32 bits, for dropout
    share: Share | None = None  # for `differentiate` only


@dataclass(frozen=True)
class Outputs:
    """One batch's results. Counts are per hidden layer, summed over samples and their steps."""

    values: Array  # of the shape `Output.shape`; 0 at steps past a sample's length
    fired: list[int]
    dropped: list[int]  # spikes that found no slot
    listed: list[int]  # meaningful in training only
    raster: list[NDArray[np.bool_]] | None = None  # per layer, (samples, steps, size)
    state: State | None = None  # after each sample's last step, if the pass began from one
    loss: float | None = None  # after `step`: the sum over the targets that count
    gradient_norm: float | None = None  # after `step`, if the device tells: before clipping
    membranes: list[NDArray[np.float32]] | None = None  # as `raster`, before the reset; `cpu` only


class Backend(ABC):
    """Keeps the weights and the optimiser's state on a device, and computes with them.

    A batch has at most `train.batch_size` samples. Call `load` first.
    """

    name: ClassVar[str]
    supports: ClassVar[frozenset[str]]  # the names of features; it refuses any other
    splits_step: ClassVar[bool] = True  # if not, it trains only through its own `step`

    def __init__(self, setup: Setup) -> None:
        self.check(setup)
        self.setup = setup

    @abstractmethod
    def load(self, weights: Tensors, moments: Tensors) -> None:
        """Set every weight, and the optimiser's state; with no `moments` that starts afresh."""

    @abstractmethod
    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        """Run from rest, or from `state`. A raster is for passes that do not train."""

    @abstractmethod
    def backward(self, dvalues: Array) -> None:
        """Find the gradient for the last pass, which trained, from ∂L/∂`values`.

        The rate penalty is added here. A state that the pass began from is taken as a constant.
        """

    @abstractmethod
    def gradient(self) -> Tensors:
        """A copy of what `backward` found for each trained tensor, before `update` uses it up."""

    @abstractmethod
    def update(self, lr: float) -> float:
        """Clip the gradient and step against it. Returns its norm before clipping."""

    def step(self, batch: Batch, training: Training, lr: float) -> Outputs:
        """Forward, objective, backward and update. A device may fuse them."""
        outputs = self.differentiate(batch, training)
        return replace(outputs, gradient_norm=self.update(lr))

    def steps_at_once(self) -> int:
        """How many it would like `steps` to be given."""
        return 1

    def steps(self, work: Sequence[tuple[Batch, Training, float]]) -> list[Outputs]:
        """Each `step` in turn."""
        return [self.step(*arguments) for arguments in work]

    def during_next_step(self, errand: Callable[[], None]) -> None:  # noqa: B027
        """Offer the caller's thread something to do while the device is busy. It may be left."""

    def differentiate(self, batch: Batch, training: Training) -> Outputs:
        """A step but for its update. The gradients of a batch's shares add up to the batch's."""
        outputs = self.forward(batch, training)
        loss, dvalues = self.setup.objective.loss(outputs.values, self._goal(batch, training))
        self.backward(dvalues)
        return replace(outputs, loss=loss)

    def _goal(self, batch: Batch, training: Training) -> Goal:
        goal = self.setup.objective.goal(batch)
        return replace(goal, count=training.share.targets) if training.share else goal

    def change_gradient(self, change: Callable[[Any], None]) -> None:
        """Let `change` rewrite the gradient in place, as one float32 array on the device.

        Its layout is the back end's own. Before any `differentiate`, its values mean nothing.
        """
        raise NotImplementedError(f"the {self.name} back end has no replicas")

    @abstractmethod
    def weights(self) -> Tensors:
        """A copy of every tensor of the graph."""

    @abstractmethod
    def moments(self) -> Tensors:
        """A copy of Adam's state: `m.<name>` and `v.<name>` of each trained tensor, and `step`.

        `step` has the shape (2,): see `pack_step`. For `sgd` the result is empty.
        """

    def tuning(self) -> dict[str, int]:
        """Choices that follow from this machine, and that change the order of sums.

        Checkpoints hold them, and a resumed run finds them in `Setup.tuning`.
        """
        return {}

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
    def check(cls, setup: Setup) -> None:
        """Raise `SpecError`, naming each feature of the job that this back end lacks."""
        problems = [
            Problem(feature.key, f"the {cls.name} back end does not support `{feature.name}`")
            for feature in setup.features
            if feature.name not in cls.supports
        ]
        if problems:
            raise SpecError(*problems)

    @classmethod
    def plan(cls, setup: Setup) -> DeviceFacts:
        """How a supported job would lie on the device. Raises `SpecError` if it does not fit."""
        if setup.resources.devices != 1:
            raise SpecError(Problem("resources.devices", "only IPU jobs can use several devices"))
        return {}

    @classmethod
    @abstractmethod
    def host_memory(cls, setup: Setup) -> int:
        """About how many bytes of the host's memory the back end takes in training."""

    @classmethod
    def part_memory(cls, setup: Setup, part: Graph) -> int:
        """`host_memory` for some layers of the job's graph, cut up as the whole would be."""
        return cls.host_memory(replace(setup, graph=part))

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


def rest_state(graph: Graph, samples: int) -> State:
    """The state before any step."""
    state = {}
    for population in (layer.population for layer in graph.layers):
        shape = (samples, population.neuron.states, population.size)
        state[f"{population.name}.state"] = np.zeros(shape, np.float32)
    for population in (layer.population for layer in graph.hidden):
        state[f"{population.name}.sent"] = np.zeros((samples, population.size), np.float32)
    for connection in graph.connections:
        if connection.delay:
            shape = (samples, connection.delay.longest, connection.senders)
            state[connection.line] = np.zeros(shape, np.float32)
    return state


def pack_step(updates: int) -> NDArray[np.float32]:
    """Adam's count of updates as two floats, since one is exact only up to 2²⁴."""
    return np.array(divmod(updates, 2**24), np.float32)


def unpack_step(moments: Tensors) -> int:
    """The count that `pack_step` stored, or 0 for a fresh optimiser."""
    return int(moments["step"][0]) * 2**24 + int(moments["step"][1]) if moments else 0
