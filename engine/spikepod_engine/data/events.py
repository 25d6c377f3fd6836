"""What every reader returns, and the checks that all events pass on the way."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikepod.sources.faults import BadData
from spikepod.spec.data import MAX_CHANNELS, MAX_SIDE, SECONDS, Reading
from spikepod_engine.data.account import Account
from spikepod_engine.data.tracks import Track

# events, audio: times are microseconds. frames: times are steps. unitless: times are in a unit
# that nobody has named. images, features: there is no time until they are coded.
Kind = Literal["events", "audio", "frames", "unitless", "images", "features"]
Shape = tuple[int, int, int]  # planes (polarities or colours), height, width; (1, 1, channels)
Size = tuple[int, int]  # width, height
Array = NDArray[Any]

CHUNK_EVENTS = 1 << 18  # small enough for the processor's cache, large enough to hide Python
MAX_EVENTS = 100_000_000  # of one recording, which has to fit in memory
MAX_SAMPLES = 10_000_000
MAX_SAMPLES_A_CHUNK = 512
MAX_MICROSECONDS = 2**62
# What is known of a sample's time besides its events. 0 stands for unknown.
TIMING = np.dtype(
    [
        ("origin", np.int64),  # the microsecond of the recording's own clock that is now time 0
        ("length", np.int64),  # in the unit of its times, silence at the end included
        ("period", np.float64),  # seconds from one frame to the next
        ("stored", np.int64),  # an array's frames, padding included
    ]
)
_SIDE_BITS = 15
_NOUNS = {
    "audio": "sound",
    "frames": "frames",
    "unitless": "events with no time unit",
    "images": "images",
    "features": "rows of features",
}


@dataclass(frozen=True)
class Events:
    """The events of one or more samples, back to back, in any order within a sample."""

    lengths: NDArray[np.int64]  # (samples,)
    times: Array  # (events,), integers
    addresses: Array  # (events,), a channel, or if `spatial` what `pixel_addresses` packs
    values: NDArray[np.float32] | None = None  # (events,); None when all are 1
    kind: Kind = "events"
    spatial: bool = False
    shape: Shape | None = None  # where the file states it
    timing: Array | None = None  # (samples,) of TIMING; None when nothing is known
    device_clock: bool = False  # the clock's zero is not the recording's start

    @classmethod
    def single(cls, times: Array, addresses: Array, **rest: Any) -> "Events":
        """The events of one sample."""
        return cls(np.array([len(times)], np.int64), times, addresses, **rest)

    def where(self, keep: Array | slice, *, start: int = 0) -> "Events":
        """Some events of a single sample, with times counted from `start`."""
        times = self.times[keep] - start if start else self.times[keep]
        return replace(
            self,
            lengths=np.array([len(times)], np.int64),
            times=times,
            addresses=self.addresses[keep],
            values=None if self.values is None else self.values[keep],
        )

    def per_sample(self, reduce: np.ufunc, array: Array, empty: int) -> NDArray[np.int64]:
        """Reduce an array with one item an event to one item a sample."""
        result = np.full(len(self.lengths), empty, np.int64)
        filled = self.lengths > 0
        starts = np.cumsum(self.lengths) - self.lengths
        result[filled] = reduce.reduceat(array, starts[filled])
        return result

    def timings(self) -> Array:
        """Each sample's `TIMING`."""
        return np.zeros(len(self.lengths), TIMING) if self.timing is None else self.timing

    def timed(self, **known: Array | float) -> "Events":
        """The same events, with some fields of their `TIMING` set."""
        timing = self.timings().copy()
        for name, values in known.items():
            timing[name] = values
        return replace(self, timing=timing)

    def kept(self, keep: Array) -> "Events":
        """The events that a mask chooses, of any number of samples."""
        return replace(self.where(keep), lengths=self.per_sample(np.add, keep, 0))

    def zeroed(self, reading: Reading) -> "Events":
        """The events from where `data.time_zero` puts time 0, counted from there."""
        zero = reading.time_zero
        if zero == "first_event" or (zero == "auto" and self.device_clock):
            shift = self.per_sample(np.minimum, self.times, 0)
        elif isinstance(zero, float) and self.kind == "events":
            shift = np.full(len(self.lengths), round(zero * 1e6))
        elif isinstance(zero, float) and self.kind == "unitless":
            shift = np.minimum(self.per_sample(np.minimum, self.times, 0), 0)  # it cannot train
        else:
            return self
        timing, times = self.timings(), self.times - np.repeat(shift, self.lengths)
        elapsed = np.rint(shift * timing["period"] * 1e6) if self.kind == "frames" else shift
        moved = replace(self, times=times).timed(
            origin=timing["origin"] + elapsed,
            length=np.where(timing["length"], np.maximum(timing["length"] - shift, 0), 0),
            stored=np.maximum(timing["stored"] - shift, 0),
        )
        return moved.kept(times >= 0) if times.min(initial=0) < 0 else moved


