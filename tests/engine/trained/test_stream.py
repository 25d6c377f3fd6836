"""Streams: any pieces equal one pass, and `predict --stream` equals `predict`."""

import csv
import gzip
import io
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from spikepod.errors import InputError, SpecError
from spikepod.spec import parse_spec
from spikepod.spec.data import Audio, Reading
from spikepod_engine import predict
from spikepod_engine.commands.predict import predict as command
from spikepod_engine.data import Scaling
from spikepod_engine.data.readers.cochlea import CausalEncoder, encode
from spikepod_engine.data.streams import files, signals, steps, tables
from spikepod_engine.trained.stream import Stream
from tests.engine.data import making
from tests.harness.models import make_model, model_section, random_counts, write_recordings

CAUSAL = Audio(causal=True, bands=6, levels=2)
READOUTS = [
    *({"reduce": name, "skip_steps": 3} for name in ("mean", "max", "last", "softmax_sum")),
    {"kind": "spike_count", "population": 3, "skip_steps": 2},
    {"reduce": "none"},
]


def model_for(inputs=9, readout=READOUTS[-1], classes="012", **encoding):
    layers = {"recurrent": "full"}, {"neuron": "adlif"}
    section = model_section(*layers, readout=readout)
    model = make_model(random_counts(inputs=inputs), section, classes=classes)
    return replace(model, encoding=model.encoding.model_copy(update=encoding))


def saved(model, folder):
    model.save(folder / "model.safetensors")
    return folder / "model.safetensors"


def cut_anywhere(array, rng):
    return np.split(array, np.sort(rng.integers(0, len(array) + 1, rng.integers(1, 30))))


def chirps(seconds=1.0, rate=8000):
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(6000 * time**2) * (np.sin(20 * time) > -0.3)).astype(np.float32)


@pytest.fixture
def streamed(capsys, tmp_path, monkeypatch):
    """The command's output, with pieces so small that a small file has many."""
    monkeypatch.setattr(files, "PIECE_BYTES", 2000)
    monkeypatch.setattr(signals, "BLOCK_STEPS", 37)
    monkeypatch.setattr(signals, "CHUNK_EVENTS", 400)
    monkeypatch.setattr(tables, "CHUNK_EVENTS", 100)

    def run(model, path, *overrides, as_json=True, whole=False):
        if not whole:
            monkeypatch.setattr(steps, "load", lambda *_: pytest.fail("it was read whole"))
        command(str(saved(model, tmp_path)), str(path), list(overrides), True, as_json)
        text = capsys.readouterr().out
        return [json.loads(row) for row in text.splitlines()] if as_json else text

    return run


@pytest.mark.parametrize("readout", READOUTS, ids=str)
def test_any_pieces_equal_one_pass(tmp_path, readout):
    model, counts = model_for(readout=readout), random_counts(6)
    answers = predict(saved(model, tmp_path), write_recordings(tmp_path / "set.h5", counts))
    stream, rng = Stream(model), np.random.default_rng(0)
    for sample, answer in zip(counts, answers, strict=True):
        stream.reset()
        whole = stream.feed(sample)
        assert np.ptp(whole) > 0
        for _ in range(5):
            stream.reset()
            assert stream.output is None
            pieces = np.concatenate([stream.feed(piece) for piece in cut_anywhere(sample, rng)])
            np.testing.assert_allclose(pieces, whole, atol=1e-5)
            np.testing.assert_allclose(stream.output, np.atleast_2d(answer.logits)[-1], atol=1e-5)


@pytest.mark.parametrize(
    ("chunk", "cause"), [(np.ones(9), r"one step is \[1, 9\]"), (np.full((2, 9), np.nan), "finite")]
)
def test_a_bad_chunk_is_refused_and_changes_nothing(chunk, cause):
    stream, sample = Stream(model_for()), random_counts()[0]
    with pytest.raises(InputError, match=cause):
        stream.feed(chunk)
    np.testing.assert_array_equal(stream.feed(sample), Stream(model_for()).feed(sample))


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_sound_in_any_pieces_equals_one_pass(rate):
    wave, rng = chirps(0.6, rate), np.random.default_rng(rate)
    whole = encode(wave, rate, CAUSAL)
    assert len(whole.times) > 50
    for _ in range(5):
        encoder = CausalEncoder(rate, CAUSAL)
        pieces = [encoder.feed(piece) for piece in cut_anywhere(wave, rng)]
        assert np.array_equal(np.concatenate([p.times for p in pieces]), whole.times)
        assert np.array_equal(np.concatenate([p.addresses for p in pieces]), whole.addresses)


