"""Cuts a long recording into the segments that a manifest lists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikepod.sources.faults import BadData, naming_file
from spikepod.spec.data import Reading
from spikepod_engine.data import readers
from spikepod_engine.data.events import Array, Chunk, Events, Sample, merge
from spikepod_engine.data.readers import sound
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

_UNIT_HINT = "start and end are seconds, unless their names say otherwise, as start_ms does"


class Segment(NamedTuple):
    """A sample that is the span from `start` up to `end`, in microseconds."""

    sample: Sample
    start: int
    end: int


def cut(file: File, segments: Sequence[Segment], context: Context) -> Chunk:
    """One sample for each segment, with time 0 at its start."""
    samples = [segment.sample for segment in segments]
    with naming_file(file.title):
        if sound.matches(file.head()):
            return Chunk(samples, _of_sound(file, segments, context.reading), file.size)
        whole = merge([task() for task in readers.tasks(file, context)])
        events = whole.blocks[0]
        if events.kind == "unitless":
            raise BadData(
                "cannot be cut until the unit of its times is known: name it in the header, as "
                "in time_ms, or set data.time_unit"
            )
        if len(whole.samples) > 1 or events.kind != "events":
            raise BadData("only one recording of events or sound can be cut by start and end")
        events = events.where(np.argsort(events.times, kind="stable"))
        zero = _zero(events, segments, context.reading)
        if len(events.times):
            _check_within(segments, int(events.times[-1]) - zero, silence_counts=True)
        blocks = [
            events.where(slice(*span), start=zero + segment.start)
            for segment, span in zip(segments, _spans(events.times, segments, zero), strict=True)
        ]
        return replace(whole, samples=samples, blocks=blocks, classes=())


def _of_sound(file: File, segments: Sequence[Segment], reading: Reading) -> list[Events]:
    wave, rate = sound.load(file)
    _check_within(segments, len(wave) * 10**6 // rate, silence_counts=False)
    return [
        sound.encode(wave[start * rate // 10**6 : end * rate // 10**6], rate, reading.audio)
        for _, start, end in segments
    ]


def _spans(times: Array, segments: Sequence[Segment], zero: int) -> Array:
    return np.asarray(np.searchsorted(times, np.array([(s.start, s.end) for s in segments]) + zero))


def _zero(events: Events, segments: Sequence[Segment], reading: Reading) -> int:
    """What the segments count from: a camera's clock, or its first event."""
    first = int(events.times[0]) if len(events.times) else 0
    if reading.time_zero != "auto" or not events.device_clock:
        return first if reading.time_zero == "first_event" else 0
    by_clock, by_first = (
        np.count_nonzero(np.diff(_spans(events.times, segments, zero))) for zero in (0, first)
    )
    shortest = min(segment.end - segment.start for segment in segments)
    if by_clock == by_first > 0 and first > shortest / 100:
        raise BadData(
            f"its first event is at {first / 1e6:g} s, and start and end could count from there or "
            "from the camera's 0: set data.time_zero to first_event or clock"
        )
    return 0 if by_clock > by_first else first


def _check_within(segments: Sequence[Segment], length: int, *, silence_counts: bool) -> None:
    """Catch a wrong unit. Events may stop well before their recording does; sound may not."""
    latest_start = 2 * length + 10**6 if silence_counts else length
    latest_end = 10 * length + 10**7
    for sample, start, end in segments:
        if start > latest_start or end > latest_end:
            raise BadData(f"ends at {length / 1e6:g} s, before {sample.name} does; {_UNIT_HINT}")
