"""A convolutional model through training, the export, the figures, the plan and fine-tuning."""

import base64
import json
import tracemalloc

import h5py
import nir
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from spikepod import InputError, SpikepodError
from spikepod.spec import parse_spec
from spikepod_engine import evaluate, export_nir
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.nir import export
from spikepod_engine.nir.replay import replay
from spikepod_engine.train import trainer
from spikepod_engine.trained import running
from tests.engine.model.test_convolutions import EXAMPLES
from tests.harness.models import DT, model_section, random_counts, saved, write_recordings

SHAPE = (2, 9, 8)
COUNTS = random_counts(samples=6, steps=10, inputs=2 * 9 * 8)
POOLED = {"conv": {"channels": 4, "padding": 1}, "pool": {"size": [2, 3]}}
STRIDED = {"conv": {"channels": 3, "kernel": [3, 2], "stride": [2, 3], "padding": [1, 0]}}
ALONG = {"conv": {"channels": 5, "kernel": [1, 5], "padding": [0, 2]}, "pool": {"size": [1, 2]}}
PER_CHANNEL = {"weights": {"layers.0.beta": np.linspace(0.5, 0.9, 4)}}


def stored(folder, *layers, shape=SHAPE, model=None, **settings):
    return saved(folder, COUNTS, model_section(*layers, **model or {}), shape=shape, **settings)


@pytest.mark.parametrize(
    ("layers", "settings"),
    [
        ([POOLED, {"conv": {"kernel": 2}, "neuron": "cuba"}, {"recurrent": "full"}], PER_CHANNEL),
        ([POOLED | {"bias": False}, {"conv": {"kernel": 1}}], {"model": {"layer_delay": 1}}),
        ([STRIDED | {"beta": 1}], {"precision": "float16"}),
        ([ALONG], {"shape": (4, 1, 36)}),
    ],
)
def test_the_file_computes_what_the_model_does(tmp_path, layers, settings):
    model, recordings = stored(tmp_path, *layers, **settings)
    found = export_nir(model, tmp_path / "m.nir", check=recordings)
    assert found.same_spikes == found.spikes > 200
    assert found.logit_difference < 1e-3
    kinds = {type(node) for node in nir.read(tmp_path / "m.nir").nodes.values()}
    assert {nir.Conv2d, nir.Flatten} <= kinds
    assert (nir.SumPool2d in kinds) == ("pool" in layers[0])


def test_a_kernel_that_the_nir_package_mistakes_is_written_with_a_warning(tmp_path):
    model, recordings = stored(tmp_path, {"conv": {"kernel": [1, 4]}})
    with pytest.warns(UserWarning, match=r"model\.layers\.0 .*type_check=False"):
        found = export_nir(model, tmp_path / "m.nir", check=recordings)
    assert found.same_spikes == found.spikes > 200


def test_the_check_spends_no_memory_on_the_zeros_that_make_a_long_kernel_square(tmp_path):
    file, _ = stored(tmp_path, {"conv": {"channels": 2, "kernel": [1, 65]}}, shape=(1, 1, 144))
    export_nir(file, tmp_path / "m.nir")
    graph, samples = nir.read(tmp_path / "m.nir"), 20
    tracemalloc.start()
    next(replay(graph, [np.ones((samples, 144))], DT))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    one_row = samples * 80 * 65 * 8  # the bytes that one row of the kernel sees
    assert peak < 8 * one_row


def test_the_check_notices_a_mirrored_kernel(tmp_path):
    file, recordings = stored(tmp_path, POOLED)
    export_nir(file, tmp_path / "m.nir")
    with h5py.File(tmp_path / "m.nir", "r+") as graph:
        weight = graph["node/nodes/layer0.synapses/weight"]
        weight[...] = weight[...][..., ::-1]
    model = running.open_model(file)
    samples = running.open_samples(model, recordings, running.no_progress)
    with pytest.raises(SpikepodError, match="does not compute what the model does"):
        export.compare(model, tmp_path / "m.nir", samples, running.no_progress)


def test_max_pooling_is_refused_by_name(tmp_path):
    model, _ = stored(tmp_path, POOLED | {"pool": {"kind": "max"}})
    with pytest.raises(InputError, match=r"model\.layers\.0\.pool: .*no max pooling"):
        export_nir(model, tmp_path / "m.nir")


@pytest.mark.parametrize("layer", [POOLED, STRIDED])
def test_operations_are_those_that_a_convolution_of_the_nonzeros_counts(tmp_path, layer):
    file, recordings = stored(tmp_path, layer, weights={"readout.weight": 0})
    model = TrainedModel.load(file)
    weight, connection = model.weights["layers.0.weight"], model.graph.layers[0].connection
    weight[weight < 0] = 0
    model.save(file)

    def crossings(x, kernels):
        margins = [(0, 0), (0, 0), *((m, m) for m in connection.padding)]
        maps, (down, across) = np.pad(x.reshape(-1, *SHAPE), margins), connection.stride
        windows = sliding_window_view(maps, connection.kernel, (2, 3))[:, :, ::down, ::across]
        return (windows.sum((0, 2, 3)) * kernels.sum(0)).sum() / len(COUNTS)

    found = evaluate(file, recordings).efficiency.synaptic_operations
    effective = found.effective_acs + found.effective_macs
    assert effective == pytest.approx(crossings(COUNTS != 0, weight != 0))
    readout = 10 * model.weights["readout.weight"].size
    assert found.dense == crossings(COUNTS >= 0, np.isfinite(weight)) + readout


