"""The `torch.nn.Module`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel

from spikepod.errors import InputError
from spikepod.spec import Resources, Sparsity, Train, parse_spec
from spikepod_engine.backends import Outputs, Setup, Training
from spikepod_engine.backends.base import rest_state
from spikepod_engine.data import Encoding, Scaling
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import draw_weights, initial_weights
from spikepod_engine.model.weights import TrainedModel, check_tensors
from spikepod_engine.torch.autograd import Kernels, Pass, SparsePass
from spikepod_engine.torch.inputs import Lengths, batch_of, require_cpu, state_of
from spikepod_engine.trained.running import Location, open_model

_GRAD_THRESHOLD, _TARGET_RATE = Sparsity().grad_threshold, Train().target_rate
_MOST_STEPS = 100_000  # stands in the spec; each input brings its own
_KEPT_KERNELS = 2  # one for training and one for validation
_ADDED = {"_trained_steps": 0, "_mode_is_loads": False, "_scaling": None}  # since 0.1.0


class Holder(torch.nn.Module):
    """One layer's tensors. It is called for them, so that hooks such as pruning's can run."""

    def forward(self, keys: Sequence[str]) -> list[torch.Tensor]:
        return [getattr(self, key) for key in keys]


class SpikingNetwork(torch.nn.Module):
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
        grad_threshold: float | None = _GRAD_THRESHOLD,
        max_activity: float | None = None,
        rate_penalty: float = 0,
        target_rate: float = _TARGET_RATE,
    ) -> None:
        super().__init__()
        shape = tuple(inputs) if isinstance(inputs, Sequence) else (1, 1, inputs)
        if len(shape) != 3:
            raise InputError(f"inputs should be a number or (channels, height, width), not {shape}")
        if min(shape) < 1 or classes < 1:
            raise InputError(f"a network needs inputs and classes, not {inputs} and {classes}")
        if not isinstance(model or {}, Mapping):
            raise InputError('model should be a dict, such as {"layers": [{"size": 128}]}')
        spec = parse_spec(
            {
                "task": task,
                "data": {"source": "tensors", "steps": _MOST_STEPS},
                "model": dict(model or {}),
                "sparsity": {"grad_threshold": grad_threshold, "max_activity": max_activity},
                "train": {"rate_penalty": rate_penalty, "target_rate": target_rate},
            }
        )
        self.grad_threshold = spec.sparsity.grad_threshold
        self.firing_rate: list[float] = []
        self._network = Network.from_spec(spec, inputs=shape, classes=classes)
        self._graph, self._train = self._network.lower(), spec.train
        self._steps: int | None = None  # of its file, or else of the longest input
        self._trained_steps = 0  # of the longest input that a gradient has come from
        self._mode_is_loads = False  # nobody has called train() or eval() since `load`
        self._encoding: Encoding | None = None
        self._classes = [str(number) for number in range(classes)]
        unscaled = Scaling(mean=[0] * classes, deviation=[1] * classes)
        self._scaling = unscaled if spec.task == "regression" else None
        self._kernels: list[Kernels] = []

        self.layers = torch.nn.ModuleList(Holder() for _ in self._graph.hidden)
        self.readout = Holder()
        weights = draw_weights(self._graph, _draw_seed(), {})
        for name, param in self._graph.params.items():
            owner, _, key = name.rpartition(".")
            tensor = torch.from_numpy(weights[name])
            if param.trained:
                self.get_submodule(owner).register_parameter(key, torch.nn.Parameter(tensor))
            else:
                self.get_submodule(owner).register_buffer(key, tensor)

    def initialise(self, x: torch.Tensor, lengths: Lengths = None) -> Self:
        """Draw new weights, scaled so that each layer fires at `target_rate` on this batch."""
        batch = batch_of(self._graph, x, lengths)
        self._assign(initial_weights(self._setup(dropout=False), _draw_seed(), batch, {}))
        return self

    def rest_state(self, samples: int) -> dict[str, torch.Tensor]:
        """The state before any step, to hand to the first of a series of calls."""
        return {name: torch.from_numpy(x) for name, x in rest_state(self._graph, samples).items()}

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
        batch, tensors = batch_of(self._graph, x, lengths), self._tensors()
        start = None if state is None else state_of(self._graph, len(batch), state)
        dropout = self.training and self._has_dropout
        wanted = [torch.is_grad_enabled() and t.requires_grad for t in (x, *tensors.values())]
        training = Training(self.grad_threshold, _draw_seed() if dropout else 0)
        call = Pass(batch, training if dropout or any(wanted) else None, start, wanted[0])
        kernels = self._kernels_for(self._setup(dropout=dropout))
        values, outputs = SparsePass.apply(kernels, call, x, *tensors.values())
        self._note_pass(outputs, batch)
        if any(wanted[1:]):
            values.register_hook(partial(self._note_gradient, batch.steps))
        values = values.to(self.readout.weight.dtype)
        if scaling := self._scaling:
            values = values * values.new_tensor(scaling.deviation) + values.new_tensor(scaling.mean)
        if outputs.state is None:
            return values
        return values, {name: torch.from_numpy(array) for name, array in outputs.state.items()}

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
        options = {"max_activity": network.max_activity} | options
        inputs = network.shape or network.inputs
        module = cls(inputs, network.classes, network.model.model_dump(), **options)
        module._network = module._network.model_copy(update={"precision": network.precision})
        module._graph = module._network.lower()
        module._steps, module._encoding = network.steps, trained.encoding
        module._classes, module._scaling = trained.classes, trained.scaling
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
        if not (least := self._graph.output.skip_steps + 1) <= steps <= _MOST_STEPS:
            raise InputError(f"steps should be from {least} to {_MOST_STEPS}, not {steps}")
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

    def extra_repr(self) -> str:
        return f"{self._graph.outline}, grad_threshold={self.grad_threshold}"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the native objects behind."""
        return self.__dict__ | {"_kernels": [], "_graph": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks what has been added since."""
        renewed = {k: type(x)(**_plain(x)) for k, x in state.items() if isinstance(x, BaseModel)}
        super().__setstate__(_ADDED | state | renewed)
        self._graph = self._network.lower()
        for holder in (*self.layers, self.readout):
            if type(holder) is torch.nn.Module:
                holder.__class__ = Holder

    @property
    def _has_dropout(self) -> bool:
        return any(layer.population.dropout for layer in self._graph.hidden)

    def _tensors(self) -> dict[str, torch.Tensor]:
        """What the kernels compute with: float32, and with learned dynamics kept in range."""
        tensors = {}
        for layer, holder in zip(self._graph.layers, (*self.layers, self.readout), strict=True):
            held = holder([param.name.rpartition(".")[2] for param in layer.params])
            for param, tensor in zip(layer.params, held, strict=True):
                require_cpu(param.name, tensor)
                limits = param.dynamics.limits if param.trained and param.dynamics else None
                tensors[param.name] = tensor.float().clamp(*limits) if limits else tensor.float()
        return tensors

    def _assign(self, weights: Tensors) -> None:
        self.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})

    def _setup(self, *, dropout: bool) -> Setup:
        graph = self._graph if dropout else self._graph.with_hidden(dropout=0)
        threads = min(1024, torch.get_num_threads())
        return Setup(graph, _MOST_STEPS, self._train, Resources(threads=threads))

    def _kernels_for(self, setup: Setup) -> Kernels:
        kernels = next((k for k in self._kernels if k.setup == setup), None) or Kernels(setup)
        self._kernels = [kernels, *(k for k in self._kernels if k is not kernels)][:_KEPT_KERNELS]
        return kernels

    def _note_gradient(self, steps: int, _: torch.Tensor) -> None:
        self._trained_steps = max(self._trained_steps, steps)
        if self._mode_is_loads and self._has_dropout:
            self._mode_is_loads = False
            text = "load() left this module in eval() mode: call train() to train with its dropout"
            warnings.warn(text, stacklevel=1)

    def _note_pass(self, outputs: Outputs, batch: Batch) -> None:
        fired, first_call = outputs.fired, not self.firing_rate and outputs.state is None
        if self._encoding is None:
            self._steps = max(self._steps or 0, batch.steps)
        sizes = [int(batch.own_lengths.sum()) * size for size in self._graph.hidden_sizes]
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


def _plain(value: Any) -> Any:
    """What pydantic models hold, as dictionaries and lists."""
    if isinstance(value, BaseModel):
        return {key: _plain(x) for key, x in vars(value).items()}
    return [_plain(x) for x in value] if isinstance(value, list) else value
