"""Small models and recordings, made without training."""

import h5py
import numpy as np

from spikepod.spec import Model, Train
from spikepod_engine.backends import Setup
from spikepod_engine.data import Encoding
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.model.weights import TrainedModel

DT = 0.001


def random_counts(samples=12, steps=20, inputs=9, *, rate=0.3, seed=0):
    return np.random.default_rng(seed).poisson(rate, (samples, steps, inputs))


def write_recordings(path, counts, labels=None, **extra):
    """SHD's layout, holding the events that bin to `counts`, (samples, steps, inputs)."""
    with h5py.File(path, "w") as file:
        file["labels"] = np.arange(len(counts)) % 3 if labels is None else labels
        times = file.create_dataset("spikes/times", (len(counts),), h5py.vlen_dtype(np.float64))
        units = file.create_dataset("spikes/units", (len(counts),), h5py.vlen_dtype(np.uint16))
        for number, sample in enumerate(counts):
            steps, channels = np.nonzero(sample)
            times[number] = np.repeat((steps + 0.5) * DT, sample[steps, channels])
            units[number] = np.repeat(channels, sample[steps, channels])
        for key, values in extra.items():
            file[f"extra/{key}"] = values
    return path


def model_section(*layers, **settings):
    """Whatever the defaults are, layers reset to zero and have no dropout unless they say so."""
    plain = {"size": 16, "neuron": "lif", "recurrent": "none", "reset": "zero", "dropout": 0}
    plain["learn_dynamics"] = False
    unsized = plain | {"size": None}
    return {"layers": [(unsized if "conv" in x else plain) | x for x in layers], **settings}


def make_model(counts, model, *, classes="012", weights=None, **settings):
    """A model for input like `counts`, whose layers all fire on it unless `weights` says not."""
    _, steps, inputs = counts.shape
    network = Network(
        model=Model(**model), inputs=inputs, classes=len(classes), steps=steps, **settings
    )
    rng, given = np.random.default_rng(1), {}
    for name, info in network.lower().params.items():
        if name in (weights or {}):
            given[name] = np.broadcast_to(weights[name], info.shape).astype(np.float32, order="C")
        elif len(info.shape) == 1 and info.role in ("weight", "bias"):
            given[name] = rng.normal(0, 0.02, info.shape).astype(np.float32)
    batch = Batch.from_dense(counts, np.zeros(len(counts), int))
    tensors = initial_weights(Setup.of(network, Train(target_rate=0.15)), 0, batch, given)
    encoding = Encoding(steps=steps, dt_us=round(DT * 1e6), shape=(1, 1, inputs))
    return TrainedModel(network, tensors, encoding, list(classes))


def saved(folder, counts, model, labels=None, **settings):
    """The paths of a weights file and of recordings that it can run on."""
    make_model(counts, model, **settings).save(folder / "model.safetensors")
    return folder / "model.safetensors", write_recordings(folder / "set.h5", counts, labels)
