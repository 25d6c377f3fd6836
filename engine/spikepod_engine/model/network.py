"""A spec's model joined with its data's sizes, and its lowering to a graph.

Weights files store a `Network`. Whatever computes reads its graph, and never its settings.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from spikepod import spec
from spikepod.errors import Problem, SpecError
from spikepod.spec.section import is_none
from spikepod_engine.model import shapes
from spikepod_engine.model.connectivity import with_connectivity
from spikepod_engine.model.graph import (
    Connection,
    Graph,
    Layer,
    Output,
    Param,
    Pool,
    Population,
    Surrogate,
    Transform,
)
from spikepod_engine.model.neurons import AdLif, Cuba, Integrator, Lif, Written


class Network(BaseModel):
    """Everything about a model but the values of its tensors."""

    model_config = ConfigDict(frozen=True)

    model: spec.Model
    inputs: int
    classes: int
    steps: int
    max_activity: float | None = None
    precision: Literal["float32", "float16", "mixed16"] = "float32"
    weight_bits: int | None = Field(None, ge=2, le=16, exclude_if=is_none)
    # The inputs as a first convolution sees them. Default: one row.
    shape: shapes.Maps | None = Field(None, exclude_if=is_none)

    @classmethod
    def from_spec(cls, job: spec.JobSpec, *, inputs: int | shapes.Maps, classes: int) -> Self:
        """The network that `job` trains on data of these sizes. Raises `SpecError`."""
        shape = shapes.of_input(job.data.shape, inputs)
        return cls(
            model=job.model,
            inputs=math.prod(shape),
            classes=classes,
            steps=job.data.steps,
            max_activity=job.sparsity.max_activity,
            precision=job.train.precision,
            weight_bits=job.train.weight_bits,
            shape=shape if job.model.layers[0].conv else None,
        )

    def lower(self) -> Graph:
        """The graph that computes what `docs/model.md` says of these settings.

        Raises `SpecError` if a convolution does not fit its input, or a layer the precision.
        """
        layers: list[Layer] = []
        for index, layer in enumerate(self.model.layers):
            shape = shapes.of_layer(index, layer, self._sent(layers))
            population = self._hidden(f"layers.{index}", layer, shape)
            connection = self._connection(layers, population, layer.conv)
            recurrence = self._recurrence(population, layer.recurrent)
            connection = _delayed(connection, "delay", layer.delay)
            recurrence = recurrence and _delayed(
                recurrence, "recurrent_delay", layer.recurrent_delay
            )
            layers.append(with_connectivity(Layer(connection, population, recurrence), layer))
        output = self._output()
        readout = self._readout(output)
        connection = _delayed(self._connection(layers, readout), "delay", self.model.readout.delay)
        layers.append(Layer(connection, readout))
        if self.precision == "mixed16":
            _require_plain_matrices(layers)
        surrogate = Surrogate(self.model.surrogate.kind, self.model.surrogate.slope)
        return Graph(self._sent([]), tuple(layers), output, surrogate)

    def _sent(self, below: list[Layer]) -> tuple[int, ...]:
        """The shape of what the layer above those receives."""
        if below:
            return below[-1].population.sent_shape
        return self.shape or ((1, 1, self.inputs) if self.model.layers[0].conv else (self.inputs,))

    def _hidden(self, name: str, layer: spec.Layer, shape: tuple[int, ...]) -> Population:
        neuron = neuron_of(self.model, layer)
        return Population(
            name,
            shape,
            neuron,
            bias=Param(f"{name}.bias", shape[:1], "bias") if layer.bias else None,
            dynamics=tuple(
                Param(f"{name}.{p.name}", shape[:1], "dynamics", layer.learn_dynamics, p)
                for p in neuron.parameters
            ),
            cap=cap_for(math.prod(shape), self.max_activity),
            dropout=layer.dropout,
            pool=Pool(layer.pool.size, layer.pool.kind) if layer.pool else None,
        )

    def _output(self) -> Output:
        readout = self.model.readout
        if readout.kind == "leaky":
            return Output(self.classes, readout.reduce, skip_steps=readout.skip_steps)
        return Output(self.classes, "sum", True, readout.population, readout.skip_steps)

    def _readout(self, output: Output) -> Population:
        readout, shape = self.model.readout, (output.size * output.group,)
        spiking = Lif(threshold=readout.threshold, reset=readout.reset, beta=readout.beta)
        decay = Param("readout.beta", shape, "dynamics", False, spiking.parameters[0])
        return Population(
            "readout",
            shape,
            spiking if output.spiking else Integrator(beta=readout.beta),
            bias=Param("readout.bias", shape, "bias"),
            dynamics=(decay,) if readout.own_beta else (),
            gain=1 - readout.beta if readout.normalize else 1,
        )

    def _connection(
        self, below: list[Layer], target: Population, conv: spec.Conv | None = None
    ) -> Connection:
        source, lag = (below[-1].population.name, self.model.layer_delay) if below else ("input", 0)
        name, sent = f"{target.name}.weight", self._sent(below)
        if conv is None:
            weight = self._weight(name, target, math.prod(sent))
            return Connection(source, target.name, "dense", weight, lag)
        weight = self._weight(name, target, sent[0], *conv.kernel)
        geometry = sent, conv.kernel, conv.stride, conv.padding
        return Connection(source, target.name, "conv", weight, lag, *geometry)

    def _recurrence(self, population: Population, kind: str) -> Connection | None:
        own, name = population.name, f"{population.name}.recurrent"
        if kind == "full":
            weight = self._weight(name, population, population.size, mixed="bfloat16")
            return Connection(own, own, "dense", weight, 1)
        if kind == "self":
            return Connection(own, own, "diagonal", Param(name, population.shape, "weight"), 1)
        return None

    def _weight(
        self, name: str, target: Population, *senders: int, mixed: Transform = "fixed16"
    ) -> Param:
        transforms: dict[str, Transform] = {"float16": "float16", "mixed16": mixed}
        transform = None if self.weight_bits else transforms.get(self.precision)
        shape = (target.shape[0], *senders)
        return Param(name, shape, "weight", transform=transform, bits=self.weight_bits)


def _require_plain_matrices(layers: list[Layer]) -> None:
    for connection in (each for layer in layers for each in layer.connections):
        if connection.delay or connection.op in ("conv", "list"):
            kind = {"conv": "is a convolution", "list": "is a list of synapses"}
            fault = f"model.{connection.target} {kind.get(connection.op, 'has delays')}"
            raise SpecError(
                Problem(
                    "train.precision", f"mixed16 is for dense layers with no delays, and {fault}"
                )
            )


def _delayed(connection: Connection, key: str, delay: spec.Delay | None) -> Connection:
    if delay is None:
        return connection
    shape = connection.weight.shape if delay.per == "synapse" else (connection.senders,)
    param = Param(f"{connection.target}.{key}", shape, "delay", delay.learn, longest=delay.max)
    return replace(connection, delay=param)


def cap_for(size: int, max_activity: float | None) -> int | None:
    """The slots in the spike list of a layer of that size, if they are fewer than its neurons."""
    if max_activity in (None, 1):
        return None
    slots = max(2, 2 * math.floor(Fraction(str(max_activity)) * size / 2))
    return slots if slots < size else None


def neuron_of(model: spec.Model, layer: spec.Layer) -> Lif:
    """The neurons of one of the model's layers."""
    match layer.neuron:
        case "lif":
            return Lif(threshold=layer.threshold, reset=layer.reset, beta=layer.beta)
        case "cuba":
            return Cuba(
                threshold=layer.threshold, reset=layer.reset, beta=layer.beta, alpha=layer.alpha
            )
        case "adlif":
            return AdLif(threshold=layer.threshold, tau=layer.tau, tau_adapt=layer.tau_adapt)
    neuron = model.definition(layer.neuron)
    equations, values = neuron.equations(layer.parameters), neuron.values(layer.parameters)
    start = tuple(values[name] for name, _ in equations.parameters)
    return Written(threshold=layer.threshold, definition=equations, values=start)
