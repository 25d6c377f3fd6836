import json
from dataclasses import replace

import h5py
import nir
import numpy as np
import pytest

from spikepod import InputError, SpikepodError
from spikepod_engine import export_nir
from spikepod_engine.model.weights import Scaling
from spikepod_engine.nir import export
from spikepod_engine.nir.replay import replay
from spikepod_engine.trained import running
from tests.harness.models import make_model, model_section, random_counts, saved, write_recordings

COUNTED = {"kind": "spike_count", "reset": "zero"}
PER_NEURON = {"layers.0.beta": np.linspace(0, 0.99, 16), "layers.1.alpha": np.linspace(0.9, 0, 16)}
CASES = {
    "lif": (model_section({}, {"bias": False, "threshold": 0.4}), {}),
    "recurrent": (
        model_section({"recurrent": "full"}, {"neuron": "cuba", "recurrent": "full"}),
        {"weights": PER_NEURON},
    ),
    "self": (model_section({"recurrent": "self"}), {"weights": {"layers.0.recurrent": 0.6}}),
    "delay": (model_section({}, {}, layer_delay=1, readout={"reduce": "max"}), {}),
    "delays by sender": (
        model_section(
            {"delay": {"max": 5}, "recurrent": "full", "recurrent_delay": {"max": 3}},
            {"delay": {"max": 2}},
            layer_delay=1,
            readout={"delay": {"max": 4}},
        ),
        {},
    ),
    "no leak": (model_section({"beta": 1}, readout={"beta": 1, "reduce": "last"}), {}),
    "softmax": (
        model_section({}, readout={"reduce": "softmax_sum", "normalize": True, "skip_steps": 4}),
        {},
    ),
    "counts": (model_section({}, readout=COUNTED | {"population": 2, "skip_steps": 3}), {}),
    "float16": (model_section({"neuron": "cuba"}), {"precision": "float16", "max_activity": 1}),
}


@pytest.mark.parametrize("dt", [None, 1e-4])
@pytest.mark.parametrize("case", CASES)
def test_the_file_computes_what_the_model_does(tmp_path, case, dt):
    model, recordings = saved(tmp_path, random_counts(), CASES[case][0], **CASES[case][1])
    found = export_nir(model, tmp_path / "m.nir", dt=dt, check=recordings)
    assert found.same_spikes == found.spikes > 200
    assert found.logit_difference < 1e-4
    assert nir.read(tmp_path / "m.nir").metadata["dt"] == (dt or 0.001)


def test_the_replay_reads_another_tools_file_as_that_tool_does(shared):
    folder = shared / "data/nir"
    inputs = np.load(folder / "braille_input.npy")[:, None]
    steps = list(replay(nir.read(folder / "braille.nir"), inputs, 1e-4))
    hidden = np.concatenate([step["lif1.lif"] for step in steps])
    assert np.array_equal(hidden, np.load(folder / "braille_hidden_spikes.npy"))
    assert sum(step["output"][0] for step in steps).tolist() == [10, 160, 112, 113, 103, 68, 121]


def test_time_constants_are_in_seconds(tmp_path, cli):
    layers = {"beta": 0.95}, {"neuron": "cuba", "alpha": 0.8, "beta": 0.9}
    section = model_section(*layers, readout={"kind": "leaky", "beta": 0.5})
    model, recordings = saved(tmp_path, random_counts(), section)
    output = cli("export", model, "--nir", tmp_path / "m.nir", "--check", recordings).stdout
    assert "same hidden spikes  100.00%" in output
    graph = nir.read(tmp_path / "m.nir")
    lif, cuba, readout = (graph.nodes[f"{n}.neurons"] for n in ("layer0", "layer1", "readout"))
    found = [lif.tau, cuba.tau_syn, cuba.tau_mem, cuba.w_in, cuba.r, readout.tau, readout.r]
    assert [x[0] for x in found] == pytest.approx([0.02, 0.005, 0.01, 5, 10, 0.002, 2], rel=1e-12)
    assert json.loads(graph.metadata["classes"]) == ["0", "1", "2"]


