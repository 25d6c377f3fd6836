"""`sparsity.max_inputs`, from the spec to the plan, the weights file and `evaluate`."""

import json
from pathlib import Path

import numpy as np
import pytest

from spikepod.spec import Data, load_spec
from spikepod_engine import data
from spikepod_engine.train import trainer
from spikepod_engine.trained.evaluation import evaluate
from spikepod_engine.trained.running import DataWarning
from tests.engine.data.making import dense, quiet, write_hdf5
from tests.engine.recipes import write_job

GESTURES = Path(__file__).parents[2] / "examples" / "paper-dvs-gesture.yaml"


def test_a_busy_step_is_thinned_evenly_and_the_loss_is_counted(tmp_path):
    busy, calm = [*range(9, -1, -1), 5, 5], [1, 2, 8, 9]
    samples = [([0] * 12 + [0.015] * 4, busy + calm), ([0.015] * 5, [0, 2, 4, 6, 8])]
    source = str(write_hdf5(tmp_path / "set.h5", samples))
    sets = data.prepare(Data(source=source, steps=2, dt=0.01, validation=0), quiet, max_inputs=4)
    x = dense(sets)
    active = [np.flatnonzero(step).tolist() for step in x.reshape(4, -1)]
    assert active == [[0, 2, 5, 7], calm, [], [0, 2, 4, 6]]
    assert x[0, 0, 5] == 3
    assert "sparsity.max_inputs drops 7 of 19 binned events (36.84%)" in " ".join(sets.warnings)


def test_the_cap_sizes_an_ipus_list_and_stays_with_the_model(tmp_path):
    path = write_job(tmp_path, sparsity={"max_inputs": 2}, resources={"backend": "ipu-sim"})
    spec = load_spec(path, ["train.epochs=1"])
    capped = trainer.train(spec, tmp_path / "capped", trainer.Observer())
    whole_spec = load_spec(path, ["train.epochs=1", "sparsity.max_inputs=null"])
    whole = trainer.train(whole_spec, tmp_path / "whole", trainer.Observer())
    assert capped.device["exchanged_bytes_per_step"] < whole.device["exchanged_bytes_per_step"]
    assert not [text for text in whole.warnings if "max_inputs" in text]
    with pytest.warns(DataWarning, match="max_inputs drops") as caught:
        evaluate(tmp_path / "capped", spec.data.source)
    assert str(caught[0].message) in capped.warnings


def test_the_papers_gesture_network_fits_an_ipu_however_busy_the_recordings(cli):
    sizes = "--set=resources.backend=ipu", "--inputs=4608", "--classes=11", "--busiest-step=3000"
    plan = json.loads(cli("plan", GESTURES, *sizes, "--json").stdout)
    assert (plan["device"]["neurons_per_tile"], plan["layers"][0]["slots_in"]) == (2, 400)
    refused = cli("plan", GESTURES, *sizes, "--set=sparsity.max_inputs=null", status=2)
    assert "sparsity.max_inputs" in refused.stderr
