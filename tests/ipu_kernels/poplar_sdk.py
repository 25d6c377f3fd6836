"""Sets up the stand-in for the Poplar SDK in `sdk/`, as the real one's `enable` script would."""

import os
import sys
from pathlib import Path

import pytest

from spikepod_engine.backends.ipu.staged import native_folder

ROOT = Path(__file__).resolve().parents[2]
SDK = Path(__file__).with_name("sdk")


def environment(folder):
    """The variables that enable it. The kernels are built in `folder` on first use."""
    python = Path(
        os.environ.get("SPIKEPOD_TEST_IPU_PYTHON", ROOT / ".ci/tools/poptorch/bin/python")
    )
    if not python.exists():
        pytest.skip("needs Python 3.8 with torch 2.0: see .ci/setup/ipu.sh")
    for name in ("libpoplar.so", "libpopart.so"):
        if not (folder / name).exists():
            (folder / name).symlink_to(native_folder() / "libipu_sim.so")
    return {
        "SPIKEPOD_IPU_PYTHON": str(python),
        # Not ASCII, as an op's attributes must be.
        "SPIKEPOD_IPU_CACHE": str(folder / "Übersetzt"),
        "POPLAR_DOUBLE_PYTHON": sys.executable,
        "PATH": f"{SDK / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(SDK),
        "CPATH": str(ROOT / "ipu_kernels" / "sim" / "include"),
        "LIBRARY_PATH": str(folder),
        "LD_LIBRARY_PATH": str(native_folder()),
        "OMP_NUM_THREADS": "1",
    }
