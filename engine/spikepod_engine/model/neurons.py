"""The neurons: their per-neuron parameters, and their equations for the reference back end.

`kernels/neurons.hpp` holds the same neurons, with the parameters in the same order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from spikepod.spec import Layer

Array = NDArray[Any]


@dataclass(frozen=True)
class Parameter:
    """A per-neuron value. `learn_dynamics` trains it between `low` and `high`.

    The optimiser steps in logit(x) for a decay and in x / high for a gain, so that one learning
    rate suits these and the weights.
    """

    name: str
    kind: Literal["decay", "gain"]
    low: float
    high: float
    draw: Callable[[np.random.Generator, int], Array]


def _decay(name: str, value: float) -> Parameter:
    return Parameter(name, "decay", 0.001, 0.999, lambda _, size: np.full(size, value))


def _decay_from_tau(name: str, tau: tuple[float, float]) -> Parameter:
    low, high = (math.exp(-1 / steps) for steps in tau)
    return Parameter(name, "decay", low, high, lambda rng, n: np.exp(-1 / rng.uniform(*tau, n)))


def _gain(name: str, high: float) -> Parameter:
    return Parameter(name, "gain", 0, high, lambda rng, size: rng.uniform(0, high, size))


class Lif:
    """The leaky integrate-and-fire neuron, and the base of the others."""

    states = 1
    recurrent_gain = 0.5  # of the starting R, in thresholds

    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    @property
    def kernel(self) -> str:
        """This neuron's `name()` in `neurons.hpp`."""
        return self.layer.neuron + ("-subtract" if self.layer.reset == "subtract" else "")

    @property
    def parameters(self) -> list[Parameter]:
        """The per-neuron values that `step` takes as `p`."""
        return [_decay("beta", self.layer.beta)]

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        """The state at step t, membrane first, from that at t − 1.

        `s` and `reset` are both s[t − 1]; no gradient flows through `reset`. The reference back
        end differentiates this function with complex numbers, so keep to smooth arithmetic.
        """
        (v,), (beta,) = state, p
        if self.layer.reset == "zero":
            return [beta * v * (1 - reset) + current]
        return [beta * v + current - self.layer.threshold * reset]


class Cuba(Lif):
    """`lif` behind a decaying synaptic current."""

    states = 2
    recurrent_gain = 0.1

    @property
    def parameters(self) -> list[Parameter]:
        return [*super().parameters, _decay("alpha", self.layer.alpha)]

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        (v, i), (beta, alpha) = state, p
        i = alpha * i + current
        return [*super().step([v], [beta], i, s, reset), i]


class AdLif(Lif):
    """SE-adLIF (Baronig et al.). The state after step t holds v[t] and w[t − 1]."""

    states = 2
    recurrent_gain = 1.0

    @property
    def kernel(self) -> str:
        return "adlif"

    @property
    def parameters(self) -> list[Parameter]:
        return [
            _decay_from_tau("beta", self.layer.tau),
            _decay_from_tau("rho", self.layer.tau_adapt),
            _gain("a", 120),
            _gain("b", 240),
        ]

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        (v, w), (beta, rho, a, b) = state, p
        u = v * (1 - reset)
        w = rho * w + (1 - rho) * (a * u + b * s)
        return [beta * u + (1 - beta) * (current - w), w]


_NEURONS = {"lif": Lif, "cuba": Cuba, "adlif": AdLif}


def neuron_of(layer: Layer) -> Lif:
    """The neuron that a layer is made of."""
    return _NEURONS[layer.neuron](layer)
