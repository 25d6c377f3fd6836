"""Writes each workload to a folder: spec.json, network.json, its weights and batches.npz."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from benchmarks.speed.jobs import Job, save_spec
from benchmarks.speed.runners import Runner
from spikepod.spec import JobSpec, load_spec, parse_spec
from spikepod_engine import data
from spikepod_engine.bench import workload
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.train import trainer

_BATCHES = 3


def _layer(channels: int, kernel: int) -> dict[str, Any]:
    conv = {"channels": channels, "kernel": kernel, "padding": kernel // 2}
    return {"conv": conv, "pool": {"size": 2, "kind": "sum"}, "beta": 0.8, "dropout": 0}


def nmnist_job(parent: Path, archive: Path, seed: int) -> Job:
    """The test set stands in for a validation set, so that each epoch's line has its accuracy."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    sets = {"source": folder / "Train.zip", "validation": folder / "Test.zip"}
    with zipfile.ZipFile(archive) as whole:
        for file in sets.values():
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as part:
                for name in whole.namelist():
                    if name.startswith(f"{file.stem}/") and name.endswith(".bin"):
                        part.writestr(name.removeprefix(f"{file.stem}/"), whole.read(name))
    spec = {
        "seed": seed,
        "data": {k: str(file) for k, file in sets.items()}
        | {"steps": 30, "dt": 0.01, "binary": True},
        "model": {"layers": [_layer(16, 5), _layer(32, 3)]},
        "train": {"batch_size": 32, "optimizer": "adam", "lr": 0.004, "epochs": 8},
        "resources": {"backend": "cpu"},
    }
    return Job(save_spec(parse_spec(spec), folder), 1)


def trained_nmnist(parent: Path, archive: Path, runner: Runner) -> Path:
    """At the activity that eight epochs of training leave."""
    job = nmnist_job(parent, archive, seed=0)
    runner.run("spikepod", job, until=lambda _: False)
    (weights,) = job.file.parent.glob("*/run/model.safetensors")
    spec = job.spec
    sets = data.prepare(spec.data, lambda *_: None)
    order = np.random.default_rng(0).permutation(len(sets.train))
    batches = list(map(sets.train.batch, np.resize(order, (_BATCHES, spec.train.batch_size))))
    return _save(parent, spec, trainer.network_for(spec, sets), load_file(weights), batches)


def camera(parent: Path, activity: float, samples: int) -> Path:
    """That share of the inputs spikes at random, and that share of each layer fires."""
    spec = parse_spec(
        {
            "data": {"source": "randman", "steps": 16},
            "model": {"layers": [_layer(channels, 3) for channels in (32, 32, 64, 64)]},
            "train": {"batch_size": samples, "optimizer": "adam", "target_rate": activity},
        }
    )
    network = Network.from_spec(spec, inputs=(2, 128, 128), classes=11)
    batches = [workload.random_batch(network, samples, activity, seed) for seed in range(_BATCHES)]
    weights = workload.weights_for(network, batches[0], activity, grad_threshold=1)
    return _save(parent, spec, network, weights, batches)


def _save(
    parent: Path, spec: JobSpec, network: Network, weights: Tensors, batches: list[Batch]
) -> Path:
    file = save_spec(spec, parent)
    init = file.with_name("weights.safetensors")
    frozen = load_spec(file, [f"train.init={init}", f"train.lr={workload.LEARNING_RATE}"])
    file.write_text(frozen.model_dump_json())
    file.with_name("network.json").write_text(network.model_dump_json())
    save_file(weights, init)
    shape = (-1, network.steps, *network.lower().input_shape)
    np.savez(
        file.with_name("batches.npz"),
        spikes=[batch.dense(network.inputs).astype(bool).reshape(shape) for batch in batches],
        labels=[batch.targets.astype(np.int64) for batch in batches],
    )
    return file.parent
