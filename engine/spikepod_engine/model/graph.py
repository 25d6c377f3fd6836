"""A network as back ends, exports and figures read it: populations, connections and tensors.

It is a chain with self-loops. Each part names the features that it uses, and whatever runs a graph
lists those that it supports, so that nothing new can be ignored.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.model.neurons import Dynamics, Integrator, Lif

Transform = Literal["float16", "fixed16", "bfloat16"]
Tensors = dict[str, NDArray[np.float32]]
Pair = tuple[int, int]  # height, width
Reduce = Literal["mean", "max", "last", "softmax_sum", "sum", "none"]


class Feature(NamedTuple):
    """Something that a job asks for, named as a spec would say it, and the key that asks."""

    name: str
    key: str


class Pruning(NamedTuple):
    """The most weights that a matrix keeps: in all, and into one neuron. Its zeros do not train."""

    total: int | None
    fan_in: int | None


@dataclass(frozen=True)
class Param:
    """One tensor of the weights file. Its name seeds its first values.

    Matrices are [to, from], and a convolution's kernels [to, from, height, width]. A list of
    synapses has two of the shape [to, fan-in]: its weights, and their senders, which are int32.
    """

    name: str
    shape: tuple[int, ...]
    role: Literal["weight", "bias", "dynamics", "delay", "senders"]
    trained: bool = True
    dynamics: Dynamics | None = None  # how the optimiser steps a neuron's parameter
    transform: Transform | None = None  # from the master to what products read
    frozen: bool = False  # not `trained`, but only because of `train.freeze`
    longest: int = 0  # a delay's upper bound, in steps
    bits: int | None = None  # products read it rounded to so many, with a scale for each row
    pruning: Pruning | None = None

    @property
    def size(self) -> int:
        """How many values it has."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its values."""
        return np.dtype(np.int32 if self.role == "senders" else np.float32)


def whole_steps(delays: NDArray[np.floating]) -> NDArray[np.int64]:
    """How long entries take to pass through those delays."""
    return np.floor(delays.astype(np.float64) + 0.5).astype(np.int64)


@dataclass(frozen=True)
class Pool:
    """Merges spikes, after dropout, in windows that do not overlap. A remainder is cut off."""

    size: Pair
    kind: Literal["sum", "max"]


@dataclass(frozen=True)
class Population:
    """Neurons of one kind. Their input is `gain` · (what their connections bring + `bias`).

    A convolution's `shape` is (channels, height, width), and its neurons are numbered in that
    order. `bias` and `dynamics` have one value for each place along the first axis.
    """

    name: str  # such as layers.0: its tensors' prefix, and its key under `model`
    shape: tuple[int, ...]
    neuron: Lif
    bias: Param | None
    dynamics: tuple[Param, ...] = ()  # `neuron.parameters`; none if those are constants
    cap: int | None = None  # the slots in its spike list, if fewer than its neurons
    dropout: float = 0
    gain: float = 1
    pool: Pool | None = None

    @property
    def size(self) -> int:
        """How many neurons it has."""
        return math.prod(self.shape)

    @property
    def sent_shape(self) -> tuple[int, ...]:
        """What the next layer sees."""
        if self.pool is None:
            return self.shape
        channels, height, width = self.shape
        return channels, height // self.pool.size[0], width // self.pool.size[1]

    @property
    def slots(self) -> int:
        """How many neurons its spike list holds."""
        return self.cap or self.size

    @property
    def learns_dynamics(self) -> bool:
        """Whether its neurons' parameters are trained."""
        return any(param.trained for param in self.dynamics)

    def features(self) -> Iterator[Feature]:
        """What it takes to run these neurons."""
        key = f"model.{self.name}"
        for setting, value in self.neuron.settings().items():
            yield Feature(f"{setting}: {value}", f"{key}.{setting}")
        if self.learns_dynamics:
            yield Feature("learn_dynamics", f"{key}.learn_dynamics")
        if self.dynamics and self.name == "readout":
            yield Feature("own_beta", f"{key}.own_beta")
        if self.dropout:
            yield Feature("dropout", f"{key}.dropout")
        if self.cap:
            yield Feature("max_activity", "sparsity.max_activity")
        if self.gain != 1:
            yield Feature("normalize", f"{key}.normalize")
        if self.pool:
            yield Feature(f"pool: {self.pool.kind}", f"{key}.pool")


