"""Imported graphs against a simulator that knows only NIR's equations."""

import json

import nir
import numpy as np
import pytest
from scipy.signal import correlate

import spikepod
from spikepod import InputError
from spikepod.spec import load_spec
from spikepod_engine import import_nir
from spikepod_engine.backends import Setup
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.nir.replay import replay
from tests.engine.nir.graphs import DT, Draw, cycle, flatten, pool, write
from tests.harness.models import random_counts, write_recordings

pytestmark = pytest.mark.usefixtures("read_in_process")
d = Draw()
SUBTRACT = {"reset": "subtract"}
MAPS = (2, 8, 8)
LEAKY = nir.LIF(*np.array([[0.002], [20], [0], [1]]))  # snnTorch's, with a decay of 0.95


def dense(neurons, last=None, **between):
    return {"w": d.affine(8, 6), **between, "a": neurons, "v": d.affine(3, 8), "z": last or d.li(3)}


def conv(first, shape, **rest):
    size = int(np.prod(shape))
    return first | rest | {"flat": flatten(*shape), "v": d.affine(3, size), "z": d.lif(3)}


# The nodes, further edges, and each hidden layer's kind. Hidden neurons are named a and b.
CASES = {
    "lif": (dense(d.lif(8), d.lif(3)), [], "lif"),
    "if": (dense(d.spiking_integrator(8), nir.I(d.between(1, 9, 3))), [], "lif"),
    "cuba at the end": ({"w": d.affine(3, 6), "a": d.cuba(3)}, [], "cuba"),
    "subtract": (dense(d.cuba(8, metadata=SUBTRACT), d.lif(3, metadata=SUBTRACT)), [], "cuba"),
    "resets": (dense(d.lif(8, v_reset=d.between(-1, 0.4, 8))), [], "nir_0"),
    "cuba with leaks": (dense(d.cuba(8, v_leak=d.between(-1, 1, 8), v_reset=0.2)), [], "nir_0"),
    "thresholds below 0": (
        dense(d.lif(8, v_threshold=d.between(-1, 1, 8), v_leak=-2, v_reset=-3)),
        [],
        "nir_0",
    ),
    "large thresholds": (dense(d.lif(8, v_threshold=900, r=3000)), [], "lif"),
    "no weights": ({"a": d.lif(6), "b": d.lif(6), "v": d.affine(3, 6)}, [], "lif lif"),
    "weights in a row": (dense(d.lif(8), u=d.affine(4, 8), x=d.affine(8, 4)), [], "lif"),
    "a current of its own": (dense(d.lif(8), i=d.li(8)), [], "nir_0"),
    "a current before weights": (
        dense(d.lif(8, v_leak=0), i=d.li(8, tau=3 * DT), u=d.linear(8, 8)),
        [],
        "cuba",
    ),
    "recurrent": (dense(d.cuba(8)) | {"loop": d.affine(8, 8)}, cycle("a", "loop"), "cuba"),
    "an edge to itself": (dense(d.lif(8)), [("a", "a")], "lif"),
    "a cycle through the input's weights": (
        dense(d.lif(8), i=d.li(8)) | {"loop": d.linear(6, 8)},
        [("a", "loop"), ("loop", "w")],
        "nir_0",
    ),
    "delays by sender": (
        {"d": d.delay(6)} | dense(d.lif(8)) | {"loop d": d.delay(8), "loop": d.affine(8, 8)},
        cycle("a", "loop d", "loop"),
        "lif",
    ),
    "delayed biases": (
        dense(d.lif(8), d=d.delay(8)) | {"loop": d.affine(8, 8), "loop d": d.delay(8, 2, 2)},
        cycle("a", "loop", "loop d"),
        "nir_0",
    ),
    "a delayed output": (
        {"w": d.affine(3, 6), "a": d.lif(3, v_threshold=0.3), "d": d.delay(3, 1)},
        [],
        "lif",
    ),
    "a pool after neurons": (
        conv({"w": d.conv(3, MAPS, 3), "a": d.maps((3, 6, 6))}, (3, 3, 3), p=pool(2)),
        [],
        "conv",
    ),
    "pools around weights": (
        conv(
            {"p": pool(2), "w": d.conv(3, (2, 4, 4), 3, padding=1), "q": pool(2, 1)},
            (3, 3, 3),
            a=d.maps((3, 3, 3)),
        ),
        [],
        "conv",
    ),
    "a pool that overlaps": (
        conv({"w": d.conv(2, MAPS, 3), "a": d.maps((2, 6, 6))}, (2, 3, 3), p=pool(3, 2, 1)),
        [],
        "conv",
    ),
    "averages before and after neurons": (
        conv(
            {"w": d.conv(3, MAPS, 3), "q": pool(2, 1, kind=nir.AvgPool2d)},
            (3, 2, 2),
            a=Draw(1).maps((3, 5, 5)),
            p=pool(2, kind=nir.AvgPool2d),
        ),
        [],
        "conv",
    ),
    "borders that do not merge": (
        conv(
            {"w": d.conv(2, MAPS, 3, 2), "u": d.conv(2, (2, 3, 3), 3, padding=1)},
            (2, 3, 3),
            a=d.maps((2, 3, 3)),
        ),
        [],
        "lif",
    ),
    "neurons that differ within a map": (
        conv(
            {"w": d.conv(2, MAPS, 3, 2, 1), "a": d.lif((2, 4, 4)), "p": pool(2)},
            (3, 1, 1),
            u=d.conv(3, (2, 2, 2), 2),
            b=d.maps((3, 1, 1)),
        ),
        [],
        "lif lif",
    ),
}


