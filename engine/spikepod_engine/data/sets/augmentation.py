"""Random shifts and losses of a batch's input."""

import numpy as np

from spikepod.spec import Augment
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array


def augment(batch: Batch, settings: Augment, encoding: Encoding, seed: int) -> Batch:
    """A changed copy that depends only on the arguments. What moves past an edge is lost."""
    from spikepod_engine.data.sets import _augment

    random = np.random.default_rng(seed)
    reach = np.array([settings.time_shift, settings.channel_shift, settings.channel_shift])
    shifts = random.integers(-reach, reach + 1, (len(batch), 3), np.int32)
    old_values = np.empty(0, np.float32) if batch.values is None else batch.values
    old = batch.offsets, batch.channels, old_values
    new: list[Array] = [np.empty_like(array) for array in old]
    _, height, width = encoding.input_shape
    key, cutoff = int(random.integers(2**32)), int(settings.drop * 2**32)
    _augment.augment(*new, *old, shifts, width, height if encoding.spatial else 0, key, cutoff)
    offsets, channels, values = new
    kept = offsets[-1]
    return Batch(
        offsets, channels[:kept], None if batch.values is None else values[:kept], batch.targets
    )
