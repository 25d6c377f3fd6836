"""One pass through a population, forward and back. Arrays are (samples, steps, neurons)."""

import numpy as np

from spikepod_engine.backends.base import BlownUp, State, Training
from spikepod_engine.backends.reference import formulas
from spikepod_engine.backends.reference.connections import Lengths, connect
from spikepod_engine.backends.reference.pooling import Pooling
from spikepod_engine.backends.reference.reductions import Reduction
from spikepod_engine.backends.setup import Setup
from spikepod_engine.model.graph import Graph, Population
from spikepod_engine.model.neurons import Array, Written


class _Neurons:
    """Every sample takes every step, and `alive` marks those that count."""

    def __init__(self, population: Population, weights: dict[str, Array]) -> None:
        self.population, self.neuron = population, population.neuron
        self.bias = self._shared_out(weights[population.bias.name]) if population.bias else 0

    def _shared_out(self, values: Array) -> Array:
        """For each neuron, from a tensor that may have one value a channel."""
        return values.repeat(self.population.size // len(values))

    def _gathered(self, gradient: Array) -> Array:
        """Such a tensor's gradient, from each neuron's."""
        return np.asarray(gradient.reshape(self.population.shape[0], -1).sum(1))

    def _begin(self, synaptic: Array, start: State, lengths: Lengths) -> None:
        self.lengths = lengths
        self.alive = (np.arange(synaptic.shape[1]) < lengths[:, None])[:, :, None]
        self.current = self.population.gain * (synaptic + self.bias)
        before = start[f"{self.population.name}.state"].astype(np.float64)
        self.states = [list(before.swapaxes(0, 1))]  # before each step, and after the last

    def _spiked(self, t: int) -> Array:
        """s[t − 1]."""
        return np.asarray(self.states[t][0] > self.neuron.threshold, np.float64)

    def _membranes(self) -> Array:
        return np.stack([state[0] for state in self.states[1:]], 1)

    def _margin(self, level: float) -> float:
        return float(np.where(self.alive, np.abs(self._membranes() - level), np.inf).min())

    def _synaptic_gradient(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        if bias := self.population.bias:
            gradients[bias.name] = self.population.gain * self._gathered(dcurrent.sum((0, 1)))
        return self.population.gain * dcurrent

    def end_state(self) -> dict[str, Array]:
        """This population's part of the state after each sample's last step."""
        ends = [[x[i] for x in self.states[length]] for i, length in enumerate(self.lengths)]
        return {f"{self.population.name}.state": np.array(ends)}


class SpikingNeurons(_Neurons):
    """`fired`, `sent` and `listed` mark the spikes, those with a slot, and all with a slot."""

    def __init__(self, setup: Setup, index: int, weights: dict[str, Array]) -> None:
        layer = setup.graph.hidden[index]
        super().__init__(layer.population, weights)
        self.surrogate, self.train, self.index = setup.graph.surrogate, setup.train, index
        self.p = [self._shared_out(weights[param.name]) for param in self.population.dynamics]
        self.pooling = self.population.pool and Pooling(self.population.shape, self.population.pool)
        self.recurrence = layer.recurrence and connect(layer.recurrence, weights)

    def forward(
        self, synaptic: Array, start: State, lengths: Lengths, training: Training | None
    ) -> Array:
        """What the next layer receives, from the step before the first on."""
        self._begin(synaptic, start, lengths)
        population, threshold = self.population, self.neuron.threshold
        share = training.grad_threshold if training else 1
        floor = -np.inf if share is None else share * threshold
        self.fired, self.sent, self.listed = np.zeros((3, *synaptic.shape), bool)
        heard = [start[f"{population.name}.sent"]]
        if self.recurrence:
            self.recurrence.begin(start, lengths)
        for t in range(synaptic.shape[1]):
            if self.recurrence:
                self.current[:, t] += self.recurrence.at_step(heard)
            s, alive = self._spiked(t), self.alive[:, t]
            self.states.append(self.neuron.step(self.states[t], self.p, self.current[:, t], s))
            v = self.states[-1][0]
            self.fired[:, t] = alive & (v > threshold)
            self.sent[:, t], self.listed[:, t] = formulas.fill_list(
                self.fired[:, t], alive & (v > floor), population.slots
            )
            heard.append(self.sent[:, t])
        self.heard = np.stack(heard, 1).astype(np.float64)
        if self.recurrence:
            self.recurrence.hear(self.heard)
        self.margin = min(self._margin(threshold), self._margin(floor))
        if self.surrogate.kind == "boxcar":
            edges = threshold + np.array([-0.5, 0.5]) / self.surrogate.slope
            self.margin = min(self.margin, *map(self._margin, edges))
        if isinstance(self.neuron, Written):
            self._check_finite()
        self.scale = np.ones_like(self.heard)
        part = training.share if training else None
        first, self.whole_batch = (part.first, part.samples) if part else (0, len(lengths))
        if training and population.dropout:
            shape, dropout = self.heard.shape, population.dropout
            self.scale = formulas.dropout_scale(shape, dropout, training.seed, self.index, first)
        out = np.asarray(self.heard * self.scale)
        return self.pooling.forward(out) if self.pooling else out

    def _check_finite(self) -> None:
        """As on the devices, a state that a reset makes finite again has done no harm."""
        lost = ~np.all(np.abs(self.states[1:]) <= np.finfo(np.float32).max, axis=1).swapaxes(0, 1)
        lost &= self.alive
        if (for_good := lost & lost[np.arange(len(lost)), self.lengths - 1][:, None]).any():
            raise BlownUp(self.index, int(for_good.any((0, 2)).argmax()))

    def end_state(self) -> dict[str, Array]:
        sent = self.heard[np.arange(len(self.lengths)), self.lengths]
        under_way = self.recurrence.end_state() if self.recurrence else {}
        return super().end_state() | under_way | {f"{self.population.name}.sent": sent}

    def backward(self, dout: Array, gradients: dict[str, Array]) -> Array:
        """Fill in this population's gradients, and return that of what its connection brought."""
        pull, wake = self._rate_penalty()
        dout = self.pooling.backward(dout) if self.pooling else dout
        dspike = dout * self.scale[:, 1:] + pull
        distance = self._membranes() - self.neuron.threshold
        ds_dv = np.where(self.listed, formulas.surrogate(self.surrogate, distance), 0)
        dcurrent, dp = np.zeros_like(dout), np.zeros((len(self.p), self.population.size))
        feedback = np.zeros_like(dout[:, 0])
        dstate, learns = [feedback] * self.neuron.states, self.population.learns_dynamics
        for t in reversed(range(dout.shape[1])):
            dstate[0] = dstate[0] + ds_dv[:, t] * (dspike[:, t] + feedback)
            inputs = [self.current[:, t], self._spiked(t), *self.states[t]]
            di, feedback, *rest = formulas.pull_back(self._step, inputs + self.p * learns, dstate)
            dstate = rest[: self.neuron.states]
            if learns:
                dp += np.sum(rest[self.neuron.states :], axis=1)
            dcurrent[:, t] = di + wake[:, 0] * self.alive[:, t]
            if self.recurrence:
                feedback = feedback + self.recurrence.back_from_step(dcurrent, t)
        for param, gradient in zip(self.population.dynamics, dp, strict=True):
            gradients[param.name] = self._gathered(gradient)
        if self.recurrence:
            self.recurrence.fill_gradients(dcurrent, gradients)
        return self._synaptic_gradient(dcurrent, gradients)

    def _step(self, inputs: list[Array]) -> list[Array]:
        current, s, *rest = inputs
        state, p = rest[: self.neuron.states], rest[self.neuron.states :]
        return self.neuron.step(state, p or self.p, current, s)

    def _rate_penalty(self) -> tuple[Array, Array]:
        """Each sample's ∂L/∂s from the pull towards the target, and ∂L/∂I from the wake-up term."""
        neuron_steps = self.lengths[:, None, None] * float(self.population.size)
        ratio = self.fired.sum((1, 2), keepdims=True) / neuron_steps / self.train.target_rate
        weight = self.train.rate_penalty / self.whole_batch / neuron_steps
        return weight * (ratio - 1), -weight * np.maximum(0, 1 - 10 * ratio) / self.neuron.threshold


class Readout(_Neurons):
    """Leaky integrators or counted `lif` neurons, and their reduction to the output."""

    def __init__(self, graph: Graph, weights: dict[str, Array]) -> None:
        super().__init__(graph.readout.population, weights)
        self.output, self.surrogate = graph.output, graph.surrogate
        own = [weights[param.name] for param in self.population.dynamics]
        self.beta = own[0] if own else np.array(self.neuron.beta)

    def forward(self, synaptic: Array, start: State, lengths: Lengths) -> Array:
        """The graph's output."""
        self._begin(synaptic, start, lengths)
        for t in range(synaptic.shape[1]):
            s = self._spiked(t)
            self.states.append(self.neuron.step(self.states[t], [self.beta], self.current[:, t], s))
        u = self._membranes()
        trace = (u > self.neuron.threshold) * 1.0 if self.output.spiking else u
        self.reduction = Reduction(self.output, trace, lengths)
        self.margin = self._margin(self.neuron.threshold)
        if self.output.reduce == "max" and u.shape[1] > 1:
            highest = np.sort(np.where(self.reduction.counted, u, -np.inf), axis=1)[:, -2:]
            self.margin = np.diff(highest, axis=1).min()
        return self.reduction.values()

    def backward(self, dvalues: Array, gradients: dict[str, Array]) -> Array:
        """Fill in the bias's gradient, and return that of what the connection brought."""
        du = self.reduction.backward(dvalues.astype(np.float64))
        if self.output.spiking:
            du = du * formulas.surrogate(self.surrogate, self._membranes() - self.neuron.threshold)
        for t in reversed(range(1, du.shape[1])):
            kept = 1 - self._spiked(t) * (self.neuron.reset == "zero")
            du[:, t - 1] += self.beta * kept * du[:, t]
        return self._synaptic_gradient(du, gradients)
