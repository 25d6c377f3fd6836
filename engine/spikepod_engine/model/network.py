"""A spec's model joined with its data's sizes, and its lowering to a graph.

Weights files store a `Network`. Nothing but this module reads what is in one.
"""

import math
from fractions import Fraction
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from spikepod import spec
from spikepod_engine.model.graph import (
    Connection,
    Graph,
    Layer,
    Output,
    Param,
    Population,
    Surrogate,
)
from spikepod_engine.model.neurons import AdLif, Cuba, Integrator, Lif


class Network(BaseModel):
    """Everything about a model but the values of its tensors."""

    model_config = ConfigDict(frozen=True)

    model: spec.Model
    inputs: int
    classes: int
    steps: int
    max_activity: float | None = None
    precision: Literal["float32", "float16"] = "float32"

    @classmethod
    def from_spec(cls, job: spec.JobSpec, *, inputs: int, classes: int) -> Self:
        """The network that `job` trains on data of these sizes."""
        return cls(
            model=job.model,
            inputs=inputs,
            classes=classes,
            steps=job.data.steps,
            max_activity=job.sparsity.max_activity,
            precision=job.train.precision,
        )

    def lower(self) -> Graph:
        """The graph that computes what `docs/model.md` says of these settings."""
        layers: list[Layer] = []
        for index, layer in enumerate(self.model.layers):
            population = self._hidden(f"layers.{index}", layer)
            recurrence = self._recurrence(population, layer.recurrent)
            layers.append(Layer(self._dense(layers, population), population, recurrence))
        output = self._output()
        readout = self._readout(output)
        layers.append(Layer(self._dense(layers, readout), readout))
        surrogate = Surrogate(self.model.surrogate.kind, self.model.surrogate.slope)
        return Graph((self.inputs,), tuple(layers), output, surrogate)

    def _hidden(self, name: str, layer: spec.Layer) -> Population:
        neuron, shape = _neuron(layer), (layer.size,)
        return Population(
            name,
            shape,
            neuron,
            bias=Param(f"{name}.bias", shape, "bias") if layer.bias else None,
            dynamics=tuple(
                Param(f"{name}.{p.name}", shape, "dynamics", layer.learn_dynamics, p)
                for p in neuron.parameters
            ),
            cap=cap_for(layer.size, self.max_activity),
            dropout=layer.dropout,
        )

    def _output(self) -> Output:
        readout = self.model.readout
        if readout.kind == "leaky":
            return Output(self.classes, readout.reduce, skip_steps=readout.skip_steps)
        return Output(self.classes, "sum", True, readout.population, readout.skip_steps)

    def _readout(self, output: Output) -> Population:
        readout, shape = self.model.readout, (output.size * output.group,)
        spiking = Lif(threshold=readout.threshold, reset=readout.reset, beta=readout.beta)
        return Population(
            "readout",
            shape,
            spiking if output.spiking else Integrator(beta=readout.beta),
            bias=Param("readout.bias", shape, "bias"),
            gain=1 - readout.beta if readout.normalize else 1,
        )

    def _dense(self, below: list[Layer], target: Population) -> Connection:
        source = below[-1].population if below else None
        weight = self._matrix(
            f"{target.name}.weight", target, source.size if source else self.inputs
        )
        if source is None:
            return Connection("input", target.name, "dense", weight)
        return Connection(source.name, target.name, "dense", weight, self.model.layer_delay)

    def _recurrence(self, population: Population, kind: str) -> Connection | None:
        own, name = population.name, f"{population.name}.recurrent"
        if kind == "full":
            return Connection(own, own, "dense", self._matrix(name, population, population.size), 1)
        if kind == "self":
            return Connection(own, own, "diagonal", Param(name, population.shape, "weight"), 1)
        return None

    def _matrix(self, name: str, target: Population, senders: int) -> Param:
        transform = None if self.precision == "float32" else self.precision
        return Param(name, (target.size, senders), "weight", transform=transform)


def cap_for(size: int, max_activity: float | None) -> int | None:
    """The slots in the spike list of a layer of that size, if they are fewer than its neurons."""
    if max_activity in (None, 1):
        return None
    slots = max(2, 2 * math.floor(Fraction(str(max_activity)) * size / 2))
    return slots if slots < size else None


def _neuron(layer: spec.Layer) -> Lif:
    match layer.neuron:
        case "lif":
            return Lif(threshold=layer.threshold, reset=layer.reset, beta=layer.beta)
        case "cuba":
            return Cuba(
                threshold=layer.threshold, reset=layer.reset, beta=layer.beta, alpha=layer.alpha
            )
        case "adlif":
            return AdLif(threshold=layer.threshold, tau=layer.tau, tau_adapt=layer.tau_adapt)
