"""NumPy's `.npy` and `.npz`. Large arrays are mapped, not loaded, and pickles are never read."""

import io
import math
from collections.abc import Iterator

import numpy as np

from spikepod.sources.faults import BadData
from spikepod_engine.data.events import Array, Task
from spikepod_engine.data.readers import arrays
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import is_zip

_WORTH_MAPPING = 1 << 20  # bytes


def tasks(file: File, head: bytes, context: Context) -> Iterator[Task]:
    """The samples of an array file."""
    if not is_zip(head):
        return arrays.tasks(file, "the array", mapped(file), context)
    from spikepod_engine.data.readers import variables

    found = {}
    for name, member in context.unpacker.members(file, quietly=True).items():
        if not (member and name.endswith(".npy")):
            raise BadData("is an archive among recordings; unpack it, or move it away")
        found[name.removesuffix(".npy")] = variables.Variable.of(mapped(member))
    return variables.tasks(file, found, context)


def mapped(file: File) -> Array:
    """The array in an `.npy` file."""
    is_small = file.size < _WORTH_MAPPING
    content = file.head(file.size if is_small else _WORTH_MAPPING)
    stream = io.BytesIO(content)
    old = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    start = stream.tell()
    if dtype.hasobject:
        raise BadData("holds pickled Python objects, which are not safe to load; save plain arrays")
    if (missing := start + math.prod(shape) * dtype.itemsize - file.size) > 0:
        raise BadData(f"is cut off: {missing:,} bytes of the array are missing")
    if 0 in shape:
        return np.empty(shape, dtype)
    if is_small:
        flat = np.frombuffer(content, dtype, math.prod(shape), start)
        return flat.reshape(shape, order="F" if fortran else "C")
    return np.asarray(np.memmap(file.path, dtype, "r", start, shape, "F" if fortran else "C"))
