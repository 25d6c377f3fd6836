"""What float32 loses of an exported weight, kept in its node's metadata.

A `LIF` node's weights are scaled by tau / dt. Without the remainder, scaling them back could change
their last bit, and with it a rare spike.
"""

import numpy as np

from spikepod_engine.model.neurons import Array

_PARTS = 128  # of the last bit


def key_for(field: str) -> str:
    """Where the metadata has that field's remainder."""
    return f"{field}_remainder"


def fields_of(**exact: Array) -> dict[str, object]:
    """A node's arguments: these arrays as float32, and the `metadata` that restores them."""
    stored, metadata = {field: x.astype(np.float32) for field, x in exact.items()}, {}
    for field, x in stored.items():
        parts = np.rint((exact[field] - x) / np.spacing(np.abs(x)) * _PARTS)
        if parts.any():
            metadata[key_for(field)] = parts.astype(np.int8)
    return {**stored, "metadata": metadata}


def restore(stored: Array, remainder: object) -> Array:
    """The values as float64. A remainder that does not suit them is left aside."""
    values = stored.astype(np.float64)
    if not (isinstance(remainder, np.ndarray) and stored.dtype == np.float32):
        return values
    if (remainder.dtype, remainder.shape) != (np.int8, stored.shape):
        return values
    return np.asarray(values + remainder / _PARTS * np.spacing(np.abs(stored)))
