"""Sets in the HDF5 layout of the Spiking Heidelberg Digits."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import h5py
import numpy as np

from spikepod.sources.faults import BadData, naming_file
from spikepod.spec.data import Reading
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import (
    CHUNK_EVENTS,
    MAX_SAMPLES,
    MAX_SAMPLES_A_CHUNK,
    Array,
    Chunk,
    Events,
    Sample,
    Task,
    channel_addresses,
    check_count,
    microseconds,
    tick_seconds,
)
from spikepod_engine.data.readers.columns import labels_of
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

MAX_COLUMN_BYTES = 1 << 30
_ROLES = {"spikes/times": "time", "spikes/units": "channel", "labels": "label"}
_ROLES["extra/keys"] = "class names"
ARRAYS = frozenset(_ROLES)
_FLOAT16_INFINITY = 0x7C00  # NaN and all negative numbers have higher bits


def matches(datasets: Mapping[str, h5py.Dataset]) -> bool:
    """Whether a file has an array of times for each sample."""
    times = datasets.get("spikes/times")
    return times is not None and (times.dtype == object or "labels" in datasets)


def tasks(file: File, root: h5py.File, names: list[str], context: Context) -> Iterator[Task]:
    """The set, a chunk at a time. HDF5 reads on one thread, so only the rest is left to a task."""
    reading, account = context.reading, context.account
    times, units = _ragged(root, "spikes/times"), _ragged(root, "spikes/units")
    count = len(times)
    if len(units) != count:
        raise BadData(f"spikes/times has {count} samples, but spikes/units has {len(units)}")
    groups = {
        key.casefold(): _texts(root, f"extra/{key}")
        for key, item in root.get("extra", {}).items()
        if key != "keys" and isinstance(item, h5py.Dataset) and item.shape == (count,)
    }
    classes = _texts(root, "extra/keys") if "extra/keys" in root else []
    labels = _labels(root, count, classes)
    for name in names:
        is_group = name.casefold().removeprefix("extra/") in groups and "/" in name
        if role := _ROLES.get(name, "group" if is_group else None):
            account.use(role, name)
        elif name.startswith("extra/"):  # such as SHD's own notes on its speakers
            account.use(LEFT_OUT, name)
        else:
            account.leave_out(name, remedy="SHD's layout has no such array")
    start, stride = 0, 8
    while start < count:
        span = range(start, min(start + stride, count))
        samples = [
            Sample(str(i), labels[i], groups={key: of[i] for key, of in groups.items()})
            for i in span
        ]
        rows = times[start : span.stop], units[start : span.stop]
        share = file.size * len(span) / count
        yield partial(_convert, file, reading, *rows, Chunk(samples, [], share, classes))
        events_each = sum(map(len, rows[0])) // len(span) + 1
        stride = min(max(CHUNK_EVENTS // events_each, 1), 4 * stride, MAX_SAMPLES_A_CHUNK)
        start = span.stop


def _convert(file: File, reading: Reading, times: Array, units: Array, chunk: Chunk) -> Chunk:
    with naming_file(file.title):
        lengths = np.fromiter(map(len, times), np.int64)
        check_count(int(lengths.max()))
        for sample, length, own in zip(chunk.samples, lengths.tolist(), units, strict=True):
            if length != len(own):
                raise BadData(f"sample {sample.name} has {length} times but {len(own)} units")
        flat = np.concatenate(times)
        # The layout's times are floating-point seconds; whole numbers must be something else.
        tick = tick_seconds(reading, 1.0 if flat.dtype.kind == "f" else None)
        try:
            events = Events(
                lengths,
                _microseconds(flat, tick, reading),
                channel_addresses(np.concatenate(units)),
                kind="events" if tick else "unitless",
            )
        except BadData as error:
            culprit = int(np.searchsorted(np.cumsum(lengths), error.event or 0, "right"))
            raise BadData(f"sample {chunk.samples[culprit].name}: {error}") from None
        return Chunk(chunk.samples, [events], chunk.file_bytes, chunk.classes)


def _microseconds(times: Array, tick: float | None, reading: Reading) -> Array:
    """NumPy widens float16 slowly, so each of its few values is converted once, and looked up."""
    if times.dtype == np.float16:
        bits = times.view(np.uint16)
        if (most := int(bits.max(initial=0))) < _FLOAT16_INFINITY:
            with suppress(BadData):  # to be raised below, with its place
                every = np.arange(most + 1, dtype=np.uint16).view(np.float16)
                return microseconds(every, tick, reading).take(bits)
        times = times.astype(np.float32)
    return microseconds(times, tick, reading)


def _ragged(root: h5py.File, name: str) -> h5py.Dataset:
    item = root.get(name)
    if not isinstance(item, h5py.Dataset):
        raise BadData(
            f"has no {name}; an HDF5 set holds spikes/times, spikes/units and labels, as SHD does"
        )
    if item.ndim != 1 or not isinstance(h5py.check_vlen_dtype(item.dtype), np.dtype):
        raise BadData(f"{name} should hold one array of variable length for each sample")
    if len(item) > MAX_SAMPLES:
        raise BadData(f"{name} has {len(item):,} samples; the limit is {MAX_SAMPLES:,}")
    return item


def _texts(root: h5py.File, name: str) -> list[str]:
    item = root[name]
    if not isinstance(item, h5py.Dataset) or not item.shape or item.size != len(item):
        raise BadData(f"{name} should be a list")
    if len(item) > MAX_SAMPLES or item.nbytes > MAX_COLUMN_BYTES:
        raise BadData(f"{name} is too large, at {len(item):,} items of {item.dtype}")
    return labels_of(item[:].ravel())


def _labels(root: h5py.File, count: int, classes: list[str]) -> list[str] | list[None]:
    if "labels" not in root:
        return [None] * count
    labels = _texts(root, "labels")
    if len(labels) != count:
        raise BadData(f"has {count} samples, but {len(labels)} labels")
    if root["labels"].dtype.kind not in "iuf":
        return labels
    if len(set(classes)) != len(classes):
        raise BadData("extra/keys names a class twice")
    names = {str(n): name for n, name in enumerate(classes)}
    for label in dict.fromkeys(labels):
        if (label not in names) if names else not label.removeprefix("-").isdecimal():
            fault = f"extra/keys names only {len(names)} classes" if names else "that is no class"
            raise BadData(f"sample {labels.index(label)} has label {label}, but {fault}")
    return [names.get(label, label) for label in labels]
