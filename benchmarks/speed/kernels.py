"""Builds kernels.cpp for this processor, and runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.manual import DOCS

_KERNELS = DOCS.parent / "kernels"
_BLOCK_ROWS, _ACTIVITY = 1600, 0.05


def measure(folder: Path) -> dict[str, list[float]]:
    """The nanoseconds that each kernel takes for a row, in each round."""
    header, program = folder / "built_in_neurons.hpp", folder / "kernels"
    subprocess.run([sys.executable, _KERNELS / "write_neurons.py", header], check=True)
    flags = [
        "-std=c++17",
        "-O3",
        "-march=native",
        "-ffp-contract=fast",
        "-fno-tree-slp-vectorize",
        "-falign-functions=64",
        "-falign-loops=64",
        f"-I{folder}",
    ]
    source = Path(__file__).with_suffix(".cpp")
    subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
    return json.loads(subprocess.check_output([program, str(_BLOCK_ROWS), str(_ACTIVITY)]))
