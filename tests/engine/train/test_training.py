"""`spikepod train`: its files, its warnings and its refusals."""

import json

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file

from spikepod.errors import InputError, SpikepodError
from spikepod.spec import load_spec
from spikepod_engine.train import trainer
from tests.engine.recipes import read_metrics, write_job, write_set


def train(folder, *overrides, init=None, **sections):
    if init:
        save_file({k: np.float32(v) for k, v in init.items()}, folder / "init.safetensors")
        overrides += (f"train.init={folder}/init.safetensors",)
    spec = load_spec(write_job(folder, **sections), overrides)
    return trainer.train(spec, folder / "run", trainer.Observer())


def test_a_run_learns_and_leaves_its_files(cli, tmp_path):
    test = write_set(tmp_path / "test.h5", seed=1)
    job = write_job(tmp_path, data={"test": str(test)}, train={"epochs": 12, "lr": 0.01})
    result = cli("train", job, "--out", tmp_path / "run", "--set", "model.layers.0.size=48")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["test_accuracy"] >= 0.9
    assert f"{summary['test_accuracy']:.1%}" in result.stdout
    assert "epoch 12/12" in result.stderr
    assert [line["epoch"] for line in read_metrics(tmp_path / "run")] == list(range(1, 13))
    assert load_file(tmp_path / "run/model.safetensors")["layers.0.weight"].shape == (48, 12)
    assert yaml.safe_load((tmp_path / "run/spec.yaml").read_text())["train"]["optimizer"] == "adamw"
    assert "already holds a run" in cli("train", job, "--out", tmp_path / "run", status=2).stderr


def test_validation_picks_the_saved_epoch(tmp_path):
    other = write_set(tmp_path / "other.h5", first_label=1)  # learning makes this set worse
    data = {"validation": str(other), "test": str(other)}
    summary = train(tmp_path, data=data, train={"epochs": 8, "lr": 0.01})
    best = max(read_metrics(tmp_path / "run"), key=lambda m: (m["val_accuracy"], -m["val_loss"]))
    assert summary.best_epoch == best["epoch"] < 8
    assert summary.test_loss == pytest.approx(best["val_loss"])


@pytest.mark.parametrize("neuron", ["lif", "cuba", "adlif"])
@pytest.mark.parametrize("recurrent", ["none", "full"])
def test_every_layer_starts_near_the_target_rate(tmp_path, neuron, recurrent):
    layers = [{"size": 100, "neuron": neuron, "recurrent": recurrent, "dropout": 0}] * 3
    summary = train(tmp_path, model={"layers": layers}, train={"lr": 0, "target_rate": 0.03})
    assert summary.firing_rate == pytest.approx([0.03] * 3, rel=0.3)


def test_the_warm_up_eases_from_the_exact_gradient(tmp_path):
    train(tmp_path, sparsity={"grad_warmup": 3}, train={"epochs": 5, "batch_size": 64, "lr": 0})
    listed = [line["listed_rate"][0] for line in read_metrics(tmp_path / "run")]
    assert 1 == listed[0] > listed[1] > listed[2] > listed[3] == listed[4]


@pytest.mark.parametrize(
    ("overrides", "weight", "warning"),
    [
        (["train.rate_penalty=0"], 0, "Hidden layer 0 (model.layers.0) is silent"),
        ([], 5, "Hidden layer 0 (model.layers.0) is saturated"),
        (["sparsity.max_activity=0.1"], 5, "Raise sparsity.max_activity"),
        (["data.steps=5"], 0.1, "data.steps"),
        (["model.neurons={mine: {states: [v], update: [v = v + I]}}"], 0.1, "model.neurons.mine"),
    ],
)
def test_warnings_say_what_to_change(tmp_path, overrides, weight, warning):
    init = {"layers.0.weight": np.full((32, 12), weight)}
    summary = train(tmp_path, "train.epochs=1", *overrides, init=init)
    assert any(warning in text for text in summary.warnings), summary.warnings


def test_a_healthy_run_has_no_warnings(tmp_path):
    assert train(tmp_path).warnings == []


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_loss_that_is_not_finite_fails_at_once(tmp_path, backend):
    recipe = {"optimizer": "sgd", "lr": 1e30, "weight_decay": 1e6, "clip": None}
    with pytest.raises(SpikepodError, match=r"no longer finite at update [23] \(epoch 1, batch"):
        train(tmp_path, train=recipe, resources={"backend": backend})
    assert not (tmp_path / "run/model.safetensors").exists()


