"""Regression, answers at every step and long recordings, from training to evaluation."""

import json

import numpy as np
import pytest

from spikepod.errors import InputError, SpecError
from spikepod.spec import load_spec, parse_spec
from spikepod_engine import backends, evaluate, predict
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.train import trainer
from tests.engine.data.making import csv, npz, write
from tests.engine.train.test_resume import StopAfter, outcome

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 2, (12, 8, 6))
LENGTHS = np.arange(12) % 5 + 4
WITHIN = np.arange(8) < LENGTHS[:, None]
MODEL = {
    "layers": [{"size": 16, "recurrent": "full"}, {"size": 8, "neuron": "adlif"}],
    "readout": {"reduce": "none", "beta": 0.5, "skip_steps": 2},
    "layer_delay": 1,
}
RECIPE = {"epochs": 2, "batch_size": 5, "target_rate": 0.2}


def run(folder, y, *, task="regression", init=None):
    source = write(folder / "set.npz", npz(x=X, y=y, lengths=LENGTHS, speaker=np.arange(12) % 2))
    data = {"source": str(source), "steps": 8, "variable_length": True}
    spec = {"task": task, "data": data, "model": MODEL, "train": RECIPE | {"init": init}}
    spec["seed"] = int(init is not None)
    return source, trainer.train(parse_spec(spec), folder / "run", trainer.Observer())


def test_a_regression_answers_and_is_scored_in_the_users_units(cli, tmp_path):
    y = np.where(RANDOM.random((12, 8, 2)) < 0.1, np.nan, 1000 + 50 * X[..., :2])
    source, _ = run(tmp_path, y)
    rows = json.loads(cli("predict", tmp_path / "run", source, "--json").stdout)
    assert [list(row) for row in rows] == [["sample", "values"]] * 12
    assert [len(row["values"]) for row in rows] == LENGTHS.tolist()
    truth = y[:, 2:][WITHIN[:, 2:]]
    errors = np.concatenate([row["values"][2:] for row in rows]) - truth
    result = evaluate(tmp_path / "run", source)
    expected = {
        "targets": np.isfinite(truth).sum(0),
        "r2": 1 - np.nanmean(errors**2, 0) / np.nanvar(truth, 0),
        "rmse": np.sqrt(np.nanmean(errors**2, 0)),
        "mae": np.nanmean(np.abs(errors), 0),
    }
    for key, values in expected.items():
        assert [dict(fit)[key] for fit in result.per_output.values()] == pytest.approx(values, 1e-4)
    assert (result.accuracy, result.r2) == (None, pytest.approx(expected["r2"].mean(), 1e-4))
    assert sum(fit.targets for fit in result.per_group["speaker"].values()) == result.targets
    assert evaluate(tmp_path / "run", source, batch_size=5) == result
    assert f"{expected['rmse'][0]:.4g}" in cli("evaluate", tmp_path / "run", source).stdout


def test_labels_are_scored_by_step_and_padding_costs_nothing(tmp_path):
    y = RANDOM.integers(-1, 3, (12, 8))
    source, _ = run(tmp_path, y, task="classification")
    matrix = np.zeros((4, 3), int)
    for row, labels in zip(predict(tmp_path / "run", source), y, strict=True):
        assert row.label == [str(n) for n in np.argmax(row.logits, 1)]
        np.add.at(matrix, (labels[2 : len(row.label)], np.argmax(row.logits, 1)[2:]), 1)
    result = evaluate(tmp_path / "run", source)
    assert result.confusion == matrix[:3].tolist()
    assert (result.samples, result.accuracy) == (12, np.trace(matrix) / matrix[:3].sum())
    synapses = 6 * 16 + 16 * 16 + 16 * 8 + 8 * 3
    assert result.efficiency.synaptic_operations.dense == synapses * LENGTHS.sum() // 12


