"""Random shifts, flips, warps and losses of a batch's input."""

from dataclasses import replace

import numpy as np

from spikepod.errors import InputError
from spikepod.spec import Augment
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, Shape
from spikepod_engine.data.sets.legend import A_CLASS, Question
from spikepod_engine.data.sets.warping import retimed, warped


def augment(
    batch: Batch,
    settings: Augment,
    encoding: Encoding,
    seed: int,
    question: Question = A_CLASS,
    shape: Shape | None = None,
    busiest_step: int | None = None,
) -> Batch:
    """A changed copy that depends only on the arguments. What moves past an edge is lost.

    A sample's end, and its targets for each step, move with its input. `shape` is
    `data.shape`: where that is set, it says which inputs are neighbours. No step grows past
    `busiest_step` entries, for which a back end may have sized its lists.
    """
    from spikepod_engine.data.sets import _augment

    random = np.random.default_rng(seed)
    _, height, width = shape or encoding.input_shape
    if settings.time_stretch or settings.channel_warp:
        most = busiest_step or encoding.inputs
        batch = warped(batch, settings, random, question, width, most)
    reach = np.array([settings.time_shift, settings.channel_shift, settings.channel_shift])
    shifts = random.integers(-reach, reach + 1, (len(batch), 3), np.int32)
    old_values = np.empty(0, np.float32) if batch.values is None else batch.values
    old = batch.offsets, batch.channels, old_values
    new: list[Array] = [np.empty_like(array) for array in old]
    key, cutoff = int(random.integers(2**32)), int(settings.drop * 2**32)
    ways = [settings.flip in (way, "both") for way in ("horizontal", "vertical")]
    moves = np.hstack([shifts, random.integers(0, 2, (len(batch), 2), np.int32) * ways])
    if not (shape or encoding.spatial):
        height = 0
    elif shape and height == 1:
        moves[:, 2] = 0
    if ways[1] and height <= 1:
        raise InputError(
            f"data.augment.flip: the input has one axis, of {width:,}, so only `horizontal` can "
            "mirror it. See data.shape."
        )
    _augment.augment(*new, *old, moves, width, height, key, cutoff)
    offsets, channels, values = new
    kept = offsets[-1]
    moved = replace(
        batch,
        offsets=offsets,
        channels=channels[:kept],
        values=None if batch.values is None else values[:kept],
    )
    return _shifted(moved, shifts[:, 0], question) if settings.time_shift else moved


def _shifted(batch: Batch, shifts: Array, question: Question) -> Batch:
    lengths = None if batch.lengths is None else batch.lengths + shifts
    return retimed(batch, np.arange(batch.steps) - shifts[:, None], lengths, question)
