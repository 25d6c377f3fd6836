"""A node's spiking neurons as `lif` or `cuba` where those will do, and otherwise as equations."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikepod.spec.model import Reset
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer.euler import MAX_DELAY, Clock
from spikepod_engine.nir.importer.nodes import Node
from spikepod_engine.nir.importer.pathways import Pathway

_USUAL_THRESHOLDS = 0.01, 100  # at which surrogates and learning rates still suit
# A membrane that equals its threshold must not be rounded above it by the scaling.
_TIE = 1 + 2**-20


@dataclass(frozen=True)
class Neurons:
    """`values` has each neuron's parameters, by their names in the equations."""

    threshold: float
    reset: Reset
    bias: Array
    values: dict[str, Array]

    @property
    def built_in(self) -> str | None:
        """The neuron that computes the same, if one does."""
        return {("beta",): "lif", ("beta", "alpha"): "cuba"}.get(tuple(self.values))

    def definition(self) -> dict[str, Any]:
        """For `model.neurons`."""
        has, states, update, current = self.values.keys(), ["v"], [], "I"
        if late := [name for name in has if name.endswith("late_bias")]:
            states.append("age")
            update.append(f"age = min(age + 1, {2 * MAX_DELAY})")
            current += "".join(f" + {x} * min(max(age - {x}_steps, 0), 1)" for x in late)
        if "alpha" in has:
            states.append("i")
            update.append(f"i = alpha * i + {current}")
            current = "i + drive" if "drive" in has else "i"
        level = "v_threshold" if "v_threshold" in has else "threshold"
        if self.reset == "subtract":
            update.append(f"v = beta * v + {current} - {level} * detach(s)")
        else:
            rest = " + v_reset * detach(s)" * ("v_reset" in has)
            update.append(f"v = beta * (v * (1 - detach(s)){rest}) + {current}")
        return {
            "states": states,
            "parameters": {name: {"value": 0, "range": self._range(name)} for name in has},
            "update": update,
            "potential": "v - v_threshold + threshold" if "v_threshold" in has else "v",
        }

    def _range(self, name: str) -> list[float]:
        if name in ("alpha", "beta"):
            return [0, 1]
        bound = 10 ** math.ceil(math.log10(max(1, np.abs(self.values[name]).max())))
        return [-bound, bound]


def neurons_of(
    node: Node, reset: Reset, forward: Pathway, loop: Pathway | None, clock: Clock
) -> Neurons:
    """Also scales the pathways, so that they bring what one step adds to the membrane."""
    shape, pathways = forward.shape, [forward, *filter(None, [loop])]
    if loop and loop.integrator is not forward.integrator:
        passed = loop.integrator or forward.integrator
        raise node.fault(f"only one of its input and its recurrence passes {passed}")
    step, thresholds = clock.membrane(node, shape), node.each("v_threshold", shape)
    threshold, scale = _common_threshold(thresholds)
    for pathway in pathways:
        if node.kind == "CubaLIF":
            pathway.integrate(node, clock.synapse(node, shape))
        pathway.scale(scale * step.gain)
    forward.add_constant(scale * step.leak)

    values = {"beta": step.decay} | ({} if forward.decay is None else {"alpha": forward.decay})
    if (drive := np.sum([pathway.drive for pathway in pathways], 0)).any():
        values["drive"] = drive
    if reset == "zero" and (v_reset := node.each("v_reset", shape, 0)).any():
        values["v_reset"] = scale * v_reset
    if thresholds.min() <= 0:
        values["v_threshold"] = thresholds
    for name, pathway in zip(("late_bias", "recurrent_late_bias"), pathways, strict=False):
        if pathway.late_bias.any():
            steps = np.broadcast_to(pathway.wait + (pathway is loop), thresholds.shape)
            values |= {name: pathway.late_bias, f"{name}_steps": steps}
    return Neurons(threshold, reset, np.sum([pathway.bias for pathway in pathways], 0), values)


def _common_threshold(thresholds: Array) -> tuple[float, Array]:
    """A layer has one, so each membrane is scaled to meet it. No scale helps at or below 0."""
    low, high = _USUAL_THRESHOLDS
    if thresholds.min() <= 0:
        return 1, np.ones_like(thresholds)
    if np.ptp(thresholds) == 0 and low <= thresholds[0] <= high:
        return short(thresholds[0]), np.ones_like(thresholds)
    return 1, 1 / (thresholds * _TIE)


def short(value: Any) -> float:
    """The shortest decimal that is the same float32."""
    return float(str(np.float32(value)))
