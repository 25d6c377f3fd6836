"""HDF5: SHD's layout, NWB, MATLAB 7.3, or any other whose arrays can be told by their names."""

import importlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import h5py
import numpy as np

from spikepod.sources.faults import BadData, naming_file, quoted
from spikepod_engine.data.events import Array, Task
from spikepod_engine.data.readers import nwb, shd, variables
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.readers.variables import Variable
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import ALWAYS_ALLOWED, MAX_RATIO

MAX_ARRAYS = 100_000
_CACHE_BYTES = 2 << 20
_FILTERS = {
    307: "bzip2",
    32001: "Blosc",
    32004: "LZ4",
    32008: "Bitshuffle",
    32015: "Zstandard",
    32026: "Blosc2",
    36559: "Prophesee's ECF",
}


def tasks(file: File, context: Context) -> Iterator[Task]:
    """The samples of a file."""
    with naming_file(file.title), h5py.File(file.path, "r", locking=False) as root:
        datasets = _datasets(root)
        _limit_cache(root)
        if shd.matches(datasets):
            for name in shd.ARRAYS & datasets.keys():
                _check_filters(datasets[name])
            yield from shd.tasks(file, root, list(datasets), context)
            return
        is_matlab, limit = file.head(6) == b"MATLAB", max(ALWAYS_ALLOWED, MAX_RATIO * file.size)
        found = {
            name: (_matlab_variable if is_matlab else _variable)(dataset, limit)
            for name, dataset in datasets.items()
            if dataset.shape is not None and not name.startswith(("#refs#", "specifications/"))
        }
        if "units/spike_times" in found or "nwb_version" in root.attrs:
            yield nwb.read(file, found, context)
        else:
            yield from variables.tasks(file, found, context)


def _variable(dataset: h5py.Dataset, limit: int) -> Variable:
    return Variable(dataset.shape, dataset.dtype, partial(_load, dataset, limit))


def _matlab_variable(dataset: h5py.Dataset, limit: int) -> Variable:
    """MATLAB stores the axes in reverse, and has no vectors or scalars, only matrices."""
    shape = dataset.shape[::-1]
    if len(shape) == 2 and 1 in shape:
        shape = tuple(size for size in shape if size != 1)
    if dataset.attrs.get("MATLAB_class") in (b"char", b"cell") or "MATLAB_empty" in dataset.attrs:
        return Variable((), np.dtype(object), partial(_refuse_cells, dataset.name))
    return Variable(shape, dataset.dtype, lambda: _load(dataset, limit).T.reshape(shape))


def _refuse_cells(name: str) -> Array:
    raise BadData(f"{quoted(name)} holds text or cells; save the MAT-file with -v7")


def _load(dataset: h5py.Dataset, limit: int) -> Array:
    if dataset.nbytes > limit:
        raise BadData(
            f"{quoted(dataset.name)} unpacks to more than {limit / 2**30:.1f} GiB, the limit for a "
            "file of its size"
        )
    _check_filters(dataset)
    return np.asarray(dataset[()])


def _check_filters(dataset: h5py.Dataset) -> None:
    """HDF5's own error names only a folder in which it looked for plugins."""
    settings = dataset.id.get_create_plist()
    for code, _, _, own in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with suppress(ImportError):
                importlib.import_module("hdf5plugin")  # which registers its filters
        if not h5py.h5z.filter_avail(code):
            name = _FILTERS.get(code) or quoted(own.decode("latin-1"))
            raise BadData(
                f"{quoted(dataset.name)} is compressed with the filter {name} (number {code}), "
                "which is not installed. `pip install hdf5plugin` adds the common ones, and "
                "HDF5_PLUGIN_PATH names a folder of others; or save the file without it"
            )


def _datasets(root: h5py.File) -> dict[str, h5py.Dataset]:
    """HDF5 can take its content from other files, which would let an upload read the host's."""
    found = {}

    def visit(name: str, link: object) -> str | None:
        if isinstance(link, h5py.SoftLink):
            return None  # it leads to a link that is visited in its own right
        item = root[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
            return f"{quoted(name)} links to another file; save the data in this one"
        if isinstance(item, h5py.Dataset):
            found[name] = item
        return f"holds more than {MAX_ARRAYS:,} arrays" if len(found) > MAX_ARRAYS else None

    if fault := root.visititems_links(visit):
        raise BadData(fault)
    return found


def _limit_cache(root: h5py.File) -> None:
    """HDF5 would cache more and more of the ragged arrays, though each is read only once."""
    settings = root.id.get_mdc_config()
    settings.set_initial_size, settings.initial_size = True, _CACHE_BYTES
    settings.min_size = settings.max_size = _CACHE_BYTES
    root.id.set_mdc_config(settings)
