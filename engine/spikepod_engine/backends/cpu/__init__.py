"""Sparse BPTT on SIMD and threads. The kernels are in `kernels/cpu`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import SpikepodError
from spikepod_engine.backends import structs
from spikepod_engine.backends.base import (
    Backend,
    BlownUp,
    DeviceFacts,
    Outputs,
    State,
    Training,
    pack_step,
    unpack_step,
)
from spikepod_engine.backends.cpu.settings import Tuning, kernel_settings
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model import features
from spikepod_engine.model.graph import Graph, Layer, Tensors
from spikepod_engine.model.neurons import Array


class Trace(NamedTuple):
    """Bytes of rows, and for each phase the seconds of its chores and of its tasks."""

    read: int
    merged: int
    phases: list[tuple[list[float], list[float]]]


@contextmanager
def _naming_blow_ups() -> Iterator[None]:
    try:
        yield
    except OverflowError as error:
        raise BlownUp(*map(int, str(error).split())) from None


class CpuBackend(Backend):
    """The default back end. One thread at a time may call it, with batches of any size."""

    name = "cpu"
    supports = (
        features.DENSE_CLASSIFIERS
        | features.SEQUENCES
        | {"own_beta"}
        | features.CONVOLUTIONS
        | features.EQUATIONS
        | features.MORE_SURROGATES
        | {"learn_dynamics", "freeze", "weight_bits"}
        | features.DELAYS
        | features.PRUNING
        | features.LISTS
        | {"replicas", "precision: mixed16"}
    )

    def __init__(self, setup: Setup, tuning: Tuning | None = None) -> None:
        super().__init__(setup)
        self._tuning, self._updates = tuning or Tuning.choose(setup), 0
        self._errand: Callable[[], None] | None = None
        try:
            self._kernels = _build(self._tuning).Kernels(kernel_settings(setup, self._tuning))
        except RuntimeError as error:
            raise SpikepodError(
                f"cannot start {self._tuning.threads} threads ({error}): lower resources.threads"
            ) from None

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self.set_weights(weights)
        self._kernels.reset_optimizer()
        self._updates = unpack_step(moments)
        for key in moments.keys() - {"step"}:
            field, name = key.split(".", 1)
            self._kernels.write(name, field, moments[key])

    def set_weights(self, weights: Tensors) -> None:
        """Replace some tensors, and leave the rest."""
        for name, tensor in weights.items():
            is_index = tensor.dtype == np.int32  # the kernels keep its bits in floats
            self._kernels.write(name, "value", tensor.view(np.float32) if is_index else tensor)

    @_naming_blow_ups()
    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
        input_gradient: bool = False,
        input_is_listed: bool = False,
        membranes: bool = False,
    ) -> Outputs:
        """With `input_gradient`, `backward` can also give that of the input.

        With `input_is_listed`, a dense layer gives it only at the batch's entries, zeros included.
        `membranes`, like a raster, are for passes that do not train.
        """
        graph, values = self.setup.graph, self._new_values(batch)
        state = state and {name: np.array(x, np.float32, order="C") for name, x in state.items()}
        carried = [_carried(layer, state) for layer in graph.layers] if state else []
        if training:
            self._kernels.record(
                _arrays(batch),
                values,
                carried,
                *_controls(training),
                input_gradient,
                input_is_listed,
            )
            return self._outputs(values, state=state)
        shapes = [(len(batch), batch.steps, size) for size in graph.hidden_sizes]
        rasters = [np.zeros(shape, np.bool_) for shape in shapes if raster]
        traces = [np.zeros(shape, np.float32) for shape in shapes if membranes]
        self._kernels.evaluate(_arrays(batch), values, carried, rasters, traces)
        return self._outputs(values, raster=rasters or None, membranes=traces or None, state=state)

    def backward(self, dvalues: Array, dinput: NDArray[np.float32] | None = None) -> None:
        """`dinput` is (samples, steps, inputs). Each sample's own steps of it are filled."""
        self._kernels.backward(np.ascontiguousarray(dvalues, np.float32), dinput)

    def gradient(self) -> Tensors:
        return {name: self._read(name, "gradient") for name in self.setup.graph.trained}

    def update(self, lr: float) -> float:
        return float(self._kernels.update(self._next_update(lr)))

    @_naming_blow_ups()
    def step(self, batch: Batch, training: Training, lr: float) -> Outputs:
        """The parts run a wave at a time, and a slab may be updated while it is in the cache."""
        errand, self._errand = self._errand, None
        return self._in_waves(self._kernels.step, batch, training, self._next_update(lr), errand)

    def during_next_step(self, errand: Callable[[], None]) -> None:
        self._errand = errand

    @_naming_blow_ups()
    def differentiate(self, batch: Batch, training: Training) -> Outputs:
        share = training.share
        place = (share.first, share.samples) if share else (0, len(batch))
        return self._in_waves(self._kernels.differentiate, batch, training, *place)

    def change_gradient(self, change: Callable[[Any], None]) -> None:
        self._kernels.copy_gradient(self._flat_gradient, outwards=True)
        change(self._flat_gradient)
        self._kernels.copy_gradient(self._flat_gradient, outwards=False)

    @cached_property
    def _flat_gradient(self) -> NDArray[np.float32]:
        return np.empty(self._kernels.flat_size(), np.float32)

    def _in_waves(self, run: Any, batch: Batch, training: Training, *settings: object) -> Outputs:
        objective, losses = self.setup.objective, []
        goal, values = self._goal(batch, training), self._new_values(batch)
        dvalues = np.empty_like(values)

        def differentiate(first: int, end: int) -> None:
            loss, dvalues[first:end] = objective.loss(values[first:end], goal[first:end])
            losses.append(loss)

        norm = run(_arrays(batch), values, dvalues, *_controls(training), *settings, differentiate)
        return self._outputs(values, loss=sum(losses), gradient_norm=norm)

    def weights(self) -> Tensors:
        return {name: self._read(name, "value") for name in self.setup.graph.params}

    def moments(self) -> Tensors:
        if self.setup.train.optimizer == "sgd":
            return {}
        trained = self.setup.graph.trained
        moments = {f"{field}.{name}": self._read(name, field) for name in trained for field in "mv"}
        return moments | {"step": pack_step(self._updates)}

    def tuning(self) -> dict[str, int]:
        return {"block_rows": self._tuning.block_rows}

    def take_trace(self) -> Trace:
        """What the kernels have done since the last call. Only a traced `Tuning` gives phases."""
        return Trace(*self._kernels.take_trace())

    def facts(self) -> DeviceFacts:
        return {"instruction_set": self._tuning.instruction_set, "threads": self._tuning.threads}

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        return cls.part_memory(setup, setup.graph)

    @classmethod
    def part_memory(cls, setup: Setup, part: Graph) -> int:
        tuning, update = Tuning.choose(setup), structs.update(setup.train, 0, 1).tobytes()
        settings = kernel_settings(replace(setup, graph=part), tuning, to_run=False)
        return int(_build(tuning).plan(settings, setup.steps, update))

    def _next_update(self, lr: float) -> bytes:
        self._updates += 1
        return structs.update(self.setup.train, lr, self._updates).tobytes()

    def _new_values(self, batch: Batch) -> NDArray[np.float32]:
        return np.zeros(self.setup.graph.output.shape(len(batch), batch.steps), np.float32)

    def _read(self, name: str, field: str) -> NDArray[np.float32]:
        param = self.setup.graph.params[name]
        tensor = np.empty(param.shape, param.dtype)
        self._kernels.read(name, field, tensor.view(np.float32))
        return tensor

    def _outputs(self, values: NDArray[np.float32], **extra: Any) -> Outputs:
        fired, dropped, listed = map(list, zip(*self._kernels.counts(), strict=True))
        return Outputs(values, fired, dropped, listed, **extra)


def _build(tuning: Tuning) -> Any:
    return import_module(f"{__name__}._{tuning.instruction_set}")


def _arrays(batch: Batch) -> tuple[object, ...]:
    return len(batch), batch.offsets, batch.channels, batch.values, batch.lengths


def _carried(layer: Layer, state: State) -> tuple[object, ...]:
    name = layer.population.name
    lines = [state[each.line] if each.delay else None for each in layer.connections]
    return state[f"{name}.state"], state.get(f"{name}.sent"), lines


def _controls(training: Training) -> tuple[float, int]:
    return -math.inf if training.grad_threshold is None else training.grad_threshold, training.seed
