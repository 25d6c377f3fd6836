import numpy as np
import pytest

from spikepod import InputError
from spikepod.spec import Augment
from spikepod_engine.data import Encoding, Question, augment
from spikepod_engine.data.batch import Batch

LINE = Encoding(steps=6, dt_us=1, shape=(1, 1, 9))
CAMERA = Encoding(steps=6, dt_us=1, shape=(2, 4, 5), spatial=True)


def augmented(x, encoding, seed=0, shape=None, **settings):
    batch = Batch.from_dense(x.reshape(len(x), 6, -1), np.arange(len(x)))
    changed = augment(batch, Augment(**settings), encoding, seed, shape=shape)
    assert changed.targets.tolist() == batch.targets.tolist()
    assert (changed.offsets.dtype, changed.channels.dtype) == (np.int64, np.int32)
    rows = np.split(changed.channels, changed.offsets[1:-1])
    assert all(np.all(np.diff(row) > 0) for row in rows)
    return changed.dense(encoding.inputs).reshape(x.shape)


def moved(x, shifts):
    """A copy shifted along each axis, with zeros moving in."""
    padded = np.roll(np.pad(x, 9), shifts, range(x.ndim))
    return padded[(slice(9, -9),) * x.ndim]


@pytest.mark.parametrize(
    ("encoding", "shape", "settings", "reach"),
    [
        (LINE, (6, 9), {"time_shift": 2}, (2, 0)),
        (LINE, (6, 9), {"channel_shift": 3}, (0, 3)),
        (CAMERA, (6, 2, 4, 5), {"time_shift": 1, "channel_shift": 1}, (1, 0, 1, 1)),
    ],
)
def test_each_sample_moves_whole_and_every_shift_occurs(encoding, shape, settings, reach):
    x = np.random.default_rng(0).integers(0, 4, shape)
    shifts = np.argwhere(np.ones(2 * np.array(reach) + 1)) - reach
    found = augmented(np.stack([x] * 300), encoding, **settings)
    assert {sample.tobytes() for sample in found} == {
        moved(x, shift).astype(float).tobytes() for shift in shifts
    }


@pytest.mark.parametrize(
    ("encoding", "shape", "flip", "axes"),
    [
        (CAMERA, None, "horizontal", [(), (3,)]),
        (CAMERA, None, "vertical", [(), (2,)]),
        (CAMERA, None, "both", [(), (2,), (3,), (2, 3)]),
        (LINE, None, "horizontal", [(), (3,)]),
        (LINE, (1, 3, 3), "vertical", [(), (2,)]),
        (LINE, (3, 1, 3), "horizontal", [(), (3,)]),
    ],
)
def test_each_sample_is_mirrored_whole_or_not_at_all(encoding, shape, flip, axes):
    x = np.random.default_rng(0).integers(0, 3, (6, *(shape or encoding.shape)))
    found = augmented(np.stack([x] * 40), encoding, shape=shape, flip=flip)
    assert {sample.tobytes() for sample in found} == {
        np.flip(x, each).astype(float).tobytes() for each in axes
    }


def test_bands_shift_within_their_own_channel():
    x = np.random.default_rng(0).integers(0, 4, (6, 3, 1, 3))
    found = augmented(np.stack([x] * 40), LINE, shape=(3, 1, 3), channel_shift=1)
    assert {sample.tobytes() for sample in found} == {
        moved(x, (0, 0, 0, shift)).astype(float).tobytes() for shift in (-1, 0, 1)
    }


def test_one_axis_has_no_top_and_bottom():
    with pytest.raises(InputError, match=r"data\.augment\.flip: .* only `horizontal`"):
        augmented(np.ones((2, 6, 9)), LINE, flip="both")


def test_a_shift_past_the_end_leaves_an_empty_sample():
    assert augmented(np.ones((3, 6, 9)), LINE, time_shift=100_000, drop=0.5).sum() == 0


def test_drop_removes_its_share_and_scales_nothing():
    found = augmented(np.full((200, 6, 9), 2), LINE, drop=0.25)
    assert set(found.flat) == {0, 2}
    assert (found == 0).mean() == pytest.approx(0.25, abs=0.02)


def test_the_seed_alone_decides():
    x, settings = np.ones((8, 6, 9)), {"time_shift": 2, "channel_shift": 2, "drop": 0.3}
    settings |= {"time_stretch": 0.5, "channel_warp": 2}
    first, again, other = (augmented(x, LINE, seed, **settings) for seed in (5, 5, 6))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_stretch_keeps_the_order_and_takes_targets_and_ends_along():
    x = np.tile(np.arange(1.0, 61)[:, None], (200, 1, 1))
    batch, line = Batch.from_dense(x, x, [20] * 200), Encoding(steps=60, dt_us=1, shape=(1, 1, 1))
    changed = augment(batch, Augment(time_stretch=1), line, 0, Question(each_step=True))
    assert 10 <= changed.lengths.min() < 13
    assert 32 < changed.lengths.max() <= 40
    for found, targets, n in zip(changed.dense(1), changed.targets, changed.lengths, strict=True):
        assert found[0] == 1
        assert found[n - 1] in (19, 20)
        assert not found[n:].any()
        assert set(np.diff(found[:n, 0])) <= {0, 1, 2}
        assert np.array_equal(found[:n], targets[:n])


def test_a_warp_bends_every_step_and_plane_alike_within_its_reach():
    wide, places = Encoding(steps=6, dt_us=1, shape=(1, 1, 80)), np.arange(1, 41)
    x = np.tile(places, (100, 6, 2, 1))
    found = augmented(x, wide, shape=(2, 1, 40), channel_warp=3)
    assert (found == found[:, :1, :1]).all()
    moves = np.ma.masked_equal(found[:, 0, 0], 0) - places
    assert (moves.min(), moves.max()) == (-3, 3)
    assert not moves.mask[:, 3:-3].any()
    assert abs(np.diff(moves)).max() == 1
    assert (moves.ptp(axis=1) > 1).mean() > 0.5  # a shift would move all alike


@pytest.mark.parametrize("reach", [2, 100_000])
def test_a_warp_makes_no_step_busier_than_a_back_end_expects(reach):
    batch = Batch.from_dense(np.tile(np.arange(9) // 3 == 1, (200, 6, 1)), np.arange(200))
    free, bound = (
        augment(batch, Augment(channel_warp=reach), LINE, 0, busiest_step=most) for most in (9, 3)
    )
    assert np.diff(free.offsets).max() > 3
    assert np.array_equal(np.diff(bound.offsets), np.minimum(np.diff(free.offsets), 3))
