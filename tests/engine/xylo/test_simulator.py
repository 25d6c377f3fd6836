"""Our integer simulator against the vendor's: a recording of it, and the package itself."""

import json
import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import spikepod
from benchmarks.xylo import VendorChip
from spikepod.spec import load_spec
from spikepod_engine import export_xylo
from spikepod_engine.xylo.export import read_parameters
from spikepod_engine.xylo.simulator import HIGHEST, LOWEST, Parameters, Simulator

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def xylosim(monkeypatch):
    if not (folder := os.environ.get("SPIKEPOD_TEST_XYLOSIM")):
        pytest.skip("xylosim is not installed; see .ci/setup/xylo.sh")
    monkeypatch.syspath_prepend(folder)


def history(parameters, x):
    """Currents, membranes and spikes, hidden and then output: each (samples, steps, neurons)."""
    chip, steps = Simulator(parameters, len(x)), []
    for counts in x.swapaxes(0, 1):
        chip.step(counts)
        steps.append([*chip.hidden, *chip.output])
    return [np.stack(series, 1) for series in zip(*steps, strict=True)]


def random_parameters(rng):
    def neurons(size, end):
        return {
            f"dash_syn{end}": rng.integers(0, 7, size),
            f"dash_mem{end}": rng.integers(1, 16, size),  # at 0, −LOWEST overflows in xylosim
            f"threshold{end}": rng.choice([1, 200, 3000, HIGHEST], size),
            f"bias{end}": rng.choice([0, 5, -40, 20_000, -20_000], size, p=[0.3] * 3 + [0.05] * 2),
        }

    shapes = {"in": (5, 9), "rec": (14, 14), "out": (6, 3)}
    weights = {f"weights_{key}": rng.integers(-128, 128, shape) for key, shape in shapes.items()}
    shifts = {f"weight_shift_{key}": int(rng.integers(8)) for key in shapes}
    return Parameters(**weights, **shifts, **neurons(14, ""), **neurons(3, "_out"))


def test_one_neuron_by_hand():
    one = {"dash_syn": [1], "dash_mem": [2], "threshold": [20], "bias": [0]}
    arrays = one | {f"{name}_out": x for name, x in one.items()}
    arrays |= {"weights_in": [[50]], "weights_rec": [[0]], "weights_out": [[-3]]}
    parameters = Parameters(**{k: np.array(x) for k, x in arrays.items()}, weight_shift_in=1)
    found = [x.ravel().tolist() for x in history(parameters, np.array([[[1], [0], [0]]]))]
    assert found[:3] == [[50, 25, 13], [10, 13, 3], [2, 1, 1]]
    assert found[3:] == [[0, -3, -3], [0, -3, -5], [0, 0, 0]]


def test_every_state_that_xylosim_recorded(shared):
    recorded = np.load(shared / "data/nir/xylosim_v2.npz")
    given = {x.name: recorded[x.name] for x in fields(Parameters) if x.name in recorded}
    found = history(
        Parameters(**given, bias=np.array(0), bias_out=np.array(0)), recorded["x"][None]
    )
    names = "rec_Isyn", "rec_Vmem", "rec_Spikes", "rec_Isyn_out", "rec_Vmem_out", "out"
    for name, ours in zip(names, found, strict=True):
        assert recorded[name].any()
        assert np.array_equal(ours[0], recorded[name]), name


@pytest.mark.slow
def test_biases_shifts_and_saturation_are_xylosims(xylosim):
    extremes = set()
    for seed in range(40):
        rng = np.random.default_rng(seed)
        parameters, x = random_parameters(rng), rng.choice([0] * 12 + [1, 2, 20], (3, 40, 5))
        chip = VendorChip({name: np.asarray(v).tolist() for name, v in vars(parameters).items()})
        for counts, *ours in zip(x, *history(parameters, x), strict=True):
            spikes, layer = chip.run(counts), chip.layer
            hidden = [np.transpose(layer.rec_i_syn), np.transpose(layer.rec_v_mem)]
            output = [np.transpose(layer.rec_i_syn_out), np.transpose(layer.rec_v_mem_out)]
            theirs = [*hidden, layer.rec_recurrent_spikes, *output, spikes]
            assert all(map(np.array_equal, ours, theirs)), seed
            extremes |= {ours[1].min(), ours[2].max()}
    assert extremes >= {LOWEST, 31}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*events come after")
def test_the_example_keeps_its_accuracy_in_integers_that_xylosim_runs(xylosim, shared, tmp_path):
    archive, manifest = shared / "data/spoken-digits-wav.zip", tmp_path / "manifest.csv"
    subprocess.run([sys.executable, EXAMPLES / "digits_manifest.py", archive, tmp_path], check=True)
    settings = [f"data.source={manifest}", "train.epochs=5", "resources.threads=1"]
    model = spikepod.train(load_spec(EXAMPLES / "xylo.yaml", settings), out=tmp_path / "run")
    found = export_xylo(tmp_path / "run", tmp_path / "x.json", check=manifest).check
    assert found.model_score == model.summary.test_accuracy > 0.8
    assert found.chip_score > found.model_score - 0.03  # one seed, and a short run

    document = json.loads((tmp_path / "x.json").read_text())
    x, chip = model.encode(tmp_path / "recordings/7_theo_0.wav"), VendorChip(document["parameters"])
    chip.run(x[0])
    membranes = history(read_parameters(document), x)[4][0]
    assert np.array_equal(membranes.T, chip.layer.rec_v_mem_out)
    assert membranes.any()
