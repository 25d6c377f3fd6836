"""The `torch.nn.Module`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from spikepod.errors import InputError
from spikepod.spec import Resources, Sparsity, Train, parse_spec
from spikepod_engine.backends import Setup
from spikepod_engine.data import Encoding
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.initialise import draw_weights, initial_weights
from spikepod_engine.model.network import Network, Tensors
from spikepod_engine.model.weights import TrainedModel, check_tensors
from spikepod_engine.torch.autograd import Kernels, Pass, SparsePass
from spikepod_engine.trained.running import Location, open_model

_GRAD_THRESHOLD, _TARGET_RATE = Sparsity().grad_threshold, Train().target_rate
_MOST_STEPS = 100_000  # stands in the spec; each input brings its own
_KEPT_KERNELS = 2  # one for training and one for validation


class SpikingNetwork(torch.nn.Module):
    """Hidden layers and a readout, which map (samples, steps, inputs) to (samples, classes).

        net = SpikingNetwork(700, 20, {"layers": [{"size": 256}]}).initialise(x)
        torch.nn.functional.cross_entropy(net(x), labels).backward()

    `model` is a spec's `model` section. The keywords are the spec's keys of the same names, but
    the rate penalty is off unless asked for. Tensors are named as in the weights file.
    `firing_rate` holds each hidden layer's rate in the last call.
    """

    def __init__(
        self,
        inputs: int,
        classes: int,
        model: Mapping[str, Any] | None = None,
        *,
        grad_threshold: float | None = _GRAD_THRESHOLD,
        max_activity: float | None = None,
        rate_penalty: float = 0,
        target_rate: float = _TARGET_RATE,
    ) -> None:
        super().__init__()
        if inputs < 1 or classes < 1:
            raise InputError(f"a network needs inputs and classes, not {inputs} and {classes}")
        if not isinstance(model or {}, Mapping):
            raise InputError('model should be a dict, such as {"layers": [{"size": 128}]}')
        spec = parse_spec(
            {
                "data": {"source": "tensors", "steps": _MOST_STEPS},
                "model": dict(model or {}),
                "sparsity": {"grad_threshold": grad_threshold, "max_activity": max_activity},
                "train": {"rate_penalty": rate_penalty, "target_rate": target_rate},
            }
        )
        self.grad_threshold = spec.sparsity.grad_threshold
        self.firing_rate: list[float] = []
        self._network = Network.from_spec(spec, inputs=inputs, classes=classes)
        self._train = spec.train
        self._steps: int | None = None
        self._encoding: Encoding | None = None
        self._classes = [str(number) for number in range(classes)]
        self._kernels: list[Kernels] = []

        self.layers = torch.nn.ModuleList(torch.nn.Module() for _ in spec.model.layers)
        self.readout = torch.nn.Module()
        weights = draw_weights(self._network, _draw_seed(), {})
        for name, info in self._network.tensors().items():
            owner, _, key = name.rpartition(".")
            tensor = torch.from_numpy(weights[name])
            if info.trained:
                self.get_submodule(owner).register_parameter(key, torch.nn.Parameter(tensor))
            else:
                self.get_submodule(owner).register_buffer(key, tensor)

    def initialise(self, x: torch.Tensor) -> Self:
        """Draw new weights, scaled so that each layer fires at `target_rate` on this batch."""
        batch = self._rows(x)
        setup = self._setup(batch.steps, dropout=False)
        self._assign(initial_weights(setup, _draw_seed(), batch, {}))
        return self

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The logits. Every sample starts from rest."""
        batch, tensors = self._rows(x), self._tensors()
        dropout = self.training and any(layer.dropout for layer in self._network.model.layers)
        wanted = [torch.is_grad_enabled() and t.requires_grad for t in (x, *tensors.values())]
        call = Pass(
            batch,
            trains=dropout or any(wanted),
            grad_threshold=self.grad_threshold,
            seed=_draw_seed() if dropout else 0,
            input_gradient=wanted[0],
        )
        kernels = self._kernels_for(self._setup(batch.steps, dropout=dropout))
        logits, fired = SparsePass.apply(kernels, call, x, *tensors.values())
        self._note_rates(fired, batch)
        return logits.to(attrgetter("readout.weight")(self).dtype)

    @classmethod
    def load(cls, model: Location, **options: Any) -> Self:
        """Read a weights file, a run's folder or `job:<id>`. `options` are the keywords above."""
        trained = open_model(model)
        network = trained.network
        options = {"max_activity": network.max_activity} | options
        module = cls(network.inputs, network.classes, network.model.model_dump(), **options)
        module._network = module._network.model_copy(update={"precision": network.precision})
        module._steps, module._encoding = network.steps, trained.encoding
        module._classes = trained.classes
        module._assign(trained.weights)
        return module

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        dt: float | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        """Write a weights file, for as many steps as the last input had.

        `dt` is the seconds a step, by which new recordings will be binned. A module that came
        from a file keeps that file's binning and class names, unless they are given.
        """
        names = self._classes if classes is None else [str(name) for name in classes]
        if not len(names) == len(set(names)) == self._network.classes:
            raise InputError(f"classes should be {self._network.classes} different names")
        if self._steps is None:
            raise InputError("run the module once before saving it, so that it knows its steps")
        network = self._network.model_copy(update={"steps": self._steps})
        weights = {name: x.detach().numpy() for name, x in self._tensors().items()}
        weights = check_tensors(weights, network, f"cannot save {path}")
        model = TrainedModel(network, weights, self._encoding_for(self._steps, dt), names)
        model.save(Path(path).expanduser())

    def _encoding_for(self, steps: int, dt: float | None) -> Encoding:
        if dt is None and self._encoding:
            return self._encoding.model_copy(update={"steps": steps})
        if dt is None or not 1e-6 <= dt <= 1e6:
            raise InputError("save needs dt, the seconds that a step lasts, from 1e-6 to 1e6")
        timing = {"steps": steps, "dt_us": round(dt * 1e6)}
        if self._encoding:
            return self._encoding.model_copy(update=timing)
        return Encoding.model_validate(timing | {"shape": (1, 1, self._network.inputs)})

    def extra_repr(self) -> str:
        return f"{self._network.outline}, grad_threshold={self.grad_threshold}"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the native objects behind."""
        return self.__dict__ | {"_kernels": []}

    def _rows(self, x: torch.Tensor) -> Batch:
        inputs, least_steps = self._network.inputs, self._network.model.readout.skip_steps + 1
        if not isinstance(x, torch.Tensor):
            raise InputError(f"the input should be a tensor, not {type(x).__name__}")
        if x.ndim != 3 or len(x) == 0 or x.shape[1] < least_steps or x.shape[2] != inputs:
            raise InputError(
                f"the input should have the shape (samples, steps, {inputs}), with at least one "
                f"sample and {least_steps} step{'s' * (least_steps > 1)}, not {tuple(x.shape)}"
            )
        _require_cpu("the input", x)
        dense = x.detach().to_dense()
        dense = dense.float() if dense.dtype == torch.bfloat16 else dense
        batch = Batch.from_dense(dense.numpy(), np.full(len(x), -1))
        if batch.values is not None and not np.isfinite(batch.values).all():
            raise InputError("the input holds values that are not finite")
        return batch

    def _tensors(self) -> dict[str, torch.Tensor]:
        """What the kernels compute with: float32, and with learned dynamics kept in range."""
        tensors = {}
        for name, info in self._network.tensors().items():
            tensor = attrgetter(name)(self)
            _require_cpu(name, tensor)
            if info.trained and (p := info.dynamics):
                tensor = tensor.clamp(0, 1 if p.kind == "decay" else p.high)
            tensors[name] = tensor.float()
        return tensors

    def _assign(self, weights: Tensors) -> None:
        self.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})

    def _setup(self, steps: int, *, dropout: bool) -> Setup:
        model = self._network.model
        if not dropout:
            layers = [layer.model_copy(update={"dropout": 0.0}) for layer in model.layers]
            model = model.model_copy(update={"layers": layers})
        network = self._network.model_copy(update={"model": model, "steps": steps})
        return Setup(network, self._train, Resources(threads=min(1024, torch.get_num_threads())))

    def _kernels_for(self, setup: Setup) -> Kernels:
        kernels = next((k for k in self._kernels if k.setup == setup), None) or Kernels(setup)
        self._kernels = [kernels, *(k for k in self._kernels if k is not kernels)][:_KEPT_KERNELS]
        return kernels

    def _note_rates(self, fired: list[int], batch: Batch) -> None:
        first_call, self._steps = not self.firing_rate, batch.steps
        sizes = [len(batch) * batch.steps * layer.size for layer in self._network.model.layers]
        self.firing_rate = [count / size for count, size in zip(fired, sizes, strict=True)]
        if first_call and self.training and 0 in fired:
            warnings.warn(
                f"layer {fired.index(0)} is silent, so it may never learn: call initialise(x) "
                "with a typical batch first",
                stacklevel=5,
            )


def _draw_seed() -> int:
    """From PyTorch's generator, so that `torch.manual_seed` makes a run repeat."""
    return int(torch.randint(2**32, (), device="cpu"))


def _require_cpu(name: str, tensor: torch.Tensor) -> None:
    if not tensor.is_cpu:
        raise InputError(f"{name} is on {tensor.device}, but this module runs on the CPU only")