def run(model, x):
    """Each hidden layer's spikes, and the readout's units at every step."""
    graph = model.graph.with_output(reduce="none")
    backend = ReferenceBackend(Setup(graph, x.shape[1]))
    backend.load(model.weights, {})
    outputs = backend.forward(Batch.from_dense(x, np.zeros(len(x), int)), raster=True)
    return outputs.raster, outputs.values


def replayed(graph, x):
    steps = list(replay(graph, x.swapaxes(0, 1), DT))
    return {
        name: np.stack([step[name].reshape(len(x), -1) for step in steps], 1) for name in steps[0]
    }


def imported_case(folder, case):
    nodes, edges, _ = CASES[case]
    shape = MAPS if "flat" in nodes else (6,)
    graph = write(folder / "g.nir", nodes, edges, shape=shape)
    x = random_counts(4, 30, int(np.prod(shape))).astype(np.float32)
    return import_nir(folder / "g.nir", folder / "m", dt=DT, steps=30), x, replayed(graph, x)


@pytest.mark.parametrize("case", CASES)
def test_the_model_computes_what_the_graph_does(tmp_path, case):
    imported, x, expected = imported_case(tmp_path, case)
    spikes, output = run(imported.model, x)
    for name, ours in zip("ab", spikes, strict=False):
        assert 0.02 < ours.mean() < 0.9
        assert np.array_equal(ours, expected[name])
    assert output.std() > 0
    assert output == pytest.approx(expected["out"] * 1.0, abs=1e-4)
    spec = load_spec(imported.spec)
    assert spec.model == imported.model.network.model
    assert [x.neuron if x.size else "conv" for x in spec.model.layers] == CASES[case][2].split()


@pytest.mark.parametrize("case", ["lif", "delayed biases"])
def test_the_kernels_run_and_stream_it(tmp_path, case):
    _, x, expected = imported_case(tmp_path, case)
    model = spikepod.load(tmp_path / "m")
    assert np.array_equal(model.run(x, record="spikes").spikes[0], expected["a"])
    stream = model.stream()
    fed = np.concatenate([stream.feed(chunk) for chunk in np.split(x[0], [2, 11])])
    assert fed == pytest.approx(expected["out"][0] * 1.0, abs=1e-4)


def test_a_membrane_that_equals_its_threshold_does_not_spike(tmp_path):
    thresholds = np.arange(1.0, 61)
    nodes = {"w": nir.Linear(np.ones((60, 1))), "a": nir.IF(np.ones(60), thresholds)}
    write(tmp_path / "g.nir", nodes, shape=(1,), outputs=60)
    import_nir(tmp_path / "g.nir", tmp_path / "m", dt=1)
    spikes = spikepod.load(tmp_path / "m").run(np.ones((1, 70, 1)), record="spikes").spikes[0][0]
    assert spikes.argmax(0).tolist() == thresholds.tolist()


