"""`evaluate` on the data that a run was trained on."""

import shutil

import pytest

from spikepod.errors import InputError
from spikepod.spec import load_spec, parse_spec
from spikepod_engine import evaluate
from spikepod_engine.train import trainer
from spikepod_engine.trained.running import DataWarning
from tests.engine.recipes import write_job, write_set
from tests.harness.tracking import tracking_spec


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    job = write_job(folder, data={"test": 0.25, "validation": 0.2}, resources={"threads": 1})
    summary = trainer.train(load_spec(job), folder / "run", trainer.Observer())
    return folder / "run", folder / "set.h5", summary


@pytest.mark.filterwarnings("error")
def test_a_run_is_scored_on_its_own_sets(run, tmp_path):
    folder, source, summary = run
    moved = shutil.copy(source, tmp_path / "moved.h5")
    for result in (evaluate(folder), evaluate(folder / "model.safetensors", moved, split="test")):
        assert (result.samples, result.own_split, result.training_samples) == (10, True, 0)
        assert (result.accuracy, result.balanced_accuracy, result.macro_f1) == (
            summary.test_accuracy,
            summary.test_balanced_accuracy,
            summary.test_macro_f1,
        )
    assert evaluate(folder, split="validation").accuracy == summary.val_accuracy
    assert evaluate(folder, split="train").training_samples == 24


def test_training_samples_are_counted_and_other_data_is_not_taken_for_them(run, tmp_path):
    folder, source, _ = run
    with pytest.warns(DataWarning, match="trained on 24 of these 40 samples.*--split test"):
        assert evaluate(folder, source).training_samples == 24
    other = write_set(tmp_path / "set.h5", seed=1)
    assert evaluate(folder, other).training_samples == 0
    with pytest.raises(InputError, match=r"no test split.*not the samples that the run split"):
        evaluate(folder, other, split="test")
    alone = shutil.copy(folder / "model.safetensors", tmp_path)
    assert evaluate(alone, source).training_samples is None
    with pytest.raises(InputError, match="name the recordings for a weights file"):
        evaluate(alone)


def test_the_end_of_a_long_recording_is_cut_as_the_run_cut_it(tmp_path):
    spec = parse_spec(tracking_spec(tmp_path, epochs=1))
    summary = trainer.train(spec, tmp_path / "run", trainer.Observer())
    assert evaluate(tmp_path / "run").r2 == pytest.approx(summary.val_r2)
    with pytest.warns(DataWarning, match="trained on this recording.*--split validation"):
        evaluate(tmp_path / "run", spec.data.source, targets=spec.data.targets)
