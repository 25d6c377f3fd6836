"""Brings frames of any rate to the rate of a model's steps."""

from dataclasses import replace

import numpy as np

from spikepod_engine.data.events import Array, Events, join

SAME_RATE = 0.05  # clocks jitter and drift, so rates as near as this are one


def differs(periods: Array, period: float) -> Array:
    """Which samples have a known rate other than this one."""
    return np.asarray((periods > 0) & (np.abs(periods - period) > SAME_RATE * period))


def resampled(events: Events, period: float, steps: int) -> Events:
    """Frames that are `period` seconds apart, up to one past `steps`.

    A step takes the signal's value at its own time, interpolated linearly. Where it spans more
    than two frames it takes their mean, so that none goes unseen.
    """
    timing = events.timings()
    if not (chosen := differs(timing["period"], period)).any():
        return events
    blocks, ends = [], np.cumsum(events.lengths)
    for n, end in enumerate(ends.tolist()):
        sample = replace(events, timing=None).where(slice(end - events.lengths[n], end))
        if chosen[n] and len(sample.times):
            sample = _resampled(sample, timing["length"][n], period / timing["period"][n], steps)
        blocks.append(sample)
    return join(blocks)


def _resampled(sample: Events, length: int, ratio: float, steps: int) -> Events:
    count = min(int(np.ceil(length / ratio - 1e-6)), steps)
    rows = min(length, int((count + 1) * ratio) + 1)
    taken = taken_at(sample, rows, np.round(np.arange(count) * ratio, 6), ratio)
    late = sample.where(sample.times >= steps * ratio)  # these are kept only to be counted
    return replace(
        join([taken, replace(late, times=np.full(len(late.times), steps), values=None)]),
        lengths=taken.lengths + late.lengths,
        timing=None,
    )


def taken_at(sample: Events, rows: int, places: Array, ratio: float) -> Events:
    """A frame for each of `places`, which are `ratio` apart among a sample's first `rows`."""
    addresses, columns = np.unique(sample.addresses, return_inverse=True)
    dense, seen = np.zeros((rows, len(addresses))), sample.times < rows
    dense[sample.times[seen], columns[seen]] = 1 if sample.values is None else sample.values[seen]
    if ratio <= 2 * (1 + SAME_RATE):
        values = _at(dense, places)
    else:
        totals = np.concatenate([np.zeros_like(dense[:1]), np.cumsum(dense, axis=0)])
        ends = np.minimum(places + ratio, rows)
        values = (_at(totals, ends) - _at(totals, places)) / (ends - places)[:, None]
    times, columns = np.nonzero(values)
    return replace(
        sample,
        lengths=np.array([len(times)]),
        times=times,
        addresses=addresses[columns],
        values=values[times, columns].astype(np.float32),
    )


def _at(rows: Array, places: Array) -> Array:
    below = np.minimum(places.astype(np.int64), len(rows) - 1)
    above = np.minimum(below + 1, len(rows) - 1)
    return np.asarray(rows[below] + (places - below)[:, None] * (rows[above] - rows[below]))
