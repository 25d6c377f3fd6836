"""Keeps a source's tracks of targets in the cache, back to back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spikepod.sources.faults import BadData
from spikepod_engine.data.cache.entries import Entry
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import likeness, some
from spikepod_engine.data.tracks import TABLES, Floats, Form, Track, label_of

_NOUNS = {"rows": "a target on each row", "points": "a table of targets", "intervals": "intervals"}


@dataclass(frozen=True)
class Tracks:
    """The tracks of a source, which all have one form and the same columns."""

    folder: Entry
    form: Form
    columns: list[str]
    labels: list[str]

    @cached_property
    def values(self) -> Floats:
        """The rows of all samples."""
        return np.asarray(np.load(self.folder / "targets.npy", mmap_mode="r"))

    @cached_property
    def _places(self) -> Array:
        """For each sample: its first row, its rows (-1 if it has no track), its span and zero."""
        return np.asarray(np.load(self.folder / "tracks.npy"))

    @cached_property
    def _times(self) -> Array:
        return np.asarray(np.load(self.folder / "target_times.npy", mmap_mode="r"))

    @property
    def rows(self) -> Array:
        """Of each sample; -1 if it has no track."""
        return self._places[:, 1]

    def __getitem__(self, sample: int) -> Track | None:
        first, rows, start, end, zero = self._places[sample].tolist()
        if rows < 0:
            return None
        own = slice(first, first + rows)
        times = self._times[own] if self.form in TABLES else None
        return Track(
            self.form, self.values[own], self.columns, self.labels, times, (start, end), zero
        )


def save_tracks(
    tracks: Sequence[Track | None], names: Sequence[str], folder: Path
) -> dict[str, Any] | None:
    """Write each sample's track. Returns the other fields of `Tracks`, if any sample has one."""
    known = {n: track for n, track in enumerate(tracks) if track}
    if not known:
        return None
    first = known[leader := min(known)]
    labels: dict[str, tuple[int, str]] = {}
    has_labels = any(track.labels for track in known.values())
    places = np.full((len(tracks), 5), -1, np.int64)
    parts, done = [], 0
    for n, track in known.items():
        track = _in_order_of(first, track)
        if (one := _describe(first)) != (other := _describe(track)):
            raise BadData(f"{names[leader]} has {one}, but {names[n]} has {other}")
        parts.append(_recoded(track, labels) if has_labels else track.values)
        places[n] = done, len(track.values), *track.span, track.zero
        done += len(track.values)
    np.save(folder / "targets.npy", np.concatenate(parts))
    np.save(folder / "tracks.npy", places)
    if times := [track.times for track in known.values() if track.times is not None]:
        np.save(folder / "target_times.npy", np.concatenate(times))
    spellings = [label for _, label in labels.values()]
    return {"form": first.form, "columns": list(first.columns), "labels": spellings}


def _in_order_of(first: Track, track: Track) -> Track:
    if track.columns == first.columns or sorted(track.columns) != sorted(first.columns):
        return track
    order = [track.columns.index(name) for name in first.columns]
    return replace(track, values=track.values[:, order], columns=first.columns)


def _describe(track: Track) -> str:
    noun, width = _NOUNS.get(track.form, "an array of targets"), track.values.shape[1]
    return noun if width == 1 else f"{noun} ({some(track.columns, 256) or f'{width} columns'})"


def _recoded(track: Track, labels: dict[str, tuple[int, str]]) -> Floats:
    """Positions among the whole source's labels, which grow. Numbers become labels too."""
    present = ~np.isnan(track.values)
    distinct, rows = np.unique(track.values[present], return_inverse=True)
    own = [track.labels[int(x)] if track.labels else label_of(x) for x in distinct.tolist()]
    codes = [labels.setdefault(likeness(label), (len(labels), label))[0] for label in own]
    values = track.values.copy()
    values[present] = np.array(codes, np.float64)[rows]
    return values
