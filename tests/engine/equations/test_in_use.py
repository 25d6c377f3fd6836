"""A neuron of one's own, from a spec to a trained model, and the command that draws it."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

from spikepod.equations import parse
from spikepod.errors import InputError, SpikepodError
from spikepod.spec import Model, parse_spec
from spikepod.spec.shipped import SHIPPED, SOURCES
from spikepod_engine.backends import backend_class
from spikepod_engine.backends.cpu import builds, compiler
from spikepod_engine.commands.neuron import neuron
from spikepod_engine.model.network import neuron_of
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.system.files import read_tensors
from spikepod_engine.train import trainer
from tests.engine.recipes import one_layer, one_sample, read_metrics, weights_of, write_job
from tests.harness.equations import RUNAWAY

QUADRATIC = {
    "states": ["v"],
    "parameters": {"leak": {"value": [0.2, 0.4], "range": [0.1, 0.5]}, "rest": 0.75},
    "update": ["u = max(v, -1) * (1 - detach(s))", "v = u + leak * u * (u - rest) + I"],
}
LAYER = {"size": 32, "neuron": "mine", "learn_dynamics": True, "parameters": {"leak": [0.2, 0.25]}}


@pytest.fixture(scope="module")
def run(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("equations")
    model = {"neurons": {"mine": QUADRATIC}, "layers": [LAYER]}
    job = write_job(folder, model=model, train={"epochs": 4, "lr": 0.01})
    cli("train", job, "--out", folder / "run")
    return folder / "run"


def test_it_trains_within_its_range_and_predicts_with_nothing_on_the_path(cli, run, tmp_path):
    assert read_metrics(run)[-1]["train_accuracy"] > 0.9
    leak = TrainedModel.load(run).weights["layers.0.leak"]
    assert 0.15 < leak.min() < 0.2 or 0.25 < leak.max() < 0.3
    bare = {"PATH": "", "SPIKEPOD_HOME": str(tmp_path)}
    rows = json.loads(cli("predict", run, run.parent / "set.h5", "--json", env=bare).stdout)
    assert np.mean([row["class"] == str(n % 2) for n, row in enumerate(rows)]) > 0.9


@pytest.mark.slow
def test_processes_share_a_cache_and_mend_it(cli, run, spikepod_command, tmp_path):
    home, command = {"SPIKEPOD_HOME": str(tmp_path)}, ["predict", run, run.parent / "set.h5"]
    cli("plan", run / "spec.yaml", env=home)
    assert not (tmp_path / "neurons").exists()
    racing = [
        subprocess.Popen([spikepod_command, *command], env=home, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    (answer,) = {process.communicate()[0] for process in racing}
    (library,) = (tmp_path / "neurons").iterdir()
    made = library.stat()
    assert cli(*command, env=home).stdout == answer
    assert library.stat().st_ino == made.st_ino
    library.write_bytes(library.read_bytes()[:5000])
    assert cli(*command, env=home).stdout == answer
    assert library.stat().st_size == made.st_size


def compile_one(constant):
    compiler.load(parse(["v"], {}, [f"v = {constant} * I"]), builds.instruction_set(), False)


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path))
    compile_one(2)
    (first,) = (folder := tmp_path / "neurons").iterdir()
    os.utime(first, (0, 0))
    for age in range(1, 501):
        (Path.mkdir if age == 1 else Path.touch)(folder / str(age))
        os.utime(folder / str(age), (age, age))
    compiler.load.cache_clear()
    compile_one(2)
    compile_one(3)
    kept = {entry.name for entry in folder.iterdir()}
    assert len(kept) == 500
    assert {first.name, "1", "2", "3"} & kept == {first.name, "3"}


def test_a_compiler_that_takes_too_long_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_HOME", str(tmp_path))
    monkeypatch.setattr(compiler, "_SECONDS", 0)
    with pytest.raises(SpikepodError, match="the compiler took more than 0 s"):
        compile_one(4)
    assert not any((tmp_path / "neurons").iterdir())


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ('"v = laek"', "model.neurons.mine.update.1: at column 5 of 'v = laek': unknown name"),
        (f'"v = I{" + I" * 10**5}"', "mine.update.1: String should have at most 300 characters"),
        ("[" * 10**5, "is not a readable safetensors file"),
    ],
    ids=["misspelt", "long", "deep"],
)
def test_a_weights_file_with_bad_equations_names_the_fault(run, tmp_path, written, message):
    tensors, metadata = read_tensors(run / "model.safetensors", "weights", 99)
    text = json.dumps(metadata).replace(f'"{QUADRATIC["update"][1]}"', written)
    save_file(tensors, tmp_path / "model.safetensors", {"spikepod": text})
    with pytest.raises(InputError, match=message):
        TrainedModel.load(tmp_path)


def test_the_export_refuses_it_by_name(cli, run, tmp_path):
    said = cli("export", run, "--nir", tmp_path / "m.nir", status=2).stderr
    assert "model.layers.0.neuron" in said
    assert "NIR has no node for equations" in " ".join(said.split())


@pytest.mark.parametrize(
    ("backend", "keys"),
    [
        ("reference", {}),
        ("cpu", {}),
        ("cpu", {"recurrent": "full"}),
        pytest.param("cpu", {"size": None, "conv": {"kernel": 1}}, marks=pytest.mark.slow),
    ],
)
def test_a_neuron_that_blows_up_names_its_layer_and_step(backend, keys):
    layer = {"size": 3, "neuron": "mine"} | keys
    setup = one_layer(layer, steps=40, neurons={"mine": RUNAWAY})
    with backend_class(backend)(setup) as device:
        device.load(weights_of(setup), {})
        device.forward(one_sample(*[0] * 31))
        with pytest.raises(SpikepodError, match=r"model\.layers\.0 blew up: by step 31 "):
            device.forward(one_sample(*[0] * 40))


def test_a_run_ends_when_a_later_layer_blows_up(cli, tmp_path):
    model = {"neurons": {"mine": RUNAWAY}, "layers": [{"size": 8}, {"size": 8, "neuron": "mine"}]}
    job = write_job(tmp_path, model=model, data={"steps": 40})
    said = cli("train", job, "--out", tmp_path / "run", status=1).stderr
    assert "model.layers.1 blew up: by step 31" in " ".join(said.split())


def test_the_command_gives_the_response_that_the_equations_define(cli, run):
    shown = cli(
        "neuron", "mine", "--from", run, "--set", "leak=0.5", "--input", "0.5,0,1x2", "--json"
    )
    found = json.loads(shown.stdout)
    assert found["potential"] == pytest.approx([0.5, 0.4375, 1.369141, 1])
    assert found["spikes"] == [2]
    assert "there are lif, cuba" in cli("neuron", "mine", status=2).stderr


@pytest.mark.parametrize("name", SOURCES)
def test_what_the_command_prints_is_a_neuron_for_a_spec(name, capsys):
    neuron(name)
    text, _, picture = capsys.readouterr().out.partition("\nWith ")
    model = {"neurons": {"copy": yaml.safe_load(text)[name]}, "layers": [{"neuron": "copy"}]}
    copy = parse_spec({"data": {"source": "randman"}, "model": model}).model
    original = Model(layers=[{"neuron": name}])
    trees = [neuron_of(each, each.layers[0]).equations.update for each in (copy, original)]
    assert trees[0] == trees[1]
    assert picture.splitlines()[2].count("|") >= 3


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_each_shipped_neuron_learns_spoken_digits_with_its_defaults(shared, tmp_path, name):
    digits = shared / "data/spoken-digits"
    data = {"source": f"{digits}/train.h5", "test": f"{digits}/test.h5"}
    spec = parse_spec({"data": data, "model": {"layers": [{"neuron": name}] * 2}})
    assert trainer.train(spec, tmp_path, trainer.Observer()).test_accuracy >= 0.96