def join(blocks: Sequence[Events]) -> Events:
    """Blocks of one kind as a single one."""
    if len(blocks) == 1:
        return blocks[0]
    values = None
    if any(block.values is not None for block in blocks):
        values = np.concatenate(
            [np.ones(len(b.times), np.float32) if b.values is None else b.values for b in blocks]
        )
    return replace(
        blocks[0],
        lengths=np.concatenate([block.lengths for block in blocks]),
        times=np.concatenate([block.times for block in blocks]),
        addresses=np.concatenate([block.addresses for block in blocks]),
        values=values,
        timing=timings_of(blocks) if any(b.timing is not None for b in blocks) else None,
    )


def timings_of(blocks: Sequence[Events]) -> Array:
    """The `TIMING` of all their samples."""
    return np.concatenate([block.timings() for block in blocks], dtype=TIMING)


class Sample(NamedTuple):
    """What is known of a sample besides its events."""

    name: str
    label: str | None = None
    split: str | None = None  # train, validation or test; training data if none is given
    groups: Mapping[str, str] = {}
    track: Track | None = None


@dataclass(frozen=True)
class Chunk:
    """A piece of a set, small enough to hold in memory."""

    samples: Sequence[Sample]
    blocks: Sequence[Events]  # of those samples, in order
    file_bytes: float  # how much of the source it stands for, to show progress
    classes: Sequence[str] = ()  # in the order that the source declares, if it does
    account: Account | None = None  # of the files that it comes from


def merge(chunks: Sequence[Chunk]) -> Chunk:
    """Several chunks as one."""
    account = Account()
    for chunk in chunks:
        account.add(chunk.account, chunk.samples[0].name)
    return Chunk(
        [sample for chunk in chunks for sample in chunk.samples],
        [block for chunk in chunks for block in chunk.blocks],
        sum(chunk.file_bytes for chunk in chunks),
        list(dict.fromkeys(name for chunk in chunks for name in chunk.classes)),
        account,
    )


Task = Callable[[], Chunk]


class Expected(NamedTuple):
    """What a model reads, which settles what a file would leave open."""

    kind: Kind
    width: int
    names: Sequence[str] | None  # of its input channels
    columns: Sequence[str] | None = None  # the roles of the columns in its training files
    header: Sequence[str] | None = None  # and their names


def describe(kind: Kind, spatial: bool, shape: Shape | None = None) -> str:
    """A kind of data, for people."""
    noun = _NOUNS.get(kind, "camera events" if spatial else "spikes")
    if shape is None:
        return noun
    planes, height, width = shape
    return f"{noun} ({width} × {height} × {planes})" if spatial else f"{noun} ({width} channels)"


def tick_seconds(reading: Reading, default: float | None = None) -> float | None:
    """The length of a tick by `data.time_unit`, or else `default`."""
    unit = reading.time_unit
    return SECONDS[unit] if isinstance(unit, str) else unit or default


def microseconds(
    times: Array, tick: float | None, reading: Reading | None = None
) -> NDArray[np.int64]:
    """Times in ticks of `tick` seconds, rounded to the nearest microsecond.

    They may be negative if `reading` moves their zero.
    """
    limit = MAX_MICROSECONDS / max((tick or 0) * 1e6, 1)
    if reading is None or times.dtype.kind not in "if" or not times.min(initial=0) < 0:
        _check_numbers(times, "time", limit)
    elif reading.time_zero in ("auto", "clock"):
        first, least = int(np.argmax(times < 0)), float(times.min())
        raise BadData(
            f"time {times[first]:.15g} is negative. If that is before a stimulus, set "
            f"data.time_zero to where samples start, in seconds ({least * (tick or 1):g} keeps "
            "every event and their alignment), or to first_event",
            first,
        )
    else:
        _check_numbers(np.abs(times), "time", limit / 2)
    if times.dtype.kind != "f" and tick in (None, 1e-6):
        return times.astype(np.int64)
    # Widened before it is scaled: float16 would overflow.
    wide = np.multiply(times, 1 if tick is None else tick * 1e6, dtype=np.float64)
    return np.rint(wide, out=wide).astype(np.int64)


