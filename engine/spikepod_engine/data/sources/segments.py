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
    account = context.account
    with naming_file(file.title):
        if sound.matches(file.head()):
            return Chunk(samples, _of_sound(file, segments, context), file.size, (), account)
        whole = merge([task() for task in readers.tasks(file, context)])
        events = whole.blocks[0]
        account.settings.add("time_zero")
        account.silence = "the recording has none from that start to that end"
        if events.kind == "unitless":
            raise BadData(
                "cannot be cut until the unit of its times is known: name it in the header, as "
                "in time_ms, or set data.time_unit"
            )
        is_log = events.kind == "frames" and events.timings()["period"].all()
        if len(whole.samples) > 1 or not (is_log or events.kind == "events"):
            raise BadData(
                "only one recording of events, of sound or of a log with a clock or a "
                "data.sample_rate can be cut by start and end"
            )
        if is_log:
            blocks = _of_log(events, segments, context.reading)
            samples = [
                _with_rows(*pair, whole.samples[0], events)
                for pair in zip(samples, blocks, strict=True)
            ]
            return Chunk(samples, blocks, file.size, (), account)
        events = events.where(np.argsort(events.times, kind="stable"))
        zero = _zero(events, segments, context.reading)
        if len(events.times):
            _check_within(segments, int(events.times[-1]) - zero, silence_counts=True)
        blocks = [
            events.where(slice(*span), start=zero + segment.start).timed(
                origin=zero + segment.start, length=segment.end - segment.start
            )
            for segment, span in zip(segments, _spans(events.times, segments, zero), strict=True)
        ]
        return replace(whole, samples=samples, blocks=blocks, classes=(), account=account)


def _of_sound(file: File, segments: Sequence[Segment], context: Context) -> list[Events]:
    wave, rate = sound.load(file, context)
    _check_within(segments, len(wave) * 10**6 // rate, silence_counts=False)
    return [
        sound.converted(wave[start * rate // 10**6 : end * rate // 10**6], rate, context).timed(
            origin=start
        )
        for _, start, end in segments
    ]


def _of_log(log: Events, segments: Sequence[Segment], reading: Reading) -> list[Events]:
    """Segments count on the log's own clock if they all lie on it, and else from its first row."""
    origin, rows, period, _ = log.timings()[0].tolist()
    is_on_clock = min(segment.start for segment in segments) >= origin - period * 1e6
    if reading.time_zero == "first_event" or (reading.time_zero == "auto" and not is_on_clock):
        first = 0
    else:
        first = origin - (
            round(reading.time_zero * 1e6) if isinstance(reading.time_zero, float) else 0
        )
    _check_within(segments, first + round(rows * period * 1e6), silence_counts=False)
    edges = np.array([(segment.start, segment.end) for segment in segments]) - first
    spans = np.clip(np.ceil(edges / (period * 1e6) - 1e-3), 0, rows).astype(np.int64)
    return [
        log.where(slice(*np.searchsorted(log.times, span)), start=span[0]).timed(
            origin=origin + round(span[0] * period * 1e6), length=span[1] - span[0], stored=0
        )
        for span in spans
    ]


def _with_rows(sample: Sample, segment: Events, whole: Sample, log: Events) -> Sample:
    """A segment that has no targets of its own takes those on its rows."""
    if sample.track or not whole.track:
        return sample
    own, origin = segment.timings()[0], log.timings()["origin"][0]
    first = round((own["origin"] - origin) / (own["period"] * 1e6))
    rows = whole.track.values[first : first + own["length"]]
    return sample._replace(track=replace(whole.track, values=rows))


def _spans(times: Array, segments: Sequence[Segment], zero: int) -> Array:
    return np.asarray(np.searchsorted(times, np.array([(s.start, s.end) for s in segments]) + zero))


def _zero(events: Events, segments: Sequence[Segment], reading: Reading) -> int:
    """What the segments count from: a camera's clock, or its first event."""
    first = int(events.times[0]) if len(events.times) else 0
    if isinstance(reading.time_zero, float):
        return round(reading.time_zero * 1e6)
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
