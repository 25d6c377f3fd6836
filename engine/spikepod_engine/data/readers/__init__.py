"""Readers of file formats, chosen by content. Each imports its libraries when first used."""

import re
from collections.abc import Iterator

from spikepod.sources.faults import BadData, naming_file
from spikepod.sources.text import is_text
from spikepod_engine.data.events import Events, Task
from spikepod_engine.data.readers import (
    aedat,
    aedat4,
    cells,
    images,
    nmnist,
    numpy_files,
    prophesee,
    sorters,
    sound,
    tables,
)
from spikepod_engine.data.readers.context import Context, one_recording
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import WORKBOOK, is_compressed, is_zip

_HDF5 = b"\x89HDF\r\n\x1a\n"
_MATLAB = b"MATLAB 5.0 MAT-file"
_KNOWN = (
    "HDF5, NWB, a MAT-file, NumPy, AEDAT, Prophesee EVT or DAT, N-MNIST, a CSV or TSV table, WAV, "
    "FLAC or an image"
)


def tasks(file: File, context: Context) -> Iterator[Task]:
    """A file's samples, with times on the file's own clock."""
    with naming_file(file.title):
        if is_compressed(head := file.head()):
            file = context.unpacker.decompressed(file)
            head = file.head()
        if not head:
            raise BadData("is empty")
        if re.search(r"\.(xls[xm]?|ods)$", file.title, re.IGNORECASE) and not is_text(head):
            raise BadData(WORKBOOK)
        if file.companions:
            yield one_recording(file, sorters.read(file, context))
        elif _is_hdf5(head):
            from spikepod_engine.data.readers import hdf5

            yield from hdf5.tasks(file, context)
        elif head.startswith(_MATLAB):
            from spikepod_engine.data.readers import matlab

            yield from matlab.tasks(file, context)
        elif head.startswith(b"\x93NUMPY") or is_zip(head):
            yield from numpy_files.tasks(file, head, context)
        elif (events := _recording(file, head, context)) is not None:
            yield one_recording(file, events)
        else:
            yield from tables.tasks(file, cells.read(file), context)


def holds_a_set(file: File) -> bool:
    """Whether a file may hold more samples than should be in memory at once."""
    with naming_file(file.title):
        head = file.head()
    return _is_hdf5(head) or is_compressed(head) or is_zip(head) or head.startswith(b"\x93NUMPY")


def _is_hdf5(head: bytes) -> bool:
    return _HDF5 in (head[:8], head[512:520])


def _recording(file: File, head: bytes, context: Context) -> Events | None:
    """The events of a binary format that holds one recording. None for text."""
    if head.startswith(aedat4.MARK):
        return aedat4.read(file, context.account)
    if head.startswith(b"#!AER-DAT"):
        return aedat.read(file, context)
    if prophesee.matches(head):
        return prophesee.read(file, context.account)
    if sound.matches(head):
        return sound.read(file, context)
    if images.matches(head):
        return images.read(file, context)
    if named := re.search(r"\.(bin|bs[123])(\.\w+)?$", file.title, re.IGNORECASE):
        return nmnist.read(file, named[1].lower(), context)
    if is_text(head):
        return None
    if nmnist.matches(head):
        return nmnist.read(file, None, context)
    raise BadData(f"is in no format that spikepod reads: {_KNOWN}")
