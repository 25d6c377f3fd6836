"""How accurate are the spoken digits with few synapses?

python -m benchmarks.connectivity.accuracy DIGITS [--write]

DIGITS is a folder with their train.h5 and test.h5.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.delays.learning import spread
from benchmarks.manual import put_table
from spikepod.spec import parse_spec
from spikepod_engine.train import trainer

SEEDS = range(3)
DENSITIES = (1, 0.2, 0.05)
KINDS = {"pruned": ("matrix", None), "pruned, 4 bits": ("matrix", 4), "a list": ("list", None)}


def accuracy(digits: Path, seed: int, density: float, storage: str, bits: int | None) -> float:
    """On the test set, in percent."""
    spec = {
        "seed": seed,
        "data": {"source": f"{digits}/train.h5", "test": f"{digits}/test.h5"},
        "model": {"layers": [{"size": 128, "density": density, "storage": storage}] * 2},
        "train": {"epochs": 30, "weight_bits": bits},
        "resources": {"backend": "cpu", "threads": 1},
    }
    with tempfile.TemporaryDirectory() as out:
        return 100 * trainer.train(parse_spec(spec), Path(out), trainer.Observer()).test_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("digits", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table in docs/sparse.md")
    options = parser.parse_args()
    digits, rows = options.digits.absolute(), [["density", *KINDS]]
    for density in DENSITIES:
        row = [str(density)]
        for storage, bits in KINDS.values():
            runs = (accuracy(digits, seed, density, storage, bits) for seed in SEEDS)
            row.append("" if (density, storage) == (1, "list") else spread(list(runs)))
        rows.append(row)
        print(*row, sep=" | ", flush=True)
    if options.write:
        put_table("sparse.md", "density", rows)


if __name__ == "__main__":
    main()
