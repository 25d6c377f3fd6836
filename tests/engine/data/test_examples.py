"""The examples that read real recordings, and one set through every command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from spikepod.spec import load_spec
from tests.engine.data.making import tone, wav, write, write_folder

EXAMPLES = Path(__file__).parents[3] / "examples"


def train(cli, spec, out, *overrides):
    options = [word for override in overrides for word in ("--set", override)]
    return json.loads(cli("train", spec, "--out", out, "--json", *options).stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("nmnist-zip", 0.87),
        ("nmnist-conv", 0.95),
        ("nmnist-deep", 0.9),
        ("mnist-population", 0.92),
    ],
)
def test_an_example_trains_as_it_is(shared, cli, tmp_path, name, least):
    spec = EXAMPLES / f"{name}.yaml"
    source = shared / "data" / Path(load_spec(spec).data.source).name
    assert train(cli, spec, tmp_path, f"data.source={source}")["test_accuracy"] >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "paths", "epochs", "least"),
    [
        (
            "rat-track",
            {"source": "rat-track/spikes.csv", "targets": "rat-track/position.csv"},
            10,
            0.6,
        ),
        ("monkey-reach", {"source": "monkey-reach.npz"}, 30, 0.67),
        ("ecg", {"source": "ecg/qtdb.npz"}, 2, 0.6),
    ],
)
def test_a_sequence_example_learns(shared, cli, tmp_path, name, paths, epochs, least):
    settings = [f"data.{key}={shared}/data/{path}" for key, path in paths.items()]
    summary = train(cli, EXAMPLES / f"{name}.yaml", tmp_path, *settings, f"train.epochs={epochs}")
    assert summary[f"val_{summary['metric']}"] >= least


@pytest.mark.slow
def test_the_wav_example(shared, cli, tmp_path):
    script, archive = EXAMPLES / "digits_manifest.py", shared / "data/spoken-digits-wav.zip"
    subprocess.run([sys.executable, script, archive, tmp_path / "digits"], check=True)
    spec = write(tmp_path / "spec.yaml", (EXAMPLES / "digits-wav.yaml").read_bytes())
    assert train(cli, spec, tmp_path / "run")["test_accuracy"] >= 0.96

    speakers = f"data.source={tmp_path}/digits/speakers.csv", "data.group_by=speaker"
    train(cli, spec, tmp_path / "unheard", *speakers, "data.test=0.17", "train.epochs=1")
    split = json.loads((tmp_path / "unheard/split.json").read_text())
    heard = [
        {name.split("_")[1] for name in split[role]} for role in ("train", "validation", "test")
    ]
    assert (list(map(len, heard)), len(set.union(*heard))) == ([4, 1, 1], 6)


@pytest.mark.slow
def test_the_new_voices_example_learns_to_hear_one(shared, cli, tmp_path):
    source = f"data.source={shared}/data/spoken-digits-wav.zip"
    settings = source, "data.test.speaker=theo", "train.epochs=4"
    assert train(cli, EXAMPLES / "new-voices.yaml", tmp_path, *settings)["test_accuracy"] >= 0.75
    split = json.loads((tmp_path / "split.json").read_text())
    assert (len(split["train"]), len(split["test"])) == (2500, 500)
    assert all("_theo_" in name for name in split["test"])


def test_a_manifest_serves_train_submit_and_predict_alike(cli, service, tmp_path):
    pitches = {
        f"{kind}/{n}.wav": hertz + 10 * n
        for kind, hertz in (("low", 300), ("high", 2000))
        for n in range(8)
    }
    rows = "".join(f"../{name};{name.partition('/')[0]};0,05;0,15\r\n" for name in pitches)
    write_folder(tmp_path, {name: wav(tone(hertz)) for name, hertz in pitches.items()})
    write(tmp_path / "lists/takes.csv", "File;Class;Start;End\r\n" + rows)
    spec = write(
        tmp_path / "spec.yaml",
        "data: {source: lists/takes.csv, test: 0.25, steps: 20, dt: 0.01}\n"
        "model: {layers: [{size: 32}]}\ntrain: {epochs: 10, batch_size: 4}\n",
    )
    local = train(cli, spec, tmp_path / "run")
    job = service.client.submit(spec)
    job.wait()
    assert job.summary.data_checksum == local["data_checksum"]
    assert job.summary.test_accuracy == local["test_accuracy"] == 1
    new = write(tmp_path / "new.wav", wav(tone(2035, 0.1, 16_000), 16_000))
    [answer] = json.loads(cli("predict", tmp_path / "run", new, "--json").stdout)
    assert (answer["sample"], answer["class"]) == ("new.wav", "high")


def test_inspect_prints_any_class_name_on_any_terminal(cli, tmp_path):
    write_folder(tmp_path, {"1.wav": wav(tone(300)), "a.csv": "path,label\n1.wav,[b]é\x1b[2J\n"})
    shown = cli("data", "inspect", tmp_path, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "1: [b]\\xe9 (1)" in shown
