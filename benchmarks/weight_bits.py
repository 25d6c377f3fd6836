"""Accuracy against the weights' bits, trained through the rounding or rounded afterwards.

python -m benchmarks.weight_bits TRAIN_SET TEST_SET [--write]
"""

import argparse
from pathlib import Path

import numpy as np

import spikepod
from benchmarks.manual import put_table
from spikepod.display import size_text

BITS, SEEDS = (8, 4, 3, 2), 3


def train(data: dict[str, str], seed: int, bits: int | None) -> "spikepod.Model":
    return spikepod.train(
        {
            "seed": seed,
            "data": data,
            "model": {"layers": [{"size": 128}, {"size": 128}]},
            "train": {"weight_bits": bits},
            "resources": {"backend": "cpu", "threads": 1},
        }
    )


def spread(accuracies: list[float]) -> str:
    scores = 100 * np.array(accuracies)
    return f"{scores.mean():.1f} ({scores.min():.1f}–{scores.max():.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    data = {"source": str(args.train.resolve()), "test": str(args.test.resolve())}
    plain = [train(data, seed, None) for seed in range(SEEDS)]
    rows = [["bits", "trained with them", "rounded afterwards", "footprint"]]
    for bits in (None, *BITS):
        models = [train(data, seed, bits) for seed in range(SEEDS)] if bits else plain
        results = [model.evaluate() for model in models]
        later = [model.evaluate(weight_bits=bits).accuracy for model in plain]
        size = size_text(np.mean([result.efficiency.packed_bytes for result in results]))
        trained = spread([result.accuracy for result in results])
        rows.append([str(bits or "float32"), trained, spread(later) if bits else "", size])
        print(" | ".join(rows[-1]), flush=True)
    if args.write:
        put_table("chips.md", "weight_bits", rows)


if __name__ == "__main__":
    main()
