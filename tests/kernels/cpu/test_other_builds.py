"""The CPU kernels under the sanitizers, and built for an Arm processor."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[3]
PROGRAM = Path(__file__).with_name("train_small.cpp")

_CONFORMANCE = """
import sys, _sanitized
from tests.engine.backends.test_cpu_conformance import faults
sys.modules["spikepod_engine.backends.cpu._sanitized"] = _sanitized
assert faults("sanitized", 24, range(100)) == faults("sanitized", 200, range(1000, 1030)) == {}
"""


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.fixture
def built_in_neurons(tmp_path):
    """The flag by which a compiler finds their header."""
    output(sys.executable, ROOT / "kernels/write_neurons.py", tmp_path / "built_in_neurons.hpp")
    return f"-I{tmp_path}"


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_conformance_is_clean_under_address_and_undefined_behaviour_sanitizers(
    tmp_path, built_in_neurons
):
    compiler, nanobind = need("g++"), Path(pytest.importorskip("nanobind").__file__).parent
    includes = [
        nanobind / "include",
        nanobind / "ext/robin_map/include",
        sysconfig.get_path("include"),
    ]
    build = [compiler, "-std=c++17", "-fPIC", "-fvisibility=hidden", *(f"-I{x}" for x in includes)]
    output(*build, "-c", nanobind / "src/nb_combined.cpp", "-o", tmp_path / "nanobind.o")
    output(
        *build,
        *["-shared", "-O0", "-march=native", built_in_neurons, "-DSPIKEPOD_MODULE=_sanitized"],
        *["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
        *[
            ROOT / "kernels/cpu/module.cpp",
            tmp_path / "nanobind.o",
            "-o",
            tmp_path / "_sanitized.so",
        ],
    )
    runtimes = [
        output(compiler, f"-print-file-name={x}").strip() for x in ("libasan.so", "libstdc++.so")
    ]
    settings = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(tmp_path),
    }
    output(sys.executable, "-c", _CONFORMANCE, env=os.environ | settings, cwd=ROOT)


def test_the_threads_are_clean_under_thread_sanitizer(tmp_path, built_in_neurons):
    """Of 64, each gets samples and blocks. With 3, each keeps its slabs and defers their update."""
    flags = [
        "-std=c++17",
        "-O1",
        "-march=native",
        "-pthread",
        "-fsanitize=thread",
        built_in_neurons,
    ]
    output(need("g++"), *flags, PROGRAM, "-o", program := tmp_path / "sanitized")
    fixed_addresses = [need("setarch"), platform.machine(), "-R"]  # which the sanitizer needs
    for threads, samples in [("64", "256"), ("3", "30")]:
        first, second = (output(*fixed_addresses, program, threads, samples) for _ in range(2))
        assert len(set(first.split())) > 100
        assert first == second


def test_neon_under_emulation_trains_as_the_baseline_does(tmp_path, built_in_neurons):
    flags = ["-std=c++17", "-O2", "-pthread", built_in_neurons, PROGRAM, "-o"]
    output(need("aarch64-linux-gnu-g++"), "-static", *flags, tmp_path / "neon")
    output(need("g++"), *flags, tmp_path / "baseline", "-O0")
    neon = [float(x) for x in output(need("qemu-aarch64"), tmp_path / "neon", "2", "3").split()]
    baseline = [float(x) for x in output(tmp_path / "baseline", "2", "3").split()]
    assert len(set(baseline)) > 40
    assert neon == pytest.approx(baseline, rel=2e-3, abs=1e-4)