def train_to_overflow(folder, backend, **recipe):
    """Each step back multiplies the gradient by about 10⁸, since every neuron fires at each."""
    layer = {"size": 32, "recurrent": "full", "dropout": 0}
    model = {"layers": [layer], "surrogate": {"kind": "straight_through"}}
    init = {"layers.0.bias": np.full(32, 2), "layers.0.recurrent": np.full((32, 32), 1e12)}
    recipe = {"batch_size": 64, "weight_decay": 0} | recipe
    train(folder, model=model, train=recipe, init=init, resources={"backend": backend})
    return init


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_clip_takes_an_overflow_as_zero(tmp_path, backend):
    init = train_to_overflow(tmp_path, backend, epochs=2)
    warnings = json.loads((tmp_path / "run/summary.json").read_text())["warnings"]
    assert sum("overflowed at update 1 " in text for text in warnings) == 1
    saved = load_file(tmp_path / "run/model.safetensors")
    assert all((saved[name] == np.float32(init[name])).all() for name in init)


@pytest.mark.parametrize(("recipe", "update"), [({"epochs": 20}, 10), ({"clip": None}, 1)])
def test_overflows_that_go_on_end_the_run(tmp_path, recipe, update):
    with pytest.raises(SpikepodError, match=f"gradient is no longer finite at update {update} "):
        train_to_overflow(tmp_path, "cpu", **recipe)


@pytest.mark.parametrize(
    ("init", "fault"),
    [
        ({"layers.0.weight": np.zeros((12, 32))}, r"layers.0.weight has the shape \[12, 32\]"),
        ({"layers.1.weight": np.zeros((2, 2))}, "no tensor layers.1.weight"),
        ({"layers.0.bias": np.full(32, np.nan)}, "layers.0.bias holds values that are not finite"),
    ],
)
def test_starting_weights_that_do_not_fit_are_named(tmp_path, init, fault):
    with pytest.raises(InputError, match=fault):
        train(tmp_path, init=init)


def test_saved_weights_keep_the_neurons_settings(cli, tmp_path):
    model = {
        "layers": [{"size": 1, "threshold": 0.5, "beta": 0}],
        "readout": {"beta": 1, "reduce": "last"},
    }
    init = {"layers.0.weight": [[0.75]], "readout.weight": [[1], [0]]}
    write_set(tmp_path / "one.h5", samples=40, channels=1, steps=1)
    data = {"source": str(tmp_path / "one.h5"), "steps": 1}
    train(tmp_path, model=model, data=data, train={"lr": 0}, init=init)
    rows = json.loads(cli("predict", tmp_path / "run", tmp_path / "one.h5", "--json").stdout)
    assert {tuple(row["logits"]) for row in rows} == {(0, 0), (1, 0)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "epochs"),
        ("data.source=missing.h5", "missing.h5"),
        ("data.source=dataset:mine", "spikepod submit"),
        ("model.layers=[{size: 65536}, {size: 65536}, {size: 65536}]", "shrink model.layers"),
    ],
)
def test_bad_input_gets_one_message(cli, tmp_path, override, message):
    result = cli(
        "train", write_job(tmp_path), "--out", tmp_path / "run", "--set", override, status=2
    )
    assert message in result.stderr
    assert len(result.stderr.strip().splitlines()) <= 3


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_a_spec_of_the_users_own_is_never_overwritten(cli, tmp_path, resume):
    mine = write_job(tmp_path).rename(tmp_path / "spec.yaml")
    text = mine.read_text()
    assert "would overwrite" in cli("train", mine, "--out", tmp_path, *resume, status=2).stderr
    assert mine.read_text() == text


def test_max_time_stops_a_run_that_can_then_go_on(cli, tmp_path):
    job, run = write_job(tmp_path, resources={"max_time": 1e-9}), tmp_path / "run"
    assert "resources.max_time ran out" in cli("train", job, "--out", run, status=1).stderr
    cli("train", run / "spec.yaml", "--out", run, "--resume", "--set", "resources.max_time=null")
    assert len(read_metrics(run)) == 2


def test_the_memory_check_heeds_a_control_group(tmp_path, monkeypatch):
    files = {"proc/self/cgroup": "0::/job", "sys/fs/cgroup/job/memory.max": str(2**28)}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("spikepod_engine.system.machine._ROOT", tmp_path)
    with pytest.raises(InputError, match=r"this machine has 0\.2"):
        train(tmp_path, model={"layers": [{"size": 3000}] * 2})
