"""Describes a source: what it holds, and what steps would suit it."""

import math
from collections import Counter

import numpy as np
from pydantic import BaseModel

from spikepod.errors import InputError
from spikepod.spec.data import Reading
from spikepod_engine.data.account import Use
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings, open_recordings
from spikepod_engine.data.cache.resampling import differs
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, Kind, describe
from spikepod_engine.data.inspect.rasters import Raster, rasters_of
from spikepod_engine.data.inspect.targets import Targets, describe_targets
from spikepod_engine.data.sets.clocks import Clocks, is_long, usual_dt
from spikepod_engine.data.sets.defaults import TIMED, ask_for_unit, steps_of, usual_period
from spikepod_engine.data.sets.targets import are_measurements, classes_of

USUAL_STEPS = 100
STILL_STEPS = 25
LONGEST_SAMPLE = 2000  # rows; longer logs are better cut into windows
_SPLITS = ("train", "validation", "test")
COVERED_SHARE = 0.99  # of the recordings; a few long ones should not coarsen all others


class Suggestion(BaseModel):
    """Values for `data.steps` and `data.dt`."""

    steps: int
    dt: float | None


class Inspection(BaseModel):
    """What `spikepod data inspect --json` prints. Times are seconds, and null where unknown."""

    samples: int
    classes: list[str]
    channels: int
    picture: tuple[int, int, int] | None
    """For a camera or images: the planes, height and width."""
    events: int
    """For frames, images and features: the values that are not 0."""
    duration: float | None
    """Of the longest sample."""
    median_duration: float | None
    kind: Kind
    description: str
    class_counts: dict[str, int]
    unlabelled: int
    """Samples with no label and no other targets."""
    targets: Targets | None
    """Where they are numbers, or come at each step."""
    splits: dict[str, int]
    groups: dict[str, int]
    """The number of values of each column that `data.group_by` can name."""
    suggested: Suggestion | None
    density: float | None
    """Events for each channel and suggested step."""
    sample_rate: float | None
    """Rows a second, for logs and arrays whose rate is known; the median if they differ."""
    channel_names: list[str] | None
    """The first 1,000, where channels or columns have names."""
    account: list[Use]
    """The role of every column, array, page and sound channel."""
    warnings: list[str]
    rasters: list[Raster]
    """The first sample of each of the first few classes."""


def inspect_source(
    source: str, reading: Reading | None = None, progress: Progress = lambda *_: None
) -> Inspection:
    """Read a source, into the cache, and describe it."""
    return inspect_recordings(open_recordings(source, reading or Reading(), progress))


def inspect_recordings(recordings: Recordings) -> Inspection:
    """Describe a converted source."""
    kind, events = recordings.kind, int(recordings.events.sum())
    classes, counts = classes_of(recordings, range(len(recordings))), Counter(recordings.labels)
    targets, tracks = describe_targets(recordings), recordings.tracks
    classes = [] if are_measurements(classes, len(recordings)) else classes
    bare = np.array([label is None for label in recordings.labels])
    has_windows = bool(targets and targets.each_step) and is_long(recordings, LONGEST_SAMPLE)
    channels, suggested = math.prod(recordings.shape), _suggest(recordings)
    steps = suggested.steps if suggested and kind in (*TIMED, "frames") else None
    period, names = usual_period(recordings.timing["period"]), recordings.layout.get("features")
    seconds = recordings.last_times / 1e6 if kind in TIMED else None
    if recordings.timing["period"].all():
        seconds = np.round(recordings.lengths * recordings.timing["period"], 6)
    return Inspection(
        samples=len(recordings),
        classes=classes,
        channels=channels,
        picture=recordings.shape if recordings.spatial else None,
        events=events,
        duration=None if seconds is None else seconds.max(),
        median_duration=None if seconds is None else float(np.median(seconds)),
        kind=kind,
        description=describe(kind, recordings.spatial, recordings.shape),
        class_counts={name: counts[name] for name in classes},
        unlabelled=int(np.count_nonzero(bare & (tracks.rows < 0) if tracks else bare)),
        targets=targets,
        splits={split: n for split in _SPLITS if (n := recordings.splits.count(split))},
        groups={key: len(set(of) - {""}) for key, of in recordings.groups.items() if any(of)},
        suggested=_window(recordings, suggested) if has_windows else suggested,
        density=None if has_windows else steps and events / (len(recordings) * steps * channels),
        sample_rate=period and float(f"{1 / period:.6g}"),
        channel_names=names and names[:1000],
        account=recordings.account,
        warnings=_warnings(recordings, has_windows),
        rasters=rasters_of(recordings),
    )


def _suggest(recordings: Recordings) -> Suggestion | None:
    lasts: Array = recordings.last_times[recordings.events > 0]
    if recordings.kind in ("images", "features"):
        return Suggestion(steps=STILL_STEPS, dt=None)
    if recordings.kind == "unitless" or len(lasts) == 0:
        return None
    if recordings.kind == "frames":
        period = usual_period(recordings.timing["period"])
        dt = period and max(round(period, 6), 1e-6)
        return Suggestion(steps=int(steps_of(recordings, period).max()), dt=dt)
    last = int(np.quantile(lasts, COVERED_SHARE, method="higher"))
    round_steps = (first * 10**power for power in range(19) for first in (1, 2, 4, 5))
    dt_us = next(dt for dt in round_steps if last // dt < USUAL_STEPS)
    return Suggestion(steps=last // dt_us + 1, dt=dt_us / 1e6)


def _window(recordings: Recordings, whole: Suggestion | None) -> Suggestion:
    is_log = whole and recordings.kind == "frames"
    return Suggestion(steps=USUAL_STEPS, dt=whole.dt if whole and is_log else usual_dt(recordings))


def _clock_warnings(recordings: Recordings) -> list[str]:
    coarse = Encoding(steps=1, dt_us=10**6, shape=recordings.shape)
    try:
        return list(Clocks(recordings, coarse).warnings())
    except InputError as error:
        return [f"It cannot train yet: {error}"]


def _warnings(recordings: Recordings, has_windows: bool) -> list[str]:
    found = list(recordings.warnings)
    filled = recordings.events > 0
    if recordings.kind == "unitless":
        found.append(f"It cannot train yet: {ask_for_unit(recordings)}")
    elif has_windows:
        found += _clock_warnings(recordings)
    if recordings.counts_from_one:
        found.append("Polarity is 1 and 2, so x and y are taken to count from 1 too.")
    if not filled.all():
        first = recordings.names[int(np.argmin(filled))]
        count = np.count_nonzero(~filled)
        found.append(
            f"No events in {count:,} of the samples, such as {first}: {recordings.silence}."
        )
    periods = recordings.timing["period"]
    if (period := usual_period(periods)) and differs(periods, period).any():
        found.append(
            f"Samples have rates from {1 / periods.max():.4g} to "
            f"{1 / periods[periods > 0].min():.4g} Hz. Training resamples them to one."
        )
    if recordings.kind in TIMED and filled.any() and not has_windows:
        start, end = (np.median(t[filled]) for t in (recordings.first_times, recordings.last_times))
        if start > end / 2:
            found.append(
                f"Most recordings are silent for their first {start / 1e6:g} s. If their clock "
                "did not start with them, set data.time_zero to first_event."
            )
    return found
