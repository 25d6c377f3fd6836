"""The plan, against the simulator's counts of the graph that is really built."""

from dataclasses import replace

import numpy as np
import pytest

from spikepod.errors import SpecError
from spikepod.spec import Layer, Model, Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.conformance import random_case
from spikepod_engine.backends.ipu import IpuBackend
from spikepod_engine.backends.ipu.placement import place
from spikepod_engine.backends.ipu.simulated import open_session
from spikepod_engine.backends.ipu.simulator import SimulatorError
from spikepod_engine.model.network import Network


def shd(sizes=(974,) * 3, *, devices=1, steps=100, batch=48, activity=0.05, inputs=700, **layer):
    model = Model(layers=[Layer(size=size, **layer) for size in sizes])
    network = Network(model=model, inputs=inputs, classes=20, steps=steps, max_activity=activity)
    return Setup.of(network, Train(batch_size=batch), Resources(devices=devices), busiest_step=48)


def assert_agrees_with_the_simulator(setup):
    for planned in place(setup).ipus:
        session = open_session(planned.stage, "train")
        np.testing.assert_array_equal(planned.memory, session.count("memory"))
        np.testing.assert_array_equal(planned.exchange, session.count("exchange_per_step"))
        assert planned.tiles == np.count_nonzero(session.count("vertices"))


def test_the_papers_network_fits_one_ipu_at_two_neurons_a_tile():
    facts = IpuBackend.plan(shd())
    assert (facts["ipus"], facts["neurons_per_tile"], facts["tiles"]) == (1, 2, 3 * 487 + 10)
    assert {layer.heard.slots for layer in place(shd()).stages[0].layers} == {48}
    assert facts["exchanged_bytes_per_step"] < facts["dense_bytes_per_step"] / 5
    assert_agrees_with_the_simulator(shd())


@pytest.mark.parametrize("devices", [1, 2, 4])
def test_random_plans_agree_with_the_simulator(devices):
    for seed in range(25):
        case = random_case(
            seed, Resources(devices=devices), largest=200, supports=IpuBackend.supports
        )
        assert_agrees_with_the_simulator(case.setup)


@pytest.mark.parametrize(("size", "batch"), [(2920, 1), (10, 1600)])
def test_plans_agree_where_hubs_go_round(size, batch):
    setup = shd([size], batch=batch, steps=2, activity=0.01)
    assert_agrees_with_the_simulator(replace(setup, busiest_step=2))


def test_a_dense_layout_is_counted_by_hand():
    # Two layers of one tile each; one sample, so one hub for each of the two lists.
    network = Network(model=Model(layers=[Layer(size=2)]), inputs=50, classes=2, steps=100)
    setup = Setup.of(network, Train(batch_size=1))
    inputs, outputs, gradients = 2 * 50, 2 + 2 * 2, 2 + 2
    assert IpuBackend.plan(setup)["dense_bytes_per_step"] == 4 * (inputs + outputs + gradients)


def test_layers_stay_whole_and_are_shared_out_evenly():
    stages = place(shd([974] * 12, devices=4)).stages
    assert [len(stage.layers) for stage in stages] == [3, 3, 3, 3 + 1]
    stages = place(shd([2000, 300, 300, 300], devices=2)).stages
    assert [len(stage.layers) for stage in stages] == [1, 3 + 1]


def test_tiles_take_more_neurons_as_the_network_grows():
    widths = [IpuBackend.plan(shd([974] * n))["neurons_per_tile"] for n in (3, 4, 6, 7)]
    assert widths == [2, 4, 4, 6]


def test_the_plan_and_the_simulator_draw_the_line_at_the_same_place():
    steps = next(n for n in range(500, 700) if place(shd([8], steps=n)).problem())
    assert steps > 500
    open_session(place(shd([8], steps=steps - 1)).stages[0], "train")
    with pytest.raises(SimulatorError, match="out of memory"):
        open_session(place(shd([8], steps=steps)).stages[0], "train")


@pytest.mark.parametrize(
    ("settings", "field", "advice"),
    [
        ({"inputs": 40_000}, "model.layers", "raise data.pool"),
        ({"sizes": [974] * 60}, "train.batch_size", "resources.devices"),
        ({"steps": 2000}, "data.steps", "lower data.steps"),
        ({"activity": None, "steps": 10}, "sparsity.max_activity", "lower sparsity.max_activity"),
        ({"sizes": [65_536] * 64, "activity": 0.001}, "model.layers", "shrink model.layers"),
        ({"devices": 3}, "resources.devices", "powers of two"),
        ({"devices": 4}, "resources.devices", "has only 3"),
        ({"learn_dynamics": True}, "model.layers.0.learn_dynamics", "does not support"),
    ],
)
def test_a_refusal_says_what_to_change(settings, field, advice):
    with pytest.raises(SpecError) as refusal:
        IpuBackend(shd(**settings))
    assert refusal.value.problems[0].field == field
    assert advice in refusal.value.problems[0].message


def test_more_ipus_make_room():
    assert place(shd([974] * 60)).problem()
    assert not place(shd([974] * 60, devices=4)).problem()
