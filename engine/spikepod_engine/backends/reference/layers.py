"""One pass through a layer, forward and back. Arrays are (samples, steps, neurons)."""

from functools import partial

import numpy as np

from spikepod.spec import Layer
from spikepod_engine.backends.base import Setup
from spikepod_engine.backends.reference import formulas
from spikepod_engine.backends.reference.formulas import shift
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array, Lif, neuron_of


class _Projection:
    """W x[t − delay] + bias."""

    def __init__(self, prefix: str, weights: dict[str, Array], delay: int) -> None:
        self.prefix, self.delay = prefix, delay
        self.weight, self.bias = weights[prefix + "weight"], weights.get(prefix + "bias", 0)

    def forward(self, x: Array) -> Array:
        self.x = shift(x, self.delay)
        current: Array = self.x @ self.weight.T + self.bias
        return current

    def backward(self, dcurrent: Array, gradients: dict[str, Array]) -> Array:
        gradients[self.prefix + "weight"] = _outer_sum(dcurrent, self.x)
        gradients[self.prefix + "bias"] = dcurrent.sum((0, 1))
        return shift(dcurrent @ self.weight, -self.delay)


class HiddenLayer:
    """`fired`, `sent` and `listed` mark the spikes, those with a slot, and all with a slot."""

    def __init__(self, setup: Setup, index: int, weights: dict[str, Array]) -> None:
        self.network, self.train, self.index = setup.network, setup.train, index
        self.spec = self.network.model.layers[index]
        self.prefix = f"layers.{index}."
        self.neuron = neuron_of(self.spec)
        self.p = [weights[self.prefix + parameter.name] for parameter in self.neuron.parameters]
        delay = self.network.model.layer_delay if index else 0
        self.projection = _Projection(self.prefix, weights, delay)
        self.recurrent = weights.get(self.prefix + "recurrent", np.zeros(self.spec.size))

    def forward(self, x: Array, grad_threshold: float | None, seed: int | None) -> Array:
        """What the next layer receives. With no `seed` there is no dropout."""
        threshold, slots = self.spec.threshold, self.network.slots(self.spec)
        floor = -np.inf if grad_threshold is None else grad_threshold * threshold
        self.current = self.projection.forward(x)
        self.fired, self.sent, self.listed = np.zeros((3, *self.current.shape), bool)
        self.states = [[np.zeros_like(self.current[:, 0])] * self.neuron.states]
        s = sent = np.zeros_like(self.current[:, 0])
        for t in range(self.network.steps):
            self.current[:, t] += _apply(self.recurrent, sent)
            self.states.append(self.neuron.step(self.states[t], self.p, self.current[:, t], s, s))
            v = self.states[-1][0]
            s = self.fired[:, t] = v > threshold
            sent, self.listed[:, t] = formulas.fill_list(s, v > floor, slots)
            self.sent[:, t] = sent
        self.v = np.stack([state[0] for state in self.states[1:]], 1)
        self.margin = min(_margin(self.v, threshold), _margin(self.v, floor))
        self.scale = np.ones(())
        if seed is not None and self.spec.dropout:
            self.scale = formulas.dropout_scale(self.v.shape, self.spec.dropout, seed, self.index)
        return np.asarray(self.sent * self.scale)

    def backward(self, dout: Array, gradients: dict[str, Array]) -> Array:
        """Fill in this layer's gradients, and return that of its input."""
        pull, wake = self._rate_penalty()
        dspike = dout * self.scale + pull
        distance = self.v - self.spec.threshold
        ds_dv = self.listed * formulas.surrogate(self.network.model.surrogate, distance)
        before = shift(self.fired, 1).astype(float)
        dcurrent, dp = np.zeros_like(dout), np.zeros((len(self.p), self.spec.size))
        feedback = np.zeros_like(dout[:, 0])
        dstate = [feedback] * self.neuron.states
        for t in reversed(range(self.network.steps)):
            dstate[0] = dstate[0] + ds_dv[:, t] * (dspike[:, t] + feedback)
            inputs = [self.current[:, t], before[:, t], *self.states[t]]
            inputs += self.p if self.spec.learn_dynamics else []
            step = partial(self._step, reset=before[:, t])
            di, feedback, *rest = formulas.pull_back(step, inputs, dstate)
            dstate = rest[: self.neuron.states]
            if self.spec.learn_dynamics:
                dp += np.sum(rest[self.neuron.states :], axis=1)
            dcurrent[:, t] = di + wake[:, 0]
            feedback = feedback + _apply(self.recurrent.T, dcurrent[:, t])
        for parameter, gradient in zip(self.neuron.parameters, dp, strict=True):
            gradients[self.prefix + parameter.name] = gradient
        heard = shift(self.sent, 1)
        gradients[self.prefix + "recurrent"] = (
            _outer_sum(dcurrent, heard)
            if self.recurrent.ndim == 2
            else (dcurrent * heard).sum((0, 1))
        )
        return self.projection.backward(dcurrent, gradients)

    def _step(self, inputs: list[Array], reset: Array) -> list[Array]:
        current, s, *rest = inputs
        state, p = rest[: self.neuron.states], rest[self.neuron.states :]
        return self.neuron.step(state, p or self.p, current, s, reset)

    def _rate_penalty(self) -> tuple[Array, Array]:
        """Each sample's ∂L/∂s from the pull towards the target, and ∂L/∂I from the wake-up term."""
        ratio = self.fired.mean((1, 2), keepdims=True) / self.train.target_rate
        weight = self.train.rate_penalty / self.fired.size
        return weight * (ratio - 1), -weight * np.maximum(0, 1 - 10 * ratio) / self.spec.threshold


