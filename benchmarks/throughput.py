"""Times many short jobs: through one worker against commands, and on two workers against one.

    python -m benchmarks.throughput [--rounds 5] [--only tiny|sweep] [--write]

Twenty tiny jobs are trained by twenty `spikepod train` commands, and submitted to `spikepod serve`.
A sweep of the demo's job runs on `serve`, with one thread, and on `serve --workers 2`. The services
are up, and the data is in each cache, before the clock starts. Each round times both sides, in
turns. `--write` puts the tables in docs/service.md. It exits 1 if a median misses its target.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.manual import put_table, spread
from spikepod_api.commands import DEMO_SPEC
from tests.harness.deployment import SPIKEPOD, Deployment, tiny_spec
from tests.harness.processes import until

TINY_JOBS, SWEEP_JOBS = 20, 12
SMALL = yaml.safe_load(DEMO_SPEC.read_text()) | {"resources": {"threads": 1}}


@contextmanager
def service(folder, workers, spec):
    """With workers that have each run such a job."""
    with Deployment(folder) as deployment:
        client = deployment.serve(workers=workers).client
        until(lambda: len(client.workers()) == workers)
        for job in [client.submit(spec) for _ in range(workers)]:
            job.wait()
        yield client


def in_turns(rounds, *sides):
    """Each side's seconds in each round. Which goes first alternates."""
    times = {side: [] for side in sides}
    for number in range(rounds):
        for side in sides[:: -1 if number % 2 else 1]:
            began = time.perf_counter()
            side()
            times[side].append(time.perf_counter() - began)
    return list(times.values())


def tiny_jobs(folder, rounds):
    environment = os.environ | {"SPIKEPOD_HOME": str(folder / "own")}
    specs = [tiny_spec(seed=seed) for seed in range(TINY_JOBS)]

    def train(spec):
        (file := folder / "spec.json").write_text(json.dumps(spec))
        command = [SPIKEPOD, "train", file, "--out", tempfile.mkdtemp(dir=folder)]
        subprocess.run(command, env=environment, check=True, capture_output=True)

    train(specs[0])
    with service(folder / "tiny", 1, specs[0]) as client:
        return in_turns(
            rounds,
            lambda: [train(spec) for spec in specs],
            lambda: [job.wait() for job in [client.submit(spec) for spec in specs]],
        )


def sweeps(folder, rounds):
    def sweep(client):
        report = client.submit_sweep(SMALL, seeds=SWEEP_JOBS).wait().record
        assert report.runs["succeeded"] == SWEEP_JOBS, report

    with service(folder / "one", 1, SMALL) as one, service(folder / "two", 2, SMALL) as two:
        return in_turns(rounds, lambda: sweep(one), lambda: sweep(two))


# The table's heading, with what is timed and the two ways; the measurement; the least gain.
CASES = {
    "tiny": ([f"{TINY_JOBS} tiny jobs", "by `spikepod train`", "on one worker"], tiny_jobs, 2),
    "sweep": ([f"{SWEEP_JOBS} runs of the demo", "one worker", "`--workers 2`"], sweeps, 1.7),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    missed = False
    for name in [options.only] if options.only else CASES:
        heading, measure, target = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            slow, fast = measure(Path(folder), options.rounds)
        gains = [before / after for before, after in zip(slow, fast, strict=True)]
        row = ["seconds", spread(slow, ".1f"), spread(fast, ".1f"), spread(gains, ".2f")]
        table = [[*heading, "times as fast"], row]
        print(*map(" | ".join, table), sep="\n", flush=True)
        if options.write:
            put_table("service.md", name, table)
        missed |= statistics.median(gains) < target
    sys.exit(missed)


if __name__ == "__main__":
    main()
