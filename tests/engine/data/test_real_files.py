"""Other people's recordings, against the counts that their README lists."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from spikepod.spec.data import Reading
from spikepod_engine.data.inspect.report import inspect_source
from tests.engine.data.making import prepare, read, write

RECORDINGS = [
    ("MovingDarkBox.aedat", 489_834, 946_459_683, 986_269_729, (2, 128, 128)),
    ("aedat2_header_only.aedat", 0, 0, 0, (2, 260, 346)),
    ("dvs_320x240.aedat4", 111_954, 1605537493718345, 1605537494308262, (2, 240, 320)),
    # The sensor's clock steps back in this file's last 10 µs, which faery does not follow.
    ("evt3_sample.raw", 219_596, 11_718_656, 11_727_457 + 10, (2, 720, 1280)),
    ("pedestrians_5k.dat", 5_000, 5_840_504, 5_885_714, (2, 720, 1280)),
    ("structured_events_5k.npy", 5_000, 5_840_504, 5_930_770, (2, 699, 1280)),
    ("nmnist_sample1_events.csv", 4_681, 893, 305_924, (2, 34, 34)),
    ("shd_input_spikes_1.csv", 9_386, 0, 784_000, (1, 1, 700)),
]


@pytest.mark.parametrize(("name", "events", "first", "last", "shape"), RECORDINGS)
def test_a_recording_reads_exactly_even_without_its_name(
    shared, tmp_path, name, events, first, last, shape
):
    upload = write(tmp_path / "upload", (shared / "data/formats" / name).read_bytes())
    found = read(upload, time_zero="clock", time_unit="ms" if name.startswith("shd") else "us")
    assert (found.events[0], found.first_times[0], found.last_times[0]) == (events, first, last)
    assert found.shape == shape


@pytest.mark.parametrize(
    ("name", "reading", "events", "channels", "seconds"),
    [
        ("A8604-211122.nwb", {}, 21_354, 3, 1087),
        ("08_spikes-1.mat", {"time_unit": "s"}, 750 + 969, 2, 30),
        ("10_spikes-1.mat", {}, 4696, 1, 2),
        ("kilosort", {"sample_rate": 30_000}, 94_565, 15, 4476),
    ],
)
def test_the_files_of_electrophysiology(shared, name, reading, events, channels, seconds):
    found = inspect_source(str(shared / "data/formats" / name), Reading(**reading))
    assert (found.events, found.channels, round(found.duration)) == (events, channels, seconds)


def test_trials_in_a_mat_file_train(shared, cli, tmp_path):
    data = {"source": str(shared / "data/formats/10_spikes-1.mat"), "resample": True}
    spec = {"data": data, "model": {"layers": [{"size": 8}]}, "train": {"epochs": 1}}
    result = cli("train", write(tmp_path / "job.json", json.dumps(spec)), "--out", tmp_path / "run")
    assert "read as time: t; label: direction; input: train" in result.stdout + result.stderr


@pytest.mark.slow
def test_spoken_digits_need_no_manifest(shared):
    pattern = "{label}_{speaker}_{take}.wav"
    found = inspect_source(str(shared / "data/spoken-digits-wav.zip"), Reading(pattern=pattern))
    assert found.class_counts == dict.fromkeys("0123456789", 300)
    assert (found.groups, found.warnings) == ({"speaker": 6, "take": 50}, [])


@pytest.mark.slow
def test_the_shared_inputs_read_rightly(shared):
    command = [sys.executable, shared / "inputs/check.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_cameras_clock_starts_at_its_first_event(shared):
    found = inspect_source(str(shared / "data/formats/dvs_320x240.aedat4"))
    assert found.duration == 0.589917


def test_spoken_digits_as_a_folder(shared):
    sets = prepare(shared / "data/spoken-digits", steps=100, dt=0.01)
    assert (len(sets.train), sets.train.events, sets.train.late_events) == (2700, 2_984_246, 1170)
    assert (len(sets.test), sets.test.events) == (300, 317_776)
    assert (sets.encoding.inputs, sets.classes[:2]) == (160, ["zero", "one"])
    assert len(set(sets.test.groups["speaker"])) == 6


def test_nmnist_as_a_zip(shared):
    sets = prepare(shared / "data/nmnist-1100.zip", steps=34, dt=0.01)
    assert (len(sets.train), sets.train.events) == (1000, 4_133_231)
    assert (len(sets.test), sets.test.events) == (100, 385_596)
    assert (sets.encoding.shape, sets.classes, sets.warnings) == (
        (2, 34, 34),
        list("0123456789"),
        [],
    )
    assert sets.test.batch(np.arange(100)).values.sum() == 385_596


def test_mnist_rows(shared):
    found = read(shared / "data/mnist-5k.csv.gz")
    assert (len(found), found.shape) == (5000, (1, 1, 784))
    assert sum(part.values.sum(dtype=float) for _, part in found.each_part()) == 131_267_102
    assert found.labels == [str(n // 500) for n in range(5000)]


def test_dense_arrays(shared):
    found = inspect_source(str(shared / "data/nir/braille_hidden_spikes.npy"))
    assert (found.events, found.channels, found.suggested.steps) == (119, 38, 256)


def test_inspect_reports_and_draws(shared, cli, tmp_path):
    source, picture = shared / "data/spoken-digits/train.h5", tmp_path / "raster.png"
    found = json.loads(cli("data", "inspect", source, "--json", "--raster", picture).stdout)
    assert {key: found[key] for key in ("samples", "channels", "events", "duration")} == {
        "samples": 2700,
        "channels": 160,
        "events": 2_984_246,
        "duration": 2.28125,
    }
    assert (len(found["classes"]), found["suggested"]["dt"]) == (10, 0.01)
    with Image.open(picture) as image:
        assert 0.01 < (np.asarray(image.convert("L")) < 128).mean() < 0.3


def test_inspect_does_not_guess_a_unit(shared, cli):
    source = shared / "data/formats/shd_input_spikes_1.csv"
    assert json.loads(cli("data", "inspect", source, "--json").stdout)["duration"] is None
    assert "0.784 s" in cli("data", "inspect", source, "--set", "data.time_unit=ms").stdout
