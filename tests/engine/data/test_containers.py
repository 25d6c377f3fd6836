"""Files of arrays, pages and sound channels: each part gets a role, or is reported."""

import io
import struct

import h5py
import numpy as np
import pytest
from PIL import Image

from spikepod_engine.data.inspect.report import inspect_recordings
from tests.engine.data.making import (
    aedat2,
    aedat3,
    aedat3_packet,
    camera,
    dense,
    events_of,
    hdf5,
    mat,
    npy,
    npz,
    prepare,
    read,
    refusal,
    roles_of,
    uploaded,
    wav,
    write,
    write_folder,
    write_zip,
)

EVENTS = camera(30, start=0)
FIELDS = dict(zip("txyp", np.array(EVENTS).T, strict=True))
RECORDS = np.rec.fromarrays(list(FIELDS.values()), names=list(FIELDS))
X = np.random.default_rng(0).integers(1, 9, (6, 10, 3)).astype(float)
Y = np.arange(6) % 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_labels_may_be_bytes(tmp_path, encoding):
    labels = ["left", "café", "süß"] * 2
    content = npz(x=X, y=np.char.encode(labels, encoding))
    assert read(write(tmp_path / "set.npz", content)).labels == labels


@pytest.mark.parametrize(
    ("arrays", "left_out"),
    [
        ({"CD/events": RECORDS, "EXT_TRIGGER/events": RECORDS[["p", "t"]]}, ["EXT_TRIGGER/events"]),
        ({f"events/{n}": c for n, c in FIELDS.items()} | {"ms_to_idx": [0, 2]}, ["ms_to_idx"]),
        ({"data/0": RECORDS, "target/0": 7}, None),
    ],
)
def test_events_in_any_layout_of_hdf5(tmp_path, arrays, left_out):
    found = read(write(tmp_path / "a", hdf5(arrays)))
    assert (events_of(found), roles_of(found).get("left out")) == (EVENTS, left_out)
    assert found.labels == [None if left_out else "7"]
    assert "microseconds" in " ".join(found.warnings)


def test_one_of_two_cameras_is_chosen_by_name(tmp_path):
    arrays = {f"{side}/{n}": c[: 3 + len(side)] for n, c in FIELDS.items() for side in ("l", "rr")}
    path = write(tmp_path / "a", hdf5(arrays))
    assert "data.roles={l/t: time}" in refusal(path)
    assert events_of(read(path, roles={"rr/t": "time"})) == EVENTS[:5]


