"""Lays steps over long recordings, and checks that their targets are on the same clock."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spikepod.errors import InputError
from spikepod.spec import Data
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.resampling import differs
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, describe
from spikepod_engine.data.sets.defaults import TIMED, steps_of
from spikepod_engine.data.sets.legend import Question
from spikepod_engine.data.sets.targets import is_linear, rows_as_steps
from spikepod_engine.data.tracks import TABLES, Floats, Track

MAX_STEPS = 50_000_000  # of one recording
SOUND_DT = 0.01
_SAME_CLOCK = (
    "Both must be on one clock. Name each unit in its header, as in time_ms; data.time_zero is the "
    "recording's time at which the table's is 0."
)


def is_long(recordings: Recordings, steps: int) -> bool:
    """Whether a source is recordings to cut windows from, and not samples."""
    if not (tracks := recordings.tracks):
        return False
    is_uncut = len(recordings) == 1 or bool(tracks.rows.max() > steps)
    return tracks.form in TABLES or (tracks.form == "rows" and is_uncut)


def usual_dt(recordings: Recordings) -> float | None:
    """For events: the time between the rows of their targets, to two digits."""
    track = next(filter(None, map(recordings.track, range(len(recordings)))), None)
    times = track.times if track and track.form == "points" else None
    if times is not None and len(gaps := np.diff(np.unique(times))):
        return float(f"{min(np.median(gaps) / 1e6, 1e6):.2g}")
    return SOUND_DT if recordings.kind == "audio" else None


def with_dt(data: Data, recordings: Recordings) -> Data:
    """No step that covers a long recording would be of use, so another default takes its place."""
    if data.dt:
        return data
    if data.resample or (recordings.kind in TIMED and not usual_dt(recordings)):
        raise InputError(f"data.dt: {recordings.title} is a long recording; say how long a step is")
    dt = usual_dt(recordings) if recordings.kind in TIMED else None
    return data.model_copy(update={"dt": dt})


class Clocks:
    """Where each recording's steps lie: over its table of targets, or else over all of it."""

    def __init__(self, recordings: Recordings, encoding: Encoding, *, whole: bool = False) -> None:
        self.recordings, self._encoding = recordings, encoding
        own, is_timed = recordings.timing["period"], recordings.kind in TIMED
        if not (is_timed or recordings.kind == "frames"):
            raise InputError(
                f"{recordings.title}: holds {describe(recordings.kind, recordings.spatial)}, which "
                "have no time for targets to follow. For a log, set data.sample_rate or data.axes"
            )
        audio = encoding.reading.audio
        if recordings.kind == "audio" and (audio.trim_db or audio.duration):
            raise InputError(
                f"data.audio.{'trim_db' if audio.trim_db else 'duration'}: would move the sound of "
                f"{recordings.title} off the clock of its targets. It is for a label a recording"
            )
        period = (
            np.where(differs(own, encoding.period), encoding.period, own)
            if encoding.period
            else own
        )
        # In microseconds: a step; the unit of each recording's times; and its first step's start.
        self.step = np.where(is_timed | (period == 0), encoding.dt_us, period * 1e6)
        self._unit = np.ones(len(recordings)) if is_timed else own * 1e6
        self.origin = recordings.timing["origin"].astype(np.float64)
        self.starts = np.zeros(len(recordings), np.int64)  # in that unit
        self.steps = np.maximum(steps_in(recordings, encoding), 1)
        self.has_tables = bool(not whole and recordings.tracks and recordings.tracks.form in TABLES)
        self._extents: list[tuple[int, float, float]] = []
        for n in range(len(recordings)) if self.has_tables else ():
            self._cover(n)
        if self.has_tables and self._recorded_share() < 0.5:
            raise self._other_clock(min(self._extents, key=lambda e: e[1] / e[2])[0])
        for n in np.flatnonzero(self.steps > MAX_STEPS)[:1].tolist():
            raise InputError(
                f"{recordings.title}: {recordings.names[n]} would take {self.steps[n]:,} steps; "
                f"the limit is {MAX_STEPS:,}. Raise data.dt, or see data.time_zero"
            )

    def targets(self, n: int, question: Question) -> Floats:
        """A recording's track at each of its steps."""
        if not self.has_tables:
            return rows_as_steps(self.recordings, n, self._encoding, question)[: self.steps[n]]
        track = self._track(n)
        middles = self.origin[n] + (np.arange(self.steps[n]) + 0.5) * self.step[n]
        return track.at(middles, linear=is_linear(track, question))

    def place(self, n: int, first: int, steps: int) -> dict[str, Any]:
        """Some steps of a recording, also in seconds on the clock of its targets."""
        start, end = (self.origin[n] + np.array([first, first + steps]) * self.step[n]).tolist()
        times = {"start": round(start) / 1e6, "end": round(end) / 1e6}
        return {"recording": self.recordings.names[n], **times, "first_step": first, "steps": steps}

    def warnings(self) -> Iterator[str]:
        """Of targets that only just suit their recordings."""
        if self.has_tables and (share := self._recorded_share()) < 0.9:
            yield f"For {1 - share:.0%} of the targets' time, nothing is recorded. {_SAME_CLOCK}"
        for n, _, span in self._extents[:1] if len(self._extents) == 1 else ():
            start, end = self._recorded(n)
            if span < (end - start) / 100:
                yield f"Targets cover {span / 1e6:g} of {(end - start) / 1e6:g} s. {_SAME_CLOCK}"

    def _track(self, n: int) -> Track:
        if not (track := self.recordings.track(n)):
            name = self.recordings.names[n]
            raise InputError(f"{self.recordings.title}: {name} has no table of targets")
        return track

    def _recorded(self, n: int) -> tuple[float, float]:
        """From when to when the recording is known to run, on the clock of its targets."""
        recordings, zero = self.recordings, self._track(n).zero
        first = 0 if recordings.timing["length"][n] else int(recordings.first_times[n])
        return zero + first * self._unit[n], zero + recordings.lengths[n] * self._unit[n]

    def _cover(self, n: int) -> None:
        recordings, track, unit = self.recordings, self._track(n), self._unit[n]
        if unit == 0:
            raise InputError(
                f"{recordings.title}: {recordings.names[n]} has no clock for its targets to "
                "follow; set data.sample_rate"
            )
        (start, end), (first, last) = track.span, self._recorded(n)
        if (shared := min(end, last) - max(start, first)) <= 0 and recordings.events[n]:
            raise self._other_clock(n)
        self._extents.append((n, max(shared, 0), max(end - start, 1)))
        is_known = recordings.timing["length"][n] > 0  # else silence may be part of the recording
        self.starts[n] = round(((max(start, first) if is_known else start) - track.zero) / unit)
        self.origin[n] = track.zero + self.starts[n] * unit
        covered = (min(end, last) if is_known else end) - self.origin[n]
        self.steps[n] = max(1, round(covered / self.step[n]))

    def _recorded_share(self) -> float:
        _, shared, spans = np.sum(self._extents, axis=0)
        return float(shared / spans)

    def _other_clock(self, n: int) -> InputError:
        start, end, first, last = (
            f"{t / 1e6:.9g}" for t in (*self._track(n).span, *self._recorded(n))
        )
        return InputError(
            f"{self.recordings.targets_title}: the targets are on another clock. They run from "
            f"{start} to {end} s, but {self.recordings.names[n]} from {first} to {last} s. "
            f"{_SAME_CLOCK}"
        )


def steps_in(recordings: Recordings, encoding: Encoding) -> Array:
    """The steps that each sample would fill, were there no limit."""
    if recordings.kind in TIMED:
        return np.asarray(-(-recordings.lengths // encoding.dt_us))
    if recordings.kind == "frames":
        return np.where(recordings.timing["length"], steps_of(recordings, encoding.period), 0)
    return np.full(len(recordings), encoding.steps)
