"""MATLAB's MAT-files up to version 7, read by SciPy. Version 7.3 is HDF5."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.events import Task
from spikepod_engine.data.readers import variables
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.readers.variables import Variable
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import ALWAYS_ALLOWED

MAX_BYTES = 2 * ALWAYS_ALLOWED  # unpacked; MATLAB itself needs version 7.3 for more
_MAX_DEPTH = 16
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18)
_CHAR, _SPARSE, _NUMERIC, _COMPLEX = 4, 5, range(6, 16), 0x800


def tasks(file: File, context: Context) -> Iterator[Task]:
    """The samples of a file. A struct's fields are variables, and so are the cells of a vector."""
    import scipy.io

    with warnings.catch_warnings(action="ignore"):
        content = scipy.io.loadmat(io.BytesIO(_checked(file)))
    found = {
        path: variable
        for name, value in content.items()
        if not name.startswith("__")
        for path, variable in _flattened(name, value)
    }
    if "None" in found:
        raise BadData(
            "holds a table or another MATLAB object; save its columns as variables, or write it "
            "as CSV with writetable"
        )
    return variables.tasks(file, found, context)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if hasattr(value, "toarray"):
        value.check_format()
        if value.shape[0] * value.shape[1] * value.dtype.itemsize > MAX_BYTES:
            raise BadData(f"the sparse matrix {quoted(name)} is too large; save its events")
        value = value.toarray()
    array = np.asarray(value)
    if array.ndim <= 2 and (1 in array.shape or array.size == 0):  # MATLAB has only matrices
        array = array.reshape(() if array.size == 1 else -1)
    if array.dtype.names and name != "None":
        for field in array.dtype.names:
            yield from _flattened(f"{name}/{field}", array[field])
    elif array.dtype != object or array.ndim > 1:
        yield name, Variable.of(array)
    elif array.ndim == 0:
        yield from _flattened(name, array.item())
    elif all(np.size(cell) == 1 and np.asarray(cell).dtype.kind in "Ubiuf" for cell in array):
        yield name, Variable.of(np.array([np.asarray(cell).item() for cell in array]))
    else:
        for n, cell in enumerate(array, 1):
            for path, own in _flattened(f"{name}/{n}", cell):
                yield path, Variable.of(own.load().reshape(own.shape or 1))


def _checked(file: File) -> bytes:
    """The file, unpacked within a limit. SciPy trusts its tags, and a wrong one can crash it."""
    if file.size > MAX_BYTES:
        raise BadData("is larger than 2 GiB, the limit for a MAT-file; save it with -v7.3")
    content = memoryview(file.read())
    order, parts, room = "<" if bytes(content[126:128]) == b"IM" else ">", [], MAX_BYTES
    for kind, body, whole in _elements(content[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            whole = memoryview(zlib.decompressobj().decompress(body, room + 1))
        if (room := room - len(whole)) < 0:
            raise BadData("unpacks to more than 2 GiB, the limit for a MAT-file")
        _check_elements(whole, order, 0)
        parts.append(whole)
    return b"".join([content[:_HEADER_BYTES], *parts])


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each element's type, its body, and the whole of it."""
    while len(content):
        kind, size = struct.unpack(f"{order}II", content[:8]) if len(content) >= 8 else (0, 8)
        start, end = 8, 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        if kind >> 16:  # up to four bytes fit into the tag
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(content)):
            raise BadData("is damaged or cut off: a variable is shorter than it says")
        yield kind, content[start : start + size], content[:end]
        content = content[end:]


def _check_elements(content: memoryview, order: str, depth: int) -> None:
    for kind, body, _ in _elements(content, order):
        if kind not in (_MATRIX, *_PLAIN_TYPES) or depth > _MAX_DEPTH:
            raise BadData("is damaged: it holds an element of an unknown type")
        if kind == _MATRIX and len(body):
            _check_matrix(list(_elements(body, order)), order)
            _check_elements(body, order, depth + 1)


def _check_matrix(parts: list[tuple[int, memoryview, memoryview]], order: str) -> None:
    """Flags, dimensions and a name, then as many plain parts as the class has."""
    if len(parts) < 3 or len(parts[0][2]) != 16:
        raise BadData("is damaged: a variable has no header")
    (flags,) = struct.unpack_from(f"{order}I", parts[0][1])
    own, is_complex = flags & 0xFF, bool(flags & _COMPLEX)
    wanted = 1 if own == _CHAR else 1 + is_complex + 2 * (own == _SPARSE)
    if own in (_CHAR, _SPARSE, *_NUMERIC):
        is_whole = len(parts) == 3 + wanted and all(kind != _MATRIX for kind, *_ in parts)
        is_whole &= len(parts[1][1]) >= 8
    else:  # cells and structs are allocated before they are read
        sizes = np.frombuffer(parts[1][1], f"{order}i4") if parts[1][0] == 5 else np.zeros(1)
        is_whole = bool(np.prod(sizes, dtype=float) <= len(parts))
    if not is_whole:
        raise BadData("is damaged: a variable's parts do not match its class")
