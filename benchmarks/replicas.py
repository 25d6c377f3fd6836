"""Times two replicas on a core each against one, and works out what more machines would give.

    python -m benchmarks.replicas --nmnist ZIP [--rounds 5] [--write]

Whole runs of `spikepod train` take turns, and are timed from outside. `--write` puts the tables in
docs/replicas.md.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.conv.workloads import nmnist_job
from benchmarks.manual import put_table, spread
from benchmarks.speed import workloads
from benchmarks.speed.jobs import Job, random_job
from spikepod.spec import load_spec
from spikepod_engine.backends import Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.model.starting_weights import draw_weights
from spikepod_engine.replicas import cost, orders
from spikepod_engine.train import trainer

LEAST_EPOCHS, LEAST_STEPS = 4, 9
MACHINE_CORES = 8


def epoch_seconds(job: Job, cores: list[int]) -> float:
    """The median, without the first, for a replica of one thread on each of those cores."""
    settings = ["resources.threads=1", f"resources.replicas={len(cores)}"]
    command = [Path(sys.executable).with_name("spikepod"), "train", job.file, "--out"]
    command += [tempfile.mkdtemp(dir=job.file.parent), *(f"--set={each}" for each in settings)]
    command[:0] = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        said = [(time.perf_counter(), line) for line in process.stderr]
    if process.returncode:
        raise SystemExit("".join(line for _, line in said))
    ends = [moment for moment, line in said if line.startswith("epoch ")]
    return statistics.median(later - earlier for earlier, later in pairwise(ends))


def one_round(job: Job, cores: list[int]) -> tuple[float, float, float]:
    """One replica, two, and the slower of two separate runs at once, which exchange nothing."""
    one, two = epoch_seconds(job, cores[:1]), epoch_seconds(job, cores)
    with ThreadPoolExecutor(2) as pool:
        return one, two, max(pool.map(lambda core: epoch_seconds(job, [core]), cores))


@dataclass
class Parts:
    """Of one step on one core, in seconds and bytes."""

    samples: int
    batches: int
    gradient_bytes: int
    batch_bytes: int
    cutting: float  # the batch out of the data
    packing: float  # the shares, which only a leader does
    update: float

    @classmethod
    def measure(cls, job: Job) -> "Parts":
        spec = load_spec(job.file, ["resources.threads=1"])
        sets = trainer.sets_for(spec, lambda *_: None)
        backend = CpuBackend(setup := trainer.setup_for(spec, sets))
        backend.load(draw_weights(setup.graph, 0, {}), {})
        size, sizes = spec.train.batch_size, []
        indices = np.random.default_rng(0).permutation(len(sets.train))[:size]
        batch = sets.train.batch(indices)
        order = orders.Step(training=Training(None), lr=0, elapsed=0)

        def update() -> None:
            backend.change_gradient(lambda flat: sizes.append(flat.nbytes))
            backend.update(0)

        def pack() -> bytes:
            return orders.pack(orders.with_share(order, batch))

        calls = (lambda: sets.train.batch(indices), pack, update)
        times = [statistics.median(timeit.repeat(call, number=1, repeat=15)) for call in calls]
        batches = -(-len(sets.train) // size)
        return cls(size, batches, sizes[0], len(pack()), *times)

    def speed_up(self, step: float, machines: int, larger: int) -> float:
        """Of that many machines over one, for a batch that is so many times larger."""
        compute = larger * (step - self.cutting - self.update) / MACHINE_CORES
        unshared = larger * self.cutting + self.update / MACHINE_CORES
        traffic = cost.traffic_seconds(machines, self.gradient_bytes, larger * self.batch_bytes)
        together = compute / machines + unshared + larger * self.packing + traffic
        return (compute + unshared) / together


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nmnist", type=Path, required=True, help="the N-MNIST sample, as a zip")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        raise SystemExit("this needs two cores")
    crowds = [(machines, larger) for machines in (8, 64) for larger in (1, machines)]
    tables = {
        "replicas": [["ms a step", "one replica", "two", "times as fast", "the most to be had"]],
        "sizes": [["", "batch", "gradient, MB", "batch, MB", "the leader's own work, ms"]],
        "machines": [
            ["times as fast as one machine"]
            + [f"{n} machines, {f'batch × {x}' if x > 1 else 'same batch'}" for n, x in crowds]
        ],
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["SPIKEPOD_HOME"] = str(folder / "home")
        jobs = {
            "recurrent `adlif`": workloads.recurrent(folder),
            "convolutions": nmnist_job(folder, options.nmnist, seed=0),
            "headline": random_job(folder, 0.05),
        }
        for label, job in jobs.items():
            parts = Parts.measure(job)
            brief = job.changed(f"train.epochs={max(LEAST_EPOCHS, LEAST_STEPS // parts.batches)}")
            rounds = [one_round(brief, cores) for _ in range(options.rounds)]
            one, two, apart = 1000 * np.array(rounds).T / parts.batches
            ratios = [spread(ratio, ".2f") for ratio in (one / two, 2 * one / apart)]
            tables["replicas"].append([label, spread(one, ".1f"), spread(two, ".1f"), *ratios])
            print(*tables["replicas"][-1], sep=" | ", file=sys.stderr)
            figures = [parts.gradient_bytes / 1e6, parts.batch_bytes / 1e6]
            figures.append(1000 * (parts.cutting + parts.packing))
            tables["sizes"].append([label, str(parts.samples), *(f"{x:.2f}" for x in figures)])
            step = statistics.median(one) / 1000
            gains = [
                f"{parts.speed_up(step, n, x):.1f}" if n <= x * parts.samples else "too few samples"
                for n, x in crowds
            ]
            tables["machines"].append([label, *gains])
    for table, rows in tables.items():
        print(*(" | ".join(row) for row in rows), "", sep="\n")
        if options.write:
            put_table("replicas.md", table, rows)


if __name__ == "__main__":
    main()
