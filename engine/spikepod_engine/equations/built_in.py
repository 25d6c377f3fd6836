"""The neurons that are compiled with the kernels, by their `name()` there.

Brackets fix the order of sums, and so the last bit of a stored model's answers.
"""

import math
from typing import NamedTuple

from spikepod.equations import Equations, Range, parse

SLOWEST_DECAY = math.exp(-1 / 10_000)  # that `tau` and `tau_adapt` can ask for


class BuiltIn(NamedTuple):
    """The arguments of `parse`."""

    states: list[str]
    parameters: dict[str, float | Range]
    update: list[str]


_ZERO = "v = beta * (v * (1 - detach(s))) + {}"
_SUBTRACT = "v = beta * v + ({} - threshold * detach(s))"
_SYNAPSE = "i = alpha * i + I"
_DECAYS: dict[str, float | Range] = {"beta": (0, 1), "alpha": (0, 1)}

DEFINITIONS = {
    "lif": BuiltIn(["v"], {"beta": (0, 1)}, [_ZERO.format("I")]),
    "lif-subtract": BuiltIn(["v"], {"beta": (0, 1)}, [_SUBTRACT.format("I")]),
    "cuba": BuiltIn(["v", "i"], _DECAYS, [_SYNAPSE, _ZERO.format("i")]),
    "cuba-subtract": BuiltIn(["v", "i"], _DECAYS, [_SYNAPSE, _SUBTRACT.format("i")]),
    "adlif": BuiltIn(
        ["v", "w"],
        {"beta": (0, SLOWEST_DECAY), "rho": (0, SLOWEST_DECAY), "a": (0, 120), "b": (0, 240)},
        [
            "u = v * (1 - detach(s))",
            "w = rho * w + (1 - rho) * (a * u + b * s)",
            "v = beta * u + (1 - beta) * (I - w)",
        ],
    ),
}
EQUATIONS: dict[str, Equations] = {name: parse(*each) for name, each in DEFINITIONS.items()}
