"""Compares the peak memory of `spikepod train` with what `spikepod plan` says of the same spec.

    python -m benchmarks.memory DIGITS [--other OTHER/.venv] [--write]

DIGITS is a folder with the spoken digits' train.h5. Each run starts with an empty cache, so the
peak includes converting the data. It is the resident set, mapped files included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.manual import put_table

CASES = {
    "the default network": {},
    "3 × 900, exact gradient": {
        "model": {"layers": [{"size": 900}] * 3},
        "sparsity": {"grad_threshold": None},
    },
    "3,000 `adlif`, 4,000 steps": {
        "data": {"steps": 4000, "validation": 0.01, "test": 0.96},
        "model": {"layers": [{"size": 3000, "neuron": "adlif"}]},
    },
    "a batch of 2,000 samples of 30,000 steps": {
        "data": {"steps": 30_000, "validation": 0.25},
        "model": {"layers": [{"size": 16}]},
        "train": {"batch_size": 2000},
    },
}


def measure(environment: Path, spec: dict[str, dict[str, object]]) -> tuple[float, float]:
    """The plan and the peak, in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        file, command = Path(folder) / "spec.json", environment / "bin/spikepod"
        file.write_text(json.dumps(spec))
        variables = os.environ | {"SPIKEPOD_HOME": f"{folder}/home"}
        quiet = {"env": variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        run = subprocess.Popen([command, "train", file, "--out", f"{folder}/run"], **quiet)
        _, run.returncode, usage = os.wait4(run.pid, 0)
        if run.returncode:
            raise SystemExit(f"training failed on {spec}")
        plan = subprocess.check_output([command, "plan", file, "--json"], env=variables)
    return json.loads(plan)["memory_bytes"] / 2**20, usage.ru_maxrss / 2**10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("digits", type=Path)
    parser.add_argument("--other", type=Path, help="measure this virtual environment's spikepod")
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    base = {
        "data": {"source": str(args.digits.absolute() / "train.h5")},
        "train": {"epochs": 1},
        "resources": {"backend": "cpu"},
    }
    rows = [["on the spoken digits", "plan, MiB", "peak, MiB", "peak over plan"]]
    for name, changes in CASES.items():
        spec = {key: base.get(key, {}) | changes.get(key, {}) for key in base | changes}
        plan, peak = measure(args.other or Path(sys.prefix), spec)
        rows.append([name, f"{plan:,.0f}", f"{peak:,.0f}", f"{peak / plan:.2f}"])
        print(*rows[-1], sep=" | ", flush=True)
    if args.write:
        put_table("performance.md", "memory", rows)


if __name__ == "__main__":
    main()
