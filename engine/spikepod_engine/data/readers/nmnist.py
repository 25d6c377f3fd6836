"""The `.bin` files of N-MNIST and N-Caltech101.

An event is five bytes: x, y, then one bit of polarity and 23 bits of big-endian microseconds.
"""

from dataclasses import replace

import numpy as np

from spikepod.sources.faults import BadData
from spikepod_engine.data.events import Array, Events, camera_events, check_count
from spikepod_engine.data.sources.files import File

_OVERFLOW_Y = 240  # such an entry is no event; it moves all later ones
_OVERFLOW_US = 1 << 13


def matches(head: bytes) -> bool:
    """The format has no mark, but in any other file the times would not ascend."""
    times = _fields(head[: len(head) // 5 * 5])[0]
    return len(times) > 0 and times[0] < times[-1] + (len(times) == 1) and _ascend(times)


def read(file: File) -> Events:
    """One recording."""
    if file.size % 5:
        raise BadData(f"is cut off: {file.size:,} bytes are no whole number of 5-byte events")
    check_count(file.size // 5)
    times, polarity, y, x = _fields(file.path.read_bytes())
    if not _ascend(times):
        raise BadData("is damaged, or not in N-MNIST's format: its times jump back and forth")
    return replace(camera_events(times, polarity, y, x, None), device_clock=False)


def _ascend(times: Array) -> bool:
    return bool(np.count_nonzero(times[1:] < times[:-1]) <= len(times) // 10)


def _fields(content: bytes) -> tuple[Array, ...]:
    entries = np.frombuffer(content, np.uint8).reshape(-1, 5)
    x, y, high, middle, low = entries.T.astype(np.int32)
    fields = (high & 127) << 16 | middle << 8 | low, high >> 7, y, x
    if not (overflow := y == _OVERFLOW_Y).any():
        return fields
    times = fields[0] + np.cumsum(overflow) * _OVERFLOW_US
    return tuple(field[~overflow] for field in (times, *fields[1:]))
