"""Do learned delays beat fixed ones on spoken digits, and do they find a lag between channels?

python -m benchmarks.delays.learning [--digits MANIFEST] [--write]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from benchmarks.manual import put_table
from spikepod.results import Summary
from spikepod.spec import load_spec, parse_spec
from spikepod_engine.train import trainer

EXAMPLE = Path(__file__).parents[2] / "examples/digits-delays.yaml"
SEEDS = range(5)
LAGS = (-6, -3, 2, 5, 10)
_STEPS, _BURST, _LONGEST = 120, 4.0, 24
_PARTS = ("model.layers.*.delay", "model.readout.delay")
_KINDS = {
    "none": [f"{part}=null" for part in _PARTS],
    "drawn and fixed": [f"{part}.learn=false" for part in _PARTS],
    "learned": [],
}


def lagged_bursts(lag: int, samples: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """A burst on each of two channels. In class 1 the second is `lag` steps after the first.

    In class 0 it is 8 to 24 steps before or after that. The pair lies anywhere in the sample.
    """
    labels = np.arange(samples) % 2
    error = rng.integers(8, 25, samples) * rng.choice([-1, 1], samples) * (1 - labels)
    first = rng.uniform(42, 56, samples)
    middles = np.stack([first, first + lag + error], 1)[:, None]
    rates = np.exp(-0.5 * ((np.arange(_STEPS)[:, None] - middles) / _BURST) ** 2)
    return rng.random(rates.shape) < rates, labels


def find_lag(folder: Path, lag: int, seed: int, *, learn: bool = True) -> tuple[float, Summary]:
    """Train from equal delays. Gives how much longer the first channel's has become."""
    rng, arrays = np.random.default_rng(seed), {}
    for split, samples in (("train", 800), ("test", 400)):
        arrays[f"x_{split}"], arrays[f"y_{split}"] = lagged_bursts(lag, samples, rng)
    np.savez(folder / "bursts.npz", **arrays)
    save_file(
        {"layers.0.delay": np.full(2, _LONGEST / 2, np.float32)}, folder / "equal.safetensors"
    )
    layer = {"size": 32, "beta": 0.5, "dropout": 0, "delay": {"max": _LONGEST, "learn": learn}}
    spec = {
        "seed": seed,
        "data": {"source": f"{folder}/bursts.npz", "steps": _STEPS, "validation": 0},
        "model": {"layers": [layer]},
        "sparsity": {"grad_threshold": None},
        "train": {"epochs": 20, "lr": 0.01, "init": f"{folder}/equal.safetensors"},
        "resources": {"backend": "cpu", "threads": 1},
    }
    summary = trainer.train(parse_spec(spec), folder / "run", trainer.Observer())
    first, second = load_file(folder / "run/model.safetensors")["layers.0.delay"]
    return float(first - second), summary


def spread(values: list[float], digits: int = 1) -> str:
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def lag_rows() -> list[list[str]]:
    rows = [["true lag, steps", "found", "test accuracy, %", "with the delays left equal, %"]]
    for lag in LAGS:
        found, learned, fixed = [], [], []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
                difference, summary = find_lag(Path(one), lag, seed)
                found.append(difference)
                learned.append(100 * summary.test_accuracy)
                fixed.append(100 * find_lag(Path(other), lag, seed, learn=False)[1].test_accuracy)
        rows.append([str(lag), *map(spread, (found, learned, fixed))])
    return rows


def digit_rows(manifest: Path) -> list[list[str]]:
    rows = [["delays", "validation accuracy, %", "test accuracy, %"]]
    for kind, changes in _KINDS.items():
        runs = []
        for seed in SEEDS:
            common = [f"data.source={manifest}", f"seed={seed}", "resources.threads=1"]
            with tempfile.TemporaryDirectory() as out:
                spec = load_spec(EXAMPLE, common + changes)
                runs.append(trainer.train(spec, Path(out), trainer.Observer()))
        scores = [100 * run.val_accuracy for run in runs], [100 * run.test_accuracy for run in runs]
        rows.append([kind, *map(spread, scores)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--digits", type=Path, help="from examples/digits_manifest.py")
    parser.add_argument("--write", action="store_true", help="put the tables in docs/delays.md")
    options = parser.parse_args()
    tables = {"delay-lag": lag_rows()}
    if options.digits:
        tables["delay-digits"] = digit_rows(options.digits.absolute())
    for name, rows in tables.items():
        print(*(" | ".join(row) for row in rows), sep="\n")
        if options.write:
            put_table("delays.md", name, rows)


if __name__ == "__main__":
    main()