def test_the_noise_floor_silences_a_hiss():
    hiss = np.random.default_rng(0).normal(0.1, 1e-3, 8000).astype(np.float32)
    assert len(encode(hiss, 8000, CAUSAL).times) < 30  # the offset's first click
    assert len(encode(hiss, 8000, CAUSAL.model_copy(update={"noise_floor_db": -80})).times) > 300
    with pytest.raises(SpecError, match="only the causal encoder"):
        parse_spec({"data": {"source": "x.wav", "audio": {"noise_floor_db": -70}}})


def _events(order="time"):
    rng = np.random.default_rng(0)
    times, channels = np.sort(rng.integers(0, 400_000, 1500)), rng.integers(0, 9, 1500)
    times[700:] += 200_000  # a silence of several blocks
    rows = np.argsort(channels, kind="stable") if order == "channel" else slice(None)
    return times[rows], channels[rows]


def _log(rate, jitter=0.0):
    rng = np.random.default_rng(0)
    times = 7 + (np.arange(600) + rng.uniform(-jitter, jitter, 600)) / rate
    return making.csv("time_s,a,b,c", times.round(6), *rng.normal(0, 1, (3, 600)).round(3))


LOG = {"inputs": 3, "kind": "frames", "period": 0.01, "features": list("abc")}
SOUND = {"inputs": 12, "kind": "audio", "dt_us": 3000, "reading": Reading(audio=CAUSAL)}
CAMERA = {"inputs": 32, "spatial": True, "shape": (2, 128, 128), "pool": 32}
AXES = Reading(axes=["channel", "time"])
FILES = {
    "events.csv": (lambda: making.csv("time_us,channel", *_events()), {}, 0),
    "unsorted.csv": (lambda: making.csv("time_us,channel", *_events("channel")), {}, 0),
    "zero.csv.gz": (
        lambda: gzip.compress(making.csv("time_us,channel", *_events()).encode()),
        {"reading": Reading(time_zero=0.05)},
        0.05,
    ),
    "events.npy": (lambda: making.npy(np.rec.fromarrays(_events(), names="t,channel")), {}, 0),
    "log.csv": (lambda: _log(100), LOG, 7),
    "slow.csv": (lambda: _log(70), LOG, 7),
    "fast.csv": (lambda: _log(330), LOG, 7),
    "uneven.csv": (lambda: _log(100, 0.45), LOG, pytest.approx(7, abs=0.005)),
    "frames.npy": (lambda: making.npy(random_counts(1, 300)[0]), {"kind": "frames"}, 0),
    "turned.npy": (
        lambda: making.npy(random_counts(1, 300)[0].T),
        {"kind": "frames", "reading": AXES},
        0,
    ),
    "sound.wav": (lambda: making.wav(chirps(1, 11025), 11025), SOUND, 0),
    "camera.raw": (None, CAMERA, making.camera()[0][0] / 1e6),
    "camera.aedat4": (None, CAMERA, making.camera()[0][0] / 1e6),
    "whole.aedat": (lambda: making.aedat2(making.camera(900)), CAMERA, making.camera()[0][0] / 1e6),
}


