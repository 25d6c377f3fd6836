"""A neuron's step in NumPy, straight from its trees. It shares nothing with `derivative`.

It also takes complex numbers with a tiny imaginary part, by which the reference differentiates it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.equations import Call, Equations, Tree

Array = NDArray[Any]


def _power(x: Array, y: Array | float) -> Array:
    if isinstance(y, float) and y.is_integer():
        return np.asarray(x ** int(y))
    # At 0 it has no slope, and below 0 no value.
    at_zero = np.power(0.0, np.asarray(y).real)
    return np.where(np.real(x) > 0, x**y, np.where(np.real(x) == 0, at_zero, np.nan))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": _power,
    "neg": np.negative,
    "exp": np.exp,
    "log": np.log,
    "sqrt": lambda x: _power(x, 0.5),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "sin": np.sin,
    "cos": np.cos,
    "abs": lambda x: np.where(np.real(x) < 0, -x, x),
    "min": lambda x, y: np.where(np.real(y) < np.real(x), y, x),
    "max": lambda x, y: np.where(np.real(y) > np.real(x), y, x),
    "detach": np.real,
}


@np.errstate(all="ignore")  # the caller reports a state that is not finite
def step(
    equations: Equations,
    state: Sequence[Array],
    p: Sequence[Array],
    *,
    current: Array,
    s: Array,
    threshold: float,
) -> list[Array]:
    """The variables after a step, from those before it and the spike that they gave."""
    variables = equations.variables
    names: dict[str, Any] = {"I": current, "s": s, "threshold": np.array(threshold, float)}
    names |= {name: x for (name, _), x in zip(equations.parameters, p, strict=True)}
    names |= {name: state[variables.index(name)] for name in equations.states}

    def value(tree: Tree) -> Any:
        if isinstance(tree, Call):
            return _OPERATIONS[tree.operation](*map(value, tree.arguments))
        return names[tree] if isinstance(tree, str) else tree

    for target, tree in equations.update:
        names[target] = np.asarray(value(tree))
    return [np.broadcast_to(value(tree), current.shape) for tree in variables]