@pytest.mark.parametrize("dataset", ["layer0.neurons/tau", "readout.synapses/weight"])
def test_the_check_notices_a_wrong_file(tmp_path, dataset):
    file, recordings = saved(tmp_path, random_counts(), model_section({}))
    export_nir(file, tmp_path / "m.nir")
    with h5py.File(tmp_path / "m.nir", "r+") as graph:
        graph[f"node/nodes/{dataset}"][...] *= 1.02
    model = running.open_model(file)
    samples = running.open_samples(model, recordings, running.no_progress)
    with pytest.raises(SpikepodError, match="does not compute what the model does"):
        export.compare(model, tmp_path / "m.nir", samples, running.no_progress)


def test_a_check_without_spikes_proves_nothing(tmp_path):
    silent = {"layers.0.weight": 0, "layers.0.bias": 0}
    model, recordings = saved(tmp_path, random_counts(), model_section({}), weights=silent)
    with pytest.raises(InputError, match="cause no spike"):
        export_nir(model, tmp_path / "m.nir", check=recordings)


def test_every_setting_that_nir_lacks_is_named_at_once(tmp_path, cli):
    layers = {"reset": "subtract"}, {"neuron": "adlif"}, {"neuron": "cuba", "alpha": 1}
    layers[0]["delay"] = {"max": 2, "per": "synapse"}
    section = model_section(*layers, readout={"kind": "spike_count", "reset": "subtract"})
    model, _ = saved(tmp_path, random_counts(), section, max_activity=0.5)
    lines = cli("export", model, "--nir", tmp_path / "m.nir", status=2).stderr.splitlines()
    assert sorted(line.partition(" (")[0].strip() for line in lines[1:]) == [
        "model.layers.0.delay: {per: sender}",
        "model.layers.0.reset: zero",
        "model.layers.1.neuron: lif or cuba",
        "model.layers.2.alpha: below 1",
        "model.readout.reset: zero",
        "sparsity.max_activity: null",
    ]
    assert not (tmp_path / "m.nir").exists()


def test_only_a_nir_file_is_overwritten(tmp_path):
    model, recordings = saved(tmp_path, random_counts(), model_section({}))
    for path in (model, recordings, tmp_path):
        with pytest.raises(InputError, match="is not a NIR file"):
            export_nir(model, path)
    with pytest.raises(InputError, match="there is no folder"):
        export_nir(model, tmp_path / "missing/m.nir")
    export_nir(model, tmp_path / "m.nir")
    export_nir(model, tmp_path / "m.nir", dt=0.5, check=recordings)
    assert nir.read(tmp_path / "m.nir").metadata["dt"] == 0.5


@pytest.mark.parametrize("dt", [0, -1, float("nan"), float("inf")])
def test_dt_is_a_time(tmp_path, dt):
    with pytest.raises(InputError, match="dt should be seconds"):
        export_nir(tmp_path, tmp_path / "m.nir", dt=dt)


def test_a_regression_at_each_step_is_exported_with_its_units(tmp_path):
    counts, scaling = random_counts(), Scaling(mean=[1, 2], deviation=[3, 4])
    model = make_model(counts, model_section({}, readout={"reduce": "none"}), classes="xy")
    replace(model, scaling=scaling).save(tmp_path / "model.safetensors")
    recordings = write_recordings(tmp_path / "set.h5", counts)
    found = export_nir(tmp_path, tmp_path / "m.nir", check=recordings)
    assert found.same_spikes == found.spikes > 0
    assert found.logit_difference < 1e-4
    notes = nir.read(tmp_path / "m.nir").metadata
    assert (notes["reduce"], Scaling.model_validate_json(notes["scaling"])) == ("none", scaling)