@dataclass(frozen=True)
class Connection:
    """Synapses from the population named `source`, or from the `input`, to `target`."""

    source: str
    target: str
    op: Literal["dense", "diagonal", "conv", "list", "identity"]
    weight: Param
    lag: int = 0  # steps between a spike and its arrival
    source_shape: tuple[int, ...] = ()  # for `conv` and `list`: after the source's pooling
    # Only for `conv`:
    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    # Only for `dense`: steps on top of the lag, [from] or [to, from].
    delay: Param | None = None

    @property
    def list_senders(self) -> Param | None:
        """The sender behind each weight of a `list`."""
        if self.op != "list":
            return None
        return Param(f"{self.weight.name}.senders", self.weight.shape, "senders", trained=False)

    @property
    def line(self) -> str:
        """The name, in a state, of the spikes under way through its delays."""
        return f"{self.weight.name}.under_way"

    @property
    def senders(self) -> int:
        """The size of the source, after its pooling."""
        return math.prod(self.source_shape) if self.source_shape else self.weight.shape[-1]

    @property
    def fan_in(self) -> int:
        """The weights into one neuron."""
        return math.prod(self.weight.shape[1:])

    def features(self) -> Iterator[Feature]:
        """What it takes to run these synapses."""
        key = f"model.{self.target}"
        if self.op == "list":
            yield Feature("storage: list", f"{key}.storage")
        elif self.source == self.target:
            kind = {"dense": "full", "diagonal": "self"}.get(self.op, self.op)
            yield Feature(f"recurrent: {kind}", f"{key}.recurrent")
        else:
            yield Feature(f"connection: {self.op}", f"{key}.conv" if self.op == "conv" else key)
        if self.lag and self.source != self.target:
            yield Feature(f"layer_delay: {self.lag}", "model.layer_delay")
        if self.delay and self.source == self.target:
            yield Feature("recurrent_delay", f"{key}.recurrent_delay")
        elif self.delay:
            per = "sender" if len(self.delay.shape) == 1 else "synapse"
            yield Feature(f"delay: {per}", f"{key}.delay")
        if (pruning := self.weight.pruning) and pruning.total:
            yield Feature("density", f"{key}.density")
        if pruning and pruning.fan_in:
            yield Feature("fan_in", f"{key}.fan_in")
        if self.weight.transform:
            precision = "float16" if self.weight.transform == "float16" else "mixed16"
            yield Feature(f"precision: {precision}", "train.precision")
        if self.weight.bits:
            yield Feature("weight_bits", "train.weight_bits")


@dataclass(frozen=True)
class Layer:
    """A population, the connection into it, and any from it to itself, which is one step late."""

    connection: Connection
    population: Population
    recurrence: Connection | None = None

    @property
    def connections(self) -> list[Connection]:
        """All that feed its population."""
        return [self.connection, *filter(None, [self.recurrence])]

    @property
    def params(self) -> list[Param]:
        """Its tensors, in the order of the weights file."""
        if self.connection.op == "identity":
            return []
        recurrent = self.recurrence.weight if self.recurrence else None
        params = (self.connection.weight, self.population.bias, recurrent)
        delays = [connection.delay for connection in self.connections]
        senders = [connection.list_senders for connection in self.connections]
        return [*filter(None, (*params, *delays, *senders)), *self.population.dynamics]


@dataclass(frozen=True)
class Output:
    """How the last population becomes `size` numbers, for a sample or, with `none`, for a step.

    Each is the mean over `group` neighbouring units of their membranes, or of their spikes if
    `spiking`, reduced over the steps from `skip_steps` on.
    """

    size: int
    reduce: Reduce
    spiking: bool = False
    group: int = 1
    skip_steps: int = 0

    @property
    def each_step(self) -> bool:
        """Whether there is an answer at every step."""
        return self.reduce == "none"

    def shape(self, samples: int, steps: int) -> tuple[int, ...]:
        """Of a batch's answers."""
        return (samples, steps, self.size) if self.each_step else (samples, self.size)

    def features(self) -> Iterator[Feature]:
        """What it takes to compute it."""
        if self.spiking:
            yield Feature("readout: spike_count", "model.readout.kind")
        if not (self.spiking and self.reduce == "sum"):
            yield Feature(f"reduce: {self.reduce}", "model.readout.reduce")
        if self.skip_steps:
            yield Feature("skip_steps", "model.readout.skip_steps")


