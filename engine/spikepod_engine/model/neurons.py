"""The neurons: their per-neuron parameters, and their equations for the reference back end.

`kernels/common/neurons.hpp` holds the same neurons, with the parameters in the same order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Range = tuple[float, float]
_LONGEST_TAU = 10_000  # that a spec can ask for


@dataclass(frozen=True)
class Dynamics:
    """A per-neuron parameter. `learn_dynamics` trains it between `low` and `high`.

    The optimiser steps in logit(x) for a decay and in x / high for a gain, so that one learning
    rate suits these and the weights.
    """

    name: str
    kind: Literal["decay", "gain"]
    low: float
    high: float
    value: float | None = None  # at the start, for every neuron
    tau: Range | None = None  # or else the range of its time constants, in steps

    @property
    def limits(self) -> Range:
        """The values at which it has a gradient. `adlif`'s divides by 1 − β."""
        if self.kind == "gain":
            return 0, self.high
        return 0, math.exp(-1 / _LONGEST_TAU) if self.tau else 1

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Starting values. With neither `value` nor `tau`, they are uniform in the range."""
        if self.value is not None:
            return np.full(size, self.value)
        if self.tau:
            return np.exp(-1 / rng.uniform(*self.tau, size))
        return rng.uniform(self.low, self.high, size)


def _decay(name: str, value: float) -> Dynamics:
    return Dynamics(name, "decay", 0.001, 0.999, value)


def _decay_from_tau(name: str, tau: Range) -> Dynamics:
    return Dynamics(name, "decay", math.exp(-1 / tau[0]), math.exp(-1 / tau[1]), tau=tau)


@dataclass(frozen=True, kw_only=True)
class Lif:
    """The leaky integrate-and-fire neuron, and the base of the others."""

    name: ClassVar[str] = "lif"
    states: ClassVar[int] = 1
    recurrent_gain: ClassVar[float] = 0.5  # of the starting R, in thresholds

    threshold: float = 1
    reset: Literal["zero", "subtract"] = "zero"
    beta: float = 0

    @property
    def kernel(self) -> str:
        """This neuron's `name()` in `neurons.hpp`."""
        return self.name + ("-subtract" if self.reset == "subtract" else "")

    @property
    def parameters(self) -> list[Dynamics]:
        """The per-neuron values that `step` takes as `p`."""
        return [_decay("beta", self.beta)]

    def settings(self) -> dict[str, str]:
        """The choices that whatever runs this neuron must support, by their keys in a spec."""
        return {"neuron": self.name, "reset": self.reset}

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        """The state at step t, membrane first, from that at t − 1.

        `s` and `reset` are both s[t − 1]; no gradient flows through `reset`. The reference back
        end differentiates this function with complex numbers, so keep to smooth arithmetic.
        """
        (v,), (beta,) = state, p
        if self.reset == "zero":
            return [beta * v * (1 - reset) + current]
        return [beta * v + current - self.threshold * reset]


@dataclass(frozen=True, kw_only=True)
class Integrator(Lif):
    """A leaky readout's unit: `lif` that never reaches its threshold."""

    threshold: float = math.inf

    def settings(self) -> dict[str, str]:
        return {}


@dataclass(frozen=True, kw_only=True)
class Cuba(Lif):
    """`lif` behind a decaying synaptic current."""

    name = "cuba"
    states = 2
    recurrent_gain = 0.1

    alpha: float

    @property
    def parameters(self) -> list[Dynamics]:
        return [*super().parameters, _decay("alpha", self.alpha)]

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        (v, i), (beta, alpha) = state, p
        i = alpha * i + current
        return [*super().step([v], [beta], i, s, reset), i]


@dataclass(frozen=True, kw_only=True)
class AdLif(Lif):
    """SE-adLIF (Baronig et al.). The state after step t holds v[t] and w[t − 1]."""

    name = "adlif"
    states = 2
    recurrent_gain = 1.0

    tau: Range
    tau_adapt: Range

    @property
    def parameters(self) -> list[Dynamics]:
        return [
            _decay_from_tau("beta", self.tau),
            _decay_from_tau("rho", self.tau_adapt),
            Dynamics("a", "gain", 0, 120),
            Dynamics("b", "gain", 0, 240),
        ]

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array, reset: Array
    ) -> list[Array]:
        (v, w), (beta, rho, a, b) = state, p
        u = v * (1 - reset)
        w = rho * w + (1 - rho) * (a * u + b * s)
        return [beta * u + (1 - beta) * (current - w), w]