@pytest.mark.filterwarnings("ignore::spikepod_engine.trained.running.DataWarning")
@pytest.mark.parametrize("name", FILES)
def test_a_streamed_file_gives_what_predict_does(streamed, tmp_path, name):
    content, encoding, start = FILES[name]
    model, path = model_for(long_recordings=True, **encoding), tmp_path / name
    if content:
        making.write(path, content())
    else:
        making.with_faery(path, making.camera(900))
    rows = streamed(model, path, whole=name.startswith("whole"))
    (answer,) = predict(saved(model, tmp_path), path)
    assert len(rows) > 100
    np.testing.assert_allclose([row["logits"] for row in rows], answer.logits, atol=1e-4)
    times = [row["time"] for row in rows]
    assert times[0] == start
    np.testing.assert_allclose(np.diff(times), model.encoding.period or model.encoding.dt, 0.01)


def test_a_short_sample_ends_on_predicts_answer(streamed, tmp_path):
    model = model_for(readout=READOUTS[0], classes=["=1+1", "b", "c"])
    path = making.write(tmp_path / "short.csv", "time_ms,channel\n1,2\n4,3\n")
    rows, (answer,) = streamed(model, path, whole=True), predict(saved(model, tmp_path), path)
    assert [row["so_far"] is None for row in rows] == [True] * 3 + [False] * 17
    assert rows[-1]["so_far"]["logits"] == pytest.approx(answer.logits, abs=1e-5)

    table = list(csv.reader(io.StringIO(streamed(model, path, as_json=False, whole=True))))
    assert table[0] == ["time", "class", "logit_=1+1", "logit_b", "logit_c", "class_so_far"]
    assert [row[0] for row in table[1:3]] == ["0", "0.001"]
    assert table[-1][-1].removeprefix("'") == answer.label


def test_values_are_in_the_users_units_and_names_stay_text(streamed, tmp_path):
    scaling = Scaling(mean=[100, -5], deviation=[10, 2])
    model = replace(model_for(classes=["=x", "y"], long_recordings=True), scaling=scaling)
    path = making.write(tmp_path / "events.csv", FILES["events.csv"][0]())
    header, *rows = csv.reader(io.StringIO(streamed(model, path, as_json=False)))
    assert header == ["time", "'=x", "y"]
    (answer,) = predict(saved(model, tmp_path), path)
    np.testing.assert_allclose(np.array(rows, float)[:, 1:], answer.values, atol=1e-3)


@pytest.mark.parametrize(
    ("encoding", "last_line", "cause"),
    [
        ({"kind": "audio"}, "", "data.audio.causal"),
        ({"kind": "images"}, "", "no time to stream"),
        (CAMERA, "", "holds spikes, but the model reads camera events"),
        ({}, "5,9", "has channel 9, out of the range 0 to 8"),
        ({}, "5x,1", "line 1502.*'5x' is not a number"),
    ],
)
def test_what_cannot_stream_says_why(streamed, tmp_path, capsys, encoding, last_line, cause):
    path = making.write(tmp_path / "e.csv", f"{FILES['events.csv'][0]().rstrip()}\n{last_line}")
    with pytest.raises(InputError, match=cause):
        streamed(model_for(**encoding), path)
    assert capsys.readouterr().out == ""


def test_a_set_is_no_stream(streamed, tmp_path):
    with pytest.raises(InputError, match="holds 12 samples; --stream takes one"):
        streamed(model_for(), write_recordings(tmp_path / "set.h5", random_counts()), whole=True)


@pytest.mark.slow
def test_the_keywords_example_streams_its_held_out_recording(shared, cli, tmp_path):
    examples, archive = (
        Path(__file__).parents[3] / "examples",
        shared / "data/spoken-digits-wav.zip",
    )
    script = [sys.executable, examples / "keywords_recording.py", archive, tmp_path / "keywords"]
    subprocess.run([*script, "--words", "80"], check=True)
    spec = making.write(tmp_path / "spec.yaml", (examples / "keywords.yaml").read_bytes())
    cli("train", spec, "--out", tmp_path / "run", "--set", "train.epochs=1")
    sound = tmp_path / "keywords/test.wav"
    rows = cli("predict", tmp_path / "run", sound, "--stream", "--json").stdout.splitlines()
    (answer,) = predict(tmp_path / "run", sound)
    np.testing.assert_allclose([json.loads(r)["logits"] for r in rows], answer.logits, atol=1e-4)