def train(folder, *layers, shape=SHAPE, observer=None, **recipe):
    source = write_recordings(folder / "set.h5", COUNTS)
    data = {"source": str(source), "steps": 10, "dt": DT, "validation": 0, "shape": shape}
    spec = {"data": data, "model": model_section(*layers), "train": {"epochs": 1} | recipe}
    summary = trainer.train(parse_spec(spec), folder / "run", observer or trainer.Observer())
    return TrainedModel.load(folder / "run"), " ".join(summary.warnings)


def test_kernels_carry_over_to_maps_of_another_size(tmp_path):
    file, _ = stored(tmp_path, POOLED, {})
    wider = POOLED | {"pool": {"size": 2}}
    after, warnings = train(tmp_path, wider, {}, shape=(2, 6, 12), init=str(file), lr=0)
    for name in ("layers.0.weight", "readout.weight"):
        assert np.array_equal(after.weights[name], TrainedModel.load(file).weights[name])
    assert "sent [4, 4, 2], and these send [4, 3, 6], so layers.1.weight starts afresh" in warnings
    assert "model.layers.0.pool was sum over [2, 3] and is now sum over [2, 2]" in warnings


def test_the_same_network_is_fine_tuned_without_a_word(tmp_path):
    file, _ = stored(tmp_path, POOLED)
    after, warnings = train(tmp_path, POOLED, init=str(file), lr=0)
    before = TrainedModel.load(file).weights
    assert all(np.array_equal(after.weights[name], before[name]) for name in before)
    assert "train.init" not in warnings


def test_a_raster_shows_where_each_map_fired(tmp_path):
    observer, seen = trainer.Observer(), []
    observer.wants_pictures, observer.picture = True, seen.append
    train(tmp_path, POOLED, {}, observer=observer)
    given, fired, dense = (layer.maps for layer in seen[-1].layers)
    levels = np.frombuffer(base64.b64decode(given.levels), np.uint8)
    active = np.count_nonzero(COUNTS[0], axis=0)
    assert np.array_equal(levels, np.ceil(255 * active / active.max()))
    assert (given.shown, fired.shown, dense) == (SHAPE, (4, 9, 8), None)


def test_the_plan_has_a_row_for_each_layer(cli, tmp_path):
    spec = {"data": {"source": "none", "sensor": {"width": 8, "height": 9}}}
    (file := tmp_path / "spec.json").write_text(json.dumps(spec | {"model": model_section(POOLED)}))
    arguments = "plan", file, "--inputs", 144, "--classes", 3
    plan = json.loads(cli(*arguments, "--json").stdout)
    assert [(x["shape"], x["pooled"], x["parameters"]) for x in plan["layers"]] == [
        ([4, 9, 8], [4, 4, 2], 76),
        ([3], None, 99),
    ]
    assert 0 < sum(layer["memory_bytes"] for layer in plan["layers"]) < plan["memory_bytes"]
    assert "4 × 9 × 8" in cli(*arguments).stdout


def test_a_plan_without_the_data_says_how_to_give_a_picture(cli):
    arguments = "plan", EXAMPLES / "dvs-gesture-conv.yaml", "--inputs", 32768, "--classes", 11
    assert "for a picture, set data.shape" in cli(*arguments, status=2).stderr
    assert "32 × 128 × 128" in cli(*arguments, "--set", "data.shape=[2, 128, 128]").stdout


@pytest.mark.slow
def test_the_replay_classifies_digits_with_another_tools_convolutions(shared):
    from spikepod.spec import Data
    from spikepod_engine import data

    source = str(shared / "data/nmnist-1100.zip")
    test = data.prepare(Data(source=source, steps=300, dt=0.001), running.no_progress).test
    batch = test.batch(np.array([0, 35, 70]))
    steps = replay(
        nir.read(shared / "data/nir/cnn_sinabs.nir"), batch.dense(2312).swapaxes(0, 1), 1
    )
    assert sum(step["output"] for step in steps).argmax(1).tolist() == batch.targets.tolist()


def test_they_learn_numbers_at_each_step_of_samples_with_their_own_lengths(tmp_path):
    x = np.minimum(random_counts(samples=24, steps=12, inputs=24), 1).astype(np.float32)
    lengths = 6 + np.arange(24) % 7
    np.savez(tmp_path / "set.npz", x=x, y=x[..., :12].sum(2), lengths=lengths)
    data = {"source": str(tmp_path / "set.npz"), "steps": 12, "dt": DT, "validation": 0}
    data |= {"variable_length": True, "shape": [2, 1, 12], "augment": {"flip": "horizontal"}}
    layer = {"conv": {"channels": 8, "kernel": 1}, "pool": {"size": [1, 4]}, "beta": 0}
    model = model_section(layer, readout={"reduce": "none", "beta": 0})
    recipe = {"epochs": 40, "batch_size": 8, "lr": 0.03, "target_rate": 0.2}
    spec = {"task": "regression", "data": data, "model": model, "train": recipe}
    trainer.train(parse_spec(spec), tmp_path / "run", trainer.Observer())
    last = (tmp_path / "run/metrics.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["train_r2"] > 0.8
    found = export_nir(tmp_path / "run", tmp_path / "m.nir", check=tmp_path / "set.npz")
    assert found.same_spikes == found.spikes > 200
