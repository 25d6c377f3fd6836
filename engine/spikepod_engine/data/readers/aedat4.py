"""iniVation's AEDAT 4.0: a header, then compressed packets, all of them FlatBuffers.

faery reads the format too, but follows a file's offsets unchecked: one damaged byte can abort the
process.
"""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from spikepod.sources.faults import BadData
from spikepod_engine.data.account import LEFT_OUT, Account
from spikepod_engine.data.events import Array, Events, Size
from spikepod_engine.data.readers.prophesee import Gather, collect
from spikepod_engine.data.sources.files import File

MARK = b"#!AER-DAT4.0\r\n"
MAX_PACKET_BYTES = 256 << 20
_EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<i2", "<i2", "u1"], "itemsize": 16})
_NONE, _LZ4, _ZSTD = (0,), (1, 2), (3, 4)


def read(file: File, account: Account, gather: Gather = collect) -> Events:
    """One recording, which `gather` makes of the packets."""
    with file.path.open("rb") as stream:
        stream.seek(len(MARK))
        header = _sized(stream, file.size)
        compression, end = _scalar(header, 0, "<i", 0), _scalar(header, 1, "<q", -1)
        camera, size = _camera(_vector(header, 2, 1), account)
        if end > file.size:
            raise BadData(f"is cut off: {end - file.size:,} or more bytes are missing")
        # An index of the packets follows them, unless the recording was interrupted.
        return gather(_packets(stream, file.size if end < 0 else end, camera, compression), size)


def _packets(stream: BinaryIO, end: int, camera: int, compression: int) -> Iterator[Array]:
    while stream.tell() < end:
        source, packet = int.from_bytes(stream.read(4), "little"), _sized(stream, end)
        if source == camera:
            yield np.frombuffer(_vector(_unpacked(packet, compression)[4:], 0, 16), _EVENT)


def _sized(stream: BinaryIO, end: int) -> bytes:
    """A length, and then that many bytes."""
    prefix = stream.read(4)
    length = int.from_bytes(prefix, "little")
    if len(prefix) < 4 or length > MAX_PACKET_BYTES or stream.tell() + length > end:
        raise BadData(f"is damaged or cut off at byte {stream.tell():,}")
    return stream.read(length)


def _unpacked(packet: bytes, compression: int) -> bytes:
    """At most as many bytes as the packet's first four announce."""
    import lz4.frame
    import zstandard

    if compression in _NONE:
        return packet
    if compression not in _LZ4 + _ZSTD:
        raise BadData(f"is damaged, or compressed by the unknown method {compression}")
    opener = lz4.frame.open if compression in _LZ4 else zstandard.open
    with opener(io.BytesIO(packet), "rb") as stream:
        prefix = stream.read(4)
        return bytes(prefix + stream.read(min(int.from_bytes(prefix, "little"), MAX_PACKET_BYTES)))


def _camera(description: bytes, account: Account) -> tuple[int, Size]:
    """The number and size of the one stream of events."""
    from xml.etree import ElementTree

    if b"<!ENTITY" in description:
        raise BadData("is damaged in its header")
    streams = ElementTree.fromstring(description).findall("node[@name='outInfo']/node")
    kinds = [node.findtext("attr[@key='typeIdentifier']", "") for node in streams]
    cameras = [node for node, kind in zip(streams, kinds, strict=True) if kind == "EVTS"]
    account.use("events", "time, x, y, polarity")
    account.use(LEFT_OUT, *(f"the {kind} stream" for kind in kinds if kind != "EVTS"))
    account.silence = "the camera's stream has no packets"
    if len(cameras) != 1:
        raise BadData(f"holds {len(cameras)} streams of events, and spikepod reads one")
    width, height = (int(cameras[0].findtext(f"node/attr[@key='size{a}']", "")) for a in "XY")
    return int(cameras[0].get("name", "")), (width, height)


def _field(buffer: bytes, number: int) -> int | None:
    """Where a field of the root table lies. The table starts with the way back to their list."""
    table = _at(buffer, "<I", 0)
    offsets = table - _at(buffer, "<i", table)
    listed = 4 + 2 * number < _at(buffer, "<H", offsets)
    return (
        table + offset
        if listed and (offset := _at(buffer, "<H", offsets + 4 + 2 * number))
        else None
    )


def _scalar(buffer: bytes, number: int, form: str, default: int) -> int:
    place = _field(buffer, number)
    return default if place is None else _at(buffer, form, place)


def _vector(buffer: bytes, number: int, item_bytes: int) -> bytes:
    if (place := _field(buffer, number)) is None:
        return b""
    start = place + _at(buffer, "<I", place) + 4
    if (end := start + _at(buffer, "<I", start - 4) * item_bytes) > len(buffer):
        raise BadData("is damaged: a packet is shorter than it says")
    return buffer[start:end]


def _at(buffer: bytes, form: str, place: int) -> int:
    if not 0 <= place <= len(buffer) - struct.calcsize(form):
        raise BadData("is damaged: an offset leads outside its packet")
    return int(struct.unpack_from(form, buffer, place)[0])
