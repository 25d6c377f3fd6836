"""Times a training step without delays, with each kind, and in the dense form of `dcls`.

python -m benchmarks.delays.speed [--peers .venv-peers] [--rounds 5] [--write]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from benchmarks.manual import put_table, spread
from benchmarks.speed.runners import Runner
from spikepod.spec import JobSpec, load_spec
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.bench import workload
from spikepod_engine.model.graph import whole_steps
from spikepod_engine.model.network import Network

INPUTS, CLASSES, ACTIVITY = 140, 20, 0.05
_LAYER = "{size: 256, dropout: 0}"
_STEPS = 20  # of each kind in a round, by turns
_DCLS_STEPS = 7
KINDS = {
    "none": None,
    "by sender, fixed": "{max: 24, learn: false}",
    "by sender, learned": "{max: 24}",
    "by synapse, learned": "{max: 24, per: synapse}",
}


def spec_for(delay: str | None, changes: list[str]) -> JobSpec:
    """The headline's recipe, at the sizes of the published network for SHD."""
    sizes = [f"model.layers=[{_LAYER}, {_LAYER}]", "train.batch_size=256"]
    delays = [f"model.{part}.delay={delay}" for part in ("layers.*", "readout") if delay]
    return load_spec(workload.HEADLINE_SPEC, [*sizes, *delays, *changes])


class Trainer:
    """A back end with weights and batches that hold each layer at `ACTIVITY`."""

    def __init__(self, spec: JobSpec) -> None:
        network = Network.from_spec(spec, inputs=INPUTS, classes=CLASSES)
        size, near = spec.train.batch_size, spec.sparsity.grad_threshold or 0
        self.spec, self.training = spec, Training(near)
        self.batches = [workload.random_batch(network, size, ACTIVITY, seed) for seed in range(3)]
        weights = workload.weights_for(network, self.batches[0], ACTIVITY, near)
        self.weights = {
            name: whole_steps(x).astype(np.float32) if name.endswith("delay") else x
            for name, x in weights.items()
        }
        self.backend = CpuBackend(Setup.for_job(spec, network))
        self.backend.load(self.weights, {})

    def step(self, number: int) -> None:
        batch = self.batches[number % len(self.batches)]
        self.backend.step(batch, self.training, workload.LEARNING_RATE)

    def step_ms(self, number: int) -> float:
        """After a step that brings its memory back into the cache."""
        self.step(number - 1)
        started = time.perf_counter()
        self.step(number)
        return 1000 * (time.perf_counter() - started)


def dcls_ms(python: Path, ours: Trainer, steps: int) -> float:
    """On the same weights, delays and batch. It stops unless its logits are ours."""
    batch = ours.batches[0]
    tensors = ours.weights | {
        "x": batch.dense(INPUTS).astype(np.float32),
        "labels": batch.targets.astype(np.int64),
        "logits": ours.backend.forward(batch).values,
    }
    with tempfile.TemporaryDirectory() as folder:
        file, spec = Path(folder, "tensors.safetensors"), Path(folder, "spec.json")
        save_file(tensors, file)
        spec.write_text(ours.spec.model_dump_json())
        command = [python, Path(__file__).with_name("with_dcls.py"), file, spec, str(steps)]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--peers", type=Path, default=".venv-peers", help="their environment; made if missing")
    add("--rounds", type=int, default=5)
    add("--set", action="append", default=[], help="change the workload's spec")
    add("--write", action="store_true", help="put the table in docs/delays.md")
    options = parser.parse_args()
    trainers = [Trainer(spec_for(delay, options.set)) for delay in KINDS.values()]
    steps = [[each.step_ms(n) for each in trainers] for n in range(options.rounds * _STEPS)]
    ours = np.median(np.reshape(steps, (options.rounds, _STEPS, -1)), axis=1).T
    dense = dcls_ms(Runner(options.peers.absolute()).python, trainers[-1], _DCLS_STEPS)
    rows = [("delays", "ms a step", "times the time of none", "times as fast as `dcls`")]
    for kind, ms in zip(KINDS, ours, strict=True):
        slowdown = spread(ms / ours[0], ".2f") if KINDS[kind] else ""
        rows.append((kind, spread(ms, ".1f"), slowdown, spread(dense / ms, ".0f")))
    rows.append(("`dcls`, 25 taps", f"{dense:,.0f}", "", ""))
    print(*(" | ".join(row) for row in rows), sep="\n")
    if options.write:
        put_table("delays.md", "delay-speed", rows)


if __name__ == "__main__":
    main()
