"""The time and memory of training recurrent layers with 100 inputs a neuron.

python -m benchmarks.connectivity.scaling DIGITS [--write]

DIGITS is a folder with the spoken digits' train.h5. The sizes take turns, on three batches of
them. Each run is a process of its own, on one thread. The time is the processor's, for the second
epoch; the peak is the resident set, from the start to the saved model.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from benchmarks.manual import put_table, spread
from spikepod.results import EpochMetrics
from spikepod.spec import parse_spec
from spikepod_engine.backends import Plan
from spikepod_engine.train import trainer

SIZES, FAN_IN, SAMPLES, REPEATS = (5_000, 50_000), 100, 144, 11


class Run(NamedTuple):
    sample_ms: float
    firing_rate: float
    peak_mib: float
    plan_mib: float


def write_part(source: Path, target: Path) -> None:
    """Evenly spaced samples."""
    with h5py.File(source) as whole, h5py.File(target, "w") as part:
        chosen = np.linspace(0, len(whole["labels"]) - 1, SAMPLES, dtype=int)
        for name in ("labels", "spikes/times", "spikes/units"):
            part.create_dataset(name, data=whole[name][chosen], dtype=whole[name].dtype)


class Clock(trainer.Observer):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def planned(self, plan: Plan) -> None:
        self.plan = plan

    def epoch(self, metrics: EpochMetrics) -> None:
        self.ends.append(time.process_time())


def train(digits: Path, size: int) -> Run:
    spec = {
        "data": {"source": str(digits), "validation": 0},
        "model": {"layers": [{"size": size, "recurrent": "full", "fan_in": FAN_IN}]},
        "train": {"epochs": 2},
        "resources": {"backend": "cpu", "threads": 1},
    }
    with tempfile.TemporaryDirectory() as out:
        summary = trainer.train(parse_spec(spec), Path(out), clock := Clock())
    return Run(
        sample_ms=1000 * (clock.ends[1] - clock.ends[0]) / SAMPLES,
        firing_rate=summary.firing_rate[0],
        peak_mib=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
        plan_mib=clock.plan.memory_bytes / 2**20,
    )


def measure(digits: Path, size: int) -> Run:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(train, digits, size).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("digits", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table in docs/sparse.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_part(options.digits / "train.h5", part := Path(folder, "digits.h5"))
        turns = [[measure(part, size) for size in SIZES] for _ in range(REPEATS)]
    heading = "neurons", "synapses", "firing", "ms a sample", "times", "peak, MiB", "plan, MiB"
    rows = [list(heading)]
    for size, runs in zip(SIZES, zip(*turns, strict=True), strict=True):
        times = [run.sample_ms for run in runs]
        ratios = [ms / turn[0].sample_ms for ms, turn in zip(times, turns, strict=True)]
        rows.append(
            [
                f"{size:,}",
                f"{size * FAN_IN:,}",
                f"{100 * runs[0].firing_rate:.1f} %",
                spread(times, ".2f"),
                spread(ratios, ".1f") if size > SIZES[0] else "",
                f"{max(run.peak_mib for run in runs):,.0f}",
                f"{runs[0].plan_mib:,.0f}",
            ]
        )
    print(*(" | ".join(row) for row in rows), sep="\n")
    if options.write:
        put_table("sparse.md", "scaling", rows)


if __name__ == "__main__":
    main()
