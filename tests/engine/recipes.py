"""Small networks and jobs whose numbers a reader can work out."""

import json

import h5py
import numpy as np

from spikepod.spec import Layer, Model, Readout, Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import draw_weights

PLAIN_SGD = {"optimizer": "sgd", "clip": None, "rate_penalty": 0}


def one_layer(layer, *, inputs=1, steps=1, train=None, network=None, **model):
    """A setup whose logits are the readout's weights times the last step's spikes."""
    layers = [Layer(**{"dropout": 0} | layer)]
    model = Model(layers=layers, **{"readout": Readout(beta=0, reduce="last")} | model)
    network = Network(model=model, inputs=inputs, steps=steps, **{"classes": 2} | (network or {}))
    return Setup.of(network, Train(**PLAIN_SGD | (train or {})), Resources(threads=2))


def weights_of(setup, **values):
    """Zero weights and the spec's dynamics, except for `values`: w for W, out for the readout."""
    names = {"w": "layers.0.weight", "out": "readout.weight"}
    given = {names.get(key, f"layers.0.{key}"): value for key, value in values.items()}
    weights = draw_weights(setup.graph, 0, {})
    for name, info in setup.graph.params.items():
        if name in given or not info.dynamics:
            weights[name] = np.broadcast_to(np.float32(given.get(name, 0)), info.shape).copy()
    return weights


def one_sample(*steps):
    """A batch from each step's input values, with the label 0."""
    return Batch.from_dense(np.array(steps, float).reshape(1, len(steps), -1), np.array([0]))


def write_set(path, samples=40, channels=12, steps=20, seed=0, first_label=0):
    """Two classes in SHD's layout, at 1 ms a step: each is louder on half of the channels."""
    rng = np.random.default_rng(seed)
    with h5py.File(path, "w") as file:
        file["labels"] = (first_label + np.arange(samples)) % 2
        times = file.create_dataset("spikes/times", (samples,), h5py.vlen_dtype(np.float32))
        units = file.create_dataset("spikes/units", (samples,), h5py.vlen_dtype(np.uint16))
        for sample in range(samples):
            loud = (np.arange(channels) < channels // 2) == sample % 2
            step, channel = np.nonzero(rng.random((steps, channels)) < np.where(loud, 0.4, 0.1))
            times[sample], units[sample] = (step + 0.5) / 1000, channel
    return path


def write_job(folder, **sections):
    """A spec file for a job of a fraction of a second on `write_set`'s data."""
    spec = {
        "data": {"source": str(write_set(folder / "set.h5")), "steps": 20, "dt": 0.001},
        "model": {"layers": [{"size": 32}]},
        "train": {"epochs": 2, "batch_size": 8},
        "resources": {"backend": "cpu"},
    }
    for name, section in sections.items():
        spec[name] = spec.get(name, {}) | section
    (folder / "job.json").write_text(json.dumps(spec))
    return folder / "job.json"


def read_metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
