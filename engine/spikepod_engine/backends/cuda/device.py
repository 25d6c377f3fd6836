"""Every call into CuPy. All work is queued on one stream, and only `get` waits for it."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from spikepod.errors import InputError, SpikepodError
from spikepod_engine.backends.base import DeviceError, DeviceFacts
from spikepod_engine.backends.cuda import sources
from spikepod_engine.model.neurons import Lif

DeviceArray = Any  # a C-contiguous cupy.ndarray

WARP = 32
_INSTALL = "install spikepod with its `cuda` extra, or choose the cpu back end"
# The errors of the runtime, the driver and cuBLAS share no base class, but each message starts
# with the name of its status.
_OUT_OF_MEMORY = (
    "cudaErrorMemoryAllocation",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "CUBLAS_STATUS_ALLOC_FAILED",
)
_BROKEN = ("cudaErrorECCUncorrectable", "CUDA_ERROR_ECC_UNCORRECTABLE")


def pitch(size: int) -> int:
    """The padded length of a row: whole words of a mask."""
    return WARP * math.ceil(size / WARP)


def threads(work: int, most: int = 256) -> int:
    """The size of a block that has `work` things to do at once."""
    return min(pitch(work), most)


class Kernel:
    """A compiled kernel. CuPy would pass Python's numbers as 64 bits; here they are 32."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, grid: tuple[int, ...], block: int, *arguments: Any) -> None:
        narrowed = [
            np.int32(x) if type(x) is int else np.float32(x) if isinstance(x, float) else x
            for x in arguments
        ]
        self._function(grid, (block,), tuple(narrowed))


class Device:
    """The first GPU that the process may see. Raises `InputError` if there is none to use."""

    def __init__(self) -> None:
        if find_spec("cupy") is None:
            raise InputError(f"the cuda back end needs CuPy: {_INSTALL}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # that it finds no CUDA toolkit
                self._cupy = import_module("cupy")
                self._cublas = import_module("cupy.cublas")
        except ImportError as error:
            cause = str(error).strip().strip("=\n").partition("\n")[0]
            raise InputError(f"the cuda back end cannot load CuPy ({cause}): {_INSTALL}") from error
        runtime = self._cupy.cuda.runtime
        try:
            self._properties = runtime.getDeviceProperties(runtime.getDevice())
        except runtime.CUDARuntimeError as error:
            raise InputError(
                f"the cuda back end finds no NVIDIA GPU with a working driver ({error}): check "
                "`nvidia-smi` and CUDA_VISIBLE_DEVICES, or choose the cpu back end"
            ) from error

    def facts(self) -> DeviceFacts:
        """The card and the software that drives it."""
        card = self._properties
        return {
            "name": card["name"].decode(errors="replace"),
            "compute_capability": f"{card['major']}.{card['minor']}",
            "memory_bytes": card["totalGlobalMem"],
            "cupy": self._cupy.__version__,
        }

    def empty(self, size: int, dtype: DTypeLike) -> DeviceArray:
        """An array with any content."""
        return self._cupy.empty(size, dtype)

    def kernel(
        self, file: str, name: str, neuron: Lif | None = None, /, **macros: str | int | bool
    ) -> Kernel:
        """Compile a file, unless CuPy has it cached, and find a kernel in it."""
        module = self._cupy.RawModule(
            code=sources.source(file, neuron, **macros), options=sources.OPTIONS
        )
        try:
            return Kernel(module.get_function(name))
        except (self._cupy.cuda.compiler.CompileException, ImportError, RuntimeError) as error:
            if str(error).startswith(_OUT_OF_MEMORY):
                raise
            raise SpikepodError(f"CuPy cannot compile {file} for this GPU: {error}") from error

    def product(
        self, transposes: str, a: DeviceArray, b: DeviceArray, out: DeviceArray, scale: float
    ) -> None:
        """out = scale · a b by cuBLAS, in full float32. `transposes` is "NN", "TN" or "NT"."""
        self._cublas.gemm(transposes[0], transposes[1], a, b, out=out, alpha=scale)

    def release(self) -> None:
        """Give the driver all memory that no array uses."""
        self._cupy.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def explaining_errors(self, needed_bytes: int) -> Iterator[None]:
        """Turn CuPy's errors into ones for the user."""
        try:
            yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise self._out_of_memory(needed_bytes) from error
        except RuntimeError as error:
            if not type(error).__module__.startswith("cupy"):
                raise
            if str(error).startswith(_OUT_OF_MEMORY):
                raise self._out_of_memory(needed_bytes) from error
            recoverable = not str(error).startswith(_BROKEN)
            raise DeviceError(f"the GPU failed: {error}", recoverable=recoverable) from error

    def _out_of_memory(self, needed_bytes: int) -> SpikepodError:
        total = self._properties["totalGlobalMem"]
        return SpikepodError(
            f"the GPU ran out of memory: this job needs up to {needed_bytes / 2**20:,.0f} MiB of "
            f"its {total / 2**20:,.0f}. Shrink train.batch_size, data.steps or model.layers, raise "
            "data.pool, or stop other programs that use the GPU"
        )
