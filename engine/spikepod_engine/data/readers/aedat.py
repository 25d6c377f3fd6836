"""iniVation's AEDAT 2.0 and 3.1. Only polarity events are kept; coordinates stay as stored."""

import re
import struct
from typing import BinaryIO

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.account import LEFT_OUT, Account
from spikepod_engine.data.events import (
    Array,
    Events,
    Size,
    camera_events,
    channel_addresses,
    check_count,
    unwrapped,
)
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

_DVS128 = (128, 128)
_SIZES = {
    "dvs128": _DVS128,
    "tmpdiff128": _DVS128,
    "davis240": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_HEADER_LINE = re.compile(rb"#[^\x00-\x08\x0b\x0c\x0e-\x1f]*(\n|\Z)")
_HEADER_ENDS = (b"#!end-header", b"#end of ascii header")
_PACKET = struct.Struct("<hhiiiiii")
_POLARITY_PACKET = 1
_OTHER_PACKETS = {0: "special", 2: "frame", 3: "IMU", 4: "IMU", 5: "ADC", 6: "cochlea", 12: "spike"}


def read(file: File, context: Context) -> Events:
    """One recording."""
    version = file.head(12)[9:].decode("latin-1")
    if version not in ("2.0", "3.1"):
        raise BadData(f"is AEDAT {quoted(version)}; spikepod reads 2.0, 3.1 and 4.0")
    with file.path.open("rb") as stream:
        header = _header(stream)
        found = re.search(r"(?m)^# ?(?:aechip|source \d+): *(\S+)", header)
        chip = found[1].rpartition(".")[2] if found else None
        size = next((size for name, size in _SIZES.items() if name in (chip or "")), None)
        if version == "2.0":
            return _read_2(stream, file.size - stream.tell(), chip, size, context)
        if "#!end-header" not in header:
            raise BadData("is cut off in its header")
        return _read_3(stream, file.size, size, context.account)


def _header(stream: BinaryIO) -> str:
    """The lines that start with #, in lower case. An event's first byte can be # too."""
    lines = []
    while _HEADER_LINE.fullmatch(line := stream.readline(1 << 16)):
        lines.append(line.lower())
        if lines[-1].startswith(_HEADER_ENDS):
            break
    else:
        stream.seek(-len(line), 1)
    return b"".join(lines).decode("latin-1")


def _read_2(
    stream: BinaryIO, length: int, chip: str | None, size: Size | None, context: Context
) -> Events:
    """Big-endian pairs of address and time. The chip decides what an address means."""
    if length % 8:
        raise BadData("is cut off in the middle of an event")
    check_count(length // 8)
    address, stamps = np.frombuffer(stream.read(), ">u4").reshape(-1, 2).T.astype(np.uint32)
    times = unwrapped(stamps)
    account, layout = context.account, _layout(address, chip, size, context)
    account.silence = "the file has only a header" if length == 0 else "it holds no polarity events"
    if layout == "channels":
        account.use("events", "time, channel")
        return Events.single(times, channel_addresses(address), device_clock=True)
    account.use("events", "time, x, y, polarity")
    kept = address < 1 << 15 if layout == "dvs128" else address & (1 << 31 | 1 << 10) == 0
    if others := len(kept) - np.count_nonzero(kept):
        account.use(LEFT_OUT, "triggers" if layout == "dvs128" else "frames, IMU and triggers")
    if layout == "dvs128":
        if others > len(kept) / 10:
            account.warn(
                f"{others:,} of {len(kept):,} addresses are no DVS128's, and are left out as "
                "triggers. They may be a second camera's; data.chip=channels keeps them all."
            )
        address = address[kept]
        return camera_events(times[kept], address & 1, address >> 8, address >> 1 & 127, _DVS128)
    address = address[kept]
    return camera_events(times[kept], address >> 11 & 1, address >> 22, address >> 12 & 1023, size)


def _layout(address: Array, chip: str | None, size: Size | None, context: Context) -> str:
    """What an address means: by `data.chip`, the header, or else the size of the addresses."""
    if context.reading.chip:
        context.account.settings.add("chip")
        return context.reading.chip
    if chip is None:
        name = "DVS128" if address.max(initial=0) < 1 << 16 else "DAVIS"
        context.account.warn(
            f"The header names no chip, so the addresses are taken for a {name} camera's. Set "
            f"data.chip to {name.lower()} to confirm that, or to channels, as for a cochlea."
        )
        return name.lower()
    if size != _DVS128 and "davis" not in chip:
        raise BadData(
            f"is from the chip {quoted(chip)}; spikepod reads DVS128 and DAVIS addresses. Set "
            "data.chip to channels to make each address a channel"
        )
    return "dvs128" if size == _DVS128 else "davis"


def _read_3(stream: BinaryIO, length: int, size: Size | None, account: Account) -> Events:
    """Packets of little-endian events of one type each."""
    words, times, count = [np.empty(0, np.uint32)], [np.empty(0, np.int64)], 0
    cameras, others = set(), dict[str, None]()
    while header := stream.read(_PACKET.size):
        if len(header) < _PACKET.size:
            raise BadData("is cut off in the middle of a packet")
        kind, source, event_bytes, _, overflows, capacity, used, _ = _PACKET.unpack(header)
        if kind < 0:
            raise BadData("holds compressed packets; save it in the RAW format")
        if not 0 <= used <= capacity or event_bytes <= 0 or overflows < 0:
            raise BadData(f"is damaged at byte {stream.tell() - _PACKET.size:,}")
        if (end := stream.tell() + capacity * event_bytes) > length:
            raise BadData("is cut off in the middle of a packet")
        if kind == _POLARITY_PACKET:
            if event_bytes != 8:
                raise BadData(f"is damaged: a polarity event has 8 bytes, not {event_bytes}")
            cameras.add(source)
            check_count(count := count + used)
            pairs = np.frombuffer(stream.read(8 * used), "<u4").reshape(-1, 2)
            valid = pairs[pairs[:, 0] & 1 == 1]
            words.append(valid[:, 0])
            times.append(valid[:, 1].astype(np.int64) + (overflows << 31))
        else:
            others[f"{_OTHER_PACKETS.get(kind, f'type {kind}')} packets"] = None
        stream.seek(end)
    if len(cameras) > 1:
        raise BadData(f"holds the events of {len(cameras)} cameras, and spikepod reads one")
    account.use("events", "time, x, y, polarity")
    account.use(LEFT_OUT, *others)
    account.silence = f"it holds no valid polarity events, only {', '.join(others) or 'a header'}"
    word = np.concatenate(words)
    return camera_events(np.concatenate(times), word >> 1 & 1, word >> 2 & 32767, word >> 17, size)
