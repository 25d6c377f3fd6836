"""The run folders, weights files and packed uploads of each release. See `make_runs`."""

import json
import shutil
import zipfile

import pytest
from safetensors.numpy import load_file

from spikepod.spec import load_spec
from spikepod_engine.train import trainer
from tests.compatibility import make_starting_weights
from tests.compatibility.make_samples import SAMPLES
from tests.compatibility.releases import SAMPLED, assert_same_predictions, cut_to


def cases_with(name):
    """Each stored case that holds that file or folder, as in `0.1.0/sound`."""
    return [
        f"{release}/{case.name}"
        for release in SAMPLED
        for case in zipfile.Path(SAMPLES / release / "runs.zip").iterdir()
        if (case / name).exists()
    ]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for release in SAMPLED:
        shutil.unpack_archive(SAMPLES / release / "runs.zip", folder / release)
    return folder


def read(path):
    return json.loads(path.read_text())


def epochs(run):
    return list(map(json.loads, (run / "metrics.jsonl").read_text().splitlines()))


def resume(case, run, tmp_path):
    """Go on with a copy of a run, by the spec that the finished one stored."""
    spec = load_spec(case / "run/spec.yaml", [f"data.source={case / 'inputs'}"])
    copy = shutil.copytree(case / run, tmp_path / "run")
    trainer.train(spec, copy, trainer.Observer(), resume=True)
    return copy


def test_the_stored_cases_are_found():
    assert {"0.1.0/cap", "0.2.0/regression"} < set(cases_with("run/"))
    assert {"0.1.0/sound", "0.2.0/sound"} < set(cases_with("packed.zip"))
    assert {"0.1.0/stopped", "0.2.0/stopped-sparse"} < set(cases_with("stopped/"))


@pytest.mark.parametrize("name", cases_with("run/"))
def test_weights_read_their_inputs_and_predict_as_they_did(cases, name):
    case = cases / name
    assert_same_predictions(case / "run", case / "inputs", read(case / "predictions.json"))


@pytest.mark.parametrize("name", cases_with("packed.zip"))
def test_a_packed_upload_reads_as_its_source_did(cases, name):
    case = cases / name
    assert_same_predictions(case / "run", case / "packed.zip", read(case / "predictions.json"))


@pytest.mark.parametrize("name", cases_with("run/"))
def test_a_finished_run_finds_its_data_and_split_unchanged(cases, name, tmp_path):
    case, run = cases / name, resume(cases / name, "run", tmp_path)
    split, summary = read(case / "run/split.json"), read(case / "run/summary.json")
    assert cut_to(read(run / "split.json"), split) == split
    score = "val_r2" if summary["val_accuracy"] is None else "val_accuracy"
    for key in ("epochs", "best_epoch", score, "data_checksum"):
        assert read(run / "summary.json")[key] == summary[key]
    assert cut_to(epochs(run), epochs(case / "run")) == epochs(case / "run")


@pytest.mark.parametrize("name", cases_with("stopped/"))
def test_a_run_stopped_within_an_epoch_ends_as_the_release_ended_it(cases, name, tmp_path):
    case = cases / name
    run = resume(case, "stopped", tmp_path)
    assert len(epochs(run)) == len(epochs(case / "stopped")) + 1
    for key in ("train_loss", "train_accuracy", "val_loss", "firing_rate"):
        assert epochs(run)[-1][key] == pytest.approx(epochs(case / "run")[-1][key], rel=1e-3)
    assert_same_predictions(run, case / "inputs", read(case / "predictions.json"), 1e-3)


@pytest.mark.parametrize("name", make_starting_weights.CASES)
def test_a_spec_and_seed_start_from_the_same_weights(sample, name):
    stored = load_file(sample / "starts.safetensors")
    found = make_starting_weights.starting_weights(name, sample / "dataset.zip")
    assert found.keys() == {key for key in stored if key.startswith(f"{name}/")}
    for key, tensor in found.items():  # another processor may round the QR decomposition otherwise
        assert tensor == pytest.approx(stored[key], rel=1e-6, abs=1e-7), key
