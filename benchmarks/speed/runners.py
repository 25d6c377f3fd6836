"""Runs a job as a command, with spikepod or a peer, and times its epochs from outside."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from benchmarks.speed.jobs import Job, open_job
from spikepod_engine.backends import Training

PEERS = Path(__file__).with_name("peers")
NAMES = {"jax": "JAX", "snntorch": "snnTorch", "spikingjelly": "SpikingJelly"}
ROUNDS = 5
# A few of millions of membranes lie within rounding of the threshold, and flip a spike.
_AGREEMENT = 0.02
_SECONDS = 1.5


@dataclass
class Run:
    """`ends` are seconds from the start of the command to each epoch's line."""

    batches: int
    ends: list[float] = field(default_factory=list)
    accuracy: float = 0
    peak_bytes: int = 0

    @property
    def step_ms(self) -> float:
        """From the median epoch. The first is left out: it holds start-up and compilation."""
        return 1000 * statistics.median(b - a for a, b in pairwise(self.ends)) / self.batches


def timed_enough(run: Run) -> bool:
    return run.ends[-1] - run.ends[0] >= _SECONDS


class Runner:
    """Starts trainers by name: spikepod, jax, snntorch or spikingjelly."""

    def __init__(self, peers_environment: Path, script: Path = PEERS / "train.py") -> None:
        self.python, self._script = peers_environment / "bin/python", script
        if not self.python.exists():
            subprocess.run([sys.executable, "-m", "venv", peers_environment], check=True)
            pip = [self.python, "-m", "pip", "install", "--quiet"]
            subprocess.run([*pip, "-r", PEERS / "requirements.txt"], check=True)
            # Its dependencies would bring in torchvision, and with it a CUDA build of PyTorch.
            subprocess.run([*pip, "--no-deps", "spikingjelly==2.0.0"], check=True)

    def run(
        self,
        name: str,
        job: Job,
        until: Callable[[Run], bool] = timed_enough,
    ) -> Run:
        """Train with an empty cache until `until` holds or the epochs run out."""
        home = Path(tempfile.mkdtemp(dir=job.file.parent))
        ours = [
            Path(sys.executable).with_name("spikepod"),
            "train",
            job.file,
            "--out",
            home / "run",
        ]
        command = ours if name == "spikepod" else [self.python, self._script, name, job.file]
        run, log, started = Run(job.batches), [], time.perf_counter()
        with subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=unlimited_environment() | {"SPIKEPOD_HOME": str(home)},
        ) as process:
            for line in process.stderr or ():
                log.append(line)
                if line.startswith("epoch "):
                    run.ends.append(time.perf_counter() - started)
                    if accuracy := re.search(r"val +([\d.]+)%", line):
                        run.accuracy = float(accuracy[1]) / 100
                    if until(run):
                        run.peak_bytes = peak_bytes(process.pid)
                        process.kill()
                        break
        if not run.ends:
            raise SystemExit(f"{name} failed:\n{''.join(log)}")
        return run

    def compare(self, jobs: Mapping[str, Job], rounds: int = ROUNDS) -> dict[str, list[float]]:
        """Each job's milliseconds a step, in interleaved rounds.

        One under a peer's name is run by that peer, and any other by spikepod.
        """
        times: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(rounds):
            for name, job in jobs.items():
                run = self.run(name if name in NAMES else "spikepod", job)
                times[name].append(round(run.step_ms, 3))
        return times

    def check(self, job: Job, peers: Sequence[str]) -> float:
        """Stop unless the peers' logits and gradients are spikepod's exact ones. Gives the gap."""
        each_step = job.spec.model.readout.reduce == "none"  # then the targets fix the steps
        job = job.changed("train.batch_size=8", *([] if each_step else ["data.steps=40"]))
        backend, first_batch = open_job(job)
        setup, batch = backend.setup, first_batch()
        logits = backend.forward(batch, Training(None)).values
        backend.backward(setup.objective.loss(logits, setup.objective.goal(batch))[1])
        ours = backend.gradient() | {"logits": logits}
        worst = 0.0
        for peer in peers:
            file = job.file.with_name(f"{peer}.safetensors")
            subprocess.run([self.python, self._script, peer, job.file, file], check=True)
            theirs = load_file(file)
            for key, tensor in ours.items():
                gap = float(np.linalg.norm(theirs[key] - tensor) / np.linalg.norm(tensor))
                if not gap < _AGREEMENT:
                    raise SystemExit(f"{peer} computes something else: {key} is off by {gap:.1%}")
                worst = max(worst, gap)
        return worst


def unlimited_environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}


def peak_bytes(pid: int) -> int:
    """The high-water mark of the resident set. `ru_maxrss` would include this process's own."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"VmHWM:\s+(\d+)", status)))
