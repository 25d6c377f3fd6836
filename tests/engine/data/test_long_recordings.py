"""Recordings with a table of targets or a label on each row: their steps, windows and splits."""

import numpy as np
import pytest

from spikepod.errors import InputError
from spikepod_engine.data.inspect.report import inspect_source
from tests.engine.data.making import (
    LABELS,
    NUMBERS,
    csv,
    npz,
    prepare,
    refusal,
    tone,
    uploaded,
    wav,
    write,
    write_folder,
)

# From 100 s to 110 s, step k of 0.1 s has a spike of unit k, and a target of k at its middle.
SPIKES = csv(
    "time_s,unit", [99, *np.round(100.01 + np.arange(100) / 10, 2), 111], [0, *range(100), 0]
)
RAMP = csv("time_s,place", [110, 100, 103.7, 103.7], [99.5, -0.5, 36.5, 36.5])


def long(folder, spikes=SPIKES, targets=RAMP, question=NUMBERS, **keys):
    keys = {"dt": 0.1, "steps": 10, "standardize_targets": False} | keys
    table = str(write(folder / "targets.csv", targets))
    return prepare(write(folder / "spikes.csv", spikes), question, targets=table, **keys)


def steps_of(samples):
    """The active input and the target of each step, for the first steps of each sample."""
    batch = samples.batch(np.arange(len(samples)))
    return batch.dense(100).argmax(2), batch.targets


def test_windows_overlap_and_none_crosses_a_split(tmp_path):
    sets = long(tmp_path, test=0.2, validation=0.125, stride=8)
    units, targets = steps_of(sets.train)
    assert units[:, 0].tolist() == [*range(0, 60, 8), 60]
    np.testing.assert_allclose(targets[..., 0], units, atol=1e-5)
    assert (units.max(), steps_of(sets.validation)[0][0, 0], sets.test.lengths[0]) == (69, 70, 20)
    assert sets.test.batch(np.array([0]), 10).targets[0, :, 0] == pytest.approx(range(90, 100))
    cuts = {"recording": "spikes.csv", "start": 108, "end": 110, "first_step": 80, "steps": 20}
    assert sets.split["stretches"]["test"] == [cuts]
    assert sets.split["train"] == ["spikes.csv[100-107]"]


def test_what_is_held_out_has_no_say_in_training_but_counts_in_the_checksum(tmp_path):
    ramps = (csv("time_s,place", [100, 108, 110], [0, 8, end]) for end in (10, 1000))
    one, other = (long(tmp_path, targets=r, test=0.2, standardize_targets=True) for r in ramps)
    assert one.legend == other.legend
    assert one.legend.scaling.mean == pytest.approx([4])
    assert one.train.checksum == other.train.checksum
    assert one.checksum != other.checksum


@pytest.mark.parametrize(
    "intervals",
    [
        "start,end,label\n100.46,101,b\n100,100.25,a\n",
        "onset_ms\tduration_ms\ttrial_type\n100000\t250\ta\n100460\t540\tb\n",
        "100.000\t100.250\ta\n100.460\t101.000\tb\n",
    ],
)
def test_an_interval_labels_the_steps_whose_middle_it_holds(tmp_path, intervals):
    sets = long(tmp_path, targets=intervals, question=LABELS)
    assert (sets.classes, sets.warnings) == (["a", "b"], [])
    assert steps_of(sets.train)[1].tolist() == [[0, 0, -1, -1, -1, 1, 1, 1, 1, 1]]


def test_a_missing_value_leaves_its_neighbourhood_without_targets(tmp_path):
    holes = csv("time_s,a,b", [100, 100.3, 100.5, 100.7, 101], [1, 1, "", 1, 1], [2] * 5)
    targets = steps_of(long(tmp_path, targets=holes).train)[1][0]
    assert np.flatnonzero(np.isnan(targets)).tolist() == [6, 8, 10, 12]


