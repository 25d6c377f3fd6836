"""Times an epoch of examples/ecg.yaml against JAX and snnTorch on the same network.

    python -m benchmarks.speed.sequence QTDB.npz [--rounds 5] [--write]

All start from weights that spikepod has trained for a while, so that activity is that of training.
The peers have it easier: they validate on nothing, and JAX has no dropout, clip or rate penalty.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.manual import DOCS, put_table, spread
from benchmarks.speed.jobs import Job, save_spec
from benchmarks.speed.runners import NAMES, Runner
from spikepod.spec import load_spec

_TRAINERS = ("spikepod", "jax", "snntorch")
_WARM_EPOCHS = 20
# Over a whole recording, a spike that rounding flips sends a recurrent layer down another path.
_CHECKED_STEPS = 200


def warmed_job(recordings: Path, folder: Path) -> Job:
    """Its "batches" are 1, so that a run's `step_ms` is an epoch's."""
    arrays, data = np.load(recordings), folder / "train.npz"
    np.savez(data, x_train=arrays["x_train"], y_train=arrays["y_train"])
    settings = [f"data.source={data}", "data.validation=0", "resources.backend=cpu"]
    job = Job(save_spec(load_spec(DOCS.parent / "examples/ecg.yaml", settings), folder), 1)
    command = [Path(sys.executable).with_name("spikepod"), "train", job.file]
    command += ["--out", folder / "warm", "--set", f"train.epochs={_WARM_EPOCHS}"]
    subprocess.run(command, check=True, capture_output=True)
    return job.changed(f"train.init={folder / 'warm/model.safetensors'}", "train.lr=1e-9")


def checked_job(job: Job) -> Job:
    """The start of each recording, without what JAX lacks."""
    arrays, data = np.load(job.spec.data.source), job.file.with_name("start.npz")
    np.savez(data, **{name: array[:, :_CHECKED_STEPS] for name, array in arrays.items()})
    settings = [f"data.source={data}", f"data.steps={_CHECKED_STEPS}"]
    return job.changed(*settings, "model.layers.*.dropout=0", "train.rate_penalty=0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--peers", type=Path, default=".venv-peers", help="made if missing")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    runner, seconds = Runner(args.peers.absolute()), {name: [] for name in _TRAINERS}
    with tempfile.TemporaryDirectory() as folder:
        job = warmed_job(args.recordings, Path(folder))
        gap = runner.check(checked_job(job), _TRAINERS[1:])
        print(f"gradients agree within {gap:.2%}", flush=True)
        for number in range(args.rounds):
            for name in _TRAINERS[: 2 if number else 3]:  # snnTorch is far the slowest
                seconds[name].append(runner.run(name, job).step_ms / 1000)
                print(name, f"{seconds[name][-1]:.3f} s", flush=True)
    rows = [["trainer", "seconds an epoch", "times spikepod's"]]
    for name, own in seconds.items():
        ratios = [theirs / ours for theirs, ours in zip(own, seconds["spikepod"], strict=False)]
        ratio = "" if name == "spikepod" else spread(ratios, ".1f")
        rows.append([NAMES.get(name, name), spread(own, ".3g"), ratio])
    print(*(" | ".join(row) for row in rows), sep="\n")
    if args.write:
        put_table("sequences.md", "ecg-speed", rows)


if __name__ == "__main__":
    main()
