"""A network's shape: everything about a model but the values of its tensors."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from spikepod.spec import JobSpec, Layer, Model
from spikepod_engine.model.neurons import Parameter, neuron_of

Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class TensorInfo:
    """One tensor of the weights file. Matrices are [to, from]."""

    shape: tuple[int, ...]
    trained: bool = True
    dynamics: Parameter | None = None  # None for weights and biases


class Network(BaseModel):
    """The model's settings, joined with the sizes that the data gives it."""

    model_config = ConfigDict(frozen=True)

    model: Model
    inputs: int
    classes: int
    steps: int
    max_activity: float | None = None
    precision: Literal["float32", "float16"] = "float32"

    @classmethod
    def from_spec(cls, spec: JobSpec, *, inputs: int, classes: int) -> Self:
        """The network that `spec` trains on data of these sizes."""
        return cls(
            model=spec.model,
            inputs=inputs,
            classes=classes,
            steps=spec.data.steps,
            max_activity=spec.sparsity.max_activity,
            precision=spec.train.precision,
        )

    @property
    def population(self) -> int:
        """Readout units a class."""
        return self.model.readout.population if self.model.readout.kind == "spike_count" else 1

    @property
    def counted_steps(self) -> int:
        """Steps that go into the logits."""
        return self.steps - self.model.readout.skip_steps

    @property
    def outline(self) -> str:
        """The sizes from the input up, such as 700-256-256-20."""
        sizes = [self.inputs, *(layer.size for layer in self.model.layers), self.classes]
        return "-".join(map(str, sizes))

    @property
    def parameters(self) -> int:
        """How many values training changes."""
        return sum(math.prod(info.shape) for info in self.tensors().values() if info.trained)

    def slots(self, layer: Layer) -> int:
        """How many neurons the layer's spike list holds."""
        if self.max_activity in (None, 1):
            return layer.size
        pairs = math.floor(Fraction(str(self.max_activity)) * layer.size / 2)
        return min(layer.size, max(2, 2 * pairs))

    def tensors(self) -> dict[str, TensorInfo]:
        """Every tensor, from the input up."""
        tensors = {}
        below = self.inputs
        for index, layer in enumerate(self.model.layers):
            prefix = f"layers.{index}."
            tensors[prefix + "weight"] = TensorInfo((layer.size, below))
            if layer.bias:
                tensors[prefix + "bias"] = TensorInfo((layer.size,))
            if layer.recurrent != "none":
                rank = 2 if layer.recurrent == "full" else 1
                tensors[prefix + "recurrent"] = TensorInfo((layer.size,) * rank)
            for p in neuron_of(layer).parameters:
                tensors[prefix + p.name] = TensorInfo((layer.size,), layer.learn_dynamics, p)
            below = layer.size
        tensors["readout.weight"] = TensorInfo((self.classes * self.population, below))
        tensors["readout.bias"] = TensorInfo((self.classes * self.population,))
        return tensors
