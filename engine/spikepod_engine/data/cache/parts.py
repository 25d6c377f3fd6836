"""A file of the cache with the bare events of a run of samples.

A line of JSON gives the type and length of four arrays, whose bytes follow. A set has thousands of
parts, and NumPy's own format takes longer to describe a small array than to read it.
"""

import json
from pathlib import Path

import numpy as np

from spikepod_engine.data.events import Array, Events


def save_part(events: Events, path: Path) -> None:
    """Write the lengths, times, addresses and values."""
    values = np.empty(0, np.float32) if events.values is None else events.values
    arrays = [events.lengths, _narrowed(events.times), _narrowed(events.addresses), values]
    with path.open("wb") as file:
        file.write(json.dumps([(array.dtype.str, len(array)) for array in arrays]).encode() + b"\n")
        file.writelines(np.ascontiguousarray(array).data for array in arrays)


def load_part(path: Path) -> Events:
    """What `save_part` wrote."""
    with path.open("rb") as file:
        arrays = [np.empty(length, dtype) for dtype, length in json.loads(file.readline())]
        if any(file.readinto(array.data) < array.nbytes for array in arrays):
            raise EOFError(f"{path} is cut off")
    lengths, times, addresses, values = arrays
    return Events(lengths, times, addresses, values if len(values) else None)


def _narrowed(array: Array) -> Array:
    return array.astype(np.min_scalar_type(int(array.max(initial=0))), copy=False)
