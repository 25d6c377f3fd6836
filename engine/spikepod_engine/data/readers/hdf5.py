"""Sets in the HDF5 layout of the Spiking Heidelberg Digits."""

from collections.abc import Iterator
from functools import partial

import h5py
import numpy as np

from spikepod.sources.faults import BadData, naming_file
from spikepod.sources.text import decode
from spikepod.spec.data import Reading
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
from spikepod_engine.data.readers.context import label_text
from spikepod_engine.data.sources.files import File

MAX_COLUMN_BYTES = 1 << 30
_CACHE_BYTES = 2 << 20


def tasks(file: File, reading: Reading) -> Iterator[Task]:
    """The set, a chunk at a time. HDF5 reads on one thread, so only the rest is left to a task."""
    with naming_file(file.title), h5py.File(file.path, "r", locking=False) as root:
        _refuse_links(root)
        _limit_cache(root)
        times, units = _ragged(root, "spikes/times"), _ragged(root, "spikes/units")
        count = len(times)
        if len(units) != count:
            raise BadData(f"spikes/times has {count} samples, but spikes/units has {len(units)}")
        classes = _texts(root, "extra/keys") if "extra/keys" in root else []
        labels = _labels(root, count, classes)
        groups = {
            key.casefold(): _texts(root, f"extra/{key}")
            for key, item in root.get("extra", {}).items()
            if key != "keys" and isinstance(item, h5py.Dataset) and item.shape == (count,)
        }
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
        if flat.dtype == np.float16:
            flat = flat.astype(np.float32)
        # The layout's times are floating-point seconds; whole numbers must be something else.
        tick = tick_seconds(reading, 1.0 if flat.dtype.kind == "f" else None)
        try:
            events = Events(
                lengths,
                microseconds(flat, tick),
                channel_addresses(np.concatenate(units)),
                kind="events" if tick else "unitless",
            )
        except BadData as error:
            culprit = int(np.searchsorted(np.cumsum(lengths), error.event or 0, "right"))
            raise BadData(f"sample {chunk.samples[culprit].name}: {error}") from None
        return Chunk(chunk.samples, [events], chunk.file_bytes, chunk.classes)


def _limit_cache(root: h5py.File) -> None:
    """HDF5 would cache more and more of the ragged arrays, though each is read only once."""
    settings = root.id.get_mdc_config()
    settings.set_initial_size, settings.initial_size = True, _CACHE_BYTES
    settings.min_size = settings.max_size = _CACHE_BYTES
    root.id.set_mdc_config(settings)


def _refuse_links(root: h5py.File) -> None:
    """HDF5 can take its content from other files, which would let an upload read the host's."""

    def find(name: str, link: object) -> str | None:
        if isinstance(link, h5py.SoftLink):
            return None  # it leads to a link that is visited in its own right
        if not isinstance(link, h5py.HardLink):
            return name
        item = root[name]
        elsewhere = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        return name if elsewhere else None

    if name := root.visititems_links(find):
        raise BadData(f"'{name}' links to another file; save the data in this one")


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
    distinct, positions = np.unique(item[:].ravel(), return_inverse=True)
    texts = [
        label_text(decode(value) if isinstance(value, bytes) else str(value))
        for value in distinct.tolist()
    ]
    return [texts[position] for position in positions.tolist()]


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
