"""What the modules share: a graph's tensors as parameters, and its passes under autograd."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from pydantic import BaseModel

from spikepod.errors import InputError
from spikepod.spec import Layer, Resources, Sparsity, Train, parse_spec
from spikepod_engine.backends import Outputs, Setup, Training
from spikepod_engine.backends.base import rest_state
from spikepod_engine.data.batch import Batch
from spikepod_engine.model import features
from spikepod_engine.model.graph import Graph, Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import draw_weights, initial_weights
from spikepod_engine.torch.autograd import Kernels, Pass, SparsePass, near_neurons
from spikepod_engine.torch.inputs import Lengths, batch_of, require_cpu, state_of
from spikepod_engine.torch.time_first import AxisCheck

GRAD_THRESHOLD, TARGET_RATE = Sparsity().grad_threshold, Train().target_rate
MOST_STEPS = 100_000  # stands in the spec; each input brings its own
_KEPT_KERNELS = 2  # one for training and one for validation


class Holder(torch.nn.Module):
    """One layer's tensors. It is called for them, so that hooks such as pruning's can run."""

    def forward(self, keys: Sequence[str]) -> list[torch.Tensor]:
        return [getattr(self, key) for key in keys]


class SparseModule(torch.nn.Module):
    """A spec's layers on the `cpu` kernels."""

    firing_rate: list[float]
    """Each hidden layer's rate in the last call."""

    def __init__(
        self,
        inputs: int | Sequence[int],
        classes: int,
        model: Mapping[str, Any] | None,
        task: str,
        sparsity: dict[str, Any],
        train: dict[str, Any],
    ) -> None:
        super().__init__()
        shape = tuple(inputs) if isinstance(inputs, Sequence) else (1, 1, inputs)
        if len(shape) != 3:
            raise InputError(f"inputs should be a number or (channels, height, width), not {shape}")
        if min(shape) < 1 or classes < 1:
            raise InputError(f"a network needs inputs and outputs, not {inputs} and {classes}")
        if not isinstance(model or {}, Mapping):
            raise InputError('model should be a dict, such as {"layers": [{"size": 128}]}')
        data = {"source": "tensors", "steps": MOST_STEPS}
        sections = {"model": dict(model or {}), "sparsity": sparsity, "train": train}
        spec = parse_spec({"task": task, "data": data} | sections)
        self.grad_threshold = spec.sparsity.grad_threshold
        self.firing_rate = []
        self._network = Network.from_spec(spec, inputs=shape, classes=classes)
        self._graph, self._train = self._lower(), spec.train
        _refuse_sparse_layers(self._graph)
        self._kernels: list[Kernels] = []
        self._axes = AxisCheck()

        self.layers = torch.nn.ModuleList(Holder() for _ in self._graph.hidden)
        if self._graph.readout.params:
            self.readout = Holder()
        weights = draw_weights(self._graph, _draw_seed(), {})
        for name, param in self._graph.params.items():
            owner, _, key = name.rpartition(".")
            if hasattr(self.get_submodule(owner), key):
                raise InputError(
                    f"{name} would hide a part of torch.nn.Module: give the parameter another name"
                )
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

    def extra_repr(self) -> str:
        return f"{self._graph.outline}, grad_threshold={self.grad_threshold}"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave the native objects behind."""
        return self.__dict__ | {"_kernels": [], "_graph": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks what has been added since."""
        renewed = {k: type(x)(**_plain(x)) for k, x in state.items() if isinstance(x, BaseModel)}
        super().__setstate__({"_axes": AxisCheck()} | state | renewed)
        self._graph = self._lower()
        for holder in self._holders:
            if type(holder) is torch.nn.Module:
                holder.__class__ = Holder

    def _lower(self) -> Graph:
        return self._network.lower()

    def _run(
        self, x: torch.Tensor, lengths: Lengths, state: Mapping[str, torch.Tensor] | None
    ) -> tuple[torch.Tensor, dict[str, torch.Tensor] | None]:
        """The graph's output, and the state after it if one came before."""
        near = near_neurons(x) if self._graph.layers[0].connection.op == "dense" else None
        batch, tensors = batch_of(self._graph, x, lengths, near), self._tensors()
        if lengths is None and state is None:  # or those have confirmed the first axis
            self._axes.check(x)
        start = None if state is None else state_of(self._graph, len(batch), state)
        dropout = self.training and self._has_dropout
        wanted = [torch.is_grad_enabled() and t.requires_grad for t in (x, *tensors.values())]
        training = Training(self.grad_threshold, _draw_seed() if dropout else 0)
        call = Pass(
            batch, training if dropout or any(wanted) else None, start, wanted[0], near is not None
        )
        kernels = self._kernels_for(self._setup(dropout=dropout))
        values, outputs = SparsePass.apply(kernels, call, x, *tensors.values())
        self._note_pass(outputs, batch)
        after = outputs.state and {name: torch.from_numpy(a) for name, a in outputs.state.items()}
        return values.to(self._holders[-1].weight.dtype), after

    @property
    def _holders(self) -> list[Holder]:
        return [*self.layers, self.readout] if self._graph.readout.params else [*self.layers]

    @property
    def _has_dropout(self) -> bool:
        return any(layer.population.dropout for layer in self._graph.hidden)

    def _tensors(self) -> dict[str, torch.Tensor]:
        """What the kernels compute with: float32, with learned dynamics and delays in range."""
        tensors = {}
        for layer, holder in zip(self._graph.layers, self._holders, strict=False):
            held = holder([param.name.rpartition(".")[2] for param in layer.params])
            for param, tensor in zip(layer.params, held, strict=True):
                require_cpu(param.name, tensor)
                if param.role == "delay":  # its gradient passes, so that it can leave a bound
                    plain = tensor.detach()
                    tensor = plain.clamp(0, param.longest) + (tensor - plain)
                limits = param.dynamics.limits if param.trained and param.dynamics else None
                tensors[param.name] = tensor.float().clamp(*limits) if limits else tensor.float()
        return tensors

    def _assign(self, weights: Tensors) -> None:
        self.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})

    def _setup(self, *, dropout: bool) -> Setup:
        graph = self._graph if dropout else self._graph.with_hidden(dropout=0)
        threads = min(1024, torch.get_num_threads())
        return Setup(graph, MOST_STEPS, self._train, Resources(threads=threads))

    def _kernels_for(self, setup: Setup) -> Kernels:
        kernels = next((k for k in self._kernels if k.setup == setup), None) or Kernels(setup)
        self._kernels = [kernels, *(k for k in self._kernels if k is not kernels)][:_KEPT_KERNELS]
        return kernels

    def _note_pass(self, outputs: Outputs, batch: Batch) -> None:
        fired, first_call = outputs.fired, not self.firing_rate and outputs.state is None
        sizes = [int(batch.own_lengths.sum()) * size for size in self._graph.hidden_sizes]
        self.firing_rate = [count / size for count, size in zip(fired, sizes, strict=True)]
        if first_call and self.training and 0 in fired:
            warnings.warn(
                f"layer {fired.index(0)} is silent, so it may never learn: call initialise(x) "
                "with a typical batch first",
                stacklevel=6,
            )


def refuse_lists(graph: Graph) -> None:
    """Raise `InputError` if a layer is a list of synapses."""
    for name, key in graph.features:
        if name in features.LISTS:
            raise InputError(
                f"{key}: this layer is a list of synapses, and the PyTorch modules hold only "
                "matrices. Use spikepod.train and spikepod.load"
            )


def _refuse_sparse_layers(graph: Graph) -> None:
    refuse_lists(graph)
    for name, key in graph.features:
        if name in features.PRUNING:
            raise InputError(
                f"{key}: the PyTorch modules do not prune. Use spikepod.train, or "
                "torch.nn.utils.prune on the layer's weight"
            )


def _draw_seed() -> int:
    """From PyTorch's generator, so that `torch.manual_seed` makes a run repeat."""
    return int(torch.randint(2**32, (), device="cpu"))


def _plain(value: Any) -> Any:
    """What pydantic models hold, as dictionaries and lists."""
    if isinstance(value, BaseModel):
        unused = value.unused_keys if isinstance(value, Layer) else ()
        return {key: _plain(x) for key, x in vars(value).items() if key not in unused}
    return [_plain(x) for x in value] if isinstance(value, list) else value
