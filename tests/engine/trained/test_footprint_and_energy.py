"""`evaluate`'s rounding, packed footprint and energy, on numbers that a reader can work out."""

import json

import numpy as np
import pytest

import spikepod
from spikepod.errors import InputError
from spikepod_engine import evaluate
from tests.harness.models import model_section, saved

OTHERS = 4 * (64 + 64 + 3)  # the biases and decays


@pytest.fixture
def files(tmp_path):
    """One input of 0.8 and one of 2, to each of four neurons. The first step has both."""
    counts = np.array([[[1, 1], [2, 0], [0, 0]]])
    weights = {"layers.0.weight": [0.8, 2], "layers.0.bias": 0, "readout.weight": 1}
    return saved(tmp_path, counts, model_section({"size": 4, "beta": 0}), weights=weights)


@pytest.mark.parametrize(
    ("kept", "settings", "first", "readout"),
    [
        (256, {}, 64 * 256 * 4, 3 * 64 * 4),
        (256, {"precision": "float16"}, 64 * 256 * 2, 3 * 64 * 2),
        (256, {"weight_bits": 4}, 64 * (128 + 4), 3 * (32 + 4)),
        (64, {"weight_bits": 4}, 64 * (32 + 32 + 4), 3 * (32 + 4)),  # with a mask
        (2, {"weight_bits": 4}, 64 * (9 + 2 * (4 + 8) + 32) // 8, 3 * (32 + 4)),  # with indices
    ],
)
def test_the_footprint_takes_the_smallest_layout(tmp_path, kept, settings, first, readout):
    weights = {"layers.0.weight": np.arange(256) < kept, "readout.weight": 1}
    model, counts = model_section({"size": 64}), np.ones((1, 2, 256), int)
    found = evaluate(*saved(tmp_path, counts, model, weights=weights, **settings)).efficiency
    assert found.packed_bytes == first + readout + OTHERS
    assert found.footprint_bytes == 4 * 64 * (256 + 3) + OTHERS


@pytest.mark.parametrize(("per", "delays"), [("sender", 256), ("synapse", 64 * 64)])
def test_an_absent_synapse_has_no_delay_to_store(tmp_path, per, delays):
    weights = {"layers.0.weight": np.arange(256) < 64, "readout.weight": 1}
    model = model_section({"size": 64, "delay": {"max": 1, "per": per}})
    found = evaluate(*saved(tmp_path, np.ones((1, 2, 256), int), model, weights=weights)).efficiency
    assert found.packed_bytes == 64 * (32 + 64 * 4) + 4 * delays + 3 * 64 * 4 + OTHERS


def test_a_finished_model_is_rounded_and_its_new_zeros_cost_nothing(files):
    plain, ternary = (evaluate(*files, weight_bits=bits).efficiency for bits in (None, 2))
    assert (plain.weight_bits, ternary.weight_bits) == (32, 2)
    assert (plain.activation_sparsity, ternary.activation_sparsity) == pytest.approx((1 / 3, 2 / 3))
    assert (plain.connection_sparsity, ternary.connection_sparsity) == pytest.approx((0, 4 / 20))
    assert ternary.synaptic_operations.effective_macs == 0
    assert spikepod.load(files[0]).evaluate(files[1], weight_bits=2).efficiency == ternary


def test_energy_is_each_count_times_its_cost(cli, files):
    options = "--energy-pj", "ac=1, MAC=10", "--energy-pj", "neuron=100"
    energy = json.loads(cli("evaluate", *files, *options, "--json").stdout)["efficiency"]["energy"]
    assert energy == {
        "counts": {"ac": 8 + 8 * 3, "mac": 4, "neuron": 3 * (4 + 3), "spike": 8},
        "parts_pj": {"ac": 32, "mac": 40, "neuron": 2100},
        "total_pj": 2172,
    }
    text = " ".join(cli("evaluate", *files, *options, "--weight-bits", 8).stdout.split())
    assert "2.17 nJ a sample (ac 32 pJ, mac 40 pJ, neuron 2.1 nJ; no cost given for spike)" in text
    assert "92 B at 8 bits and a density of 1 (27 parameters, 124 B as float32)" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_bits": 0}, "from 2 to 16"),
        ({"weight_bits": 17}, "from 2 to 16"),
        ({"energy_pj": {}}, "one or more of ac, mac"),
        ({"energy_pj": {"add": 1}}, "not 'add'"),
        ({"energy_pj": {"ac": -1}}, "cost of ac"),
        ({"energy_pj": {"ac": float("nan")}}, "cost of ac"),
    ],
)
def test_bad_options_are_refused(files, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*files, **options)


def test_a_cost_with_a_unit_is_refused(cli, files):
    assert "ac=0.9,mac" in cli("evaluate", *files, "--energy-pj", "ac=1nJ", status=2).stderr
