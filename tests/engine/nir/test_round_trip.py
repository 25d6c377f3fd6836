"""Export and then import, for random networks of all that the export takes."""

from dataclasses import replace

import nir
import numpy as np
import pytest

import spikepod
from spikepod.spec import Resources
from spikepod_engine import export_nir, import_nir
from spikepod_engine.backends.conformance import cases
from spikepod_engine.data import Encoding, Scaling
from spikepod_engine.model import features
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.nir.graph import ON_REQUEST, SUPPORTS
from tests.harness.models import make_model, model_section, random_counts, saved

pytestmark = [pytest.mark.usefixtures("read_in_process"), pytest.mark.filterwarnings("ignore")]
EXPORTED = SUPPORTS | ON_REQUEST
SEEDS = range(60)


def random_model(seed):
    rng = np.random.default_rng(seed)
    network = cases.random_case(seed, Resources(), supports=EXPORTED | features.RECIPES).network
    network = network.model_copy(update={"max_activity": None})
    if seed % 4 == 1 and network.model.readout.kind == "leaky":
        readout = network.model.readout.model_copy(update={"reduce": "none"})
        network = network.model_copy(
            update={"model": network.model.model_copy(update={"readout": readout})}
        )
    encoding = Encoding(
        steps=network.steps, dt_us=int(rng.choice([1, 137, 10_000])), shape=(1, 1, network.inputs)
    )
    names = [f"class {n}" for n in range(network.classes)]
    return TrainedModel(network, cases.random_weights(network.lower(), rng), encoding, names)


def test_the_random_networks_have_all_that_can_be_exported():
    drawn = {feature.name for seed in SEEDS for feature in random_model(seed).graph.features}
    assert drawn >= EXPORTED


def test_the_same_spikes_come_back(tmp_path):
    spikes = 0
    for seed in SEEDS:
        (model := random_model(seed)).save(tmp_path / "model.safetensors")
        export_nir(tmp_path, tmp_path / "m.nir", dt=[None, 1e-4][seed % 2], allow_subtract=True)
        back = import_nir(tmp_path / "m.nir", tmp_path / "back").model
        assert (back.encoding, back.classes) == (model.encoding, model.classes), seed
        x = random_counts(3, 25, model.graph.inputs, seed=seed)
        ours, theirs = (spikepod.load(f).run(x, "spikes") for f in (tmp_path, tmp_path / "back"))
        np.testing.assert_equal(theirs.spikes, ours.spikes, f"seed {seed}")
        assert theirs.output == pytest.approx(ours.output, abs=1e-4, rel=1e-4), seed
        spikes += sum(layer.sum() for layer in ours.spikes)
    assert spikes > 1000 * len(SEEDS)


def test_the_weights_of_a_regression_come_back_to_the_last_bit(tmp_path):
    section = model_section({"recurrent": "full", "beta": 0.93}, readout={"reduce": "none"})
    model = make_model(random_counts(), section, classes="xy")
    model = replace(model, scaling=Scaling(mean=[1, 2], deviation=[3, 4]))
    model.save(tmp_path / "model.safetensors")
    export_nir(tmp_path, tmp_path / "m.nir")
    back = import_nir(tmp_path / "m.nir", tmp_path / "back")
    np.testing.assert_equal(back.model.weights, model.weights)
    assert back.model.scaling == model.scaling
    assert spikepod.spec.load_spec(back.spec).task == "regression"


def test_subtraction_is_exported_on_request_with_a_warning(tmp_path, cli):
    layers = {"reset": "subtract"}, {"neuron": "cuba"}, {"neuron": "cuba", "reset": "subtract"}
    model, recordings = saved(tmp_path, random_counts(), model_section(*layers))
    command = "export", model, "--nir", tmp_path / "m.nir"
    said = cli(*command, "--allow-subtract", "--check", recordings)
    assert "same hidden spikes  100.00%" in said.stdout
    assert "layers.0, layers.2" in said.stderr
    assert "importer must be told" in " ".join(said.stderr.split())
    graph = nir.read(tmp_path / "m.nir")
    resets = [graph.nodes[f"layer{n}.neurons"].metadata.get("reset") for n in range(3)]
    assert (graph.metadata["reset"], resets) == ("subtract", ["subtract", None, "subtract"])
    told = import_nir(tmp_path / "m.nir", tmp_path / "back", reset="zero").model
    assert {layer.reset for layer in told.network.model.layers} == {"zero"}