def test_fine_tuning_keeps_a_readout_only_within_its_task(tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPE, "lr", 1e-12)
    run(tmp_path / "first", X[..., :2] * 1.0)
    start = TrainedModel.load(tmp_path / "first/run").weights

    def tuned(name, y, **keys):
        _, summary = run(tmp_path / name, y, init=str(tmp_path / "first/run"), **keys)
        weights = TrainedModel.load(tmp_path / name / "run").weights
        assert np.allclose(weights["layers.0.weight"], start["layers.0.weight"])
        kept = np.allclose(weights["readout.weight"][:2], start["readout.weight"])
        return kept, " ".join(text for text in summary.warnings if "train.init" in text)

    assert tuned("same", X[..., :2] * 1.0) == (True, "")
    for name, y, keys, kept, phrase in [
        ("more", X[..., :3] * 1.0, {}, True, "lacks 1 of the 3 outputs"),
        ("units", X[..., :2] * 100.0, {}, True, "scaled 0 by a mean of"),
        ("classes", X[..., 0], {"task": "classification"}, False, "was trained for regression"),
    ]:
        found = tuned(name, y, **keys)
        assert found[0] == kept
        assert phrase in found[1]


@pytest.fixture
def recording(tmp_path):
    """A job on 30 s of spikes whose units tell a place."""
    times = np.sort(np.random.default_rng(1).uniform(0, 30, 900)).round(4)
    write(tmp_path / "spikes.csv", csv("time_s,unit", times, (3 * np.sin(times) + 3).astype(int)))
    clock = np.arange(301) / 10
    write(tmp_path / "place.csv", csv("time_s,place", clock, np.sin(clock)))
    data = {"source": "spikes.csv", "targets": "place.csv", "steps": 16, "stride": 8, "test": 0.25}
    data["augment"] = {"time_shift": 2}
    spec = {"task": "regression", "data": data, "model": MODEL, "train": RECIPE}
    return write(tmp_path / "job.json", json.dumps(spec))


def test_a_stretch_in_pieces_is_scored_as_one_pass(recording, tmp_path):
    summary = trainer.train(load_spec(recording), tmp_path / "run", trainer.Observer())
    pieces = TrainedModel.load(tmp_path / "run")
    encoding = pieces.encoding.model_copy(update={"steps": 300})
    one_pass = tmp_path / "one.safetensors"
    TrainedModel(pieces.network, pieces.weights, encoding, ["place"], pieces.scaling).save(one_pass)
    spikes, place = tmp_path / "spikes.csv", tmp_path / "place.csv"
    ours, theirs = (
        evaluate(model, spikes, targets=place) for model in (tmp_path / "run", one_pass)
    )
    assert (ours.targets, ours.efficiency) == (298, theirs.efficiency)
    assert ours.r2 == pytest.approx(theirs.r2, 1e-5)
    ours, theirs = (predict(model, spikes)[0].values for model in (tmp_path / "run", one_pass))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)

    clock = np.arange(225, 301) / 10
    tail = write(tmp_path / "tail.csv", csv("time_s,place", clock, np.sin(clock)))
    assert evaluate(one_pass, spikes, targets=tail).r2 == pytest.approx(summary.test_r2, 1e-5)
    with pytest.raises(InputError, match="has no targets"):
        evaluate(one_pass, spikes)


def test_a_long_recording_resumes_bit_for_bit_unless_its_targets_change(recording, tmp_path):
    spec = load_spec(recording)
    trainer.train(spec, tmp_path / "whole", trainer.Observer())
    assert trainer.train(spec, tmp_path / "cut", StopAfter(7)) is None
    trainer.train(spec, tmp_path / "cut", trainer.Observer(), resume=True)
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")
    table = tmp_path / "place.csv"
    table.write_text(table.read_text().replace("\n29.0,", "\n29.01,"))
    with pytest.raises(InputError, match="the data has changed"):
        trainer.train(spec, tmp_path / "cut", trainer.Observer(), resume=True)


def test_the_service_takes_the_table_along(recording, service, tmp_path):
    local = trainer.train(load_spec(recording), tmp_path / "run", trainer.Observer())
    job = service.client.submit(recording)
    job.wait()
    assert job.summary.data_checksum == local.data_checksum
    service.client.add_dataset("measured", write(tmp_path / "set.npz", npz(x=X, y=X / 2)))
    with pytest.raises(SpecError, match=r"Set task: regression and model\.readout\.reduce: none"):
        service.client.check({"data": {"source": "dataset:measured"}})


@pytest.mark.parametrize("key", [{"variable_length": True}, {"targets": "place.csv"}])
def test_a_back_end_refuses_by_name_before_it_sees_the_data(key):
    spec = parse_spec({"data": {"source": "spikes.csv", **key}, "resources": {"backend": "ipu"}})
    with pytest.raises(SpecError, match=f"data.{next(iter(key))}"):
        backends.plan(spec)
