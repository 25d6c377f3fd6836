"""Measures the sequence examples' test scores, and what `data.variable_length` saves.

    python -m benchmarks.sequences DATA [--only ecg rat walk monkey lengths] [--write]

DATA holds ecg/qtdb.npz, rat-track/{spikes,position}.csv, monkey-reach.npz and
spoken-digits/train.h5.
"""

import argparse
import re
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.manual import DOCS, put_table, spread
from spikepod.results import Summary
from spikepod.spec import JobSpec, load_spec, parse_spec
from spikepod_engine.train import trainer

PAGE, EXAMPLES = "sequences.md", DOCS.parent / "examples"
TITLES = {
    "ecg": "`ecg.yaml`",
    "rat": "`rat-track.yaml`",
    "walk": "`rat-track.yaml`, on a random walk",
    "monkey": "`monkey-reach.yaml`",
}


def train(spec: JobSpec) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        return trainer.train(spec, Path(folder), trainer.Observer())


def random_walk(positions: Path, seed: int, path: Path) -> Path:
    """A table like that of the positions, of which the spikes can know nothing."""
    table = np.loadtxt(positions, delimiter=",", skiprows=1)
    table[:, 1:] = np.random.default_rng(seed).normal(size=table[:, 1:].shape).cumsum(0)
    np.savetxt(path, table, "%.4f", ",", header="time_s,x,y", comments="")
    return path


def example(name: str, data: Path, seed: int, scratch: Path) -> JobSpec:
    settings = [f"seed={seed}", "resources.backend=cpu", "resources.threads=1"]
    if name == "ecg":
        return load_spec(EXAMPLES / "ecg.yaml", [*settings, f"data.source={data}/ecg/qtdb.npz"])
    if name == "monkey":
        source = f"data.source={data}/monkey-reach.npz"
        return load_spec(EXAMPLES / "monkey-reach.yaml", [*settings, source])
    targets = data / "rat-track/position.csv"
    if name == "walk":
        targets = random_walk(targets, seed, scratch / "walk.csv")
    paths = [f"data.source={data}/rat-track/spikes.csv", f"data.targets={targets}"]
    return load_spec(EXAMPLES / "rat-track.yaml", settings + paths)


def score_row(name: str, data: Path, seeds: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [train(example(name, data, seed, Path(scratch))) for seed in range(seeds)]
    scores = [run.test_score for run in runs]
    figures = statistics.mean(scores), min(scores), max(scores)
    if runs[0].metric == "r2":
        text = "R² {:.2f} ({:.2f} to {:.2f})".format(*figures)
    else:
        text = "{:.1f} % of the steps ({:.1f} to {:.1f})".format(*(100 * x for x in figures))
    return [TITLES[name], str(runs[0].epochs), text]


def length_rows(data: Path, rounds: int, epochs: int) -> list[list[str]]:
    """Padded and unpadded runs take turns, so that the machine's moods fall on both."""
    digits = {"source": str(data / "spoken-digits/train.h5"), "steps": 230, "dt": 0.01}
    recipe = {"train": {"epochs": epochs}, "resources": {"backend": "cpu"}}
    specs = [
        parse_spec({"data": digits | {"variable_length": own}, **recipe}) for own in (False, True)
    ]
    seconds = np.array([[train(spec).seconds / epochs for spec in specs] for _ in range(rounds)])
    padded, own = seconds.T
    return [
        ["samples", f"seconds an epoch, median and range of {rounds}", "share of the padded time"],
        ["padded", spread(padded, ".2f"), ""],
        ["`variable_length`", spread(own, ".2f"), spread(own / padded, ".2f")],
    ]


def kept_rows() -> dict[str, list[str]]:
    """The manual's rows, so that one example can be measured again alone."""
    rows = re.findall(r"^\| (`[\w-]+\.yaml`.*) \|$", (DOCS / PAGE).read_text(), re.MULTILINE)
    return {row.split(" | ")[0]: row.split(" | ") for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parts = [*TITLES, "lengths"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5, help="of the timing")
    parser.add_argument("--epochs", type=int, default=5, help="in each round")
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    args = parser.parse_args()
    for name in args.only:
        if name == "lengths":
            table, rows = "own-lengths", length_rows(args.data, args.rounds, args.epochs)
        else:
            row = score_row(name, args.data, args.seeds)
            known = kept_rows() | {TITLES[name]: row}
            table, rows = "sequence-accuracy", [["example", "epochs", "test score"]]
            rows += [known[title] for title in TITLES.values() if title in known]
        print(*(" | ".join(row) for row in rows), sep="\n", flush=True)
        if args.write:
            put_table(PAGE, table, rows)


if __name__ == "__main__":
    main()
