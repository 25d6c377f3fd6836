"""What the real CuPy and NVRTC can check with no GPU. `.ci/setup/cuda.sh` installs them."""

import json
import os
import subprocess
from itertools import product
from pathlib import Path

import pytest

from spikepod.spec import Layer, Model
from spikepod.spec.neurons import BUILT_IN
from spikepod_engine.backends.cuda import sources
from spikepod_engine.backends.cuda.layers import layer_macros
from spikepod_engine.model.network import Network

pytestmark = pytest.mark.slow

KERNELS = Path(__file__).resolve().parents[4] / "kernels" / "cuda"

# The last options are those that CuPy's compiler.py adds.
COMPILE = """
import json, sys
from cuda.bindings import nvrtc

arch, options, programs = json.load(sys.stdin)
options += ["-ftz=true", f"-arch={arch}", "--device-as-default-execution-space"]
for code in programs:
    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        sys.exit(log.decode())
    binary = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, binary)
    print(binary.count(b".text.") > 0)
"""

CALLS = """
import inspect
import cupy, cupy.cublas

inspect.signature(cupy.cublas.gemm).bind("N", "T", 0, 0, out=0, alpha=1)
assert cupy.RawModule(code="", options=("--std=c++17",)).get_function
assert cupy.get_default_memory_pool().free_all_blocks
assert cupy.cuda.runtime.getDeviceProperties and cupy.cuda.compiler.CompileException
assert issubclass(cupy.cuda.memory.OutOfMemoryError, MemoryError)
error = cupy.cuda.runtime.CUDARuntimeError(2)
assert isinstance(error, RuntimeError) and type(error).__module__.startswith("cupy")
print(error, cupy.cuda.runtime.CUDARuntimeError(214), cupy.cublas.cublas.CUBLASError(3), sep="\\n")
"""

AUTO = """
from spikepod.spec import JobSpec
from spikepod_engine.backends import least_setup, resolve

print(resolve(least_setup(JobSpec(data={"source": "randman"}))).name)
"""


@pytest.fixture(scope="module")
def python():
    path = os.environ.get("SPIKEPOD_TEST_CUPY_PYTHON")
    if not path:
        pytest.skip("SPIKEPOD_TEST_CUPY_PYTHON names no Python with the `cuda` extra")

    def run(*arguments, stdin=None, status=0):
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(
            [path, *arguments], input=stdin, capture_output=True, text=True, env=hidden
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def every_program():
    """Each file, and the layers' files for each neuron in each shape of block."""
    layers = [
        Layer(neuron=neuron, reset=reset, recurrent=recurrent, size=size)
        for neuron, reset in product(BUILT_IN, ("zero", "subtract"))
        for recurrent, size in (("none", 64), ("full", 64), ("full", 1024))
    ]
    layers += [Layer(neuron="adlif", recurrent="full", size=2**n) for n in range(11, 17)]
    update = ["v = exp(k) * tanh(v) + log(abs(I)) * sin(v) ** k - sqrt(max(cos(I), s))"] * 2
    own = {"states": ["v"], "parameters": {"k": {"value": 1, "range": [0, 1]}}, "update": update}
    layers += [Layer(neuron="own", recurrent="full")]
    network = Network(
        model=Model(neurons={"own": own}, layers=layers), inputs=1, classes=2, steps=1
    )
    kinds = [(layer.population.neuron, layer_macros(layer)) for layer in network.lower().hidden]
    return sorted(
        {
            sources.source(path.name, neuron, **macros)
            for path in KERNELS.glob("*.cu")
            for neuron, macros in (kinds if path.name.startswith("layer_") else [(None, {})])
        }
    )


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_nvrtc_compiles_every_kernel(python, arch):
    programs = every_program()
    assert len(programs) > 40
    done = python("-c", COMPILE, stdin=json.dumps([arch, sources.OPTIONS, programs]))
    assert done.stdout.split() == ["True"] * len(programs)


def test_cupy_has_what_the_host_launcher_imitates(python):
    statuses = [line.partition(":")[0] for line in python("-c", CALLS).stdout.splitlines()]
    assert statuses == [
        "cudaErrorMemoryAllocation",
        "cudaErrorECCUncorrectable",
        "CUBLAS_STATUS_ALLOC_FAILED",
    ]


def test_with_cupy_and_no_gpu_training_exits_2(python, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("data: {source: randman}\nresources: {backend: cuda}")
    done = python("-m", "spikepod", "train", spec, "--out", tmp_path / "run", status=2)
    assert "finds no NVIDIA GPU" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def test_with_cupy_and_no_gpu_auto_takes_the_cpu(python):
    done = python("-c", AUTO)
    assert done.stdout == "cpu\n"
    assert "`auto` takes the CPU: the cuda back end finds no NVIDIA GPU" in done.stderr