def unwrapped(times: Array) -> NDArray[np.int64]:
    """The readings of a 32-bit clock, counted on where it overflows."""
    wide = times.astype(np.int64)
    wide[1:] += np.cumsum(np.diff(wide) < -(2**31)) << 32
    return wide


def camera_events(times: Array, polarity: Array, y: Array, x: Array, size: Size | None) -> Events:
    """A recording in microseconds of a camera's own clock."""
    if size:
        if not 0 < min(size) <= max(size) <= MAX_SIDE:
            raise BadData(f"is damaged: it gives its sensor as {size[0]} × {size[1]} pixels")
        _check_numbers(x, "x", size[0])
        _check_numbers(y, "y", size[1])
    return Events.single(
        microseconds(times, 1e-6),
        pixel_addresses(polarity, y, x),
        spatial=True,
        shape=size and (2, size[1], size[0]),
        device_clock=True,
    )


def channel_addresses(channels: Array) -> NDArray[np.uint32]:
    """Checked channel numbers."""
    return _indices(channels, "channel", MAX_CHANNELS)


def pixel_addresses(planes: Array, y: Array, x: Array) -> Array:
    """Checked coordinates in one integer each, for the sensor's size may not be known yet."""
    packed = _indices(planes, "polarity", 3) << _SIDE_BITS
    packed |= _indices(y, "y", MAX_SIDE)
    packed <<= _SIDE_BITS
    packed |= _indices(x, "x", MAX_SIDE)
    return packed


def coordinates(addresses: Array) -> tuple[Array, Array, Array]:
    """The planes, y and x that `pixel_addresses` packed."""
    wide, mask = addresses.astype(np.uint32, copy=False), MAX_SIDE - 1
    return wide >> 2 * _SIDE_BITS, wide >> _SIDE_BITS & mask, wide & mask


def finite_values(values: Array) -> NDArray[np.float32]:
    """Checked input values."""
    if values.dtype.kind not in "biuf":
        raise BadData(f"holds values of type {values.dtype}, which are not plain numbers")
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.float32)
    if not (good := np.isfinite(narrow)).all():
        first = int(np.argmin(good))
        raise BadData(f"a value is {values.flat[first]}, which no network can take", first)
    return narrow


def check_count(events: int) -> None:
    """Refuse a recording that would not fit in memory, before it is loaded."""
    if events > MAX_EVENTS:
        raise BadData(f"holds more than {MAX_EVENTS:,} events, the limit for one recording")


def nonzero_values(dense: Array, kind: Kind) -> Events:
    """The values of [sample, step, channel] or [sample, step, plane, y, x] that are not 0."""
    if math.prod(dense.shape[2:]) > MAX_CHANNELS or 0 in dense.shape[2:]:
        raise BadData(f"has the shape {dense.shape[1:]}; 1 to {MAX_CHANNELS:,} channels fit")
    values = finite_values(dense)
    check_count(int(np.count_nonzero(is_active := values != 0)))
    samples, steps, *place = np.nonzero(is_active)
    values, spatial = values[is_active], len(place) == 3
    return Events(
        np.bincount(samples, minlength=len(dense)),
        steps,
        pixel_addresses(*place) if spatial else place[0].astype(np.uint32),
        None if (values == 1).all() else values,
        kind,
        spatial,
        dense.shape[2:] if spatial else (1, 1, dense.shape[2]),
    ).timed(length=dense.shape[1])


def _indices(array: Array, what: str, limit: int) -> NDArray[np.uint32]:
    _check_numbers(array, what, limit)
    whole = array.astype(np.uint32, copy=False)
    if array.dtype.kind == "f" and (broken := whole != array).any():
        first = int(np.argmax(broken))
        raise BadData(f"{what} {array[first]} is not a whole number", first)
    return whole


def _check_numbers(array: Array, what: str, limit: float) -> None:
    if array.dtype.kind not in "biuf" or array.ndim != 1:
        raise BadData(f"each {what} should be one number, not {array.dtype} {array.shape[1:]}")
    if array.dtype == np.float16:
        array = array.astype(np.float32)  # NumPy compares float16 slowly
    is_unsigned = array.dtype.kind in "bu"
    if len(array) == 0 or ((is_unsigned or array.min() >= 0) and array.max().item() < limit):
        return
    wide = array.astype(np.float64)
    first = int(np.argmin((wide >= 0) & (wide < limit)))
    value = array[first]
    if np.isnan(value):
        raise BadData(f"the {what} is NaN", first)
    fault = "negative" if value < 0 else f"out of the range 0 to {int(limit) - 1:,}"
    raise BadData(f"{what} {value:.15g} is {fault}", first)
