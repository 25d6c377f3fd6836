"""Runs a model on input that keeps coming."""

import numpy as np
from numpy.typing import ArrayLike

from spikepod.errors import InputError
from spikepod.spec import Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.base import rest_state
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained.recording import input_batch


class Stream:
    """A model with its state carried from one piece of input to the next, on one thread."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._readout = model, model.graph.output
        units = self._readout.size * self._readout.group
        self._graph = model.graph.with_output(size=units, group=1, reduce="none", skip_steps=0)
        self._backend = CpuBackend(
            Setup(self._graph, model.encoding.steps, Train(batch_size=1), Resources(threads=1))
        )
        self._backend.set_weights(model.weights)
        self.reset()

    def reset(self) -> None:
        """Go back to rest, as before any input."""
        self._state, self._steps = rest_state(self._graph, 1), 0
        start = -np.inf if self._readout.reduce == "max" else 0.0
        self._reduced = np.full(self._graph.output.size, start)
        self._output: Array | None = None

    @property
    def output(self) -> Array | None:
        """The answer so far: with `reduce: none` the last step's. None until a step counts."""
        return self._output

    def feed(self, chunk: ArrayLike) -> Array:
        """[time, input] to [time, output]: logits, or values in the targets' own units.

        For a model with one answer a sample, these are the readout's values at each step.
        """
        x, inputs = np.asarray(chunk), self._graph.inputs
        shapes = (inputs,), tuple(self._graph.input_shape), self._model.encoding.input_shape
        if x.shape[1:] not in shapes:
            raise InputError(
                f"a chunk should have the shape [time, {inputs}], not {list(x.shape)}; "
                f"one step is [1, {inputs}]"
            )
        if len(x) == 0:
            return np.empty((0, self._readout.size), np.float32)
        return self.advance(input_batch(self._model.encoding, x[None]))[0]

    def advance(self, batch: Batch) -> tuple[Array, Array]:
        """Internal: each step's outputs, and the answers so far of the steps that count."""
        outputs = self._backend.forward(batch, state=self._state)
        assert outputs.state
        units, skipped = outputs.values[0], max(self._readout.skip_steps - self._steps, 0)
        self._state, self._steps = outputs.state, self._steps + len(units)
        values = self._answers(units)
        so_far = values if self._readout.each_step else self._answers(self._reduce(units[skipped:]))
        if len(so_far):
            self._output = so_far[-1].copy()
        return values, so_far

    def _reduce(self, units: Array) -> Array:
        """The reduction up to each of the latest steps."""
        reduce = self._readout.reduce
        if reduce == "last":
            return units
        if reduce == "softmax_sum":
            units = np.exp(units - units.max(axis=1, keepdims=True))
            units /= units.sum(axis=1, keepdims=True)
        combine = np.maximum if reduce == "max" else np.add
        running: Array = combine.accumulate(np.vstack([self._reduced, units]))
        self._reduced = running[-1].copy()
        if reduce == "mean":
            counted = self._steps - self._readout.skip_steps
            return np.asarray(running[1:] / (counted - np.arange(len(units))[::-1, None]))
        return running[1:]

    def _answers(self, units: Array) -> Array:
        readout = self._readout
        if readout.group > 1:
            units = units.reshape(len(units), readout.size, readout.group).mean(axis=2)
        return self._model.answers(units)
