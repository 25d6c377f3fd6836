"""`spikepod export --target xylo`."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from spikepod.errors import InputError, SpikepodError
from spikepod.spec import load_spec
from spikepod_engine import export_xylo
from spikepod_engine.data import Scaling
from spikepod_engine.train import trainer
from spikepod_engine.trained import running
from spikepod_engine.xylo import export
from spikepod_engine.xylo.simulator import Simulator
from tests.engine.recipes import write_job, write_set
from tests.harness.models import make_model, model_section, random_counts, saved, write_recordings

pytestmark = pytest.mark.filterwarnings("ignore:on Xylo a cuba neuron")
CUBA = {"neuron": "cuba", "reset": "subtract", "alpha": 0.75, "beta": 0.875, "bias": False}
COUNTED = {"kind": "spike_count", "beta": 0.875}


def fitting(folder, *layers, counts=None, readout=COUNTED, bits=8, **settings):
    section = model_section(*(CUBA | x for x in layers), readout=readout, layer_delay=1)
    counts = random_counts(steps=60) if counts is None else counts
    return saved(folder, counts, section, weight_bits=bits, **settings)


def advice(model, folder):
    with pytest.raises(InputError, match="Xylo cannot run") as refusal:
        export_xylo(model, folder / "refused.json")
    assert not (folder / "refused.json").exists()
    return dict(re.findall(r"^  (\S+): (.*?) \(", str(refusal.value), re.MULTILINE))


def test_the_integers_of_one_neuron(tmp_path):
    weights = {"layers.0.weight": [0.35, -0.1], "readout.weight": 0.5}
    files = fitting(tmp_path, {"size": 1}, counts=np.ones((1, 5, 2), int), bits=4, weights=weights)
    with pytest.warns(UserWarning, match="several times a step"):
        assert len(export_xylo(files[0], tmp_path / "x.json").fits) == 3
    p = json.loads((tmp_path / "x.json").read_text())["parameters"]
    assert (p["weights_in"], p["weight_shift_in"]) == ([[7 * 18], [-2 * 18]], 2)
    assert (p["dash_syn"], p["dash_mem"], p["dash_syn_out"]) == ([2], [3], [1] * 3)
    one = 7 * 18 * 4 / (0.35 / 0.75)
    assert p["threshold"] == [round(one / 0.875)]
    assert p["bias"] == [round(one * 0.125**2 / 0.875)]


def spikes_of_both(file, recordings, x):
    """The model's hidden spikes and the chip's, each (samples, steps, neurons)."""
    export_xylo(file, target := file.with_name("x.json"))
    chip = Simulator(export.read_parameters(json.loads(target.read_text())), len(x))
    theirs = np.stack([chip.step(step) or chip.hidden.spikes for step in x.swapaxes(0, 1)], 1)
    model = running.open_model(file)
    samples = running.open_samples(model, recordings, running.no_progress)
    (piece,) = running.run(model, samples, running.no_progress, raster=True)
    return np.concatenate(piece.outputs.raster, 2), theirs


def test_a_xylo_neuron_fires_once_a_step_however_hard_it_is_driven(tmp_path):
    x, layer = random_counts(steps=60, inputs=2, rate=1), {"neuron": "xylo", "bias": False}
    layer |= {"size": 4, "threshold": 2, "parameters": {"alpha": 0.875}}
    weights = {"layers.0.weight": [[0.25, 0], [-1, 0.5], [-0.125, 0.25], [0, 2.5]]}
    section = {"layers": [layer], "readout": COUNTED, "layer_delay": 1}
    files = saved(tmp_path, x, section, weight_bits=8, weights=weights)
    with pytest.warns(UserWarning, match="1 of the weights are cut down"):
        ours, theirs = spikes_of_both(*files, x)
    assert theirs.max() == 1
    assert ours[..., 3].mean() > 0.9
    assert theirs[ours].sum() > 0.95 * max(ours.sum(), theirs.sum())


@pytest.mark.parametrize("recurrent", ["none", "self", "full"])
def test_a_gently_driven_cuba_neuron_fires_at_the_models_own_steps(tmp_path, recurrent):
    x = np.concatenate([np.zeros((12, 40, 9), int), random_counts(steps=30)], 1)
    rng = np.random.default_rng(0)
    weights = {f"layers.{n}.weight": rng.normal(0.02 + n / 20, 0.03, (9, 9)) for n in (0, 1)}
    weights["layers.0.recurrent"] = rng.normal(0, 0.05, (9, 9) if recurrent == "full" else 9)
    layers = {"size": 9, "recurrent": recurrent}, {"size": 9, "alpha": 0.5, "beta": 0.9375}
    files = fitting(tmp_path, *layers, counts=x, weights=weights)
    both = np.array(spikes_of_both(*files, x))
    for ours, on_chip in np.split(both, 2, axis=3):
        assert ours.sum() > 100
        assert (on_chip * ours).sum() > 0.7 * max(ours.sum(), on_chip.sum())


def test_the_listed_settings_make_a_model_that_fits_and_passes_its_check(cli, tmp_path):
    layers = [{"size": 130, "delay": {"max": 2}}, {"neuron": "adlif", "learn_dynamics": True}]
    job = write_job(
        tmp_path,
        model={"layers": layers, "readout": {"kind": "spike_count", "beta": 0.9, "reset": "zero"}},
        sparsity={"max_activity": 0.5},
        train={"epochs": 1},
    )
    write_set(tmp_path / "set.h5", channels=20)
    trainer.train(load_spec(job), tmp_path / "first", trainer.Observer())
    settings = advice(tmp_path / "first", tmp_path)
    assert settings["data.pool"] == "2"
    assert settings["model.layers.0.neuron"] == "xylo"
    assert settings["model.readout.beta"] == "0.875"
    overrides = [f"{key}={value}" for key, value in settings.items()]
    trainer.train(
        load_spec(job, [*overrides, "train.epochs=15"]), tmp_path / "run", trainer.Observer()
    )
    options = "--target", "xylo", "--out", tmp_path / "x.json", "--check", tmp_path / "set.h5"
    lines = cli("export", tmp_path / "run", *options).stdout.splitlines()
    assert lines[0].endswith("which fits Xylo Audio 3, Xylo IMU")
    assert lines[1] == "accuracy       100.0% in integers, and 100.0% as trained"


def test_too_many_neurons_and_synapses_are_listed(tmp_path):
    sizes = [{"size": size} for size in (100, 900, 100)]
    sizes[0]["alpha"] = 0.8
    files = fitting(tmp_path, *sizes, counts=random_counts(), readout=COUNTED | {"population": 11})
    assert advice(files[0], tmp_path) == {
        "model.layers": "sizes that add up to 992",
        "model.layers.0.alpha": "0.75",
        "model.layers.1.density": "0.17",
        "model.layers.2.density": "0.17",
        "model.readout.population": "10",
    }


def test_the_check_fails_on_a_file_that_is_not_the_model(tmp_path):
    weights = {"readout.weight": [[0.3], [0.01], [0.01]]}
    file, recordings = fitting(tmp_path, {}, weights=weights)
    target = tmp_path / "x.json"
    assert export_xylo(file, target, check=recordings).check.agreement == 1
    document = json.loads(target.read_text())
    document["parameters"]["threshold_out"][1] = 1
    document["parameters"]["threshold_out"][0] = 32767
    target.write_text(json.dumps(document))
    model = running.open_model(file)
    samples = running.open_samples(model, recordings, running.no_progress)
    with pytest.raises(SpikepodError, match=r"agree with the model's by only 0\.0%"):
        export.compare(model, target, samples, False, running.no_progress)


def test_other_files_are_not_overwritten_and_options_must_agree(cli, tmp_path):
    file, _ = fitting(tmp_path, {})
    for path in (file, tmp_path):
        with pytest.raises(InputError, match="is not an export for Xylo"):
            export_xylo(file, path)
    for _ in range(2):
        export_xylo(file, tmp_path / "x.json")
    assert "--out FILE" in cli("export", file, "--target", "xylo", status=2).stderr
    assert "--nir is for" in cli("export", file, "--target", "xylo", "--nir", "x", status=2).stderr


def test_frames_that_are_no_counts_of_spikes_do_not_pass_in_silence(tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 10, 6))
    np.savez(source := tmp_path / "frames.npz", x=x, y=np.arange(20) % 2)
    model = {"layers": [CUBA | {"size": 8}], "readout": COUNTED, "layer_delay": 1}
    job = write_job(tmp_path, data={"source": str(source)}, model=model, train={"weight_bits": 8})
    trainer.train(load_spec(job), run := tmp_path / "run", trainer.Observer())
    with pytest.warns(running.DataWarning, match="reads frames"):
        export_xylo(run, tmp_path / "x.json")
    with pytest.raises(InputError, match=r"wrote .*x\.json, but Xylo takes counts"):
        export_xylo(run, tmp_path / "x.json", check=source)


def test_a_long_regression_is_checked_with_its_state_carried(tmp_path):
    layer = CUBA | {"size": 16, "dropout": 0}
    readout = {"beta": 0.9375, "reduce": "none", "normalize": True}
    x = random_counts(samples=3, steps=400, rate=0.3)
    model = make_model(x, model_section(layer, readout=readout, layer_delay=1), weight_bits=8)
    found = []
    for steps in (400, 30):
        encoding = model.encoding.model_copy(update={"steps": steps, "long_recordings": True})
        scaling = Scaling(mean=[0] * 3, deviation=[1] * 3)
        replace(model, encoding=encoding, scaling=scaling).save(file := tmp_path / "m.safetensors")
        recordings = write_recordings(tmp_path / "set.h5", x)
        found.append(export_xylo(file, tmp_path / "x.json", check=recordings).check)
    assert (found[0].metric, found[0].chip_score) == ("r2", None)
    assert found[1].chip_spikes == found[0].chip_spikes
    assert found[1].agreement == pytest.approx(found[0].agreement)
