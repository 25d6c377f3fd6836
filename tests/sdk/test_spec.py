"""Overrides, paths, and what a faulty spec is told."""

import pytest

from spikepod.errors import InputError, SpecError
from spikepod.spec import dump_spec, load_spec, parse_spec


@pytest.fixture
def load(tmp_path):
    def run(*overrides, text="data: {source: randman}"):
        (tmp_path / "job.yaml").write_text(text, encoding="utf-8")
        return load_spec(tmp_path / "job.yaml", overrides)

    return run


@pytest.mark.parametrize(
    ("overrides", "sizes"),
    [
        ([], [256, 256]),
        (["model.layers.1.size=7"], [256, 7]),
        (["model.layers[1].size=7"], [256, 7]),
        (["model.layers.*.size=7"], [7, 7]),
        (["model.layers=[{size: 3}]", " model.layers.0.size = 4"], [4]),
        (["model.layers.*={size: 3}", "model.layers.0.size=5"], [5, 3]),
    ],
)
def test_overrides_apply_in_order(load, overrides, sizes):
    assert [layer.size for layer in load(*overrides).model.layers] == sizes


def test_an_override_is_read_as_yaml(load):
    spec = load("train.lr=1e-3", "train.clip=null", "name=a=b", "tags=[1, x]", "data.test=20%")
    assert (spec.train.lr, spec.train.clip, spec.data.test) == (0.001, None, 0.2)
    assert (spec.name, spec.tags) == ("a=b", ["1", "x"])


def test_a_label_keeps_its_spelling(load):
    spec = load("name=1e-3", "tags=[1.10, 1_000, x]", "tags.2=2e5")
    assert (spec.name, spec.tags) == ("1e-3", ["1.10", "1_000", "2e5"])
    assert load("name=x", "name=null").name is None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.lr", "write it as KEY=VALUE"),
        ("=3", "write it as KEY=VALUE"),
        ("train..lr=3", "stray dot"),
        ("a." * 5000 + "b=1", "nested too deeply"),
        ("model.layers.2.size=3", "a position from 0 to 1"),
        ("model.layers.size=3", "'size' should be * or a position"),
        ("data.source.name=x", "'randman' has no key 'name'"),
        ("tags=[a", "--set tags: line 1"),
        ("train.epoch=3", "train.epoch: unknown key; did you mean 'epochs'?"),
        ("train.learning_rate=3", "did you mean 'lr'?"),
        ("batch_size=3", "did you mean 'train.batch_size'?"),
        ("train.seed=3", "did you mean 'seed'?"),
        ("model.dropout=0", "did you mean 'model.layers.0.dropout'?"),
        ("sparsity.zzz=3", "the keys here are grad_threshold, grad_warmup, max_activity"),
        ("train=3", "train: should be a mapping"),
        ("data={}", "data.source: is required"),
        ("train.lr=nan", "train.lr: should be a finite number"),
        ("train.epochs=true", "train.epochs: should not be true or false"),
        ("train.epochs=1.5", "train.epochs: should be a valid integer"),
        ("data.steps=100001", "data.steps: should be less than or equal to 100000"),
        ("model.layers=[]", "model.layers: List should have at least 1 item"),
        ("model.layers.0.neuron=LIF", "should be lif, cuba, adlif, alif, rf,"),
        ("model.layers.0.tau=[9, 3]", "model.layers.0.tau: should be [shortest, longest]"),
        ("model.readout.skip_steps=100", "skip_steps: should be less than data.steps (100)"),
        ("model.readout={normalize: true, beta: 1}", "model.readout.normalize: with beta 1"),
        ("train.loss=count_mse", "train.loss: count_mse needs"),
        ("data.test={speaker: []}", "data.test: should name groups"),
        ("data.validation={speaker: {a: b}}", "data.validation: should name groups"),
        ("data.fold=6/5", "data.fold: should be one of 2 to 1,000 parts"),
        ("data={source: shd, test: 0.1, fold: 1/5}", "data.fold: is the test set"),
        ("version=2", "version: should be 1"),
    ],
    ids=lambda text: text[:30],
)
def test_a_fault_is_named(load, override, message):
    with pytest.raises(InputError) as raised:
        load(override)
    assert message in str(raised.value)


def test_every_fault_is_listed_with_its_field():
    with pytest.raises(SpecError) as raised:
        parse_spec({"seed": -1, "train": {"lr": -1}})
    assert [p.field for p in raised.value.problems] == ["seed", "data.source", "train.lr"]


def test_paths_start_from_where_they_were_written(load, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    text = "data: {source: a.h5, test: b.h5, validation: 'dataset:v'}"
    data = load("data.test=c.h5", text=text).data
    assert (data.source, data.test) == (str(tmp_path / "a.h5"), str(here / "c.h5"))
    assert data.validation == "dataset:v"
    assert load("data={source: d.h5}").data.source == str(here / "d.h5")


@pytest.mark.parametrize("name", ["null", "1e-3", "1e5", "None", "no", "1_0", "a: b", "数字"])
def test_a_dumped_spec_reads_back_the_same(load, name):
    document = {"name": name, "tags": [name], "data": {"source": "shd"}, "train": {"lr": 1e-7}}
    spec = parse_spec(document)
    assert load(text=dump_spec(spec)) == spec
