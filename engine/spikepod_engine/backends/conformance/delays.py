"""Delays on any dense connection, some of them longer than the samples."""

from collections.abc import Set

import numpy as np

from spikepod.spec import Delay, Layer, Model

_SHARE = 0.45  # of all cases


def with_random_delays(model: Model, seed: int, supports: Set[str]) -> Model:
    """For some seeds. It has a random stream of its own, so it moves no other seed's case."""
    rng = np.random.default_rng([seed, *b"delay"])
    if rng.random() >= _SHARE:
        return model
    kinds = [per for per in ("sender", "synapse") if f"delay: {per}" in supports]

    def delay(kinds: list[str]) -> Delay | None:
        if not kinds or rng.random() < 0.25:
            return None
        longest, per = int(rng.choice([1, 2, 5, 14])), str(rng.choice(kinds))
        return Delay.model_validate({"max": longest, "per": per, "learn": rng.random() < 0.75})

    def delayed(layer: Layer) -> Layer:
        loops = layer.recurrent == "full" and "recurrent_delay" in supports
        keys = {"delay": delay(kinds), "recurrent_delay": delay(["sender"] * loops)}
        return layer if layer.conv else layer.model_copy(update=keys)

    readout = model.readout.model_copy(update={"delay": delay(kinds)})
    return model.model_copy(update={"layers": list(map(delayed, model.layers)), "readout": readout})
