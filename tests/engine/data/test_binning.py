"""From events to steps. Most cases are faults that users of other tools have reported."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikepod_engine import data
from tests.engine.data.making import (
    dense,
    nmnist,
    prepare,
    quiet,
    read,
    refusal,
    table,
    write,
    write_folder,
    write_hdf5,
)

ONE_EVENT = ([0], [0])


def counts(tmp_path, times, time_type="f8", **keys):
    samples = [(times, [0] * len(times)), ONE_EVENT]
    path = write_hdf5(tmp_path / "set.h5", samples, time_type=time_type)
    return dense(prepare(path, **keys))[0, :, 0]


def test_bins_do_not_follow_the_first_and_last_event(tmp_path):
    assert counts(tmp_path, [0.1, 0.2, 0.9], dt=0.2, steps=5).tolist() == [1, 1, 0, 0, 1]


def test_silence_is_not_squeezed_out(tmp_path):
    assert counts(tmp_path, [0, 0.001, 0.035, 0.036], dt=0.01, steps=4).tolist() == [2, 0, 0, 2]


def test_tiny_samples_stay(tmp_path):
    path = write_hdf5(tmp_path / "set.h5", [([0.015], [2]), ([], []), ONE_EVENT])
    assert dense(prepare(path, dt=0.01, steps=2)).sum(axis=(1, 2)).tolist() == [1, 0, 1]


def test_every_float16_time_reads_as_its_float64_does(tmp_path):
    times = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    half, double = (
        read(write_hdf5(tmp_path / kind, [(times, [0] * len(times))], time_type=kind)).sample(0)
        for kind in ("f2", "f8")
    )
    assert np.array_equal(half.times, double.times)
    negative = write_hdf5(tmp_path / "early", [([1, -0.5], [0, 0])], time_type="f2")
    assert "time -0.5 is negative" in refusal(negative)


def test_float16_times_neither_overflow_nor_round_up(tmp_path):
    found = counts(tmp_path, [1.0, 0.5498046875], "f2", dt=0.01, steps=101)
    assert np.flatnonzero(found).tolist() == [54, 100]


@pytest.mark.parametrize(
    ("header", "time", "unit"),
    [
        ("t (s)", "0.03", None),
        ("time_ms", "30", None),
        ("Time [µs]", "30000", None),
        ("timestampNs", "3e7", None),
        ("time_ms", "30", "s"),
        ("time", "30", "ms"),
        ("time", "900", 1 / 30_000),
    ],
)
def test_every_unit_gives_the_same_step(tmp_path, header, time, unit):
    text = f"{header},channel\n{time},0\n"
    folder = write_folder(tmp_path, {"a/1.csv": text, "b/1.csv": text})
    found = dense(prepare(folder, dt=0.01, steps=5, time_unit=unit))
    assert found[0, :, 0].tolist() == [0, 0, 0, 1, 0]


def test_an_unknown_unit_is_asked_for(tmp_path):
    folder = write_folder(tmp_path, dict.fromkeys(["a/1.csv", "b/1.csv"], "time,channel\n0.5,0\n"))
    assert "data.time_unit" in refusal(folder, prepare)
    whole = write_hdf5(tmp_path / "set.h5", [ONE_EVENT] * 2, time_type="i8")
    assert "data.time_unit" in refusal(whole, prepare)


def test_late_events_are_counted_and_the_advice_keeps_them(tmp_path):
    path = write_hdf5(tmp_path / "set.h5", [([0, 0.03, 0.04, 0.075], [0] * 4), ONE_EVENT])
    [warning] = prepare(path, dt=0.01, steps=4).warnings
    assert "2 of 5 events" in warning
    assert "data.steps to 8 or data.dt to 0.019" in warning
    assert prepare(path, dt=0.01, steps=8).warnings == []
    assert prepare(path, steps=4).resolved.dt == 0.019


def test_a_channel_out_of_range_is_named(tmp_path):
    path = write_hdf5(tmp_path / "set.h5", [ONE_EVENT, ([0], [700])])
    assert "sample 1 has channel 700, out of the range 0 to 699" in refusal(
        path, prepare, channels=700
    )


def test_a_clock_that_never_reaches_the_steps_is_explained(tmp_path):
    path = write_hdf5(tmp_path / "set.h5", [([50.0], [0]), ([60.0], [0])])
    assert "first event is at 50 s" in refusal(path, prepare, dt=0.01)
    assert dense(prepare(path, dt=0.01, time_zero="first_event"))[:, 0, 0].tolist() == [1, 1]


def test_a_camera_is_cropped_and_pooled_with_polarities_apart(tmp_path):
    events = [(0, 2, 1, 0), (1, 3, 2, 0), (2, 5, 3, 1), (3, 1, 1, 1), (4, 6, 1, 0)]
    folder = write_folder(tmp_path, dict.fromkeys(["a/1.bin", "b/1.bin"], nmnist(events)))
    crop = {"x": 2, "y": 1, "width": 4, "height": 3}
    sets = prepare(folder, steps=1, sensor={"width": 8, "height": 6}, crop=crop, pool=2)
    assert dense(sets)[0, 0].reshape(2, 2, 2).tolist() == [[[2, 0], [0, 0]], [[0, 0], [0, 1]]]


@given(
    samples=st.lists(
        st.lists(st.tuples(st.integers(0, 70_000), st.integers(0, 20)), max_size=30),
        min_size=1,
        max_size=12,
    ),
    dt_us=st.sampled_from([1, 255, 256, 7000, 70_000]),
    steps=st.integers(1, 12),
    pool=st.integers(1, 4),
    binary=st.booleans(),
)
def test_binning_is_counting(tmp_path_factory, samples, dt_us, steps, pool, binary):
    samples = [[(0, 20)], *samples]
    columns = [([t / 1e6 for t, _ in events], [c for _, c in events]) for events in samples]
    path = write_hdf5(tmp_path_factory.mktemp("set") / "set.h5", columns)
    sets = prepare(path, dt=dt_us / 1e6, steps=steps, pool=pool, binary=binary)
    expected = np.zeros((len(samples), steps, -(-21 // pool)))
    for n, events in enumerate(samples):
        for (step, channel), count in Counter((t // dt_us, c // pool) for t, c in events).items():
            if step < steps:
                expected[n, step, channel] = 1 if binary else count
    order = np.arange(len(samples))[::-1]
    batch = sets.train.batch(order)
    assert np.array_equal(batch.dense(sets.encoding.inputs), expected[order])
    assert sets.train.busiest_step == np.count_nonzero(expected, axis=2).max()


def test_real_values_are_summed(tmp_path):
    text = "time_ms,channel,value\n0,1,0.5\n1,1,-2\n10,0,3\n"
    folder = write_folder(tmp_path, {"a/1.csv": text, "b/1.csv": table((0, 0))})
    assert dense(prepare(folder, dt=0.01, steps=2)).tolist() == [
        [[0, -1.5], [3, 0]],
        [[1, 0], [0, 0]],
    ]


FEATURES = "low,high,constant,label\n-1,10,7,a\n0,20,7,b\n3,30,7,a\n"


def test_rate_coding_follows_each_features_range(tmp_path):
    sets = prepare(write(tmp_path / "rows.csv", FEATURES), steps=80)
    assert dense(sets).sum(axis=1).tolist() == [[0, 0, 0], [10, 20, 0], [40, 40, 0]]


def test_latency_coding_fires_the_strongest_first(tmp_path):
    sets = prepare(write(tmp_path / "rows.csv", FEATURES), steps=9, coding="latency")
    assert np.argwhere(dense(sets)).tolist() == [[1, 4, 1], [1, 6, 0], [2, 0, 0], [2, 0, 1]]


@pytest.mark.parametrize(
    "text", ["0,20,7\n", "constant,high,low\n7,20,0\n", "id,low,high,constant,label\n5,0,20,7,b\n"]
)
def test_new_rows_are_coded_as_in_training(tmp_path, text):
    sets = prepare(write(tmp_path / "rows.csv", FEATURES), steps=80)
    new = data.load(str(write(tmp_path / "new.csv", text)), sets.encoding, quiet)
    assert np.array_equal(new.batch(np.arange(1)).dense(3)[0], dense(sets)[1])


@pytest.mark.parametrize("last", [1, 255, 256, 0.5, -1])
def test_values_survive_when_later_ones_need_more_room(tmp_path, monkeypatch, last):
    monkeypatch.setattr(
        "spikepod_engine.data.sources.entries.SMALL_BYTES", 0
    )  # a part for each file
    values = {"a/1.csv": 1, "a/2.csv": 3, "b/1.csv": last}
    files = {name: f"time_ms,channel,value\n0,0,{value}\n" for name, value in values.items()}
    sets = prepare(write_folder(tmp_path, files), steps=1)
    assert dense(sets).ravel().tolist() == [1, 3, last]
    assert sets.train.batch(np.arange(1)).values.dtype == np.float32
