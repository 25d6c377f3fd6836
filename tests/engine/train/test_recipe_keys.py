"""`patience`, `select`, `class_weights` and `freeze`."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from spikepod.errors import InputError
from spikepod.spec import load_spec
from spikepod_engine.backends.ipu.hardware import loss_terms
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Output
from spikepod_engine.train import trainer
from spikepod_engine.train.confusion import ClassCounts
from spikepod_engine.train.objectives import CountMse, CrossEntropy
from tests.engine.recipes import read_metrics, write_job, write_set
from tests.engine.train.test_resume import StopAfter, outcome


def train(folder, *overrides, run="run", observer=None, **sections):
    spec = load_spec(write_job(folder, **sections), ["resources.threads=1", *overrides])
    return trainer.train(spec, folder / run, observer or trainer.Observer(), resume=True)


@pytest.fixture
def worsening(tmp_path):
    """Validation has the labels swapped, so that learning makes it worse."""
    other = write_set(tmp_path / "other.h5", first_label=1)
    return {"data": {"validation": str(other)}, "train": {"epochs": 30, "lr": 0.01}}


@pytest.fixture
def rare(tmp_path):
    """One sample in twenty is a keyword, which is a little louder on a few channels."""
    rng, labels = np.random.default_rng(0), np.where(np.arange(600) % 20, "other", "keyword")
    rates = 0.2 + 0.15 * (labels == "keyword")[:, None, None] * (np.arange(12) < 4)
    np.savez(tmp_path / "rare.npz", x=rng.random((600, 20, 12)) < rates, y=labels)
    data = {"source": str(tmp_path / "rare.npz"), "validation": 0.25, "test": 0.3}
    return {"data": data, "train": {"epochs": 6, "batch_size": 32, "lr": 0.005}}


def test_patience_stops_and_a_resumed_run_stops_alike(tmp_path, worsening):
    summary = train(tmp_path, "train.patience=3", **worsening)
    assert summary.epochs == summary.best_epoch + 3 < 30
    for batches in (7, 5 * summary.epochs - 1):
        run = f"after{batches}"
        assert not train(
            tmp_path, "train.patience=3", run=run, observer=StopAfter(batches), **worsening
        )
        for _ in range(2):  # the second finds it finished
            train(tmp_path, "train.patience=3", run=run, **worsening)
            assert outcome(tmp_path / run) == outcome(tmp_path / "run")
    assert train(tmp_path, "train.patience=4", **worsening).epochs == summary.epochs + 1


@pytest.mark.parametrize("select", ["accuracy", "balanced_accuracy", "macro_f1", "loss"])
def test_select_picks_the_saved_epoch(tmp_path, rare, select):
    summary = train(tmp_path, f"train.select={select}", "train.class_weights=balanced", **rare)
    epochs, sign = read_metrics(tmp_path / "run"), -1 if select == "loss" else 1
    best = max(epochs, key=lambda line: (sign * line[f"val_{select}"], -line["val_loss"]))
    assert (summary.best_epoch, summary.val_macro_f1) == (best["epoch"], best["val_macro_f1"])


def test_a_rare_class_is_missed_with_a_warning_and_found_with_weights(tmp_path, rare):
    plain = train(tmp_path, **rare)
    assert (plain.test_accuracy, plain.test_balanced_accuracy) == (0.95, 0.5)
    assert "no better than always naming the commonest class, 'other'" in plain.warnings[-1]
    assert "train.class_weights" in plain.warnings[-1]
    assert "val_macro_f1" not in read_metrics(tmp_path / "run")[0]
    keys = "train.class_weights={Keyword: 19}", "train.select=balanced_accuracy"
    weighted = train(tmp_path, *keys, run="weighted", **rare)
    assert (weighted.test_balanced_accuracy > 0.7, weighted.warnings) == (True, [])
    balanced = train(tmp_path, keys[1], "train.class_weights=balanced", run="balanced", **rare)
    assert balanced.test_loss == pytest.approx(weighted.test_loss, rel=0.2)


@pytest.mark.parametrize("kind", [CrossEntropy, CountMse])
def test_a_weight_scales_its_classs_loss_and_gradient(kind):
    batch, values = Batch.from_dense(np.ones((2, 5, 1)), np.array([1, 0])), np.eye(2) + 1
    plain, weighted = kind(Output(2, "sum")), kind(Output(2, "sum"), (0.5, 3))
    goal, factors = plain.goal(batch), np.array([[3], [0.5]])
    each = [plain.loss(values[n : n + 1], goal[n : n + 1])[0] for n in range(2)]
    loss, gradient = weighted.loss(values, goal)
    assert loss == pytest.approx(3 * each[0] + 0.5 * each[1])
    assert gradient == pytest.approx(factors * plain.loss(values, goal)[1])
    assert loss_terms(weighted, goal)[1] == pytest.approx(factors * loss_terms(plain, goal)[1])


def test_balanced_scores_by_hand():
    counts = ClassCounts.of(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, 2, 1]), 4)
    assert counts.balanced_accuracy == (2 / 4 + 1) / 2
    assert counts.macro_f1 == pytest.approx((2 / 3 + 2 / 3 + 0) / 3)


@pytest.mark.parametrize("clip", [1.5, None])
def test_frozen_tensors_keep_their_bits(tmp_path, clip):
    layers = [{"size": 70, "recurrent": "full", "learn_dynamics": True}, {"size": 20}]
    job = {"model": {"layers": layers}, "train": {"weight_decay": 0.1, "clip": clip}}
    train(tmp_path, run="first", **job)
    keys = f"train.init={tmp_path}/first/model.safetensors", "train.freeze=[layers.0, '*.bias']"
    train(tmp_path, *keys, observer=StopAfter(3), **job)
    train(tmp_path, *keys, **job)
    before, after = (load_file(tmp_path / run / "model.safetensors") for run in ("first", "run"))
    changed = {name for name in before if before[name].tobytes() != after[name].tobytes()}
    assert changed == {"layers.1.weight", "layers.1.bias", "readout.weight"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.freeze=layers.1"], "no 'layers.1'. It has layers.0 and readout"),
        (["train.freeze=[layers, readout]"], "leaves nothing to train"),
        (["train.freeze=readout", "resources.backend=ipu-sim"], "does not support `freeze`"),
        (["train.class_weights={7: 2}"], "there is no class '7'; the classes are 0, 1"),
        (["train.class_weights={0: -1}"], "train.class_weights: should be balanced, or weights"),
        (["train.class_weights=balanced", "task=regression"], "is for task: classification"),
        (["train.select=r2"], "r2 is no score of task: classification"),
        (["train.patience=2", "data.validation=0"], "needs a validation set"),
    ],
)
def test_a_key_that_cannot_act_is_refused(tmp_path, overrides, message):
    with pytest.raises(InputError) as refusal:
        train(tmp_path, *overrides)
    assert message in str(refusal.value)
