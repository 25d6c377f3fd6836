"""Describes a source: what it holds, and what steps would suit it."""

import math
from collections import Counter

import numpy as np
from pydantic import BaseModel

from spikepod.spec.data import Reading
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings, open_recordings
from spikepod_engine.data.events import Array, Kind, describe
from spikepod_engine.data.inspect.rasters import Raster, rasters_of
from spikepod_engine.data.sets.checks import reading_notes
from spikepod_engine.data.sets.defaults import TIMED, ask_for_unit
from spikepod_engine.data.sets.preparation import classes_of

USUAL_STEPS = 100
STILL_STEPS = 25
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
    splits: dict[str, int]
    groups: dict[str, int]
    """The number of values of each column that `data.group_by` can name."""
    suggested: Suggestion | None
    density: float | None
    """Events for each channel and suggested step."""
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
    channels, suggested = math.prod(recordings.shape), _suggest(recordings)
    steps = suggested.steps if suggested and kind in (*TIMED, "frames") else None
    return Inspection(
        samples=len(recordings),
        classes=classes,
        channels=channels,
        picture=recordings.shape if recordings.spatial else None,
        events=events,
        duration=recordings.last_times.max() / 1e6 if kind in TIMED else None,
        median_duration=float(np.median(recordings.last_times)) / 1e6 if kind in TIMED else None,
        kind=kind,
        description=describe(kind, recordings.spatial, recordings.shape),
        class_counts={name: counts[name] for name in classes},
        unlabelled=counts[None],
        splits={split: n for split in _SPLITS if (n := recordings.splits.count(split))},
        groups={key: len(set(of) - {""}) for key, of in recordings.groups.items() if any(of)},
        suggested=suggested,
        density=steps and events / (len(recordings) * steps * channels),
        warnings=_warnings(recordings),
        rasters=rasters_of(recordings),
    )


def _suggest(recordings: Recordings) -> Suggestion | None:
    lasts: Array = recordings.last_times[recordings.events > 0]
    if recordings.kind in ("images", "features"):
        return Suggestion(steps=STILL_STEPS, dt=None)
    if recordings.kind == "unitless" or len(lasts) == 0:
        return None
    if recordings.kind == "frames":
        return Suggestion(steps=recordings.frames, dt=None)
    last = int(np.quantile(lasts, COVERED_SHARE, method="higher"))
    round_steps = (first * 10**power for power in range(19) for first in (1, 2, 4, 5))
    dt_us = next(dt for dt in round_steps if last // dt < USUAL_STEPS)
    return Suggestion(steps=last // dt_us + 1, dt=dt_us / 1e6)


def _warnings(recordings: Recordings) -> list[str]:
    found = list(reading_notes(recordings))
    filled = recordings.events > 0
    if recordings.kind == "unitless":
        found.append(f"It cannot train yet: {ask_for_unit(recordings)}")
    if recordings.counts_from_one:
        found.append("Polarity is 1 and 2, so x and y are taken to count from 1 too.")
    if not filled.all():
        first = recordings.names[int(np.argmin(filled))]
        found.append(f"No events in {np.count_nonzero(~filled):,} of the samples, such as {first}.")
    if recordings.kind in TIMED and filled.any():
        start, end = (np.median(t[filled]) for t in (recordings.first_times, recordings.last_times))
        if start > end / 2:
            found.append(
                f"Most recordings are silent for their first {start / 1e6:g} s. If their clock "
                "did not start with them, set data.time_zero to first_event."
            )
    return found
