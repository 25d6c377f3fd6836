"""A recording whose steps can be had a few at a time: of events, of frames, or of sound."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikepod.sources.faults import BadData
from spikepod.spec.data import Reading
from spikepod_engine.data.cache.resampling import differs, taken_at
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import (
    CHUNK_EVENTS,
    Array,
    Events,
    coordinates,
    describe,
    join,
    pixel_addresses,
)
from spikepod_engine.data.readers.cochlea import CausalEncoder
from spikepod_engine.data.readers.sound import Sound
from spikepod_engine.data.streams.spool import Spool

BLOCK_STEPS = 1024


class Signal(NamedTuple):
    """Each block is some steps' events, with times from the first of them, and their number."""

    origin: float  # the microsecond of the recording's own clock at which step 0 starts
    step: float  # microseconds
    blocks: Iterator[tuple[Events, int]]


class EventSpool:
    """Takes a recording's events in any order, and gives them back step by step."""

    def __init__(self, folder: Path, encoding: Encoding) -> None:
        self._encoding, self._form = encoding, Events.single(np.empty(0, int), np.empty(0, "u4"))
        self._times, self._rest = Spool(folder / "times"), Spool(folder / "events")
        self._runs: list[tuple[int, int, int, int]] = []  # rows from and to, first and last time
        self._counts_from_one = encoding.counts_from_one
        self._extent = np.zeros(3, np.int64)

    def add(self, events: Events) -> None:
        """Keep a piece, sorted by time."""
        _check_kind(events, self._encoding)
        if len(events.times) == 0:
            return
        axes = _axes(events)
        self._extent = np.maximum(self._extent, [int(axis.max()) for axis in axes])
        self._counts_from_one &= not events.shape and all(axis.all() for axis in axes)
        events = events.where(np.argsort(events.times, kind="stable"))
        rest = np.empty(len(events.times), [("address", np.uint32), ("value", np.float32)])
        rest["address"] = events.addresses
        rest["value"] = 1 if events.values is None else events.values
        start = len(self._times)
        self._times.append(events.times.astype(np.int64))
        self._rest.append(rest)
        self._runs.append((start, len(self._times), int(events.times[0]), int(events.times[-1])))
        self._form = events.where(np.zeros(0, int))

    def signal(self, reading: Reading) -> Signal:
        """From where `data.time_zero` puts time 0, up to the last event."""
        _check_extent(self._extent - self._counts_from_one, self._encoding)
        runs = np.array(self._runs, np.int64).reshape(-1, 4)
        earliest = runs[:, 2].min(keepdims=True) if len(runs) else np.zeros(1, np.int64)
        first = Events.single(earliest, np.zeros(1), device_clock=self._form.device_clock)
        zero = int(first.zeroed(reading).timings()["origin"][0])
        return Signal(zero, self._encoding.dt_us, self._blocks(runs, zero))

    def _blocks(self, runs: Array, zero: int) -> Iterator[tuple[Events, int]]:
        dt, start, last = self._encoding.dt_us, zero, int(runs[:, 3].max(initial=zero))
        steps = BLOCK_STEPS
        while start <= last:
            steps = min(2 * steps, BLOCK_STEPS, (last - start) // dt + 1)
            spans = self._spans(runs, start, start + steps * dt)
            while steps > 1 and sum(end - first for first, end in spans) > CHUNK_EVENTS:
                steps //= 2
                spans = self._spans(runs, start, start + steps * dt)
            yield self._events(spans, start), steps
            start += steps * dt

    def _spans(self, runs: Array, start: int, end: int) -> list[list[int]]:
        near = runs[(runs[:, 2] < end) & (runs[:, 3] >= start), :2].tolist()
        return [self._times.search(first, stop, [start, end]) for first, stop in near]

    def _events(self, spans: list[list[int]], start: int) -> Events:
        if not spans:
            return self._form
        times = np.concatenate([self._times.read(*span) for span in spans])
        rest = np.concatenate([self._rest.read(*span) for span in spans])
        addresses, values = rest["address"], rest["value"]
        if self._counts_from_one:
            addresses = addresses - pixel_addresses(*np.ones((3, 1), np.uint8))
        return Events.single(
            times - start, addresses, values=None if (values == 1).all() else values
        )


def of_frames(
    read: Callable[[int, int], Events], rows: int, period: float, origin: float, encoding: Encoding
) -> Signal:
    """`read` gives the frames from one row up to another. They are `period` seconds apart."""
    wanted = encoding.period
    is_resampled = wanted and differs(np.array([period]), wanted)[0]
    ratio = wanted / period if wanted and is_resampled else 1
    steps = math.ceil(rows / ratio - 1e-6)
    stride = min(max(int(CHUNK_EVENTS / (math.prod(encoding.shape) * ratio)), 1), BLOCK_STEPS)

    def blocks() -> Iterator[tuple[Events, int]]:
        for step in range(0, steps, stride):
            places = np.round(np.arange(step, min(step + stride, steps)) * ratio, 6)
            first, end = int(places[0]), min(int(places[-1] + ratio) + 2, rows)
            frames = replace(read(first, end), timing=None)
            _check_kind(frames, encoding)
            if is_resampled:
                yield taken_at(frames, end - first, places - first, ratio), len(places)
            else:
                yield frames.where(frames.times < len(places)), len(places)

    return Signal(origin, period * ratio * 1e6 or encoding.dt_us, blocks())


def of_sound(sound: Sound, reading: Reading, encoding: Encoding) -> Signal:
    """The spikes of the causal encoder."""
    encoder, rate, dt = CausalEncoder(sound.rate, reading.audio), sound.rate, encoding.dt_us
    steps = -(-(sound.frames * 10**6 // rate) // dt)
    stride = min(max(CHUNK_EVENTS * 10**6 // (rate * dt), 1), BLOCK_STEPS)

    def blocks() -> Iterator[tuple[Events, int]]:
        heard, spikes = 0, encoder.feed(np.empty(0, np.float32))
        _check_kind(spikes, encoding)
        for step in range(0, steps, stride):
            count = min(stride, steps - step)
            end = (step + count) * dt
            wave = sound.read(heard, heard := min(-(-end * rate // 10**6), sound.frames))
            spikes = replace(join([spikes, encoder.feed(wave.mean(axis=1))]), timing=None)
            yield spikes.where(spikes.times < end, start=step * dt), count
            spikes = spikes.where(spikes.times >= end)

    return Signal(0, dt, blocks())


def _axes(events: Events) -> tuple[Array, ...]:
    if events.spatial:
        return coordinates(events.addresses)
    return np.zeros(1), np.zeros(1), events.addresses


def _check_kind(events: Events, encoding: Encoding) -> None:
    if events.kind == "unitless":
        raise BadData(
            "nothing says what unit the times are in. Name it in the header, as in time_ms, or "
            "set data.time_unit; for ticks of a clock, data.sample_rate."
        )
    own = events.kind, events.spatial, events.shape
    fits = events.kind == encoding.kind or {events.kind, encoding.kind} == {"events", "frames"}
    if not fits or own[1:] not in ((encoding.spatial, None), (encoding.spatial, encoding.shape)):
        wanted = describe(encoding.kind, encoding.spatial, encoding.shape)
        raise BadData(f"holds {describe(*own)}, but the model reads {wanted}")


def _check_extent(greatest: Array, encoding: Encoding) -> None:
    names = "polarity", "y", "x" if encoding.spatial else "channel"
    for name, found, size in zip(names, greatest.tolist(), encoding.shape, strict=True):
        if found >= size:
            raise BadData(f"has {name} {found}, out of the range 0 to {size - 1}")
