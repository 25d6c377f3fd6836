"""Convolutions in a spec: what is stored, what is refused, and what is planned before any data."""

import re
from pathlib import Path

import pytest
import yaml

from spikepod.errors import SpecError
from spikepod.spec import dump_spec, load_spec, parse_spec
from spikepod_engine import backends
from spikepod_engine.backends.conformance import random_case
from spikepod_engine.model import shapes
from spikepod_engine.model.network import Network

EXAMPLES = Path(__file__).parents[3] / "examples"
CAMERA = (2, 34, 34)


def job(*layers, sparsity=None, resources=None, **data):
    sections = {"data": {"source": "randman"} | data, "model": {"layers": list(layers)}}
    return parse_spec(sections | {"sparsity": sparsity or {}, "resources": resources or {}})


def conv(pool=None, **keys):
    return {"conv": keys, "pool": pool and {"size": pool}}


def lowered(spec, inputs=CAMERA):
    return Network.from_spec(spec, inputs=inputs, classes=10).lower()


def test_shapes_follow_from_the_input():
    first, second = conv(2, kernel=5), conv(channels=8, kernel=[3, 2], stride=2, padding=[1, 0])
    graph = lowered(job(first, second | {"neuron": "cuba"}, {"size": 20}))
    assert graph.outline == "2×34×34-16×30×30-8×8×7-20-10"
    assert {name: param.shape for name, param in graph.params.items() if ".1." in name} == {
        "layers.1.weight": (8, 16, 3, 2),
        **{f"layers.1.{key}": (8,) for key in ("bias", "beta", "alpha")},
    }
    assert graph.params["layers.2.weight"].shape == (20, 8 * 8 * 7)


def test_a_dump_reads_back_and_names_only_what_is_used():
    spec = job(conv(2), {"size": 9}, shape=[4, 1, 40], augment={"flip": "horizontal"})
    assert parse_spec(yaml.safe_load(dump_spec(spec))) == spec
    dense = job({"size": 9}, augment={"drop": 0.1})
    network = Network.from_spec(dense, inputs=CAMERA, classes=2)
    stored = dense.model_dump_json(exclude={"data": {"pool"}}) + network.model_dump_json()
    assert not re.search("conv|pool|shape|flip", stored)


@pytest.mark.parametrize(
    ("layers", "keys", "message"),
    [
        ([conv() | {"size": 256}], {}, "model.layers.0.size: a convolution takes no size"),
        ([conv() | {"recurrent": "self"}], {}, "model.layers.0.recurrent: a convolution cannot"),
        ([conv()], {"sparsity": {"max_activity": 0.1}}, "sparsity.max_activity: a network with"),
        ([{"pool": {}}], {}, "model.layers.0.pool: only a layer with `conv`"),
        ([{"size": None}], {}, "model.layers.0.size: should be the number of neurons"),
        ([conv(kernel=[3, 0])], {}, "model.layers.0.conv.kernel: should be a whole number from 1"),
        ([conv(padding="same")], {}, "padding: should be a whole number from 0 to 1024, or two"),
        ([conv(kernal=3)], {}, "did you mean 'kernel'?"),
        ([conv()], {"shape": [34, 34]}, "data.shape: should be [channels, height, width]"),
        (
            [{"size": 128}, conv()],
            {},
            "model.layers.1.conv: a convolution needs [channels, height, width], but "
            "model.layers.0 is dense and sends [128]",
        ),
        (
            [conv(8), conv(kernel=7, padding=1)],
            {},
            "model.layers.1.conv.kernel: [7, 7] is larger than its input: [16, 4, 4] has a height "
            "and width of [4, 4], or [6, 6] with its padding",
        ),
        ([conv(kernel=5)], {"shape": [2, 1, 1156]}, "Along one axis, write [1, 5]"),
        ([conv(40)], {}, "pool.size: [40, 40] is larger than the layer: [16, 32, 32]"),
        (
            [{"size": 9}],
            {"shape": [2, 32, 32]},
            "data.shape: [2, 32, 32] is 2,048 inputs, but the data has 2,312, as [2, 34, 34]",
        ),
        ([conv(channels=4096, padding=1)], {}, "4,734,976 neurons; the limit is 4,194,304"),
    ],
)
def test_a_fault_is_named_with_its_shapes(layers, keys, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        lowered(job(*layers, **keys))


@pytest.mark.parametrize("name", ["cuda", "ipu", "ipu-sim"])
def test_devices_refuse_them_by_name(name):
    with pytest.raises(SpecError) as refusal:
        backends.plan(job(conv(2), resources={"backend": name}))
    assert [problem.message for problem in refusal.value.problems] == [
        f"the {name} back end does not support `{feature}`"
        for feature in ("connection: conv", "pool: sum")
    ]


def test_auto_leaves_the_gpu(monkeypatch):
    monkeypatch.setattr(backends, "gpu_is_sound", lambda: True)
    assert backends.resolve(backends.least_setup(job(conv()))).name == "cpu"


def test_the_spec_alone_never_asks_for_more_than_the_data_will():
    for seed in range(60):
        real = random_case(seed, job({}).resources).setup.graph
        convolutions = [layer for layer in real.hidden if layer.connection.op == "conv"]
        layers = [
            conv(
                x.population.pool and x.population.pool.size,
                channels=x.population.shape[0],
                **{key: getattr(x.connection, key) for key in ("kernel", "stride", "padding")},
            )
            for x in convolutions
        ]
        if layers:
            least = backends.least_setup(job(*layers)).graph.input_shape
            assert all(a <= b for a, b in zip(least, real.input_shape, strict=True))


def test_the_largest_layer_is_planned():
    spec = job(conv(4, channels=64, padding=1), sensor={"width": 256, "height": 256}, steps=10)
    assert backends.least_setup(spec).graph.hidden_sizes == [2**22]
    assert backends.plan(spec).memory_bytes < 2**31


def test_the_gesture_example_fits_its_camera():
    spec = load_spec(EXAMPLES / "dvs-gesture-conv.yaml", ["data.sensor={width: 128, height: 128}"])
    assert lowered(spec, shapes.least_input(spec)).hidden[3].population.sent_shape == (64, 8, 8)
