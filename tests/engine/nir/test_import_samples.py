"""Files that other tools wrote. `docs/import.md` states what is found here."""

import json

import numpy as np
import pytest

import spikepod
from spikepod_engine import import_nir


@pytest.fixture
def folder(shared):
    return shared / "data/nir"


@pytest.mark.slow
def test_a_convolutional_network_from_sinabs_reads_digits(tmp_path, cli, shared, folder):
    cli("import", folder / "cnn_sinabs.nir", "--out", tmp_path, "--dt", 0.001, "--steps", 300)
    found = json.loads(cli("evaluate", tmp_path, shared / "data/nmnist-1100.zip", "--json").stdout)
    assert (found["samples"], found["correct"]) == (100, 100)


def test_a_neuron_from_norse_spikes_at_the_recorded_steps(tmp_path, folder):
    x, membrane, spikes = np.loadtxt(folder / "lif_norse.csv", delimiter=",").T
    import_nir(folder / "lif_norse.nir", tmp_path, dt=1e-4)
    model = spikepod.load(tmp_path)
    assert np.flatnonzero(model.stream().feed(x[:, None])).tolist() == [460, 510, 710, 760]
    found = model.run(x[None, :, None], record="membranes").membranes[0].ravel()
    assert found * (1 - spikes) == pytest.approx(membrane, abs=1e-6)


def test_a_recurrent_network_from_snntorch_gives_its_spikes(tmp_path, folder):
    import_nir(folder / "braille.nir", tmp_path, dt=1e-4, steps=256, reset="zero")
    found = spikepod.load(tmp_path).run(np.load(folder / "braille_input.npy")[None], "spikes")
    assert found.spikes[0].sum() == 119
    assert np.array_equal(found.spikes[0][0], np.load(folder / "braille_hidden_spikes.npy"))
    assert found.output[0].tolist() == [10, 160, 112, 113, 103, 68, 121]


@pytest.mark.usefixtures("read_in_process")
def test_a_nested_graph_with_a_misnamed_node_is_its_flat_twin(tmp_path, folder):
    options = {"dt": 1e-4, "reset": "zero"}
    with pytest.warns(UserWarning, match="name 'lif', which is no node. It is taken for 'lif1'"):
        nested = import_nir(folder / "braille_noDelay_bias_zero_subgraph.nir", tmp_path, **options)
    flat = import_nir(folder / "braille.nir", tmp_path, **options)
    np.testing.assert_equal(nested.model.weights, flat.model.weights)


@pytest.mark.usefixtures("read_in_process")
def test_snntorchs_step_is_found_and_its_reset_is_an_option(tmp_path, folder):
    with pytest.warns(UserWarning, match="0.0001 s is assumed"):
        found = import_nir(
            folder / "braille_noDelay_noBias_subtract.nir", tmp_path, reset="subtract"
        )
    layers = [(x.neuron, x.recurrent, x.reset) for x in found.model.network.model.layers]
    assert layers == [("cuba", "full", "subtract"), ("cuba", "none", "subtract")]
