"""Finds the way to read a file in pieces, if its format has one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from spikepod.sources.columns import Column
from spikepod.sources.faults import BadData
from spikepod.sources.text import is_text
from spikepod_engine.data.account import Account
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, Events, Size, nonzero_values
from spikepod_engine.data.readers import aedat4, arrays, logs, numpy_files, prophesee, sound
from spikepod_engine.data.readers.columns import ArrayColumns, Columns
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import is_archive, is_compressed
from spikepod_engine.data.streams.signals import EventSpool, Signal, of_frames, of_sound
from spikepod_engine.data.streams.tables import NotInPieces, of_table, text_pieces

PIECE_BYTES = 1 << 19
_ZERO_IS_UNKNOWN = {("first_event", "audio"), ("first_event", "frames")}
_ONE_SAMPLE = {1: ["time"], 2: ["time", "channel"], 4: ["time", "polarity", "y", "x"]}


def open_signal(
    file: File, context: Context, encoding: Encoding, folder: Path, stack: ExitStack
) -> Signal:
    """Raises `NotInPieces` if the file has to be read whole, or is no more than one piece."""
    if not file.path.is_file() or is_archive(file):
        raise NotInPieces
    if is_compressed(file.head()):
        file = context.unpacker.decompressed(file)
    head, reading = file.head(), context.reading
    if file.size <= PIECE_BYTES or (reading.time_zero, encoding.kind) in _ZERO_IS_UNKNOWN:
        raise NotInPieces
    if sound.matches(head):
        opened = stack.enter_context(sound.opened(file, context))
        if not reading.axes:
            return of_sound(opened, reading, encoding)

        def read(first: int, end: int) -> Events:
            return nonzero_values(opened.read(first, end)[None], "frames")

        return of_frames(read, opened.frames, 1 / opened.rate, 0, encoding)
    if head.startswith(aedat4.MARK) or prophesee.matches(head):
        return _of_camera(file, context, EventSpool(folder, encoding))
    if head.startswith(b"\x93NUMPY"):
        return _of_array(file, context, encoding, folder)
    is_binary = head.startswith(b"#!AER-DAT") or re.search(r"(?i)\.(bin|bs[123])\b", file.path.name)
    if is_text(head) and b"\0" not in head and not is_binary:
        return of_table(text_pieces(file, PIECE_BYTES), {}, context, encoding, folder)
    raise NotInPieces


def _of_camera(file: File, context: Context, spool: EventSpool) -> Signal:
    def gather(packets: Iterable[Array], size: Size | None) -> Events:
        """Spools the packets, and returns the last few."""
        held, held_bytes = [], 0
        for packet in packets:
            held.append(packet)
            if (held_bytes := held_bytes + packet.nbytes) > PIECE_BYTES:
                spool.add(prophesee.collect(held, size))
                held, held_bytes = [], 0
        return prophesee.collect(held, size)

    reader = aedat4.read if file.head().startswith(aedat4.MARK) else prophesee.read
    spool.add(reader(file, context.account, gather))
    return spool.signal(context.reading)


def _of_array(file: File, context: Context, encoding: Encoding, folder: Path) -> Signal:
    """The array is mapped anew for each piece, which gives the last one's pages back."""
    array = numpy_files.mapped(file)
    rows = max(PIECE_BYTES * len(array) // array.nbytes, 1)
    if array.dtype.names and array.ndim == 1:
        return of_table(_array_pieces(file, len(array), rows), {}, context, encoding, folder)
    if not (axes := arrays.given_axes("the array", array, context)):
        if array.ndim not in _ONE_SAMPLE or (array.ndim < 4 and rows < 8):
            raise NotInPieces
        trial = replace(context, account=Account())
        arrays.tasks(file, "the array", array[:rows], trial)
        if "time" in trial.account.roles:
            given = {0: "time"} if context.expects("frames") else {}
            return of_table(_array_pieces(file, len(array), rows), given, context, encoding, folder)
        if "spike times" in trial.account.roles:
            raise NotInPieces
        axes = _ONE_SAMPLE[array.ndim]
    sizes = dict(zip(axes, array.shape, strict=True))
    if "time" not in sizes or sizes.get("sample", 1) > 1:
        raise NotInPieces

    def frames(first: int, end: int) -> Events:
        index = tuple(slice(first, end) if axis == "time" else slice(None) for axis in axes)
        piece = numpy_files.mapped(file)[index]
        return next(arrays.of_axes(file, "the array", piece, axes, context))().blocks[0]

    def read(first: int, end: int) -> Events:
        if (piece := frames(first, end)).timings()["length"][0] < end - first:
            raise BadData(f"a value in row {end:,} is nan, which no network can take")
        return piece

    if frames(sizes["time"] - 1, sizes["time"]).timings()["length"][0] == 0:  # padded with NaN
        raise NotInPieces
    return of_frames(read, sizes["time"], logs.given_period(context), 0, encoding)


def _array_pieces(file: File, length: int, rows: int) -> Iterator[Columns]:
    for first in range(0, length, rows):
        piece = numpy_files.mapped(file)[first : first + rows].copy()
        if names := piece.dtype.names:
            yield ArrayColumns.named({n: piece[n] for n in names if piece[n].ndim == 1})
        else:
            yield ArrayColumns([Column()] * piece.shape[1], list(piece.T))
