"""Layers that keep only some of their synapses."""

from collections.abc import Set

import numpy as np

from spikepod.spec import Layer, Model

_SHARE = 0.35  # of all cases


def with_random_connectivity(model: Model, seed: int, supports: Set[str]) -> Model:
    """For some seeds. It has a random stream of its own, so it moves no other seed's case."""
    rng = np.random.default_rng([seed, *b"connectivity"])
    if not {"density", "fan_in"} <= supports or rng.random() >= _SHARE:
        return model

    def sparse(layer: Layer) -> Layer:
        density, fan_in = float(rng.choice([0, 0.1, 0.6])), int(rng.choice([0, 2, 7, 90]))
        keys: dict[str, object] = {"density": density or None, "fan_in": fan_in or None}
        if "storage: list" in supports and not layer.conv and rng.random() < 0.6:
            keys |= {"storage": "list", "delay": None, "recurrent_delay": None}
        return layer.model_copy(update=keys)

    return model.model_copy(update={"layers": list(map(sparse, model.layers))})