class ReadoutLayer:
    """Leaky integrators or counted `lif` neurons, reduced to logits."""

    def __init__(self, network: Network, weights: dict[str, Array]) -> None:
        self.network, self.spec = network, network.model.readout
        self.projection = _Projection("readout.", weights, network.model.layer_delay)
        self.gain = 1 - self.spec.beta if self.spec.normalize else 1
        self.spiking = self.spec.kind == "spike_count"
        self.neuron = Lif(Layer(threshold=self.spec.threshold, reset=self.spec.reset))

    def forward(self, x: Array) -> Array:
        """The logits, (samples, classes)."""
        current = self.gain * self.projection.forward(x)
        self.u, self.s = np.zeros((2, *current.shape))
        u = s = np.zeros_like(current[:, 0])
        for t in range(self.network.steps):
            (u,) = self.neuron.step([u], [np.array(self.spec.beta)], current[:, t], s, s)
            s = (u > self.spec.threshold) * float(self.spiking)
            self.u[:, t], self.s[:, t] = u, s
        self.margin = _margin(self.u, self.spec.threshold) if self.spiking else np.inf
        return self._reduce(self.u[:, self.spec.skip_steps :], self.s[:, self.spec.skip_steps :])

    def _reduce(self, u: Array, s: Array) -> Array:
        if self.spiking:
            return np.asarray(s.sum(1).reshape(len(s), self.network.classes, -1).mean(2))
        match self.spec.reduce:
            case "mean":
                return np.asarray(u.mean(1))
            case "max":
                if u.shape[1] > 1:
                    self.margin = np.diff(np.sort(u, axis=1)[:, -2:], axis=1).min()
                return np.asarray(u.max(1))
            case "last":
                return u[:, -1]
            case "softmax_sum":
                return np.asarray(formulas.softmax(u).sum(1))

    def backward(self, dlogits: Array, gradients: dict[str, Array]) -> Array:
        """Fill in the readout's gradients, and return that of its input."""
        du = np.zeros_like(self.u)
        skip = self.spec.skip_steps
        du[:, skip:] = self._expand(self.u[:, skip:], dlogits[:, None])
        kept = 1 - self.s * (self.spec.reset == "zero")
        for t in reversed(range(self.network.steps - 1)):
            du[:, t] += self.spec.beta * kept[:, t] * du[:, t + 1]
        return self.projection.backward(self.gain * du, gradients)

    def _expand(self, u: Array, dlogits: Array) -> Array:
        """The backward pass of `_reduce`."""
        if self.spiking:
            dcount = dlogits.repeat(self.network.population, axis=2) / self.network.population
            ds_du = formulas.surrogate(self.network.model.surrogate, u - self.spec.threshold)
            return np.asarray(dcount * ds_du)
        step = np.arange(u.shape[1])[:, None]
        match self.spec.reduce:
            case "mean":
                return np.asarray(dlogits / len(step))
            case "max":
                return np.asarray(dlogits * (step == u.argmax(1, keepdims=True)))
            case "last":
                return np.asarray(dlogits * (step == len(step) - 1))
            case "softmax_sum":
                p = formulas.softmax(u)
                return np.asarray(p * (dlogits - (p * dlogits).sum(2, keepdims=True)))


def _apply(recurrent: Array, x: Array) -> Array:
    """R x, for a matrix or for the vector of `self` recurrence."""
    return np.asarray(x @ recurrent.T if recurrent.ndim == 2 else x * recurrent)


def _outer_sum(dcurrent: Array, x: Array) -> Array:
    return np.tensordot(dcurrent, x, axes=((0, 1), (0, 1)))


def _margin(v: Array, level: float) -> float:
    return float(np.abs(v - level).min())
