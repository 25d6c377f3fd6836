"""Measure, keep the figures in docs/figures/conv.json, and redraw the tables of docs/conv.md."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.conv import contests, report, workloads
from benchmarks.manual import FIGURES
from benchmarks.speed.runners import Runner

RESULTS = FIGURES / "conv.json"
PARTS = [*report.WORKLOADS, "race"]


def measure(part: str, args: argparse.Namespace, folder: Path) -> Any:
    runner = Runner(args.peers.absolute(), contests.PEERS / "train.py")
    if part == "race":
        return [
            contests.race(
                workloads.nmnist_job(folder, args.nmnist, seed),
                runner,
                args.race_against if seed < args.peer_seeds else [],
                args.patience,
            )
            for seed in range(3)
        ]
    if part == "nmnist":
        workload = workloads.trained_nmnist(folder, args.nmnist, runner)
    else:
        workload = workloads.camera(folder, *{"camera": (0.01, 8), "busy": (0.5, 4)}[part])
    return contests.time_steps(workload, runner.python, args.against, args.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.conv", description=__doc__)
    add, peers = parser.add_argument, {"nargs": "+", "choices": report.PEERS}
    add("--only", nargs="*", choices=PARTS, default=PARTS)
    add("--nmnist", type=Path, help="a zip of Train/<digit>/<n>.bin and Test/<digit>/<n>.bin")
    add("--peers", type=Path, default=".venv-peers", help="their environment; made if missing")
    add("--rounds", type=int, default=5)
    add("--against", **peers, default=list(report.PEERS), help="the peers whose steps are timed")
    add("--race-against", **peers, default=["torch", "compiled"])
    add("--peer-seeds", type=int, default=3, help="of the race's three, how many the peers run")
    add("--patience", type=float, default="inf", help="stop a peer at this many times our time")
    args = parser.parse_args()
    if not args.nmnist and {"nmnist", "race"} & set(args.only):
        parser.error("the parts nmnist and race need --nmnist")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPIKEPOD_HOME"] = folder
        for part in args.only:
            results[part] = measure(part, args, Path(folder))
            print(part, json.dumps(results[part]), flush=True)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    report.write(results)


main()
