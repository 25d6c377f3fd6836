"""A neuron from linear equations, as the tables that `ipu_kernels/codelets/affine.hpp` reads."""

from typing import NamedTuple

import numpy as np

from spikepod_engine.backends.base import BlownUp
from spikepod_engine.backends.reference.formulas import pull_back
from spikepod_engine.model.neurons import Array, Lif, Written

_SIZES = (3, 9)  # the variables that the codelets have room for


class TileNeuron(NamedTuple):
    """A neuron's `name()` in the codelets, and its floats there."""

    name: str
    states: int
    parameters: int


def on_tile(neuron: Lif) -> TileNeuron:
    """What runs that neuron."""
    if not isinstance(neuron, Written):
        return TileNeuron(neuron.kernel, neuron.states, len(neuron.parameters))
    states = min(size for size in _SIZES if size >= neuron.states)
    return TileNeuron(f"affine-{states}", states, 4 * states * (states + 2))


def coefficients(neuron: Written, p: list[Array], size: int) -> Array:
    """(coefficients, size), from the step's answers to unit states and a unit input."""
    own, room = neuron.states, on_tile(neuron).states
    p, zero = [x.astype(np.float64) for x in p], np.zeros(size)
    places = [*range(own), room, room + 1]

    def step(inputs: list[Array]) -> list[Array]:
        return neuron.step(inputs[:own], p, *inputs[own:])

    tables = []
    for s in (zero, zero + 1):
        forward, backward = np.zeros((room, room + 2, size)), np.zeros((room + 2, room, size))
        rest = [*[zero] * (own + 1), s]
        forward[:own, -1] = step(rest)
        for k in range(own + 1):
            moved = step([x + (i == k) for i, x in enumerate(rest)])
            forward[:own, places[k]] = moved - forward[:own, -1]
        for k in range(own):
            backward[places, k] = pull_back(step, rest, [zero + (i == k) for i in range(own)])
        tables += [forward.reshape(-1, size), backward.reshape(-1, size)]
    return np.concatenate(tables)


def check_stable(neuron: Written, p: list[Array], layer: int, steps: int) -> None:
    """Tiles do not watch their states, so try the neurons here, on a steady input of each sign."""
    current = np.array([[1], [-1]]) * np.full(len(p[0]) if p else 1, neuron.threshold)
    state = [np.zeros_like(current, np.float64)] * neuron.states
    for t in range(steps):
        state = neuron.step(state, p, current * 1.0, (state[0] > neuron.threshold) * 1.0)
        if not np.all(np.abs(state) <= np.finfo(np.float32).max):
            raise BlownUp(layer, t)
