"""Turns still images and rows of features into spikes. Neither code is random."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import CHUNK_EVENTS, Array, Events

MAX_RATE = 0.5  # spikes a step at full strength
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread evenly over 0 to 1


def feature_ranges(recordings: Recordings, samples: NDArray[np.int64]) -> list[tuple[float, float]]:
    """Each feature's least and greatest value in these samples."""
    width = recordings.shape[2]
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for start, events in recordings.each_part():
        rows = _rows(events, width)[np.isin(np.arange(len(events.lengths)) + start, samples)]
        low = np.minimum(low, rows.min(axis=0, initial=np.inf))
        high = np.maximum(high, rows.max(axis=0, initial=-np.inf))
    return list(zip(low.tolist(), high.tolist(), strict=True))


def code(stills: Events, encoding: Encoding) -> Iterator[Events]:
    """Spikes, with times in steps, a few samples at a time. Of a strength s from 0 to 1:

    rate: a spike every 1 / (s · MAX_RATE) steps, each channel at a phase of its own;
    latency: one spike, at step round((1 − s) · (steps − 1)), and none if s is 0.
    """
    lengths, addresses, strengths = _strengths(stills, encoding)
    bounds = np.concatenate([[0], np.cumsum(lengths)])
    most_spikes = int(lengths.max()) * (encoding.steps if encoding.coding == "rate" else 1)
    stride = max(1, 8 * CHUNK_EVENTS // max(most_spikes, 1))
    for first in range(0, len(lengths), stride):
        edges = bounds[first : first + stride + 1]
        address, strength = addresses[edges[0] : edges[-1]], strengths[edges[0] : edges[-1]]
        if encoding.coding == "latency":
            times = np.rint((1 - strength) * (encoding.steps - 1)).astype(np.int64)
            yield Events(np.diff(edges), times, address, kind="frames")
            continue
        rate, phase = strength * MAX_RATE, address * _GOLDEN_RATIO % 1
        counts = np.ceil(rate * encoding.steps - phase).astype(np.int64)
        starts = np.concatenate([[0], np.cumsum(counts)])
        nth = np.arange(starts[-1]) - np.repeat(starts[:-1], counts)
        times = ((nth + np.repeat(phase, counts)) / np.repeat(rate, counts)).astype(np.int64)
        yield Events(
            np.diff(starts[edges - edges[0]]),
            np.minimum(times, encoding.steps - 1),  # rounding may land on `steps` itself
            np.repeat(address, counts),
            kind="frames",
        )


def _strengths(stills: Events, encoding: Encoding) -> tuple[Array, Array, Array]:
    """Lengths, addresses and strengths of all that is above 0."""
    if encoding.ranges is None:
        values = np.ones(len(stills.times)) if stills.values is None else stills.values
        return stills.lengths, stills.addresses, values.astype(np.float64)
    low, high = np.array(encoding.ranges).T
    span = np.where(high > low, high - low, np.inf)  # a constant feature stays silent
    scaled = np.clip((_rows(stills, len(low)) - low) / span, 0, 1)
    return np.count_nonzero(scaled, axis=1), np.nonzero(scaled)[1], scaled[scaled > 0]


def _rows(stills: Events, width: int) -> NDArray[np.float32]:
    rows = np.zeros((len(stills.lengths), width), np.float32)
    samples = np.repeat(np.arange(len(rows)), stills.lengths)
    rows[samples, stills.addresses] = 1 if stills.values is None else stills.values
    return rows