@pytest.mark.parametrize(
    ("size", "padding", "margins", "dilation", "groups"),
    [
        (3, 1, (1, 1), 2, 2),
        (2, "same", (0, 1), 1, 1),
        (2, "same", (1, 2), 3, 2),
        (3, "valid", (0, 0), 1, 1),
    ],
)
def test_dilation_groups_and_named_padding(tmp_path, size, padding, margins, dilation, groups):
    node, x = Draw().conv(2, MAPS, size, 1, padding, dilation, groups), random_counts(1, 1, 128)
    kernels = np.zeros((2, 2 // groups, *[(size - 1) * dilation + 1] * 2))
    kernels[..., ::dilation, ::dilation] = node.weight
    padded = np.pad(x.reshape(MAPS), [(0, 0), margins, margins])
    heard = [padded[n : n + 1] if groups == 2 else padded for n in range(2)]
    expected = np.concatenate(
        [correlate(heard[n], kernels[n], "valid") + node.bias[n] for n in range(2)]
    )
    neurons = nir.IF(np.array(1 / DT).reshape(1), np.ones(1))
    write(tmp_path / "g.nir", {"w": node, "a": neurons}, shape=MAPS, outputs=expected.size)
    import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT)
    found = spikepod.load(tmp_path / "m").run(x, record="membranes").membranes[0][0, 0]
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("ends", [("r", "r"), ("r.in", "r.out"), ("r.deep.a", "r.deep")])
def test_a_nested_graph_is_its_nodes(tmp_path, ends):
    nodes, edges, _ = CASES["recurrent"]
    inner = write(tmp_path / "g.nir", {k: nodes[k] for k in ("a", "loop")}, edges, shape=(8,))
    nested = write(tmp_path / "g.nir", {"deep": inner}, shape=(8,))
    graph = write(
        tmp_path / "g.nir", {"w": nodes["w"], "r": nested, "v": nodes["v"], "z": nodes["z"]}
    )
    graph.edges[1:3] = [("w", ends[0]), (ends[1].replace("deep", "deep.out"), "v")]
    nir.write(tmp_path / "nested.nir", graph)
    ours = import_nir(tmp_path / "nested.nir", tmp_path / "nested", dt=DT)
    flat = imported_case(tmp_path, "recurrent")[0].model.weights
    assert ours.nodes == {"layers.0": "r.deep.a", "readout": "z"}
    np.testing.assert_equal(ours.model.weights, flat)


def test_what_a_graph_cannot_state_is_an_option(tmp_path, cli):
    write(tmp_path / "g.nir", CASES["if"][0])
    options = [
        "--dt",
        "0.002",
        "--steps",
        "7",
        "--reset",
        "subtract",
        "--classes",
        "x,y,z",
        "--reduce",
        "max",
    ]
    said = cli("import", "g.nir", "--out", "m.safetensors", *options, cwd=tmp_path).stdout
    assert "layers.0     8 lif, reset: subtract, from node 'a'" in said
    model, spec = spikepod.load(tmp_path / "m.safetensors"), load_spec(tmp_path / "m.yaml")
    assert (model.classes, model.dt, spec.data.dt, spec.data.steps) == ([*"xyz"], 0.002, 0.002, 7)
    assert (spec.model.readout.reduce, spec.train.init) == ("max", str(tmp_path / "m.safetensors"))


@pytest.mark.parametrize(
    ("neurons", "options", "warning", "beta", "gain"),
    [
        (LEAKY, {"reset": "zero"}, "0.0001 s is assumed", 0.95, 1),
        (LEAKY, {"dt": 1e-4}, "whose neurons subtract by default", 0.95, 1),
        (LEAKY, {"dt": DT, "reset": "zero"}, "--dt only bins the input", 0.95, 1),
        (LEAKY, {"dt": DT, "reset": "zero", "graph_dt": DT}, "", 0.5, 10),
        (nir.LIF(*np.array([[0.002], [1], [0], [1]])), {}, "0.001 s is assumed", 0.5, 0.5),
        (nir.LIF(*np.array([[np.inf], [np.inf], [0], [1]])), {}, "is assumed", 1, 1),
        (nir.LIF(*np.array([[4], [1], [0], [1]])), {"dt": DT}, "--graph-dt 1", 0.99975, 0.00025),
        (nir.LIF(*np.array([[4], [1], [0], [1]])), {"dt": DT, "graph_dt": 1}, "", 0.75, 0.25),
        (nir.IF(np.ones(1), np.ones(1)), {"dt": DT}, "add their whole input", 1, 1),
        (nir.IF(np.ones(1), np.ones(1)), {"dt": DT, "graph_dt": DT}, "", 1, DT),
    ],
)
def test_a_guess_at_the_step_is_told(tmp_path, recwarn, neurons, options, warning, beta, gain):
    write(tmp_path / "g.nir", {"a": neurons}, shape=(1,), outputs=1)
    weights = import_nir(tmp_path / "g.nir", tmp_path / "m", **options).model.weights
    assert [warning in str(each.message) for each in recwarn] == [True] * bool(warning)
    assert [weights[f"layers.0.{x}"].item() for x in ("beta", "weight")] == pytest.approx(
        [beta, gain]
    )


def test_decays_of_0_and_1_do_not_hide_snntorchs_step(tmp_path):
    def leaky(steps):
        return nir.LIF(*np.array([[steps * 1e-4], [steps], [0], [1]]))

    write(
        tmp_path / "g.nir",
        {"a": leaky(np.inf), "b": leaky(1), "c": leaky(20)},
        shape=(1,),
        outputs=1,
    )
    with pytest.warns(UserWarning, match="0.0001 s is assumed"):
        model = import_nir(tmp_path / "g.nir", tmp_path / "m", reset="zero").model.network.model
    assert [x.beta for x in (*model.layers, model.readout)] == [1, 0, 0.95]


def test_the_encoding_can_come_from_a_set(tmp_path):
    write(tmp_path / "g.nir", CASES["lif"][0])
    counts = random_counts(inputs=12)
    data = {"source": str(write_recordings(tmp_path / "set.h5", counts))}
    with pytest.raises(InputError, match=r"takes 6 inputs, but .* gives \[1, 1, 12\]"):
        import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT, steps=20, data=data)
    import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT, steps=20, data=data | {"pool": 2})
    x = spikepod.load(tmp_path / "m").encode(data["source"])
    assert np.array_equal(x, counts.reshape(12, 20, 6, 2).sum(3))
    assert load_spec(tmp_path / "m/spec.yaml").data.source == data["source"]


