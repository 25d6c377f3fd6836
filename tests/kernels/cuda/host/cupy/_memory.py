"""Device arrays in host memory, with only the methods that need no kernel of CuPy's own."""

import weakref

import numpy as np

from cupy._state import OutOfMemoryError, gpu

_ALIGNMENT = 512
# Fills new arrays and their margins. As a float it is NaN; as a mask, every bit; as an index, −1.
_POISON = 0xFF


class _Allocation:
    """Bytes between two margins, which a stray write would spoil."""

    def __init__(self, size):
        if gpu.allocated + size > gpu.memory:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        gpu.allocated += size
        gpu.peak = max(gpu.peak, gpu.allocated)
        weakref.finalize(self, self._free, size)
        whole = np.full(size + 3 * _ALIGNMENT, _POISON, np.uint8)
        start = _ALIGNMENT + -whole.ctypes.data % _ALIGNMENT
        before, self.bytes, after = np.split(whole, [start, start + size])
        self._margins = before, after

    @staticmethod
    def _free(size):
        gpu.allocated -= size

    def intact(self):
        return all(margin.min() == _POISON for margin in self._margins)


class ndarray:
    """Always C-contiguous. The host sees its values only through `get`."""

    def __init__(self, host, allocation):
        assert host.flags.c_contiguous
        self.host, self.allocation = host, allocation
        self.shape, self.size, self.dtype = host.shape, host.size, host.dtype

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack__(self, **options):
        """A tensor on the host, so replicas sum it with Gloo where a GPU's would take NCCL."""
        return self.host.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()

    def __getitem__(self, index):
        assert isinstance(index, slice)
        assert (index.stop or 0) <= len(self.host), "the slice runs past the array"
        return ndarray(self.host[index], self.allocation)

    def reshape(self, *shape):
        return ndarray(self.host.reshape(*shape), self.allocation)

    def view(self, dtype):
        return ndarray(self.host.view(dtype), self.allocation)

    def fill(self, value):
        self.host.fill(value)

    def set(self, arr):
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError("Shape mismatch")
        gpu.record("set", arr.nbytes)
        self.host[...] = arr

    def get(self):
        gpu.record("get", self.host.nbytes)
        return self.host.copy()


def empty(shape, dtype=float):
    dtype = np.dtype(dtype)
    allocation = _Allocation(int(np.prod(shape)) * dtype.itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape), allocation)
