"""Stretches a batch in time and bends it along its inputs, as another pace and voice would."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from spikepod.spec import Augment
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.events import Array
from spikepod_engine.data.sets.legend import Question, no_targets

_KNOTS = 4  # evenly spaced along the inputs; each moves by a draw of its own


def warped(
    batch: Batch, settings: Augment, random: Generator, question: Question, width: int, most: int
) -> Batch:
    """A changed copy whose inputs lie in rows of `width`, with at most `most` entries a step."""
    from spikepod_engine.data.sets import _augment

    samples = len(batch)
    origins = _origins(batch, settings.time_stretch, random)
    inside = origins < batch.own_lengths[:, None]
    lengths = inside.sum(axis=1)
    rows = np.where(inside, origins + batch.steps * np.arange(samples)[:, None], -1).ravel()

    moves = settings.channel_warp * random.uniform(-1, 1, (samples, _KNOTS))
    knots = np.maximum.accumulate(np.linspace(0, width, _KNOTS) + moves, axis=1)
    widest = int(np.diff(knots).max() * (_KNOTS - 1) / width) + 1  # that a column becomes
    room = np.minimum(np.diff(batch.offsets)[rows[rows >= 0]] * widest, most).sum()

    old_values = np.empty(0, np.float32) if batch.values is None else batch.values
    offsets, channels = np.empty_like(batch.offsets), np.empty(room, np.int32)
    values = np.empty(room if len(old_values) else 0, np.float32)
    old = batch.offsets, batch.channels, old_values
    _augment.warp(offsets, channels, values, *old, rows, knots, width, most)
    kept = offsets[-1]
    moved = replace(
        batch,
        offsets=offsets,
        channels=channels[:kept],
        values=None if batch.values is None else values[:kept],
    )
    return retimed(moved, origins, None if batch.lengths is None else lengths, question)


def retimed(batch: Batch, origins: Array, lengths: Array | None, question: Question) -> Batch:
    """With these lengths, and each step's targets taken from its step in `origins`."""
    targets = batch.targets
    if lengths is not None:
        lengths = np.clip(lengths, question.skip_steps + 1, batch.steps).astype(np.int32)
    if question.each_step:
        samples, steps = np.nonzero((origins >= 0) & (origins < batch.steps))
        targets = no_targets(targets.shape, targets)
        targets[samples, steps] = batch.targets[samples, origins[samples, steps]]
    return replace(batch, lengths=lengths, targets=targets)


def _origins(batch: Batch, stretch: float, random: Generator) -> Array:
    """The old step that each new one shows. The speed glides between two draws over a sample."""
    start, end = random.uniform(-1, 1, (2, len(batch), 1))
    progress = np.minimum(np.arange(batch.steps) / batch.own_lengths[:, None], 1)
    speeds = (1 + stretch) ** (start + progress * (end - start))
    return np.asarray(np.cumsum(speeds, axis=1) - speeds + 0.5, np.int64)
