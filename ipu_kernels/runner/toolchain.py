"""Compiles the codelets and the op with the Poplar SDK. `toolchain.py CACHE` prints their folder.

The folder is named after a hash of the sources and of the SDK's version, so nothing stale is used.
"""

from __future__ import annotations

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NEURONS = ROOT.parent / "kernels" / "common"
CODELETS, LIBRARY = "codelets.gp", "libspikepod_op.so"


class BuildError(Exception):
    """A compiler is missing, or it failed."""


def _call(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise BuildError(
            f"{words[0]} is not on the PATH: the kernels need g++, and the Poplar SDK enabled"
        ) from None
    except subprocess.CalledProcessError as error:
        raise BuildError(f"{words[0]} failed on the IPU kernels:\n{error.stderr[-4000:]}") from None


def source_hash() -> str:
    """Changes whenever the compiled kernels could."""
    digest = hashlib.sha256(_call("popc", "--version").encode())
    folders = [ROOT / "codelets", ROOT / "graph", ROOT / "op", NEURONS]
    for path in [Path(__file__), *(p for folder in folders for p in sorted(folder.glob("*.?pp")))]:
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]


def build(cache: Path) -> Path:
    """The folder that holds both files. Several workers may share one cache."""
    folder = cache / source_hash()
    if (folder / LIBRARY).exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        _call(
            "popc", "-O3", "-I", NEURONS, ROOT / "codelets/codelets.cpp", "-o", scratch / CODELETS
        )
        _call(
            *(os.environ.get("CXX", "g++"), "-std=c++17", "-O1", "-fPIC", "-shared"),
            *("-DONNX_NAMESPACE=onnx", "-I", NEURONS, ROOT / "op/op.cpp"),
            *sorted((ROOT / "graph").glob("*.cpp")),
            *("-o", scratch / LIBRARY, "-Wl,--no-undefined", "-lpoplar", "-lpopart"),
        )
        for file in (CODELETS, LIBRARY):  # the library last, as it marks the build as whole
            (scratch / file).replace(folder / file)
    return folder


if __name__ == "__main__":
    try:
        print(build(Path(sys.argv[1]).absolute()))
    except BuildError as failure:
        sys.exit(f"error: {failure}")
