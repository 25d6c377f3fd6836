"""What peers/steps.py does, for spikepod: python -m benchmarks.conv.steps FOLDER."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from benchmarks.conv.peers.steps import serve
from spikepod.spec import load_spec
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network


def open_workload(folder: Path) -> tuple[CpuBackend, list[Batch], Training]:
    spec, data = load_spec(folder / "spec.json"), np.load(folder / "batches.npz")
    network = Network.model_validate_json((folder / "network.json").read_text())
    batches = [
        Batch.from_dense(x.reshape(*x.shape[:2], -1), labels)
        for x, labels in zip(data["spikes"], data["labels"], strict=True)
    ]
    usual = len(batches[0].channels) / (len(batches[0]) * network.steps)
    backend = CpuBackend(Setup.for_job(spec, network, usual_step=usual))
    backend.load(load_file(spec.train.init), {})
    return backend, batches, Training(spec.sparsity.grad_threshold)


if __name__ == "__main__":
    backend, batches, training = open_workload(Path(sys.argv[1]))
    serve(lambda batch: backend.step(batch, training, backend.setup.train.lr), batches)
