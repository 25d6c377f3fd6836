"""Does sparse BPTT learn as well as exact BPTT? Writes the table and plot of docs/model.md.

python -m benchmarks.sparse_accuracy TRAIN_SET TEST_SET
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.manual import COLOURS, put_table, save_plot
from spikepod.results import EpochMetrics, Summary
from spikepod.spec import parse_spec
from spikepod_engine.system import machine
from spikepod_engine.train import trainer

# Seeds differ by about half a point, so the close comparisons get more of them.
SEEDS, SEEDS_WITH_A_CAP = 10, 5
CONVERGED = 0.97
CAPS = (0.2, 0.1, 0.05, 0.02, 0.01)
VARIANTS: dict[str, dict[str, Any]] = {
    "exact BPTT": {"sparsity": {"grad_threshold": None}},
    "grad_threshold 0.9": {},
    "exact, float16": {"sparsity": {"grad_threshold": None}, "train": {"precision": "float16"}},
    "0.9, float16": {"train": {"precision": "float16"}},
    "0.9, mixed16": {"train": {"precision": "mixed16"}},
    **{f"0.9, max_activity {cap}": {"sparsity": {"max_activity": cap}} for cap in CAPS},
}
CURVES = ("exact BPTT", "grad_threshold 0.9", "0.9, float16", "0.9, max_activity 0.02")


class History(trainer.Observer):
    def __init__(self) -> None:
        self.epochs: list[EpochMetrics] = []

    def epoch(self, metrics: EpochMetrics) -> None:
        self.epochs.append(metrics)


@dataclass(frozen=True)
class Result:
    """Percentages, with a row for each seed."""

    test: np.ndarray
    validation: np.ndarray  # (seeds, epochs)
    firing: np.ndarray  # (seeds, layers)


def train(document: dict[str, Any]) -> tuple[Summary, History]:
    history = History()
    with tempfile.TemporaryDirectory() as out:
        return trainer.train(parse_spec(document), Path(out), history), history


def measure(data: dict[str, str], changes: dict[str, Any]) -> Result:
    seeds = SEEDS_WITH_A_CAP if "max_activity" in changes.get("sparsity", {}) else SEEDS
    common = {"data": data, "resources": {"backend": "cpu", "threads": 1}} | changes
    with ThreadPoolExecutor(machine.cores()) as pool:
        runs = list(pool.map(train, [common | {"seed": seed} for seed in range(seeds)]))
    return Result(
        test=100 * np.array([summary.test_accuracy for summary, _ in runs]),
        validation=100 * np.array([[m.val_accuracy for m in h.epochs] for _, h in runs]),
        firing=100 * np.array([summary.firing_rate for summary, _ in runs]),
    )


def row(name: str, result: Result) -> list[str]:
    there = result.validation >= 100 * CONVERGED
    epochs = (there.argmax(1) + 1)[there.any(1)]
    converged = f"{epochs.mean():.1f}" if len(epochs) else "never"
    if 0 < len(epochs) < len(there):
        converged += f" ({len(epochs)} of {len(there)} seeds)"
    firing = ", ".join(f"{rate:.1f}" for rate in result.firing.mean(0))
    accuracy = f"{result.test.mean():.2f} ± {result.test.std(ddof=1):.2f}"
    return [name, str(len(there)), accuracy, converged, firing]


def plot(results: dict[str, Result]) -> None:
    figure = Figure((8.5, 3.4), layout="constrained")
    curves, finals = figure.subplots(1, 2)
    for name, colour in zip(CURVES, COLOURS, strict=True):
        mean = results[name].validation.mean(0)
        curves.plot(range(1, len(mean) + 1), mean, color=colour, label=name)
    curves.set(
        xlabel="epoch", ylabel="validation accuracy, %", ylim=(70, 100), xticks=[1, 5, 10, 15, 20]
    )
    curves.legend(frameon=False, loc="lower right")
    means, spreads = zip(
        *((r.test.mean(), r.test.std(ddof=1)) for r in results.values()), strict=True
    )
    finals.errorbar(means, list(results), xerr=spreads, fmt="o", color=COLOURS[0], capsize=3)
    finals.set_xlabel("test accuracy, % (mean ± sd)")
    finals.invert_yaxis()
    save_plot(figure, "sparse-accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("test", type=Path)
    data = {key: str(path.absolute()) for key, path in vars(parser.parse_args()).items()}
    results = {}
    for name, changes in VARIANTS.items():
        results[name] = measure(data, changes)
        print(*row(name, results[name]), sep="  ", flush=True)
    heading = [
        "gradient",
        "seeds",
        "test accuracy, %",
        "epochs to 97 % on validation",
        "firing rates, %",
    ]
    put_table("model.md", "sparse_accuracy", [heading, *(row(*item) for item in results.items())])
    plot(results)


if __name__ == "__main__":
    main()
