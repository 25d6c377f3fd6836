"""Writes a workload to disk as an ordinary job: a spec, an HDF5 file and starting weights."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from safetensors.numpy import load_file, save_file

from spikepod.spec import JobSpec, load_spec
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.backends.cpu.settings import Tuning
from spikepod_engine.bench import workload
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network
from spikepod_engine.train import trainer

_DT = 0.001
_TIMING = [
    f"data.dt={_DT}",
    "data.validation=0",
    f"train.lr={workload.LEARNING_RATE}",
    "train.epochs=1000",
    "resources.backend=cpu",
]


@dataclass(frozen=True)
class Job:
    """A spec file, in a folder that runs of it may write to."""

    file: Path
    batches: int  # an epoch

    @property
    def spec(self) -> JobSpec:
        return load_spec(self.file)

    def changed(self, *overrides: str) -> Self:
        """The same data and weights under other settings."""
        return type(self)(
            save_spec(load_spec(self.file, overrides), self.file.parent), self.batches
        )


def save_spec(spec: JobSpec, parent: Path) -> Path:
    file = Path(tempfile.mkdtemp(dir=parent)) / "spec.json"
    file.write_text(spec.model_dump_json())
    return file


def open_job(job: Job, **tuning: Any) -> tuple[CpuBackend, Callable[[], Batch]]:
    """A back end with the job's weights and that tuning, and what builds its first batch."""
    spec = job.spec
    sets = trainer.sets_for(spec, lambda *_: None)
    setup = trainer.setup_for(spec, sets)
    backend = CpuBackend(setup, replace(Tuning.choose(setup), **tuning))
    backend.load(load_file(spec.train.init), {})
    return backend, partial(sets.train.batch, np.arange(spec.train.batch_size))


def layers(count: int, **settings: object) -> str:
    """An override that replaces the hidden layers."""
    headline = load_spec(workload.HEADLINE_SPEC).model.layers[0].model_dump(mode="json")
    return f"model.layers={json.dumps([headline | settings] * count)}"


def random_job(
    parent: Path,
    activity: float,
    overrides: Sequence[str] = (),
    *,
    inputs: int = workload.HEADLINE_INPUTS,
    batches: int = 4,
) -> Job:
    """The headline workload with these changes, held at `activity`."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    data, init = folder / "data.h5", folder / "weights.safetensors"
    files = [f"data.source={data}", f"train.init={init}", f"data.channels={inputs}"]
    spec = load_spec(workload.HEADLINE_SPEC, [*_TIMING, *files, *overrides])
    network = Network.from_spec(spec, inputs=inputs, classes=workload.HEADLINE_CLASSES)
    size = spec.train.batch_size
    drawn = [workload.random_batch(network, size, activity, seed) for seed in range(batches)]
    _write_set(data, drawn, network.classes)
    save_file(workload.weights_for(network, drawn[0], activity, 0.9), init)
    return Job(save_spec(spec, folder), batches)


def _write_set(path: Path, batches: list[Batch], classes: int) -> None:
    samples = sum(map(len, batches))
    with h5py.File(path, "w") as file:
        file["labels"] = np.arange(samples) % classes
        times = file.create_dataset("spikes/times", (samples,), h5py.vlen_dtype(np.float32))
        units = file.create_dataset("spikes/units", (samples,), h5py.vlen_dtype(np.uint16))
        rows = ((batch, i * batch.steps) for batch in batches for i in range(len(batch)))
        for sample, (batch, first) in enumerate(rows):
            offsets = batch.offsets[first : first + batch.steps + 1]
            times[sample] = np.repeat((np.arange(batch.steps) + 0.5) * _DT, np.diff(offsets))
            units[sample] = batch.channels[offsets[0] : offsets[-1]]
