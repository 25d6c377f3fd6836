"""Counts events into steps and inputs, once, into files that training maps into memory."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from spikepod_engine.data.cache.builds import cached, key_of
from spikepod_engine.data.cache.coding import code
from spikepod_engine.data.cache.entries import Entry
from spikepod_engine.data.cache.parallel import Progress, ordered_map
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.resampling import resampled
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import CHUNK_EVENTS, Array, Events


class Rows(NamedTuple):
    """Binned samples. A row is one step of one sample; an entry, one active input in a row."""

    counts: NDArray[np.int32]  # (samples, steps): entries a row
    channels: Array  # (entries,), ascending within a row
    values: NDArray[np.float32]  # (entries,)
    late: NDArray[np.int64]  # (samples,): events at or past `steps`, which are left out
    dropped: NDArray[np.int64]  # (samples,): entries that found no room under `max_inputs`


@dataclass(frozen=True)
class Binned:
    """The rows of a whole source, on disk."""

    counts: NDArray[np.int32]
    channels: Array
    values: Array | None  # None when all are 1; bytes when all are small counts
    late: NDArray[np.int64]
    dropped: NDArray[np.int64]
    starts: NDArray[np.int64]  # (samples + 1,): each sample's first entry
    busiest: NDArray[np.int64]  # (samples,): the entries of each one's longest row
    checksum: str
    folder: Entry


def open_binned(recordings: Recordings, encoding: Encoding, progress: Progress) -> Binned:
    """Bin the recordings, unless the cache holds them binned in this way."""
    key = key_of(recordings.folder.path.name, encoding.model_dump())
    write = partial(_write, recordings, encoding, progress=progress)
    folder = cached("binned", key, write, [recordings.title, *recordings.folder.sources])
    late, dropped, entries, busiest = np.load(folder / "samples.npy")
    index = json.loads((folder / "index.json").read_bytes())
    return Binned(
        counts=mapped(folder / "counts", np.int32).reshape(-1, encoding.steps),
        channels=mapped(folder / "channels", channel_type(encoding)),
        values=index["values"] and mapped(folder / "values", index["values"]),
        late=late,
        dropped=dropped,
        starts=np.concatenate([[0], np.cumsum(entries)]),
        busiest=busiest,
        checksum=index["checksum"],
        folder=folder,
    )


def bin_part(events: Events, encoding: Encoding) -> Iterator[Rows]:
    """The rows of a run of samples."""
    if events.kind == "frames" and encoding.variable_length:  # padding need not be zeros
        events = events.kept(events.times < np.repeat(events.timings()["length"], events.lengths))
    if events.kind == "frames" and encoding.period:
        events = resampled(events, encoding.period, encoding.steps)
    for spikes in code(events, encoding) if events.kind in ("images", "features") else [events]:
        # Binning takes some 30 bytes a row, so samples of many steps go a few at a time.
        stride, ends = max(1, CHUNK_EVENTS // encoding.steps), np.cumsum([0, *spikes.lengths])
        for first in range(0, len(spikes.lengths), stride):
            lengths = spikes.lengths[first : first + stride]
            some = spikes.where(slice(ends[first], ends[first + len(lengths)]))
            yield _bin(replace(some, lengths=lengths, timing=None), encoding)


def _bin(events: Events, encoding: Encoding) -> Rows:
    """Give each event the key (sample, step, input), sort the keys, and sum each run of them."""
    samples, steps = len(events.lengths), encoding.steps
    input_bits = (encoding.inputs - 1).bit_length()
    key_type = np.uint32 if samples * steps << input_bits < 2**32 else np.uint64

    step = events.times if events.kind == "frames" else events.times // _narrow(encoding.dt_us)
    inputs, keep = encoding.inputs_of(events.addresses)
    late = np.zeros(samples, np.int64)
    if int(step.max(initial=0)) >= steps:
        in_time = step < steps
        late = events.per_sample(np.add, ~in_time, 0)
        keep = in_time if keep is None else keep & in_time

    keys: Array = np.repeat(np.arange(samples, dtype=key_type) * steps, events.lengths)
    keys += step.astype(key_type, copy=False)
    keys <<= input_bits
    keys |= inputs.astype(key_type, copy=False)
    weights = events.values
    if keep is not None:
        keys, weights = keys[keep], None if weights is None else weights[keep]
    keys, values = _sum_runs(keys, weights)

    rows: Array = np.arange(samples * steps + 1, dtype=key_type)
    counts = np.diff(np.searchsorted(keys, rows << input_bits)).reshape(samples, steps)
    room = np.minimum(counts, encoding.max_inputs or encoding.inputs)
    dropped = (counts - room).sum(1)
    if dropped.any():
        kept = evenly_spaced(counts.ravel(), room.ravel())
        keys, values = keys[kept], values[kept]
    return Rows(
        counts=room.astype(np.int32),
        channels=(keys & (1 << input_bits) - 1).astype(channel_type(encoding)),
        values=np.ones_like(values) if encoding.binary else values,
        late=late,
        dropped=dropped,
    )


def evenly_spaced(counts: Array, room: Array) -> Array:
    """The positions of `room[i]` of the `counts[i]` entries of each row i."""
    row = np.repeat(np.arange(len(counts)), room)
    slot = np.arange(len(row)) - (room.cumsum() - room)[row]
    return np.asarray((counts.cumsum() - counts)[row] + slot * counts[row] // room[row])


def _sum_runs(keys: Array, weights: Array | None) -> tuple[Array, NDArray[np.float32]]:
    """The distinct keys, ascending, and each one's total weight, where that is not 0."""
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys, kind="stable")
        keys, weights = keys[order], weights[order]
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    if weights is None:
        counts = np.subtract(edges[1:], edges[:-1], out=np.empty(len(edges) - 1, np.float32))
        return keys.take(edges[:-1]), counts
    sums = np.add.reduceat(weights, edges[:-1], dtype=np.float64).astype(np.float32)
    return keys[edges[:-1]][sums != 0], sums[sums != 0]


