"""The workloads, and one training step of each on spikepod and on the peers."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from spikepod.spec import load_spec
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.bench import workload
from spikepod_engine.bench.throughput import Bench
from spikepod_engine.model.network import Network
from tests.harness.cuda_cases import CROSSOVERS

Result = dict[str, Any]

# Rounding flips a few spikes in a large network, and they flip others.
LOSS_TOLERANCE = 0.02
_ADLIF = {"size": 360, "neuron": "adlif", "recurrent": "full", "dropout": 0}


@dataclass(frozen=True)
class Workload:
    """Changes to the headline spec."""

    name: str
    activity: float
    inputs: int = workload.HEADLINE_INPUTS
    overrides: tuple[str, ...] = ()
    trainers: tuple[str, ...] = ("snntorch", "compiled", "spikingjelly")

    @property
    def peers(self) -> list[str]:
        """Each trainer with products in full float32, and in TensorFloat-32."""
        return [trainer + precision for trainer in self.trainers for precision in ("", "-tf32")]

    def prepare(self, *, tiny: bool) -> tuple[Network, Bench]:
        overrides = [*self.overrides, "resources.backend=cuda"]
        if tiny:
            layers = load_spec(workload.HEADLINE_SPEC, overrides).model.layers
            overrides += [f"model.layers.{i}.size=24" for i in range(len(layers))]
            overrides += ["data.steps=20", "train.batch_size=3"]
        spec = load_spec(workload.HEADLINE_SPEC, overrides)
        network = Network.from_spec(spec, inputs=self.inputs, classes=workload.HEADLINE_CLASSES)
        batch = workload.random_batch(network, spec.train.batch_size, self.activity, seed=0)
        weights = workload.weights_for(network, batch, self.activity, 0.9)
        return network, Bench(
            Setup.of(network, spec.train, spec.resources), weights, [batch], 0.9, 0
        )


WORKLOADS = (
    *(Workload(f"headline-{100 * activity:g}", activity) for activity in (5e-2, 1e-2, 25e-4)),
    Workload(
        "adlif",
        0.05,
        inputs=140,
        overrides=(
            f"model.layers={json.dumps([_ADLIF] * 2)}",
            "model.readout={kind: leaky, reduce: softmax_sum, normalize: true, skip_steps: 10}",
            "model.surrogate={kind: exponential, slope: 5}",
            "data.steps=250",
            "train.batch_size=256",
        ),
        trainers=("snntorch", "compiled"),
    ),
)


def time_spikepod(bench: Bench, seconds: float) -> Result:
    """As shipped, and with each kind of product forced. The gradient is the exact one."""
    result: Result = {}
    for name, crossover in {"seconds": CudaBackend.crossover, **CROSSOVERS}.items():
        with patch.object(CudaBackend, "crossover", crossover):
            result[name] = bench.measure("natural", seconds).step_seconds
    (batch,) = bench.batches
    with CudaBackend(bench.setup) as backend:
        backend.load(bench.weights, {})
        outputs = backend.step(batch, Training(None), 0)
    return result | {
        "loss": (outputs.loss or 0) / len(batch),
        "gradient_norm": outputs.gradient_norm,
    }


def time_peer(
    peer: str,
    network: Network,
    bench: Bench,
    loss: float,
    *,
    python: str,
    device: str,
    seconds: float,
) -> Result:
    """Has only `error` if the peer failed, or if its loss shows that it ran another model."""
    (batch,) = bench.batches
    x = np.ascontiguousarray(batch.dense(network.inputs).swapaxes(0, 1), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "network.json").write_text(network.model_dump_json())
        np.savez(Path(folder, "arrays.npz"), x=x, labels=np.int64(batch.targets), **bench.weights)
        command = [python, Path(__file__).with_name("peers.py"), peer, folder, device, str(seconds)]
        run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        print(f"{peer} failed:\n{run.stderr[-2000:]}", file=sys.stderr)
    lines = [line for line in run.stdout.splitlines() if line.startswith("{")]
    if not lines:
        return {"error": run.stderr.strip().rpartition("\n")[2]}
    result: Result = json.loads(lines[-1])
    if not abs(result["loss"] - loss) <= LOSS_TOLERANCE * loss:
        return {"error": f"its loss is {result['loss']:.4f}, where spikepod's is {loss:.4f}"}
    return result
