"""The measurements. Each trainer is a process of its own, and only one runs at a time."""

import math
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from benchmarks.conv.steps import open_workload
from benchmarks.speed.jobs import Job
from benchmarks.speed.runners import Runner, peak_bytes, unlimited_environment
from spikepod_engine import data
from spikepod_engine.backends import Training
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.train import trainer
from spikepod_engine.train.schedule import Schedule

PEERS = Path(__file__).with_name("peers")
GOAL = 0.98
# A few of millions of membranes lie within rounding of the threshold, and flip a spike.
_AGREEMENT = 0.02
# Without this, PyTorch spends much of a step on page faults.
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"


def time_steps(folder: Path, python: Path, peers: Sequence[str], rounds: int) -> dict[str, Any]:
    """Each trainer's milliseconds a step in each round, and its peak memory."""
    commands = {"spikepod": [sys.executable, "-m", "benchmarks.conv.steps", folder]}
    commands |= {peer: [python, PEERS / "steps.py", peer, folder] for peer in peers}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(
                subprocess.Popen(command, env=unlimited_environment(), **pipes)
            )
            for name, command in commands.items()
        }
        for name, process in processes.items():
            _answer(name, process)
        result = _check(folder, peers) | {"step_ms": {name: [] for name in processes}}
        for _ in range(rounds):
            for name, process in processes.items():
                print(file=process.stdin, flush=True)
                result["step_ms"][name].append(_answer(name, process))
        return result | {"peak_bytes": {name: peak_bytes(p.pid) for name, p in processes.items()}}


def _answer(name: str, process: subprocess.Popen) -> float:
    if not (line := process.stdout.readline()):
        raise SystemExit(f"{name} failed")
    return round(float(line), 2)


def _check(folder: Path, peers: Sequence[str]) -> dict[str, Any]:
    """Stop unless the peers' logits and gradients are spikepod's exact ones."""
    backend, (batch, *_), _ = open_workload(folder)
    objective, outputs = backend.setup.objective, backend.forward(batch, Training(None))
    backend.backward(objective.loss(outputs.values, objective.goal(batch))[1])
    ours, worst = backend.gradient() | {"logits": outputs.values}, 0.0
    for peer in peers:
        theirs = load_file(folder / f"{peer}.safetensors")
        for key, tensor in ours.items():
            gap = float(np.linalg.norm(theirs[key] - tensor) / np.linalg.norm(tensor))
            if not gap < _AGREEMENT:
                raise SystemExit(f"{peer} computes something else: {key} is off by {gap:.1%}")
            worst = max(worst, gap)
    rates = np.divide(outputs.fired, backend.setup.graph.hidden_sizes) / (len(batch) * batch.steps)
    return {"gap": round(worst, 6), "firing_rates": rates.round(4).tolist()}


def race(job: Job, runner: Runner, peers: Sequence[str], patience: float) -> dict[str, Any]:
    """From typing the command to the goal, with the recipe of examples/nmnist-conv.yaml.

    A peer is handed spikepod's starting weights, and stopped at `patience` times spikepod's time.
    """

    def result(name: str, job: Job, limit: float) -> dict[str, Any]:
        run = runner.run(name, job, until=lambda run: run.accuracy >= GOAL or run.ends[-1] > limit)
        return {
            "seconds": round(run.ends[-1], 2),
            "epochs": len(run.ends),
            "accuracy": run.accuracy,
        }

    job = job.changed("data.augment.channel_shift=2", "train.epochs=15")
    ours = result("spikepod", job, math.inf)
    if peers:
        spec, init = job.spec, job.file.with_name("start.safetensors")
        sets = data.prepare(spec.data, lambda *_: None)
        batch = sets.train.batch(Schedule(spec, len(sets.train)).scaling_samples())
        save_file(initial_weights(trainer.setup_for(spec, sets), spec.seed, batch, {}), init)
        job = job.changed(f"train.init={init}")
    return {"spikepod": ours} | {p: result(p, job, patience * ours["seconds"]) for p in peers}
