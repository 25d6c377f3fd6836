"""NIR's differential equations as steps: x[t] = decay · x[t − 1] + gain · input + leak."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer.nodes import Node, Shape

MAX_DELAY = 1000  # steps; the spec's limit
_ROUNDING = 1e-5  # of a time that was stored as float32


class Step(NamedTuple):
    """A value for each neuron."""

    decay: Array
    gain: Array
    leak: Array


@dataclass(frozen=True)
class Clock:
    """A step, in the graph's own time."""

    dt: float
    per_step: frozenset[Node] = frozenset()  # integrators whose r is a gain a step, not a second

    def membrane(self, node: Node, shape: Shape) -> Step:
        """Of any node of neurons."""
        if node.kind in ("IF", "I"):
            gain = node.each("r", shape) * (1 if node in self.per_step else self.dt)
            return Step(np.ones_like(gain), gain, np.zeros_like(gain))
        tau = "tau_mem" if node.kind == "CubaLIF" else "tau"
        share, gain = self._leaky(node, shape, tau, "r", None)
        return Step(1 - share, gain, share * node.each("v_leak", shape, 0))

    def synapse(self, node: Node, shape: Shape) -> Step:
        """Of the current of `CubaLIF`."""
        share, gain = self._leaky(node, shape, "tau_syn", "w_in", 1)
        return Step(1 - share, gain, np.zeros_like(gain))

    def _leaky(
        self, node: Node, shape: Shape, tau_key: str, r_key: str, default: float | None
    ) -> tuple[Array, Array]:
        """dt / tau, and the gain. For a decay of 1, snnTorch writes both tau and r as infinite."""
        tau = node.each(tau_key, shape, finite=False)
        r = node.each(r_key, shape, default, finite=False)
        if np.any(np.isinf(tau) != np.isinf(r)):
            key = tau_key if np.any(np.isinf(tau) > np.isinf(r)) else r_key
            raise node.fault(f"`{key}` holds values that are not finite")
        if tau.min() <= 0:
            raise node.fault(f"`{tau_key}` should be above 0, but goes down to {tau.min():.4g}")
        if tau.min() < self.dt * (1 - _ROUNDING):
            raise node.fault(
                f"`{tau_key}` goes down to {tau.min():.4g}, which is less than a step of "
                f"{self.dt:g}. Give the --dt that the network was made for, or --graph-dt if the "
                "graph does not count in seconds: for Norse's `to_nir` that is the square of dt"
            )
        share = np.minimum(self.dt / tau, 1)
        return share, np.where(np.isinf(tau), 1, r * self.dt / tau)

    def steps(self, node: Node, delays: Array) -> Array:
        """Those of a `Delay` node, to the nearest."""
        steps = np.rint(delays / self.dt)
        if delays.min() < 0 or steps.max() > MAX_DELAY + 1:
            raise node.fault(
                f"its delays are from {delays.min() / self.dt:.4g} to {steps.max():.6g} steps of "
                f"{self.dt:g}, but should be from 0 to {MAX_DELAY:,}"
            )
        return steps.astype(np.int64)

    def are_whole(self, delays: Array) -> bool:
        """Whether `steps` has nothing to round."""
        return np.allclose(delays / self.dt, np.rint(delays / self.dt), _ROUNDING, _ROUNDING)
