"""Delays through the user's doors: training, streams, figures, fine-tuning and refusals."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from benchmarks.delays.learning import find_lag
from spikepod.errors import InputError, SpecError
from spikepod.spec import Train, load_spec, parse_spec
from spikepod_engine import evaluate
from spikepod_engine.backends import Setup, backend_class
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network
from spikepod_engine.train import trainer
from spikepod_engine.train.tally import forward_all
from spikepod_engine.trained.stream import Stream
from tests.engine.recipes import write_job
from tests.harness.models import make_model, model_section, random_counts, saved

EVERYWHERE = model_section(
    {"delay": {"max": 6}, "recurrent": "full", "recurrent_delay": {"max": 3}},
    {"delay": {"max": 4, "per": "synapse"}, "neuron": "adlif"},
    readout={"delay": {"max": 5}, "reduce": "none"},
    layer_delay=1,
)


def train(folder, model, *overrides, run="run"):
    spec = load_spec(write_job(folder, model=model), overrides)
    summary = trainer.train(spec, folder / run, trainer.Observer())
    return summary, load_file(folder / run / "model.safetensors")


@pytest.mark.parametrize(("delay", "arrival"), [(0, 2), (0.49, 2), (0.5, 3), (2.6, 5), (4, None)])
@pytest.mark.parametrize("per", ["sender", "synapse"])
def test_a_spike_arrives_whole_steps_later_or_is_lost(per, delay, arrival):
    x = np.zeros((1, 6, 1), int)
    x[0, 2] = 1
    section = model_section({"size": 1, "bias": False, "delay": {"max": 4, "per": per}})
    model = make_model(x, section, weights={"layers.0.weight": 2, "layers.0.delay": delay})
    backend = CpuBackend(Setup.of(model.network))
    backend.set_weights(model.weights)
    [raster] = backend.forward(Batch.from_dense(x, np.zeros(1, int)), raster=True).raster
    assert np.flatnonzero(raster).tolist() == ([] if arrival is None else [arrival])


@pytest.mark.parametrize("piece", [1, 3, 17])
def test_a_stream_keeps_the_spikes_under_way(piece):
    counts = random_counts(steps=40)
    stream, x = Stream(make_model(counts, EVERYWHERE)), counts[0]
    whole = stream.feed(x)
    stream.reset()
    pieces = [stream.feed(x[start : start + piece]) for start in range(0, len(x), piece)]
    assert np.ptp(whole[20:]) > 0.1
    np.testing.assert_array_equal(np.concatenate(pieces), whole)


@pytest.mark.parametrize("lag", [-4, 5])
def test_learned_delays_find_the_lag_between_two_channels(tmp_path, lag):
    found, summary = find_lag(tmp_path, lag, seed=0)
    assert abs(found - lag) < 1.5
    assert summary.test_accuracy > 0.9


def test_only_learned_delays_move_and_the_summary_counts_them(tmp_path):
    model = {"layers": [{"size": 32, "delay": {"max": 3}}], "readout": {"delay": {"learn": False}}}
    _, start = train(tmp_path, model, "train.delay_lr=0", run="still")
    summary, end = train(tmp_path, model, "train.delay_lr=1")
    assert np.array_equal(end["readout.delay"], start["readout.delay"])
    assert np.abs(end["layers.0.delay"] - start["layers.0.delay"]).max() > 1
    steps = np.floor(end["layers.0.delay"] + 0.5)
    assert summary.delays["layers.0.delay"] == [np.sum(steps == k) for k in range(4)]
    assert (len(summary.delays["readout.delay"]), sum(summary.delays["readout.delay"])) == (25, 32)


def test_what_arrives_past_the_end_costs_no_operation(tmp_path, cli):
    counts = np.zeros((3, 5, 2), int)
    counts[:, [0, 3]] = 1
    section = model_section(
        {"size": 2, "bias": False, "beta": 0, "delay": {"max": 4, "per": "synapse"}},
        readout={"delay": {"max": 4}},
    )
    weights = {
        "layers.0.weight": [[2, 0], [2, 2]],
        "layers.0.delay": [[0, 4], [1, 2]],
        "readout.weight": 1,
        "readout.delay": [2, 0],
    }
    files = saved(tmp_path, counts, section, weights=weights)
    figures = evaluate(*files).efficiency
    # Five inputs arrive. Neuron 0 fires at 0 and, too late, at 3; neuron 1 at 1, 2 and 4.
    assert figures.synaptic_operations.effective_acs == 5 + 3 * (1 + 3)
    assert figures.delay_slots == (1 + 2) + (2 + 0)
    assert json.loads(cli("evaluate", *files, "--json").stdout)["efficiency"]["delay_slots"] == 5


def test_fine_tuning_on_other_classes_keeps_the_readouts_delays(tmp_path):
    model = {"layers": [{"size": 16}], "readout": {"delay": {"max": 4, "learn": False}}}
    before, _ = saved(tmp_path, random_counts(inputs=12), model, classes="01x")
    _, after = train(tmp_path, model, f"train.init={before}", "seed=5")
    assert np.array_equal(after["readout.delay"], load_file(before)["readout.delay"])


def test_fine_tuning_warns_of_delays_that_it_draws(tmp_path):
    plain, _ = saved(tmp_path, random_counts(inputs=12), {"layers": [{"size": 16}]}, classes="01")
    model = {"layers": [{"size": 16, "delay": {"max": 4}}], "readout": {"delay": {"max": 4}}}
    first, _ = train(tmp_path, model, f"train.init={plain}")
    assert "lacks layers.0.delay, readout.delay, so" in " ".join(first.warnings)
    second, _ = train(tmp_path, model, f"train.init={tmp_path}/run/model.safetensors", run="next")
    assert "delay" not in " ".join(second.warnings)


@pytest.mark.parametrize(("longest", "warns"), [(6, False), (24, True)])
def test_delays_that_outlast_the_samples_get_a_warning(tmp_path, longest, warns):
    delay = {"delay": {"max": longest}}
    summary, _ = train(tmp_path, {"layers": [{"size": 32} | delay], "readout": delay})
    advice = "last 20. What arrives after a sample's end is lost: lower model.layers.0.delay.max, "
    assert (advice in " ".join(summary.warnings)) == warns


def test_long_recordings_run_few_at_a_time_if_their_lines_are_large(tmp_path):
    counts = random_counts(samples=5, steps=30, inputs=1000, rate=0.002)
    section = model_section({"delay": {"max": 1000}}, readout={"reduce": "mean"})
    model = make_model(
        counts[:, :10], section, weights={"layers.0.delay": 12, "layers.0.weight": 1}
    )
    whole = Batch.from_dense(counts, np.zeros(len(counts), int))

    class Recordings:
        lengths = np.full(len(counts), 30)

        def __len__(self):
            return len(counts)

        def batch(self, indices, elapsed):
            return Batch.from_dense(counts[indices, elapsed : elapsed + 10], whole.targets[indices])

    backend = CpuBackend(Setup.of(model.network, Train(batch_size=5)))
    backend.set_weights(model.weights)
    pieces = list(forward_all(backend, Recordings()))
    assert max(piece.outputs.state["layers.0.weight.under_way"].nbytes for piece in pieces) <= 2**23
    assert sum(piece.outputs.fired[0] for piece in pieces) == backend.forward(whole).fired[0] > 100


def test_given_delays_must_lie_in_the_range(tmp_path):
    save_file({"layers.0.delay": np.full(12, 9, np.float32)}, tmp_path / "long.safetensors")
    with pytest.raises(InputError, match=r"between 0 and model.layers.0.delay.max, which is 8"):
        train(
            tmp_path, {"layers": [{"delay": {"max": 8}}]}, f"train.init={tmp_path}/long.safetensors"
        )


@pytest.mark.parametrize(
    ("layer", "lr", "message"),
    [
        ({"conv": {}, "delay": {}}, 1, "layers.0.delay.*a convolution takes no delay"),
        ({"recurrent_delay": {}}, 1, "recurrent_delay.*needs `recurrent: full`"),
        ({"recurrent": "self", "recurrent_delay": {}}, 1, "needs `recurrent: full`"),
        ({"recurrent": "full", "recurrent_delay": {"per": "synapse"}}, 1, "by sender only"),
        ({"delay": {"max": 1001}}, 1, "delay.max.*1000"),
        ({"delay": {}}, 0, "train.lr.*learned delays follow its schedule"),
    ],
)
def test_delays_that_cannot_act_are_refused(layer, lr, message):
    spec = {"data": {"source": "randman"}, "model": {"layers": [layer]}, "train": {"lr": lr}}
    with pytest.raises(SpecError, match=message):
        parse_spec(spec)


@pytest.mark.parametrize("backend", ["cuda", "ipu", "ipu-sim"])
def test_other_back_ends_refuse_delays_by_name(backend):
    network = Network(model=EVERYWHERE, inputs=4, classes=2, steps=5)
    with pytest.raises(SpecError) as refusal:
        backend_class(backend).check(Setup.of(network))
    for name in ("delay: sender", "delay: synapse", "recurrent_delay"):
        assert f"does not support `{name}`" in str(refusal.value)
