"""The neurons: their equations, and how their per-neuron parameters start and are trained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from spikepod.equations import Equations, Range
from spikepod_engine.equations import built_in, evaluation
from spikepod_engine.equations.source import generate

Array = NDArray[Any]


@dataclass(frozen=True)
class Dynamics:
    """A per-neuron parameter. `learn_dynamics` trains it between `low` and `high`.

    The optimiser steps in logit(x) for a decay and in x / (high − low) for a gain, so that one
    learning rate suits these and the weights.
    """

    name: str
    kind: Literal["decay", "gain"]
    low: float
    high: float
    value: float | None = None  # at the start, for every neuron
    tau: Range | None = None  # or else the range of its time constants, in steps
    spread: Range | None = None  # or else that of its values

    @property
    def limits(self) -> Range:
        """The values at which it has a gradient. `adlif`'s divides by 1 − β."""
        if self.kind == "gain":
            return self.low, self.high
        return 0, built_in.SLOWEST_DECAY if self.tau else 1

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Starting values. Where nothing says how, they are uniform from `low` to `high`."""
        if self.value is not None:
            return np.full(size, self.value)
        if self.tau:
            return np.exp(-1 / rng.uniform(*self.tau, size))
        return rng.uniform(*(self.spread or (self.low, self.high)), size)


def _decay(name: str, value: float) -> Dynamics:
    return Dynamics(name, "decay", 0.001, 0.999, value)


def _decay_from_tau(name: str, tau: Range) -> Dynamics:
    return Dynamics(name, "decay", math.exp(-1 / tau[0]), math.exp(-1 / tau[1]), tau=tau)


@dataclass(frozen=True, kw_only=True)
class Lif:
    """The leaky integrate-and-fire neuron, and the base of the others."""

    name: ClassVar[str] = "lif"

    threshold: float = 1
    reset: Literal["zero", "subtract"] = "zero"
    beta: float = 0

    @property
    def kernel(self) -> str:
        """This neuron's `name()` in the kernels."""
        return self.name + ("-subtract" if self.reset == "subtract" else "")

    @property
    def equations(self) -> Equations:
        """What it computes."""
        return built_in.EQUATIONS[self.kernel]

    @property
    def states(self) -> int:
        """How many variables it carries, its potential first."""
        return len(self.equations.variables)

    @property
    def recurrent_gain(self) -> float:
        """Of the starting R, in thresholds."""
        return {"lif": 0.5, "cuba": 0.1, "adlif": 1.0}[self.name]

    @property
    def parameters(self) -> list[Dynamics]:
        """The per-neuron values that `step` takes as `p`."""
        return [_decay("beta", self.beta)]

    def settings(self) -> dict[str, str]:
        """The choices that whatever runs this neuron must support, by their keys in a spec."""
        return {"neuron": self.name, "reset": self.reset}

    def step(
        self, state: Sequence[Array], p: Sequence[Array], current: Array, s: Array
    ) -> list[Array]:
        """The state at step t from that at t − 1, where `s` is s[t − 1]."""
        return evaluation.step(
            self.equations, state, p, current=current, s=s, threshold=self.threshold
        )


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

    alpha: float

    @property
    def parameters(self) -> list[Dynamics]:
        return [*super().parameters, _decay("alpha", self.alpha)]


@dataclass(frozen=True, kw_only=True)
class AdLif(Lif):
    """SE-adLIF (Baronig et al.). The state after step t holds v[t] and w[t − 1]."""

    name = "adlif"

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


@dataclass(frozen=True, kw_only=True)
class Written(Lif):
    """A neuron that is compiled on first use. `values` are its `parameters`' at the start."""

    name = "written"

    definition: Equations
    values: tuple[float | Range, ...]

    @property
    def equations(self) -> Equations:
        return self.definition

    @property
    def parameters(self) -> list[Dynamics]:
        return [
            Dynamics(name, "gain", *bounds, spread=x)
            if isinstance(x, tuple)
            else Dynamics(name, "gain", *bounds, x)
            for (name, bounds), x in zip(self.definition.parameters, self.values, strict=True)
        ]

    @property
    def recurrent_gain(self) -> float:
        """`lif`'s, over the peak of a typical neuron's answer to one small input."""
        p, pulse = [np.array(np.mean(x)) for x in self.values], 0.01 * self.threshold
        state, peak = [np.zeros(2)] * self.states, 0.5
        for t in range(50):
            state = self.step(state, p, np.array([0, pulse * (t == 0)]), np.zeros(2))
            peak = max(peak, float(np.nan_to_num(np.ptp(state[0]), posinf=0)) / pulse)
        return 0.5 / peak

    def settings(self) -> dict[str, str]:
        return {"neuron": f"{'' if generate(self.definition).linear else 'non'}linear equations"}
