"""Weights of a few bits."""

from collections.abc import Set

import numpy as np

from spikepod_engine.model.network import Network

_SHARE = 0.25  # of the cases in float32


def with_random_bits(network: Network, seed: int, supports: Set[str]) -> Network:
    """For some seeds. It has a random stream of its own, so it moves no other seed's case."""
    rng = np.random.default_rng([seed, *b"bits"])
    if "weight_bits" not in supports or network.precision != "float32" or rng.random() >= _SHARE:
        return network
    return network.model_copy(update={"weight_bits": int(rng.choice([2, 3, 4, 8, 16]))})