def test_a_label_on_each_row_is_the_same_as_a_table_of_intervals(tmp_path):
    times, ax, labels = 5 + np.arange(60) / 50, np.sin(np.arange(60)), ["sit"] * 25 + ["run"] * 35
    table = write(tmp_path / "labels.csv", "start,end,label\n5,5.5,sit\n5.5,6.2,run\n")
    one = write(tmp_path / "one.csv", csv("time_s,ax,activity", times, ax, labels))
    two = write(tmp_path / "two.csv", csv("time_s,ax", times, ax))
    arrays = write(tmp_path / "arrays.npz", npz(x=ax[:, None], y=labels))
    keys = {"steps": 10, "test": 0.25}
    found = [
        prepare(one, LABELS, **keys),
        prepare(two, LABELS, targets=str(table), **keys),
        prepare(arrays, LABELS, axes=["time", "channel"], **keys),
    ]
    assert len({sets.checksum for sets in found}) == 1
    assert found[0].split["test"] == ["one.csv[5.9-6.2]"]
    with pytest.raises(InputError, match="say how long a step is"):
        prepare(one, LABELS, steps=30, resample=True)
    halved = prepare(one, LABELS, steps=30, resample=True, dt=0.04)
    assert halved.train.targets.tolist() == [1] * 13 + [0] * 17
    assert "set model.readout.reduce: none" in refusal(one, prepare)
    assert inspect_source(str(one)).targets.description == "labels on each row; 2 classes: run, sit"


def test_sound_takes_intervals(tmp_path):
    sound = write(tmp_path / "a.wav", wav(np.concatenate([tone(300), tone(2000)])))
    table = write(tmp_path / "a.txt", "0\t0.2\tlow\n0.2\t0.4\thigh\n")
    sets = prepare(sound, LABELS, targets=str(table), steps=10)
    assert (sets.encoding.dt, sets.train.targets.tolist()) == (0.01, [1] * 20 + [0] * 20)


def test_a_manifest_names_each_recordings_table_and_takes_it_along(tmp_path):
    files = {f"{n}.csv": SPIKES for n in range(4)} | {"tables/ramp.csv": RAMP}
    rows = csv("path,targets,rat", list(files)[:4], ["tables/ramp.csv"] * 4, "aabb")
    manifest = write_folder(tmp_path / "set", files | {"all.csv": rows}) / "all.csv"
    keys = {"dt": 0.1, "steps": 10, "test": 0.25, "validation": 0.1}
    sets = prepare(manifest, NUMBERS, **keys)
    assert (sets.test.lengths.tolist(), sets.validation.lengths.tolist()) == ([100], [10] * 3)
    assert sets.split["test"][0] not in {name[:5] for name in sets.split["train"]}
    assert prepare(uploaded(manifest, tmp_path), NUMBERS, **keys).checksum == sets.checksum
    by_rat = prepare(manifest, NUMBERS, dt=0.1, steps=10, test=0.4, group_by="rat")
    assert not {*by_rat.train.groups["rat"]} & {*by_rat.test.groups["rat"]}
    table = str(tmp_path / "set/tables/ramp.csv")
    assert "goes with one recording" in refusal(manifest, prepare, question=NUMBERS, targets=table)


def test_segments_share_their_recordings_table(tmp_path):
    trials = csv("path,start,end", ["a.csv"] * 2, [101, 105], [101.5, 106])
    folder = write_folder(tmp_path / "set", {"a.csv": SPIKES, "trials.csv": trials})
    keys = {"targets": str(write(tmp_path / "ramp.csv", RAMP)), "standardize_targets": False}
    sets = prepare(folder, NUMBERS, dt=0.1, steps=10, **keys)
    assert sets.train.lengths.tolist() == [5, 10]
    assert sets.train.targets[:, 0] == pytest.approx([*range(10, 15), *range(50, 60)])


def test_time_zero_brings_a_table_onto_the_recordings_clock(tmp_path):
    from_zero = csv("time_s,place", [0, 10], [-0.5, 99.5])
    assert long(tmp_path, targets=from_zero, time_zero=100).checksum == long(tmp_path).checksum


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        (
            "time,a\n0,1\n10,2\n",
            "another clock. They run from 0 to 10 s, but spikes.csv from 99 to",
        ),
        ("time,a\n100000,1\n110000,2\n", "targets.csv: the targets are on another clock"),
        ("time,a\n0,1\n110000,2\n", "on another clock"),
        ("time,a\n100,NaN\n110,\n", "targets.csv: all targets of the training set are missing"),
        ("time,a\n", "has no rows"),
        ("a,b\n1,2\n", "has no time among 'a', 'b'"),
        ("time\n100\n110\n", "has only times"),
        ("time,a,b\n100,1,2\n110,x,2\n", "line 3, column 'a': 'x' is not a number"),
        ("start,end,a\n102,101,1\n", "line 2: the end is before the start"),
        ("start,end,label\n100,110,up\n", "targets.csv: the target 'up' is no number"),
    ],
)
def test_a_table_that_will_not_do_is_refused(tmp_path, targets, cause):
    with pytest.raises(InputError) as caught:
        long(tmp_path, targets=targets)
    assert cause in str(caught.value)
