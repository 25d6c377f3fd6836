"""`Model.run` with recordings, `encode`, `stream`, and `predict --record`."""

import json
from dataclasses import replace

import numpy as np
import pytest

import spikepod
from spikepod import InputError
from tests.harness.models import make_model, model_section, random_counts, saved, write_recordings

BOTH = ["spikes", "membranes"]
CONV = {"conv": {"channels": 5, "kernel": [1, 3]}, "pool": {"size": [1, 2]}}
NETWORKS = {
    "plain": ([{"size": 70}, {"neuron": "cuba"}], {}),
    "recurrent": (
        [{"size": 70, "recurrent": "full"}, {"neuron": "adlif", "recurrent": "self"}],
        {},
    ),
    "delays": ([{"delay": {"max": 5}, "recurrent": "full", "recurrent_delay": {"max": 3}}], {}),
    "capped": ([{"size": 70, "reset": "subtract"}], {"max_activity": 0.1}),
    "convolutions": (
        [CONV, {"conv": {"channels": 20, "kernel": [1, 2]}, "neuron": "cuba"}, {}],
        {},
    ),
}


def loaded(folder, x, layers, readout=None, **settings):
    return spikepod.load(
        saved(folder, x, model_section(*layers, readout=readout or {}), **settings)[0]
    )


def test_a_membrane_is_taken_before_its_reset(tmp_path):
    x, weights = np.ones((1, 4, 1), int), {"layers.0.weight": 0.75, "layers.0.bias": 0}
    out = loaded(tmp_path, x, [{"size": 1, "beta": 0.5}], weights=weights).run(x, BOTH)
    assert out.membranes[0].ravel().tolist() == [0.75, 1.125, 0.75, 1.125]
    assert out.spikes[0].ravel().tolist() == [False, True, False, True]


@pytest.mark.parametrize("name", NETWORKS)
def test_recording_and_streaming_change_no_output(tmp_path, name):
    x, (layers, settings) = random_counts(70, 300), NETWORKS[name]  # two batches, two waves
    model = loaded(tmp_path, x[:4], layers, **settings)
    lengths = 300 - 4 * np.arange(70)
    plain, out = model.run(x, lengths=lengths), model.run(x, BOTH, lengths=lengths)
    assert plain.spikes == plain.membranes == []
    np.testing.assert_array_equal(out.output, plain.output)
    for spikes, membranes in zip(out.spikes, out.membranes, strict=True):
        assert spikes[0, 256:].any()
        assert not membranes[-1, lengths[-1] :].any()
        np.testing.assert_array_equal(spikes, membranes > 1)

    stream = model.stream()
    steps = np.concatenate([stream.feed(chunk) for chunk in np.split(x[0], [1, 8, 200])])
    np.testing.assert_allclose(steps.mean(0), plain.output[0], atol=1e-4)
    np.testing.assert_allclose(stream.output, plain.output[0], atol=1e-4)


def test_a_convolutions_membranes_keep_their_places(tmp_path):
    x = random_counts(2, 3, 12)
    model = loaded(tmp_path, x, [{"conv": {"channels": 3, "kernel": 1}}], shape=(2, 2, 3))
    weight, bias = model.weights["layers.0.weight"][..., 0, 0], model.weights["layers.0.bias"]
    first = np.einsum("oc,scyx->soyx", weight, x[:, 0].reshape(2, 2, 2, 3)) + bias[:, None, None]
    np.testing.assert_allclose(model.run(x, ["membranes"]).membranes[0][:, 0], first, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*max_inputs")
@pytest.mark.parametrize("keys", [{}, {"binary": True}, {"max_inputs": 2}])
def test_arrays_files_and_streams_agree(tmp_path, keys):
    x = random_counts(rate=0.8)
    trained = make_model(x, model_section({}))
    replace(trained, encoding=trained.encoding.model_copy(update=keys)).save(tmp_path / "model")
    model, file = spikepod.load(tmp_path / "model"), write_recordings(tmp_path / "set.h5", x)
    assert np.array_equal(model.encode(file), x) == (not keys)
    for same in (x, model.encode(file)):
        np.testing.assert_array_equal(model.run(same).output, model.run(file).output)
    fed = model.stream().feed(x[0])
    np.testing.assert_allclose(fed.mean(0), model.run(file).output[0], atol=1e-4)


def test_a_long_recording_runs_whole(tmp_path):
    x = random_counts(1, 95)
    trained = make_model(x[:, :20], model_section({}, readout={"reduce": "none"}))
    encoding = trained.encoding.model_copy(update={"long_recordings": True})
    replace(trained, encoding=encoding).save(tmp_path / "model")
    model, file = spikepod.load(tmp_path / "model"), write_recordings(tmp_path / "long.h5", x)
    np.testing.assert_array_equal(model.encode(file), x)
    whole, pieces = model.run(x, BOTH), model.run(file, BOTH)
    np.testing.assert_array_equal(pieces.predicted, whole.predicted)
    np.testing.assert_allclose(pieces.membranes[0], whole.membranes[0], atol=1e-5)


def test_changed_weights_take_effect_and_are_checked(tmp_path):
    model = loaded(tmp_path, x := random_counts(), [{}])
    model.weights["layers.0.weight"][:3] = -1
    spikes = model.run(x, ["spikes"]).spikes[0]
    assert spikes[..., 3:].any() > spikes[..., :3].any()
    model.weights["readout.bias"] = np.zeros(4)
    with pytest.raises(InputError, match=r"readout.bias has the shape \[4\]"):
        model.save(tmp_path / "bad.safetensors")


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((20, 9)), {}, r"\[sample, time, 9\], not \[20, 9\]; one sample is x\[None\]"),
        (np.ones((2, 9, 20)), {}, "^x: .*20 channels.* the model reads .*9 channels"),
        (np.ones((0, 20, 9)), {}, "needs a sample"),
        (np.full((1, 20, 9), 1e300), {}, "finite"),
        (np.ones((1, 20, 9)), {"record": ["currents"]}, "'spikes' and 'membranes'"),
        (np.ones((1, 20, 9)), {"lengths": [21]}, "from 1 to 20"),
        (np.broadcast_to(1, (10**6, 10**6, 9)), {"record": BOTH}, "give fewer samples"),
    ],
)
def test_bad_input_is_refused(tmp_path, x, options, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, random_counts(), [{}]).run(x, **options)


@pytest.mark.slow
def test_predict_records_the_same_arrays(tmp_path, cli):
    file, data = saved(tmp_path, random_counts(), model_section(CONV, {}))
    rows = json.loads(cli("predict", file, data, "--record", tmp_path / "r.npz", "--json").stdout)
    arrays, out = np.load(tmp_path / "r.npz"), spikepod.load(file).run(data, BOTH)
    assert [row["logits"] for row in rows] == arrays["output"].tolist() == out.output.tolist()
    assert [row["class"] for row in rows] == arrays["predicted"].tolist()
    assert arrays["spikes_0"].shape == (12, 20, 5, 1, 7)
    np.testing.assert_array_equal(arrays["membranes_1"], out.membranes[1])
    over = cli("predict", file, tmp_path / "r.npz", "--record", tmp_path / "r.npz", status=2)
    assert "is the input" in over.stderr
