"""The `.bin` files of N-MNIST and N-Caltech101, and SLAYER's `.bs1` and `.bs2`.

An event is five bytes: x, y, then one bit of polarity and 23 bits of big-endian microseconds. In
`.bs1` the first two bytes are one big-endian channel.
"""

import numpy as np

from spikepod.sources.faults import BadData
from spikepod_engine.data.events import Array, Events, check_count, pixel_addresses
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

_ENTRY = np.dtype([("x", "u1"), ("rest", ">u4")])
_OVERFLOW_Y = 240  # such an entry is no event; it moves all later ones
_OVERFLOW_US = 1 << 13


def matches(head: bytes) -> bool:
    """The format has no mark, but in any other file the times would not ascend."""
    times = _fields(head[: len(head) // 5 * 5])[0]
    return len(times) > 0 and times[0] < times[-1] + (len(times) == 1) and _ascend(times)


def read(file: File, extension: str | None, context: Context) -> Events:
    """One recording. The formats differ in nothing but their extension."""
    account, chip = context.account, context.reading.chip
    if extension == "bs3":
        raise BadData("is in SLAYER's .bs3 format, which spikepod does not read; save a table")
    if file.size % 5:
        raise BadData(f"is cut off: {file.size:,} bytes are no whole number of 5-byte events")
    check_count(file.size // 5)
    has_channels = chip == "channels" if chip else extension == "bs1"
    times, polarity, y, x = _fields(file.read(), has_overflows=not has_channels)
    if not _ascend(times):
        raise BadData("is damaged, or not in N-MNIST's format: its times jump back and forth")
    account.settings.add("chip")
    if has_channels:
        account.use("events", "time, channel")
        if polarity.min(initial=1) < polarity.max(initial=0):
            account.leave_out("polarity", remedy="Both polarities feed one channel")
        return Events.single(times.astype(np.int64), (x << 8 | y).astype(np.uint32))
    account.use("events", "time, x, y, polarity")
    if not chip and (extension is None or y.max(initial=0) > 8 * (x.max(initial=0) + 1)):
        account.warn(
            "The file is taken for a camera's events in N-MNIST's format. If it is SLAYER's .bs1, "
            "set data.chip to channels."
        )
    return Events.single(times.astype(np.int64), pixel_addresses(polarity, y, x), spatial=True)


def _ascend(times: Array) -> bool:
    return bool(np.count_nonzero(times[1:] < times[:-1]) <= len(times) // 10)


def _fields(content: bytes, *, has_overflows: bool = True) -> tuple[Array, ...]:
    entries = np.frombuffer(content, _ENTRY)
    x, rest = entries["x"].astype(np.uint32), entries["rest"].astype(np.uint32)
    fields = rest & (1 << 23) - 1, rest >> 23 & 1, (y := rest >> 24), x
    if not (has_overflows and (overflow := y == _OVERFLOW_Y).any()):
        return fields
    times = fields[0] + np.cumsum(overflow) * _OVERFLOW_US
    return tuple(field[~overflow] for field in (times, *fields[1:]))
