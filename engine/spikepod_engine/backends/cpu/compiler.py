"""Compiles the kernels' own sweeps around a neuron from equations, and loads the result.

The compiler is the Clang in the `ziglang` package. The sweeps use no library, so nothing else is
needed. `kernels/cpu/population/neuron_kernel.hpp` is the other side.
"""

import ctypes
import hashlib
import os
import platform
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from spikepod.equations import Equations
from spikepod.errors import SpikepodError
from spikepod.home import home
from spikepod_engine.equations.source import header
from spikepod_engine.system.files import write_atomically

_AVX2 = ("-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mpopcnt")
_EXTENSIONS = {
    "avx2": _AVX2,
    "avx512": (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"),
}
_OPTIONS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fPIC", "-w")
_ALIGNED = ("-falign-functions=64", "-falign-loops=64")
_ALONE = ("-ffreestanding", "-nostdinc", "-fno-exceptions", "-fvisibility=hidden")
_MAIN = """\
#include "cpu/population/neuron_kernel.hpp"
extern "C" __attribute__((visibility("default"))) const spikepod::NeuronKernel kernel =
    spikepod::kernel_of<spikepod::Written, {for_maps}>();
"""
_DIGEST_BYTES = 32
_SECONDS = 120  # the largest neurons take about 3
_MOST_KEPT = 500


@cache
def load(equations: Equations, instruction_set: str, for_maps: bool) -> int:
    """The address of the neuron's `NeuronKernel`, which stays loaded."""
    sources = {
        "main.cpp": _MAIN.format(for_maps=str(for_maps).lower()),
        "built_in_neurons.hpp": header({"written": equations}),
    }
    options = (*_OPTIONS, *_ALIGNED, *_ALONE, *_EXTENSIONS.get(instruction_set, ()))
    key = hashlib.sha256(repr((sources, options, _toolchain())).encode()).hexdigest()[:32]
    library = home() / "neurons" / f"{key}.so"
    try:
        if not _is_whole(library):
            _build(sources, options, library)
            _drop_stalest(library.parent)
        with suppress(OSError):  # it may be another user's
            os.utime(library)
        return ctypes.addressof(ctypes.c_char.in_dll(ctypes.CDLL(str(library)), "kernel"))
    except subprocess.TimeoutExpired:
        raise SpikepodError(f"the compiler took more than {_SECONDS} s on a neuron") from None
    except OSError as error:
        raise SpikepodError(
            f"cannot compile a neuron into {library.parent} and load it: {error}. Set "
            "SPIKEPOD_HOME to a folder that can be written to, and where programs may run"
        ) from error


def _kernels() -> Path:
    return Path(str(files(__package__) / "kernels" / "common" / "neurons.hpp")).parents[1]


@cache
def _toolchain() -> list[str]:
    """All else that a library depends on."""
    headers = [path.read_text(encoding="utf-8") for path in sorted(_kernels().rglob("*.hpp"))]
    return [version("ziglang"), platform.machine(), *headers]


def _is_whole(library: Path) -> bool:
    """A library ends with the digest of the rest, since loading a damaged one would crash."""
    content = library.read_bytes() if library.exists() else b""
    return hashlib.sha256(content[:-_DIGEST_BYTES]).digest() == content[-_DIGEST_BYTES:]


def _build(sources: dict[str, str], options: tuple[str, ...], library: Path) -> None:
    """In a folder of its own, so that processes which race each put a whole file in place."""
    zig = Path(str(files("ziglang")))
    includes = ("-isystem", str(zig / "lib" / "include"), "-I", str(_kernels()), "-I", ".")
    library.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=library.parent) as name:
        folder = Path(name)
        for file, text in sources.items():
            (folder / file).write_text(text, encoding="utf-8")
        for command in (
            ("clang", *options, *includes, "-c", "main.cpp", "-o", "main.o"),
            ("ld.lld", "-shared", "--threads=1", "main.o", "-o", "main.so"),
        ):
            done = subprocess.run(
                [zig / "zig", *command], cwd=folder, capture_output=True, timeout=_SECONDS
            )
            if done.returncode:
                said = done.stderr.decode(errors="replace")[-2000:]
                raise SpikepodError(f"the compiler failed on a neuron ({done.returncode}): {said}")
        content = (folder / "main.so").read_bytes()
        write_atomically(folder / "whole.so", content + hashlib.sha256(content).digest())
        (folder / "whole.so").replace(library)


def _drop_stalest(folder: Path) -> None:
    """A loaded library outlives its file. The folders are those of builds that were killed."""
    with suppress(OSError):  # another process is at it too
        for entry in sorted(folder.iterdir(), key=os.path.getmtime)[:-_MOST_KEPT]:
            (shutil.rmtree if entry.is_dir() else os.remove)(entry)
