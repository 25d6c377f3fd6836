"""Reads a NIR file's groups and arrays, within limits and without trusting it.

`nir.read` follows links, loads whatever sizes a file declares, and rejects some published graphs.
The HDF5 library itself can crash or loop for ever on a damaged file, so it runs in a child.
"""

import math
import pickle
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil

from spikepod.errors import InputError
from spikepod.sources.faults import BadData, naming_file, quoted, refusal

Group = dict[str, Any]  # of groups, text, arrays, and None for whatever else HDF5 can hold

MAX_VALUES = 2**27
MAX_ENTRIES = 10_000  # groups and arrays
MAX_NODES = 1000
MAX_NESTING = 16  # of graphs; each is two groups deep
MAX_TEXTS = 10_000
MAX_TEXT_BYTES = 2**24
_MAX_CHUNKS = 2**18
_MEMORY_BYTES = 12 * MAX_VALUES
_SECONDS = 2  # of processor time for one entry, and one more for each `_BYTES_A_SECOND` of it
_BYTES_A_SECOND = 10**7


def read(path: Path) -> Group:
    """The file's `node` group. Raises `InputError`."""
    if not path.is_file():
        raise refusal(path, "is not a file" if path.exists() else "no such file")
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, path], stdin=subprocess.DEVNULL, capture_output=True
    )
    if child.returncode:
        ending = "got stuck in" if child.returncode == -signal.SIGPROF else "failed on"
        raise refusal(path, f"is damaged: the HDF5 library {ending} it")
    answer: Group | str = pickle.loads(child.stdout)
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


class _Reader:
    """Measures every array before it loads any."""

    def __init__(self) -> None:
        self._entries = self._values = self._chunks = self._texts = self._text_bytes = 0
        self._arrays: list[tuple[Group, str, h5py.Dataset]] = []

    def read(self, path: str) -> Group:
        _allow_time()
        Path(path).open("rb").close()
        if not h5py.is_hdf5(path):
            raise BadData("is not a NIR graph, which is an HDF5 file")
        with h5py.File(path, "r", locking=False) as file:
            if not (file.id.links.exists(b"node") and isinstance(_own(file, "node"), h5py.Group)):
                raise BadData("is an HDF5 file, but no NIR graph: it has no group `node`")
            root = self._survey(file["node"], ())
            for group, key, dataset in self._arrays:
                _allow_time(dataset.nbytes)
                group[key] = self._load(dataset)
        return root

    def _survey(self, group: h5py.Group, above: tuple[h5py.Group, ...]) -> Group:
        if group in above:
            raise BadData(f"{quoted(group.name)} contains itself")
        if len(above) > 2 * MAX_NESTING + 3:
            raise BadData(f"nests more than the limit of {MAX_NESTING} graphs")
        if group.name.endswith("/nodes") and len(group) > MAX_NODES:
            raise BadData(f"has more than the limit of {MAX_NODES:,} nodes")
        self._entries += len(group)
        if self._entries > MAX_ENTRIES:
            raise BadData(f"holds more than the limit of {MAX_ENTRIES:,} groups and arrays")
        found: Group = {}
        for key in group:
            _allow_time()
            item, found[str(key)] = _own(group, key), None
            if isinstance(item, h5py.Group):
                found[str(key)] = self._survey(item, (*above, group))
            elif isinstance(item, h5py.Dataset) and item.shape is not None:
                self._measure(item)
                self._arrays.append((found, str(key), item))
        return found

    def _measure(self, dataset: h5py.Dataset) -> None:
        name, size, chunk = quoted(dataset.name), math.prod(dataset.shape), dataset.chunks or ()
        self._values += max(size, math.prod(chunk))
        if self._values > MAX_VALUES:
            raise BadData(
                f"{name} has the shape {list(dataset.shape)}, which takes the file past the limit "
                f"of {MAX_VALUES:,} values"
            )
        self._chunks += math.prod(-(-n // c) for n, c in zip(dataset.shape, chunk, strict=False))
        if self._chunks > _MAX_CHUNKS:
            raise BadData(f"{name} takes the file past the limit of {_MAX_CHUNKS:,} HDF5 chunks")
        if size and not dataset.id.get_storage_size():
            raise BadData(f"is damaged: {name} was never written")
        if h5py.check_string_dtype(dataset.dtype):
            self._count_text(size, max(size, math.prod(chunk)) * dataset.dtype.itemsize)

    def _count_text(self, texts: int, length: int) -> None:
        self._texts, self._text_bytes = self._texts + texts, self._text_bytes + length
        if self._texts > MAX_TEXTS or self._text_bytes > MAX_TEXT_BYTES:
            raise BadData(
                f"holds more than the limit of {MAX_TEXTS:,} names, or of "
                f"{MAX_TEXT_BYTES >> 20} MiB of text"
            )

    def _load(self, dataset: h5py.Dataset) -> Any:
        if not h5py.check_string_dtype(dataset.dtype):
            return np.asarray(dataset[()]) if dataset.dtype.kind in "biuf" else None
        texts = np.empty(dataset.shape, object)
        for index in np.ndindex(dataset.shape) if texts.size else ():
            _allow_time()
            self._count_text(0, len(text := dataset[index]))  # many may share one long text
            texts[index] = text.decode(errors="replace")
        return texts[()]


def _own(group: h5py.Group, key: str) -> Any:
    """An entry whose content is in this file."""
    name = quoted(f"{group.name.rstrip('/')}/{key}")
    if not isinstance(group.get(key, getlink=True), h5py.HardLink):
        raise BadData(f"{name} is a link; a NIR file holds its own content")
    item = group[key]
    if isinstance(item, h5py.Dataset) and (item.is_virtual or item.external):
        raise BadData(f"{name} links to another file; a NIR file holds its own content")
    return item


def _allow_time(size: int = 0) -> None:
    """The signal ends this process, even inside the library."""
    signal.setitimer(signal.ITIMER_PROF, _SECONDS + size / _BYTES_A_SECOND)


def _answer(path: str) -> Group | str:
    try:
        with naming_file(path):
            return _Reader().read(path)
    except InputError as error:
        return str(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _limit_memory() -> None:
    """One damaged length can make the library fill gigabytes."""
    limit = psutil.Process().memory_info().vms + _MEMORY_BYTES
    with suppress(ValueError, OSError):  # there is a lower one already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


if __name__ == "__main__":
    _limit_memory()
    pickle.dump(_answer(sys.argv[1]), sys.stdout.buffer, protocol=5)