def test_a_missing_filter_is_named(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        options = {"compression": 36559, "allow_unknown_filter": True}
        file.create_dataset("CD/events", (4,), RECORDS.dtype, **options)
    assert "Prophesee's ECF (number 36559)" in refusal(path)


def matlab_73(**variables):
    stream = io.BytesIO()
    with h5py.File(stream, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T
    return b"MATLAB 7.3 MAT-file".ljust(512) + stream.getvalue()[512:]


@pytest.mark.parametrize("save", [npz, mat, lambda **v: mat(True, **v), matlab_73])
def test_a_set_with_its_clock_lengths_and_groups(tmp_path, save):
    facts = {"subject": np.arange(6) // 3, "lengths": [9] * 6, "gain": np.ones(2)}
    content = save(eeg=X.transpose(0, 2, 1), cue=Y, time_ms=4 * np.arange(10) - 8, **facts)
    sets = prepare(path := write(tmp_path / "a", content), steps=10)
    assert np.array_equal(dense(sets), X)
    assert (sets.train.targets.tolist(), sets.encoding.dt) == (Y.tolist(), 0.004)
    assert sets.train.groups == {"subject": list("000111")}
    assert all(name in " ".join(sets.warnings) for name in ("'cue' is taken", "Left out: 'gain'"))
    assert read(path).timing[0].tolist() == (-8000, 9, pytest.approx(0.004), 10)


def test_axes_are_shown_when_in_doubt_and_can_be_set(tmp_path):
    split = ["train"] * 4 + ["test"] * 2
    path = write(tmp_path / "a.npz", npz(x=X.transpose(0, 2, 1), y=Y, split=split))
    assert "3 steps of 10 channels" in read(path).warnings[0]
    sets = prepare(path, axes=["sample", "channel", "time"], steps=10)
    assert np.array_equal(dense(sets, "test"), X[4:])


def test_rival_arrays_are_settled_by_name(tmp_path):
    path = write(tmp_path / "a.npz", npz(eeg=X, emg=X[..., :2], cue=Y, hand=1 - Y))
    assert "data.roles={eeg: value}" in refusal(path)
    assert "data.label_column" in refusal(path, roles={"emg": "value"})
    found = read(path, roles={"emg": "value"}, label_column="hand")
    assert (found.shape[2], found.labels) == (2, list("101010"))


def test_a_log_in_arrays_keeps_its_clock_apart(tmp_path):
    clock = np.arange(10) / 50
    for content in (npz(t=clock, data=X[0].T), npy(np.c_[clock, X[0] / 7]), npz(d=X[0], fs=50)):
        report = inspect_recordings(read(write(tmp_path / "a", content)))
        assert (report.kind, report.channels, report.sample_rate) == ("frames", 3, 50)


def test_events_in_two_rows_or_in_a_cell_for_each_unit(tmp_path):
    times, units = np.array([0.5, 1.25, 2, 7, 7.5, 9]), np.array([0, 1, 0, 0, 1, 1])
    cells = np.array([None, None])
    cells[0], cells[1] = times[units == 0], times[units == 1]
    for content in (npy(np.array([times, units])), mat(spikes=cells)):
        found = read(write(tmp_path / "a", content), time_unit="ms")
        assert events_of(found) == list(zip(times * 1000, units, strict=True))
        assert "events" in found.warnings[0]


def test_nwb_units_are_cut_into_trials(tmp_path):
    units = {
        "spike_times": [0.9, 1.5, 3.25, 1.25],
        "spike_times_index": [3, 4, 4],
        "id": [10, 9, 11],
    }
    trials = {"start_time": [1.0, 3], "stop_time": [2.0, 4], "side": ["left", "right"]}
    arrays = {f"units/{name}": values for name, values in units.items()}
    arrays |= {f"intervals/trials/{name}": values for name, values in trials.items()}
    path = write(tmp_path / "a.nwb", hdf5(arrays | {"acquisition/lfp/data": X[0]}))
    found = read(path, label_column="side")
    assert (found.labels, found.layout["features"]) == (["left", "right"], ["9", "10", "11"])
    assert [events_of(found, n) for n in (0, 1)] == [[(250_000, 0), (500_000, 1)], [(250_000, 1)]]
    assert (found.lengths.tolist(), found.timing["origin"][1]) == ([10**6] * 2, 3 * 10**6)
    assert "acquisition/lfp" in found.warnings[0]
    assert events_of(read(path, time_zero=-0.2))[0] == (100_000, 1)


def test_a_spike_sorters_folder_however_it_arrives(tmp_path):
    files = {
        "ks/spike_times.npy": npy(np.array([[20], [40], [60]], "u8")),
        "ks/spike_clusters.npy": npy(np.array([1, 2, 0], "i4")),
        "ks/amplitudes.npy": npy(np.ones(3)),
        "ks/params.py": "dtype = 'int16'\nsample_rate = 20000.\n",
        "ks/cluster_group.tsv": "cluster_id\tgroup\n1\tgood\n2\tnoise\n",
    }
    folder = write_folder(tmp_path / "set", files)
    listed = write(tmp_path / "list.csv", "path,label,start,end\nset/ks/spike_times.npy,a,0,1\n")
    archive = write_zip(tmp_path / "set.zip", files)
    for source in (folder / "ks", archive, listed, uploaded(folder / "ks", tmp_path)):
        found = read(source)
        assert events_of(found) == [(1000, 1), (3000, 0)]
        assert "'cluster 2'" in found.warnings[0]
    (folder / "ks/params.py").unlink()
    assert "data.sample_rate" in read(folder / "ks").warnings[0]


def test_a_manifest_in_a_folder_beside_several_sorters(tmp_path):
    own = {
        "spike_times.npy": npy(np.array([20, 40], "u8")),
        "spike_clusters.npy": npy(np.array([0, 1], "i4")),
        "params.py": "sample_rate = 20000.\n",
        "cluster_group.tsv": "cluster_id\tgroup\n0\tgood\n",
    }
    files = {f"{rat}/{name}": content for rat in "abc" for name, content in own.items()}
    files["meta/m.csv"] = "path,label\n" + "".join(
        f"../{x}/spike_times.npy,{x}{x}\n" for x in "abc"
    )
    folder = write_folder(tmp_path / "set", files)
    for source in (folder, uploaded(folder, tmp_path)):
        assert list(read(source).labels) == ["aa", "bb", "cc"]


def picture(*pages, kind="TIFF"):
    stream, (first, *rest) = io.BytesIO(), map(Image.fromarray, pages)
    first.save(stream, kind, **({"save_all": True, "append_images": rest} if rest else {}))
    return stream.getvalue()


def test_pages_are_steps_and_pictures_lose_nothing_unsaid(tmp_path):
    dot, path = np.array([[0, 255]], np.uint8), tmp_path / "a"
    found = read(write(path, picture(dot, dot[:, ::-1].copy())))
    assert (found.kind, events_of(found)) == ("frames", [(0, 1, 0, 0), (1, 0, 0, 0)])
    assert "nearly black" in read(write(path, picture(dot.astype("u2")))).warnings[0]
    assert "0 to 255, and are clipped" in read(write(path, picture(dot.astype("f4")))).warnings[0]
    ink = read(write(path, picture(np.stack([dot * 0, dot], 2), kind="PNG")))
    assert (events_of(ink), "alpha" in ink.warnings[0]) == ([(0, 1, 0, 0)], True)


def test_many_sound_channels_may_be_electrodes(tmp_path):
    path = write(tmp_path / "a.wav", wav(X[0] / 10, 1000))
    assert "3 channels are averaged" in read(path).warnings[0]
    found = read(path, axes=["time", "channel"], columns=["skip", "value", "value"])
    assert found.sample(0).values == pytest.approx(X[0, :, 1:].ravel() / 10, abs=1e-4)
    assert (found.timing["period"][0], roles_of(found)["left out"]) == (0.001, ["channel 1"])


def test_formats_that_are_only_like_a_known_one(tmp_path):
    bare = write(tmp_path / "a.aedat", b"#!AER-DAT2.0\r\n" + struct.pack(">II", 300, 5))
    assert "taken for a DVS128" in read(bare).warnings[0]
    assert events_of(read(bare, chip="channels")) == [(0, 300)]
    assert events_of(read(write(tmp_path / "a.bs1", bytes([1, 240, 128, 0, 9])))) == [(9, 496)]
    packet = aedat3_packet(EVENTS)
    stereo = aedat3(packet, packet[:2] + b"\2" + packet[3:])
    assert "2 cameras" in refusal(write(tmp_path / "b.aedat", stereo))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (aedat2([]), "only a header"),
        (aedat3(aedat3_packet(EVENTS, kind=6)), "only cochlea packets"),
        (b"time_ms,unit\n", "no rows"),
        (wav(np.zeros(800)), "silent"),
        (npy(np.zeros((9, 5))), "every value is 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_events_comes_with_its_cause(tmp_path, content, cause):
    assert cause in inspect_recordings(read(write(tmp_path / "a", content))).warnings[-1]
