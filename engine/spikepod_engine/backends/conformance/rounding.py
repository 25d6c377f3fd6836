"""Weights of a few bits, and `mixed16`. Each has a random stream of its own, and so moves no other
seed's case."""

from collections.abc import Set

import numpy as np

from spikepod.errors import SpecError
from spikepod_engine.model.network import Network

_SHARE_WITH_BITS = 0.25  # of the cases in float32
_SHARE_MIXED = 0.35  # of the rest


def with_random_rounding(network: Network, seed: int, supports: Set[str]) -> Network:
    """For some seeds."""
    if network.precision != "float32":
        return network
    rng = np.random.default_rng([seed, *b"bits"])
    if "weight_bits" in supports and rng.random() < _SHARE_WITH_BITS:
        return network.model_copy(update={"weight_bits": int(rng.choice([2, 3, 4, 8, 16]))})
    rng = np.random.default_rng([seed, *b"mixed"])
    if "precision: mixed16" not in supports or rng.random() >= _SHARE_MIXED:
        return network
    mixed = network.model_copy(update={"precision": "mixed16"})
    try:
        mixed.lower()
    except SpecError:
        return network
    return mixed
