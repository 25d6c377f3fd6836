"""Accuracy of examples/new-voices.yaml with each speaker held out in turn.

python -m benchmarks.voices ZIP [--seeds N] [--set KEY=VALUE] [--write]

ZIP is the Free Spoken Digit Dataset. Runs take one thread, so that they give the same on any count
of cores.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.manual import put_table
from benchmarks.sequences import train
from spikepod.spec import load_spec

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/new-voices.yaml"
SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")


def accuracy(speaker: str, seed: int, settings: list[str]) -> float:
    fold = [f"data.test={{speaker: {speaker}}}", f"seed={seed}"]
    spec = load_spec(EXAMPLE, ["resources.backend=cpu", "resources.threads=1", *settings, *fold])
    return 100 * train(spec).test_accuracy


def row(title: str, scores: np.ndarray) -> list[str]:
    return [title, *(f"{score:.1f}" for score in scores), f"**{scores.mean():.1f}**"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("zip", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds should be 1 or more")
    if args.write and args.set:
        parser.error("the manual's table is of the example as it is; leave out --set or --write")
    settings = [f"data.source={args.zip.resolve()}", *args.set]
    rows, scores = [["seed", *SPEAKERS, "mean"]], []
    print(" | ".join(rows[0]))
    for seed in range(args.seeds):
        scores.append([accuracy(speaker, seed, settings) for speaker in SPEAKERS])
        rows.append(row(str(seed), np.array(scores[-1])))
        print(" | ".join(rows[-1]), flush=True)
    if args.seeds > 1:
        rows.append(row("mean", np.mean(scores, axis=0)))
        print(" | ".join(rows[-1]))
    if args.write:
        put_table("voices.md", "voices", rows)


if __name__ == "__main__":
    main()
