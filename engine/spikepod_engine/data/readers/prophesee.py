"""Prophesee's EVT2, EVT3 and DAT, decoded by faery."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.account import LEFT_OUT, Account
from spikepod_engine.data.events import Array, Events, Size, camera_events, check_count
from spikepod_engine.data.sources.files import File

_HEADER = re.compile(rb"(?:% ?[^\x00-\x08\x0b\x0c\x0e-\x1f\n]*\n)+")
_MARK = re.compile(rb"(?im)^% ?(evt \d|format evt|version \d|data file containing)")
_WORD_BYTES = {"2.0": 4, "3.0": 2}
_LARGEST = (2048, 2048)  # that the formats can address
Gather = Callable[[Iterable[Array], Size | None], Events]


def matches(head: bytes) -> bool:
    """Whether the file starts with Prophesee's header."""
    return bool((header := _HEADER.match(head)) and _MARK.search(header[0]))


def read(file: File, account: Account, gather: Gather | None = None) -> Events:
    """One recording. `gather` takes the packets in place of `collect`."""
    from faery.extension import dat, evt

    gather = gather or collect
    found = _HEADER.match(file.head(1 << 16))
    lines = found[0].decode("latin-1").lower() if found else ""
    header = "".join(lines.partition("% end\n")[:2])
    length, size = file.size - len(header), _size(header)
    account.use("events", "time, x, y, polarity")
    account.silence = "the file has only a header, or only triggers"
    if named := re.search(r"evt ?(\d)\.?(\d?)", header):
        version = f"{named[1]}.{named[2] or 0}"
        if version not in _WORD_BYTES:
            raise BadData(f"is EVT {quoted(version)}; spikepod reads EVT 2.0 and 3.0")
        if length % _WORD_BYTES[version]:
            raise BadData("is cut off in the middle of an event")
        with evt.Decoder(file.path, size or _LARGEST, f"evt{version[0]}") as decoder:
            return gather(_camera_packets(decoder, account), size)
    if length % 8 != 2:  # two bytes give the events' type and size
        raise BadData("is cut off in the middle of an event")
    with dat.Decoder(file.path, size or _LARGEST, "dat2") as decoder:
        if decoder.event_type == "trigger":
            raise BadData("holds triggers, not a camera's events")
        return gather(decoder, size)


def _camera_packets(packets: Iterable[Mapping[str, Array]], account: Account) -> Iterator[Array]:
    for packet in packets:
        account.use(LEFT_OUT, *(name for name in packet if name != "events"))
        if "events" in packet:
            yield packet["events"]


def collect(packets: Iterable[Array], size: Size | None) -> Events:
    """A recording out of packets of t, x, y and polarity."""
    kept, count = [], 0
    for packet in packets:
        check_count(count := count + len(packet))
        kept.append(packet)
    if not kept:
        nothing = np.empty(0, np.int64)
        return camera_events(nothing, nothing, nothing, nothing, size)
    events = np.concatenate(kept)
    t, x, y, polarity = (events[name] for name in events.dtype.names or ())
    return camera_events(t, polarity != 0, y, x, size)


def _size(header: str) -> Size | None:
    if geometry := re.search(r"geometry (\d{1,5})x(\d{1,5})", header):
        return int(geometry[1]), int(geometry[2])
    width, height = (re.search(rf"\b{side}[ =](\d{{1,5}})", header) for side in ("width", "height"))
    return (int(width[1]), int(height[1])) if width and height else None
