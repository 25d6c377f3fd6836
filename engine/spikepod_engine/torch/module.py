"""A whole network as a `torch.nn.Module`, which reads and writes weights files."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from spikepod.errors import InputError
from spikepod.spec import Model
from spikepod_engine.data import Encoding, Scaling
from spikepod_engine.model.weights import TrainedModel, check_tensors
from spikepod_engine.torch.base import (
    GRAD_THRESHOLD,
    MOST_STEPS,
    TARGET_RATE,
    SparseModule,
    refuse_lists,
)
from spikepod_engine.torch.inputs import Lengths
from spikepod_engine.torch.time_first import AxisCheck
from spikepod_engine.trained.running import Location, open_model

_ADDED = {"_trained_steps": 0, "_mode_is_loads": False, "_scaling": None}  # since 0.1.0


class SpikingNetwork(SparseModule):
    """Hidden layers and a readout, which map (samples, steps, inputs) to (samples, classes).

        net = SpikingNetwork(700, 20, {"layers": [{"size": 256}]}).initialise(x)
        torch.nn.functional.cross_entropy(net(x), labels).backward()

    `model` is a spec's `model` section. The keywords are the spec's keys of the same names, but
    the rate penalty is off unless asked for. Tensors are named as in the weights file.
    `firing_rate` holds each hidden layer's rate in the last call. For convolutions, `inputs` is
    (channels, height, width), and the input may have those axes in place of its last.
    """

    def __init__(
        self,
        inputs: int | Sequence[int],
        classes: int,
        model: Mapping[str, Any] | None = None,
        *,
        task: str = "classification",
        grad_threshold: float | None = GRAD_THRESHOLD,
        max_activity: float | None = None,
        rate_penalty: float = 0,
        target_rate: float = TARGET_RATE,
        weight_bits: int | None = None,
    ) -> None:
        sparsity = {"grad_threshold": grad_threshold, "max_activity": max_activity}
        train = {
            "rate_penalty": rate_penalty,
            "target_rate": target_rate,
            "weight_bits": weight_bits,
        }
        super().__init__(inputs, classes, model, task, sparsity, train)
        self._steps: int | None = None  # of its file, or else of the longest input
        self._trained_steps = 0  # of the longest input that a gradient has come from
        self._mode_is_loads = False  # nobody has called train() or eval() since `load`
        self._encoding: Encoding | None = None
        self._classes = [str(number) for number in range(classes)]
        unscaled = Scaling(mean=[0] * classes, deviation=[1] * classes)
        self._scaling = unscaled if task == "regression" else None

    def forward(
        self,
        x: torch.Tensor,
        lengths: Lengths = None,
        *,
        state: Mapping[str, torch.Tensor] | None = None,
    ) -> Any:
        """The output: (samples, classes), or with `reduce: none` (samples, steps, classes).

        Each sample ends at its own length, if `lengths` are given. Samples start from rest, or from
        `state`; then the result is (output, state). No gradient passes through a state.
        """
        values, after = self._run(x, lengths, state)
        if self._encoding is None:
            self._steps = max(self._steps or 0, x.shape[1])
        if values.requires_grad and any(tensor.requires_grad for tensor in self.parameters()):
            values.register_hook(partial(self._note_gradient, x.shape[1]))
        if scaling := self._scaling:
            values = values * values.new_tensor(scaling.deviation) + values.new_tensor(scaling.mean)
        return values if after is None else (values, after)

    def train(self, mode: bool = True) -> Self:
        self._mode_is_loads = False
        super().train(mode)
        return self

    @classmethod
    def load(cls, model: Location, **options: Any) -> Self:
        """Read a weights file, a run's folder or `job:<id>`. `options` are the keywords above.

        The module comes in `eval()` mode, and so answers as `spikepod predict` does.
        """
        trained = open_model(model)
        network = trained.network
        options = network.model_dump(include={"max_activity", "weight_bits"}) | options
        refuse_lists(trained.graph)
        inputs = network.shape or network.inputs
        module = cls(inputs, network.classes, _unpruned(network.model), **options)
        module._network = module._network.model_copy(update={"precision": network.precision})
        module._graph = module._network.lower()
        module._steps, module._encoding = network.steps, trained.encoding
        module._classes, module._scaling = trained.classes, trained.scaling
        module._axes = AxisCheck(network.steps)
        module._assign(trained.weights)
        module.eval()
        module._mode_is_loads = True
        return module

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        dt: float | None = None,
        classes: Sequence[str] | None = None,
        steps: int | None = None,
    ) -> None:
        """Write a weights file. New recordings will be binned into `steps` of `dt` seconds.

        `steps` defaults to the longest input that the module was trained on. A module that came
        from a file keeps that file's binning and class names, unless they are given.
        """
        names = self._classes if classes is None else [str(name) for name in classes]
        if not len(names) == len(set(names)) == self._network.classes:
            raise InputError(f"classes should be {self._network.classes} different names")
        if steps is None and not (steps := self._trained_steps or self._steps):
            raise InputError("give save its steps, or run the module once before saving it")
        if not (least := self._graph.output.skip_steps + 1) <= steps <= MOST_STEPS:
            raise InputError(f"steps should be from {least} to {MOST_STEPS}, not {steps}")
        network = self._network.model_copy(update={"steps": steps})
        weights = {name: x.detach().numpy() for name, x in self._tensors().items()}
        weights = check_tensors(weights, self._graph, f"cannot save {path}")
        model = TrainedModel(network, weights, self._encoding_for(steps, dt), names, self._scaling)
        model.save(Path(path).expanduser())

    def _encoding_for(self, steps: int, dt: float | None) -> Encoding:
        if dt is None and self._encoding:
            return self._encoding.model_copy(update={"steps": steps})
        if dt is None or not 1e-6 <= dt <= 1e6:
            raise InputError("save needs dt, the seconds that a step lasts, from 1e-6 to 1e6")
        timing = {"steps": steps, "dt_us": round(dt * 1e6)}
        if self._encoding:
            return self._encoding.model_copy(update=timing)
        if (shape := self._network.shape) and shape[1] > 1:
            return Encoding.model_validate(timing | {"shape": shape, "spatial": True})
        return Encoding.model_validate(timing | {"shape": (1, 1, self._network.inputs)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_ADDED | state)

    def _note_gradient(self, steps: int, _: torch.Tensor) -> None:
        self._trained_steps = max(self._trained_steps, steps)
        if self._mode_is_loads and self._has_dropout:
            self._mode_is_loads = False
            text = "load() left this module in eval() mode: call train() to train with its dropout"
            warnings.warn(text, stacklevel=1)


def _unpruned(model: Model) -> dict[str, Any]:
    """The section without `density` and `fan_in`, which the weights' zeros already meet."""
    section = model.model_dump(exclude={"layers": {"__all__": {"density", "fan_in"}}})
    if section != model.model_dump():
        warnings.warn(
            "the module does not hold this model to its density or fan_in: in training, its "
            "zeros grow back unless torch.nn.utils.prune masks them",
            stacklevel=3,
        )
    return section
