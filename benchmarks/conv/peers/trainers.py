"""The peers by name. They run in an environment of their own, and import nothing of spikepod's."""

from typing import Any

import numpy as np
from safetensors.numpy import load_file


def trainer_for(peer: str, spec: dict[str, Any]) -> Any:
    """The spec has every default filled in, and `train.init` holds every tensor."""
    if peer == "jax":
        from with_jax import Trainer
    else:
        from with_torch import Trainer
    return Trainer(peer, spec, load_file(spec["train"]["init"]))


def as_input(spikes: np.ndarray) -> np.ndarray:
    """From (samples, steps, channels, y, x) to floats of (steps, samples, y, x, channels)."""
    return np.ascontiguousarray(spikes.transpose(1, 0, 3, 4, 2), np.float32)
