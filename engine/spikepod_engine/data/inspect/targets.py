"""Describes a source's targets, where they are more than a label a sample."""

import numpy as np
from pydantic import BaseModel

from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.names import naturally, some
from spikepod_engine.data.sets.legend import Question
from spikepod_engine.data.sets.targets import are_measurements, classes_of, understood
from spikepod_engine.data.tracks import TABLES

MAX_CLASSES = 100  # more distinct whole numbers are likelier to be measurements
_PLACES = {
    "vector": "for each sample",
    "matrix": "at each step",
    "rows": "on each row",
    "points": "in a table of times",
    "intervals": "in a table of intervals",
}


class Targets(BaseModel):
    """What the targets seem to be. A spec's `task` and `reduce` have the last word."""

    description: str
    regression: bool
    each_step: bool
    names: list[str]
    """Of the first 1,000 classes or outputs."""
    missing: float
    """The share that is NaN, -1 or a row of zeros."""


def describe_targets(recordings: Recordings) -> Targets | None:
    """None if each sample has one class, or nothing."""
    tracks, is_labelled = recordings.tracks, None not in recordings.labels
    if is_labelled and are_measurements(
        classes_of(recordings, range(len(recordings))), len(recordings)
    ):
        return _targets(["0"], "vector", 0, regression=True)
    if not tracks or (is_labelled and _has_one_class_each(recordings)):
        return None
    values, form, frames = tracks.values, tracks.form, recordings.timing["stored"].max()
    if form == "vector" and tracks.rows.max() == frames > 1:
        form = "matrix"
    elif form == "vector" and len(values) % max(tracks.rows.max(), 1) == 0:
        values = values.reshape(-1, tracks.rows.max() * values.shape[1])
    known = values[~np.isnan(values)]
    is_whole = form != "vector" and bool((known == np.rint(known)).all())
    is_one_hot = known.min(initial=0) >= 0 and np.nansum(values, axis=1).max(initial=0) <= 1
    are_few = is_whole and values.shape[1] == 1 and len(np.unique(known)) <= MAX_CLASSES
    regression = not (tracks.labels or are_few or (is_whole and is_one_hot))
    found = understood(recordings, values, Question(regression)) if len(values) else None
    if found is None:
        return _targets([], form, 1, regression=regression)
    absent = np.isnan(found.values) if regression else found.values < 0
    names = found.names if regression else sorted(found.names, key=naturally)
    return _targets(names, form, float(absent.mean()), regression=regression)


def _has_one_class_each(recordings: Recordings) -> bool:
    """Whether the tracks only say the labels again: one-hot, or on each row."""
    assert recordings.tracks
    if recordings.tracks.form in TABLES:
        return False
    tracks = filter(None, map(recordings.track, range(len(recordings))))
    return recordings.tracks.form == "vector" or all(
        (t.values == t.values[:1]).all() for t in tracks
    )


def _targets(names: list[str], form: str, missing: float, *, regression: bool) -> Targets:
    noun = ("output" if len(names) == 1 else "outputs") if regression else "classes"
    listed = f": {some(names, 8)}" if len(names) > 1 or names != ["0"] else ""
    absent = f"; {missing:.1%} missing" if missing else ""
    kind = "numbers" if regression else "labels"
    return Targets(
        description=f"{kind} {_PLACES[form]}; {len(names):,} {noun}{listed}{absent}",
        regression=regression,
        each_step=form != "vector",
        names=names[:1000],
        missing=missing,
    )