def test_its_spec_trains_it_further(tmp_path):
    write(tmp_path / "g.nir", dense(Draw().cuba(8)))
    spec = import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT, steps=20).spec
    before, set_ = (
        spikepod.load(tmp_path / "m"),
        write_recordings(tmp_path / "set.h5", random_counts(inputs=6)),
    )
    changes = [f"data.source={set_}", "data.validation=0", "train.lr=0.01", "resources.threads=1"]
    after = spikepod.train(load_spec(spec, changes))
    assert after.metrics[-1].train_loss < 0.9 * after.metrics[0].train_loss
    assert not [text for text in after.summary.warnings if "train.init" in text]
    assert np.array_equal(after.weights["readout.beta"], before.weights["readout.beta"])


def test_silent_output_neurons_learn_to_spike(tmp_path):
    write(tmp_path / "g.nir", {"w": nir.Linear(np.zeros((3, 6))), "a": Draw().cuba(3)})
    spec = import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT, steps=20).spec
    counts = random_counts(inputs=6) * (np.arange(6) // 2 == np.arange(12)[:, None, None] % 3)
    source = write_recordings(tmp_path / "set.h5", counts)
    changes = [f"data.source={source}", "data.validation=0", "train.lr=0.1", "resources.threads=1"]
    assert spikepod.train(load_spec(spec, changes)).metrics[-1].train_accuracy == 1


@pytest.mark.slow
def test_the_service_takes_its_spec(tmp_path, cli, service):
    write(tmp_path / "g.nir", dense(Draw().cuba(8)))
    spec = import_nir(tmp_path / "g.nir", tmp_path / "m", dt=DT, steps=20).spec
    recordings = write_recordings(tmp_path / "set.h5", random_counts(inputs=6))
    changes = [f"data.source={recordings}", "train.lr=0", "train.epochs=1"]
    job = service.client.submit(load_spec(spec, changes)).wait()
    local = json.loads(cli("predict", tmp_path / "m", recordings, "--json").stdout)
    served = [row["logits"] for row in job.predict(recordings)]
    assert np.allclose(served, [row["logits"] for row in local], atol=1e-5)


def test_only_an_import_is_overwritten(tmp_path):
    file = tmp_path / "g.nir"
    write(file, CASES["lif"][0])
    for steps in (5, 9):
        import_nir(file, tmp_path / "m", dt=DT, steps=steps)
    assert load_spec(tmp_path / "m/spec.yaml").data.steps == 9
    (tmp_path / "m/spec.yaml").write_text("data: {source: randman}")
    for out in (tmp_path / "m", tmp_path / "m/model.safetensors", file):
        with pytest.raises(InputError, match="exists and is not from an import"):
            import_nir(file, out, dt=DT)
