"""Cases small enough to work out by hand, on each back end that runs on any machine."""

import math

import numpy as np
import pytest

from spikepod.spec import Surrogate
from spikepod_engine.backends import Training, backend_class
from spikepod_engine.data.batch import Batch
from tests.engine.recipes import one_layer, one_sample, weights_of


@pytest.fixture(params=["cpu", "reference"])
def start(request):
    def load(setup, **values):
        backend = backend_class(request.param)(setup)
        backend.load(weights_of(setup, **values), {})
        return backend

    return load


def spikes(backend, batch):
    return backend.forward(batch, raster=True).raster[0][0].astype(int).tolist()


def test_state_does_not_leak_between_batches(start):
    backend = start(one_layer({"size": 1, "beta": 0.9}), w=1)
    for _ in range(2):  # a leak would give 0.9 · 0.6 + 0.6 = 1.14
        assert spikes(backend, one_sample(0.6)) == [[0]]
        assert backend.step(one_sample(0.6), Training(0.59), lr=0).listed == [1]
        assert backend.step(one_sample(0.6), Training(0.61), lr=0).listed == [0]


@pytest.mark.parametrize(("level", "above"), [(0.12, 3), (0.13, 2), (0.26, 1), (0.38, 0)])
def test_each_neuron_decays_at_its_own_rate(start, level, above):
    backend = start(one_layer({"size": 3}, steps=2), w=1, beta=[0.25, 0.5, 0.75])
    listed = backend.step(one_sample(0.5, 0), Training(level), lr=0).listed
    assert listed == [3 + above]  # 0.5 three times, then 0.125, 0.25 and 0.375


@pytest.mark.parametrize(("reset", "expected"), [("zero", [1, 0, 0]), ("subtract", [1, 1, 0])])
def test_resets(start, reset, expected):
    backend = start(one_layer({"size": 1, "beta": 1, "reset": reset}, steps=3), w=1)
    assert spikes(backend, one_sample(2.5, 0, 0)) == [[s] for s in expected]


def test_a_membrane_exactly_at_the_threshold_does_not_spike(start):
    assert spikes(start(one_layer({"size": 2}), w=[[1], [1.001]]), one_sample(1)) == [[0, 1]]


def slope_at(start, distance, **surrogate):
    """∂s/∂v, read off the bias's step: equal logits make ∂L/∂s = 1."""
    setup = one_layer({"size": 1}, surrogate=Surrogate(**surrogate))
    backend = start(setup, w=1, out=[[-1], [1]] if distance < 0 else [[-1e-4], [1e-4]])
    backend.step(one_sample(1 + distance), Training(None), lr=1)
    return -backend.weights()["layers.0.bias"][0] * (1 if distance < 0 else 1e4)


@pytest.mark.parametrize(
    ("kind", "slope", "expected"),
    [
        ("fast_sigmoid", 10, 0.25),
        ("fast_sigmoid", 25, 0.0816),
        ("atan", 2, 1 / (1 + (math.pi / 10) ** 2)),
        ("exponential", 5, math.exp(-0.5)),
        ("straight_through", 5, 1),
    ],
)
def test_the_surrogate_follows_its_settings_and_stays_finite(start, kind, slope, expected):
    assert slope_at(start, -0.1, kind=kind, slope=slope) == pytest.approx(expected, rel=1e-3)
    for far in (-100, 100):
        value = slope_at(start, far, kind=kind, slope=slope)
        assert value == pytest.approx(float(kind == "straight_through"), abs=1e-3)


def test_a_cap_keeps_the_lowest_spikes_and_counts_the_rest(start):
    setup = one_layer({"size": 70}, network={"max_activity": 0.06})
    w = np.where(np.arange(70) >= 62, 2, 0.95)[:, None]
    backend = start(setup, w=w, out=[np.arange(70), np.zeros(70)])
    outputs = backend.step(one_sample(1), Training(0.9), lr=0)
    assert (outputs.fired, outputs.dropped, outputs.listed) == ([8], [4], [4])
    assert outputs.values[0, 0] == 62 + 63 + 64 + 65


def test_the_rate_penalty_wakes_a_layer_in_which_nothing_is_listed(start):
    train = {"rate_penalty": 0.1, "optimizer": "adam"}
    backend = start(one_layer({"size": 8}, steps=20, train=train))
    steps = [backend.step(one_sample(*[1] * 20), Training(0.9), lr=0.01) for _ in range(20)]
    assert steps[0].listed == [0]
    assert any(step.fired[0] for step in steps)


def test_dropout_hides_its_share_in_training_only_and_keeps_the_mean(start):
    backend = start(one_layer({"size": 4000, "dropout": 0.25}), w=2, out=1)
    assert backend.forward(one_sample(1)).values[0, 0] == 4000
    sums = [backend.step(one_sample(1), Training(1, s), lr=0).values[0, 0] for s in (1, 2)]
    assert sums[0] != sums[1]
    assert sums == pytest.approx([4000, 4000], rel=0.04)


def test_float16_rounds_what_the_kernels_read_but_not_the_master_copy(start):
    setup = one_layer({"size": 1}, network={"precision": "float16"})
    backend = start(setup, w=2, out=[[1 + 2**-12], [3 * 2**-25]])
    assert backend.forward(one_sample(1)).values.tolist() == [[1, 2**-23]]
    assert backend.weights()["readout.weight"][0, 0] == 1 + 2**-12


def test_a_sample_with_no_events_is_still_a_sample(start):
    backend = start(one_layer({"size": 2}, inputs=3, steps=4), w=2, out=1)
    empty = Batch.from_dense(np.zeros((2, 4, 3)), np.array([0, 1]))
    assert backend.step(empty, Training(0.9), lr=1).values.tolist() == [[0, 0]] * 2