def _write(recordings: Recordings, encoding: Encoding, folder: Path, progress: Progress) -> None:
    def run(number: int) -> list[Rows]:
        return list(bin_part(recordings.part(number), encoding))

    digests = {name: hashlib.sha256() for name in ("counts", "channels", "values")}
    table, done = np.empty((4, len(recordings)), np.int64), 0
    with ExitStack() as stack:
        counts, channels = (
            stack.enter_context((folder / n).open("wb")) for n in ("counts", "channels")
        )
        values = stack.enter_context(closing(ValueWriter(folder / "values")))
        parts = stack.enter_context(closing(ordered_map(run, range(recordings.parts))))
        for number, part in enumerate(parts, 1):
            for rows in part:
                counts.write(rows.counts.data)
                channels.write(rows.channels.data)
                values.write(rows.values)
                for name in ("counts", "channels") if encoding.binary else digests:
                    digests[name].update(getattr(rows, name))
                span = slice(done, done := done + len(rows.late))
                table[:, span] = rows.late, rows.dropped, rows.counts.sum(1), rows.counts.max(1)
            progress("binning", number, recordings.parts)
    np.save(folder / "samples.npy", table)
    checksum = key_of([digest.hexdigest() for digest in digests.values()])
    (folder / "index.json").write_text(json.dumps({"checksum": checksum, "values": values.type}))


class ValueWriter:
    """Writes values in the least room that holds them all, for an epoch has to read every byte."""

    def __init__(self, path: Path) -> None:
        self.type: str | None = None  # while all are 1, nothing is written
        self._path, self._file, self._count = path, path.open("wb"), 0

    def write(self, values: NDArray[np.float32]) -> None:
        """Append some."""
        if self.type is None and not (values == 1).all():
            self._widen("uint8")
        if self.type == "uint8":
            with np.errstate(invalid="ignore"):
                narrow = values.astype(np.uint8)
            if (narrow == values).all():
                self._file.write(narrow.data)
            else:
                self._widen("float32")
        if self.type == "float32":
            self._file.write(values.data)
        self._count += len(values)

    def close(self) -> None:
        """Finish the file."""
        self._file.close()

    def _widen(self, wider: str) -> None:
        self._file.close()
        old = mapped(self._path, self.type) if self.type else np.broadcast_to(1, self._count)
        self._path.unlink()
        self.type, self._file = wider, self._path.open("wb")
        for start in range(0, self._count, CHUNK_EVENTS):
            self._file.write(old[start : start + CHUNK_EVENTS].astype(wider).data)


def _narrow(number: int) -> Array:
    """A divisor that neither overflows nor needlessly widens an array of unsigned integers."""
    return np.array(number, np.min_scalar_type(number))


def channel_type(encoding: Encoding) -> DTypeLike:
    """That of the inputs' numbers on disk."""
    return np.uint16 if encoding.inputs <= 2**16 else np.int32


def mapped(path: Path, dtype: DTypeLike) -> Array:
    """The array that fills a file."""
    if path.stat().st_size == 0:
        return np.empty(0, dtype)
    return np.memmap(path, dtype, "r").view(np.ndarray)  # a plain array slices faster
