"""Times every workload of docs/performance.md here and in another installation of spikepod.

    python -m benchmarks.speed.against OTHER/.venv [--digits FOLDER] [--only NAME ...]

The two `spikepod train` commands take turns, an epoch each, and the other is stopped meanwhile. So
both meet the same noise, and a difference of a few per cent shows.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed import workloads
from benchmarks.speed.jobs import Job


class Trainer:
    """A command that runs only within `epoch`."""

    def __init__(self, environment: Path, job: Job, home: Path) -> None:
        folder = Path(tempfile.mkdtemp(dir=job.file.parent))
        # An older release would refuse the keys that have been added since.
        (folder / "spec.json").write_text(job.spec.model_dump_json(exclude_defaults=True))
        self.process = subprocess.Popen(
            [environment / "bin/spikepod", "train", folder / "spec.json", "--out", folder / "run"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"SPIKEPOD_HOME": str(home)},
        )

    def epoch(self) -> float:
        """The seconds to its next epoch's line."""
        started, log = time.perf_counter(), []
        self.process.send_signal(signal.SIGCONT)
        for line in self.process.stderr or ():
            if line.startswith("epoch "):
                self.process.send_signal(signal.SIGSTOP)
                return time.perf_counter() - started
            log.append(line)
        raise SystemExit(f"{self.process.args} failed:\n{''.join(log)}")


def ratios(environments: list[Path], job: Job, seconds: float) -> list[float]:
    """The first's time over the second's, for each pair of epochs after the first."""
    trainers = [Trainer(x, job, job.file.with_name(f"home{i}")) for i, x in enumerate(environments)]
    try:
        for trainer in trainers:
            trainer.epoch()
        found, until = [], time.perf_counter() + seconds
        while len(found) < 3 or time.perf_counter() < until:
            found.append(trainers[0].epoch() / trainers[1].epoch())
        return found
    finally:
        for trainer in trainers:
            trainer.process.kill()
            trainer.process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="a virtual environment")
    parser.add_argument("--digits", type=Path, help="a folder with train.h5 and test.h5")
    parser.add_argument("--only", nargs="*", help="names, as they are printed")
    parser.add_argument("--rounds", type=int, default=3, help="pairs of processes")
    parser.add_argument("--seconds", type=float, default=2, help="of epochs, for each pair")
    args = parser.parse_args()
    environments = [Path(sys.prefix), args.other.absolute()]
    print("this installation's time over the other's: median (lowest and highest round)")
    with tempfile.TemporaryDirectory() as folder:
        for name, job in workloads.every(Path(folder), args.digits and args.digits.absolute()):
            if args.only and name not in args.only:
                continue
            rounds = [ratios(environments, job, args.seconds) for _ in range(args.rounds)]
            medians = sorted(map(statistics.median, rounds))
            middle = statistics.median(ratio for found in rounds for ratio in found)
            print(f"{name:32} {middle:.3f} ({medians[0]:.3f}–{medians[-1]:.3f})", flush=True)


if __name__ == "__main__":
    main()
