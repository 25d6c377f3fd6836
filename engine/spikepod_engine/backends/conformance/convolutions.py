"""Stacks of convolutions with odd shapes, strides, paddings and pools."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikepod.errors import SpecError
from spikepod.spec import Layer, Model
from spikepod_engine.model.network import Network
from spikepod_engine.model.shapes import Maps

_SHARE = 0.4  # of all cases
_NEURON_STEPS = 8000  # of a sample; with many more, some membrane is always too near a threshold


@dataclass(frozen=True)
class Stack:
    """The input's shape, and the keys `conv` and `pool` of the layers that follow it."""

    shape: Maps
    layers: list[dict[str, Any]]
    most_steps: int


def random_stack(seed: int, largest: int, supports: Set[str]) -> Stack | None:
    """For some seeds. It has a random stream of its own, so it moves no other seed's case."""
    rng = np.random.default_rng([seed, *b"conv"])
    if "connection: conv" not in supports or rng.random() >= _SHARE:
        return None
    kinds = [None, *(kind for kind in ("sum", "max") if f"pool: {kind}" in supports)]
    depth, one_axis = rng.integers(1, 4), rng.random() < 0.25
    pools = [kinds[rng.integers(len(kinds))] for _ in range(depth)]

    def pair(least: int, most: int) -> list[int]:
        height, width = rng.integers(least, most + 1, 2).tolist()
        return [least if one_axis else width if rng.random() < 0.5 else height, width]

    def channels() -> int:
        return int(rng.integers(1, rng.choice([4, largest // 3 + 1, largest]) + 1))

    def layer(pool: str | None) -> dict[str, Any]:
        stride, padding = pair(1, rng.choice([1, 3])), pair(0, rng.choice([0, 1, 3]))
        conv = {"channels": channels(), "kernel": pair(1, 5), "stride": stride, "padding": padding}
        return {"conv": conv, "pool": pool and {"size": pair(1, 3), "kind": pool}}

    while True:
        height, width = pair(1, 70 if one_axis else 15)
        shape, layers = (channels(), height, width), [layer(pool) for pool in pools]
        model = Model(layers=[Layer(**keys) for keys in layers])
        try:
            graph = Network(model=model, inputs=1, shape=shape, classes=2, steps=1).lower()
        except SpecError:
            continue
        if (neurons := sum(graph.hidden_sizes)) <= min(50 * largest, _NEURON_STEPS):
            return Stack(shape, layers, max(2, _NEURON_STEPS // neurons))
