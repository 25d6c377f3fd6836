"""`spikepod.train` and `load`, as a notebook uses them."""

import json
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import spikepod
from spikepod import InputError

SPEC = {
    "model": {"layers": [{"size": 24}]},
    "train": {"epochs": 6, "lr": 0.02, "batch_size": 16},
    "resources": {"threads": 1},
}


def arrays(samples=90, steps=12, seed=0):
    """A class fires more on its own third of 18 channels."""
    rng, y = np.random.default_rng(seed), np.arange(samples) % 3
    rates = np.where(np.arange(18) // 6 == y[:, None], 0.5, 0.05)
    return (rng.random((samples, steps, 18)) < rates[:, None]).astype(np.float32), y


def changed(**sections):
    return SPEC | {name: SPEC.get(name, {}) | keys for name, keys in sections.items()}


def train(spec=SPEC, *args, **options):
    return spikepod.train(spec, *args, progress=False, **options)


def test_arrays_train_a_model_that_is_saved_and_loaded(tmp_path, monkeypatch, capsys):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(scratch)
    names, (x, y), (x_test, y_test) = np.array(["a", "b", "c"]), arrays(), arrays(30, seed=1)
    model = spikepod.train(SPEC, data=(x, names[y]), test=(x_test, names[y_test]))
    assert not list(scratch.iterdir())
    assert "epoch 6/6" in capsys.readouterr().err
    assert (model.classes, len(model.metrics), model.summary.warnings) == (["a", "b", "c"], 6, [])

    right = model.run(x_test).predicted == names[y_test]
    assert model.summary.test_accuracy == right.mean() > 0.9
    assert model.evaluate((x_test, names[y_test])).accuracy == right.mean()
    np.testing.assert_array_equal(model.encode(x_test), x_test)

    model.save(tmp_path / "mine.safetensors")
    again = spikepod.load(tmp_path / "mine.safetensors")
    assert (again.summary, again.metrics) == (None, [])
    np.testing.assert_array_equal(again.run(x).output, model.run(x).output)


@pytest.mark.slow
def test_a_run_keeps_its_data_and_the_command_repeats_it(tmp_path, cli):
    model = train(SPEC, arrays(), validation=arrays(12, seed=2), out=tmp_path / "first")
    cli("train", tmp_path / "first/spec.yaml", "--out", tmp_path / "second")
    again = spikepod.load(tmp_path / "second")
    assert again.summary.data_checksum == model.summary.data_checksum
    np.testing.assert_equal(again.weights, model.weights)

    before = sorted((tmp_path / "first").iterdir())
    with pytest.raises(InputError, match="already holds a run"):
        train(SPEC, arrays(seed=5), out=tmp_path / "first")
    assert sorted((tmp_path / "first").iterdir()) == before


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("steps", [12, 2])  # a sample with few events is also known by its name
def test_evaluate_knows_the_runs_split(tmp_path, kept, steps):
    data = arrays(40, steps)
    model = train(SPEC, data, 0.1, 0.25, out=tmp_path / "run" if kept else None)
    with pytest.warns(UserWarning, match="trained on 27 of these 40.*split='test'") as caught:
        assert model.evaluate(data).training_samples == 27
    assert caught[-1].filename == __file__
    own = model.evaluate(data, split="test")
    assert (own.samples, own.accuracy) == (10, model.summary.test_accuracy)
    assert model.evaluate(arrays(9, steps, seed=1)).training_samples == 0
    with pytest.raises(InputError, match="split should be one of train, validation"):
        model.evaluate(data, split="val")
    if kept:
        assert spikepod.load(tmp_path / "run").evaluate() == own
    else:
        with pytest.raises(InputError, match="only a run with `out` keeps a copy"):
            model.evaluate()


def test_groups_folds_and_class_weights_take_numpy_values():
    (x, y), cage = arrays(30), np.arange(30) // 6
    data = {"x": x, "y": y, "cage": cage}
    with pytest.raises(InputError, match=r"set data.roles=\{cage: group\}"):
        train(SPEC, data, test={"cage": cage[-1]})
    spec = changed(
        data={"roles": {"cage": "group"}, "group_by": "cage", "fold": "2/4"},
        train={"class_weights": dict(zip(np.unique(y), np.arange(1.0, 4), strict=True))},
    )
    held = train(spec, data, validation={"cage": cage[-1]}).summary.held_out
    assert held["validation"] == {"cage": ["4"]}
    assert len(held["test"]["cage"]) == 1


def test_events_for_tensorboard_need_a_folder():
    with pytest.raises(InputError, match=r"train\.tensorboard.*give `out`"):
        train(changed(train={"tensorboard": True}), arrays())


@pytest.mark.parametrize("no", [False, np.False_])
def test_on_epoch_ends_the_run_with_a_model(no):
    seen = []
    model = train(SPEC, arrays(), on_epoch=lambda m: seen.append(m) or (no if m.epoch == 2 else 0))
    assert model.metrics == seen
    assert model.summary.epochs == len(seen) == 2


def test_a_spec_file_needs_no_data_and_its_steps_win(tmp_path):
    file = tmp_path / "spec.yaml"
    file.write_text(
        json.dumps(changed(model={"readout": {"skip_steps": 110}}, train={"epochs": 1}))
    )
    x, y = arrays(12, steps=120)
    assert train(file, (x, y)).encode(x).shape == x.shape
    spec = spikepod.JobSpec(**changed(data={"source": "randman", "steps": 7}, train={"epochs": 1}))
    assert train(spec, (x, y)).encode(x[:, :7]).shape == (12, 7, 18)


def test_events_are_binned_and_recordings_may_differ_in_length():
    x, y = arrays(30)
    events = [
        ({"time_ms": np.nonzero(one)[0] + 0.5, "channel": np.nonzero(one)[1]}, label)
        for one, label in zip(x, y, strict=True)
    ]
    model = train(changed(data={"dt": 0.001, "steps": 12}), events)
    np.testing.assert_array_equal(model.encode(events), x)
    np.testing.assert_equal(model.weights, train(SPEC, (x, y)).weights)

    ragged = [one[: 6 + n % 5] for n, one in enumerate(x)]
    model = train(changed(data={"variable_length": True}, train={"epochs": 1}), (ragged, y))
    out = model.run(list(zip(ragged, y, strict=True)), ["spikes"])
    assert (out.lengths.tolist(), out.spikes[0].shape) == ([*map(len, ragged)], (30, 10, 24))
    np.testing.assert_array_equal(model.run(x, lengths=out.lengths).output, out.output)


def test_recordings_may_be_listed_with_or_without_labels(tmp_path):
    x, y = arrays(12)
    files = [tmp_path / f"{n}, a.npy" for n in range(12)]
    for file, sample in zip(files, x, strict=True):
        np.save(file, sample)
    model = train(changed(data={"steps": 12}), (files, y), validation=np.float32(0.25))
    np.testing.assert_equal(model.weights, train(SPEC, [x, y], validation=0.25).weights)
    np.testing.assert_array_equal(model.encode(files[::-1]), x[::-1])
    np.testing.assert_array_equal(model.encode([x[0], x[1, :5]])[1, :5], x[1, :5])
    events = np.rec.fromarrays(np.nonzero(x[3]), names="time_ms,channel")
    np.testing.assert_array_equal(model.run(events).output, model.run(x[3:4]).output)


def test_listed_recordings_carry_groups(tmp_path):
    (x, y), cage = arrays(12), np.arange(12) // 3
    files = [tmp_path / f"{n}.npy" for n in range(12)]
    for file, sample in zip(files, x, strict=True):
        np.save(file, sample)
    for data in (
        [(files[n], y[n], {"cage": cage[n]}) for n in range(12)],
        {"x": files, "y": y, "cage": cage},
        {"x": [sample[: 9 + n % 3] for n, sample in enumerate(x)], "y": y, "cage": cage},
    ):
        model = train(changed(data={"steps": 12}, train={"epochs": 1}), data, test={"cage": 2})
        assert model.summary.held_out == {"test": {"cage": ["2"]}}


def test_features_are_coded_and_a_regression_answers_in_its_units():
    x = np.random.default_rng(0).random((120, 5))
    y = 1000 + 50 * x[:, 0]
    model = train(
        changed(data={"steps": 30}, train={"epochs": 15}) | {"task": "regression"}, (x, y)
    )
    out = model.run(x)
    assert out.predicted is None
    assert np.abs(out.output[:, 0] - y).mean() < 0.6 * np.abs(y - y.mean()).mean()
    np.testing.assert_array_equal(model.run(model.encode(x)).output, out.output)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "data.source: is required"),
        (arrays()[0], "needs its targets too"),
        (3, r"data should be \(x, y\)"),
        ((arrays()[0].swapaxes(0, 1), arrays()[1]), "x has 12 samples and y has 90. Samples come"),
        ((arrays()[0], [None] * 90), "y should hold only numbers, or only text"),
        ((arrays()[0][..., None], arrays()[1]), r"^data: .*\(90, 12, 18, 1\)"),
        ((*arrays(), arrays()[1]), "name any more arrays"),
        ({"x": ["a.wav", "b.wav"], "y": [0, 1], "cage": [1]}, "a group for each of 2 samples"),
        ([("a.wav", 0, "ann")], "a file takes one label, and then any groups"),
        ("dataset:digits", "lives in the service"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(InputError, match=message):
        train(SPEC, data)


def test_the_client_alone_says_what_to_install():
    code = """
import sys
class NoEngine:
    def find_spec(self, name, *_):
        if name == "spikepod_engine":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoEngine())
from spikepod import *
from spikepod import train
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "install the package spikepod in place of spikepod-client" in result.stderr