@dataclass(frozen=True)
class Surrogate:
    """What stands in for the derivative of a spike."""

    kind: str
    slope: float


@dataclass(frozen=True)
class Graph:
    """Layers from the input up. The last is the readout, and the others are hidden."""

    input_shape: tuple[int, ...]
    layers: tuple[Layer, ...]
    output: Output
    surrogate: Surrogate

    @property
    def inputs(self) -> int:
        """Input channels."""
        return math.prod(self.input_shape)

    @property
    def hidden(self) -> tuple[Layer, ...]:
        """The layers that hand on spike lists."""
        return self.layers[:-1]

    @property
    def readout(self) -> Layer:
        """The layer that `output` reads."""
        return self.layers[-1]

    @property
    def hidden_sizes(self) -> list[int]:
        """Neurons in each hidden layer."""
        return [layer.population.size for layer in self.hidden]

    @property
    def connections(self) -> list[Connection]:
        """Every connection, from the input up."""
        return [connection for layer in self.layers for connection in layer.connections]

    @cached_property
    def params(self) -> dict[str, Param]:
        """Every tensor by its name, from the input up."""
        return {param.name: param for layer in self.layers for param in layer.params}

    @property
    def trained(self) -> dict[str, Param]:
        """The tensors that training changes."""
        return {name: param for name, param in self.params.items() if param.trained}

    @property
    def parameters(self) -> int:
        """How many values training changes, or would if none were frozen."""
        return sum(param.size for param in self.params.values() if param.trained or param.frozen)

    @property
    def outline(self) -> str:
        """The sizes from the input up, such as 700-256-256-20 or 2×34×34-16×30×30-10."""
        hidden = [layer.population.shape for layer in self.hidden]
        shapes = [self.input_shape, *hidden, (self.output.size,)]
        return "-".join("×".join(map(str, shape)) for shape in shapes)

    @property
    def features(self) -> list[Feature]:
        """All that it takes to run this graph, each use once."""
        populations = [layer.population for layer in self.layers]
        parts: list[Connection | Population | Output] = [*self.connections, *populations]
        found = [feature for part in (*parts, self.output) for feature in part.features()]
        found.append(Feature(f"surrogate: {self.surrogate.kind}", "model.surrogate.kind"))
        if any(param.frozen for param in self.params.values()):
            found.append(Feature("freeze", "train.freeze"))
        return list(dict.fromkeys(found))

    def count_delays(self, weights: Tensors) -> dict[str, list[int]]:
        """For each tensor of delays, how many take each whole number of steps."""
        return {
            name: np.bincount(
                whole_steps(weights[name]).ravel(), minlength=param.longest + 1
            ).tolist()
            for name, param in self.params.items()
            if param.role == "delay"
        }

    def up_to(self, index: int) -> Self:
        """The hidden layers up to that one, and a readout of one unit, which costs little."""
        *below, top = self.hidden[: index + 1]
        if top.connection.op == "conv":
            _, height, width = top.population.shape
            whole = Pool((height, width), "max")
            top = replace(top, population=replace(top.population, pool=whole))
        unit = Population("probe", (1,), Integrator(), bias=None)
        weight = Param("probe.weight", (1, top.population.shape[0]), "weight")
        probe = Layer(Connection(top.population.name, unit.name, "dense", weight), unit)
        return replace(self, layers=(*below, top, probe), output=Output(1, "last"))

    def without_readout(self) -> Self:
        """A copy whose output, at every step, is what the last hidden layer sends."""
        top = self.hidden[-1].population
        size = math.prod(top.sent_shape)
        units = Population("outlet", (size,), Integrator(), bias=None)
        ones = Param("outlet.weight", (size,), "weight", trained=False)  # which nothing stores
        outlet = Layer(Connection(top.name, units.name, "identity", ones), units)
        return replace(self, layers=(*self.hidden, outlet), output=Output(size, "none"))

    def with_hidden(self, **changes: object) -> Self:
        """A copy in which each hidden population has these fields changed."""
        hidden = [
            replace(layer, population=replace(layer.population, **changes))  # type: ignore[arg-type]
            for layer in self.hidden
        ]
        return replace(self, layers=(*hidden, self.readout))

    def with_output(self, **changes: object) -> Self:
        """A copy whose output has these fields changed."""
        return replace(self, output=replace(self.output, **changes))  # type: ignore[arg-type]
