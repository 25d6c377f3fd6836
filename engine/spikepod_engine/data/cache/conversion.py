"""Runs a source's tasks and writes their events, and an index of the samples, to a folder."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spikepod.sources.faults import BadData, printable, quoted, refusal
from spikepod.spec.data import BUILT_IN, Reading
from spikepod_engine.data.account import Account
from spikepod_engine.data.cache.parallel import Progress, ordered_map
from spikepod_engine.data.cache.parts import load_part, save_part
from spikepod_engine.data.cache.tracks import save_tracks
from spikepod_engine.data.events import (
    Array,
    Chunk,
    Events,
    Task,
    coordinates,
    describe,
    join,
)
from spikepod_engine.data.names import likeness, naturally
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.discovery import Contents

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64).view(np.int64)


def convert(
    title: str, contents: Contents, context: Context, folder: Path, progress: Progress
) -> None:
    """Write `<n>.part` for each task, `index.json`, and two arrays with a row a sample."""
    try:
        index, table, timing = _convert(contents, folder, progress)
    except BadData as error:
        raise refusal(title, str(error)) from None
    account = contents.account
    if account.layout.get("named"):
        names = list(context.channel_names.numbers)
        if not context.channel_names.is_fixed:
            names, table = _sort_channels(names, folder, len(index["part_starts"]))
        account.layout["features"], index["stated_shape"] = names, (1, 1, max(len(names), 1))
    if not context.expected and title not in BUILT_IN:
        _warn_of_unused_settings(context.reading, account)
    index.update(
        layout=account.layout,
        header=account.header,
        account=[use.model_dump() for use in account.uses()],
        warnings=list(map(printable, account.warnings.values())),
        silence=account.silence,
    )
    (folder / "index.json").write_text(json.dumps(index))
    np.save(folder / "samples.npy", table)
    np.save(folder / "timing.npy", timing)


def _sort_channels(names: list[str], folder: Path, parts: int) -> tuple[list[str], Array]:
    """Number named channels by their names, not by the order in which threads met them."""
    ordered, tables = sorted(names, key=naturally), []
    positions = {name: n for n, name in enumerate(ordered)}
    numbers = np.array([positions[name] for name in names], np.uint32)
    for path in (folder / f"{number}.part" for number in range(parts)):
        events = load_part(path)
        events = replace(events, addresses=numbers[events.addresses])
        save_part(events, path)
        tables.append(_measure(replace(events, times=events.times.astype(np.int64)))[0])
    return ordered, np.concatenate(tables)


def _warn_of_unused_settings(reading: Reading, account: Account) -> None:
    for name in reading.roles or ():
        if f"roles.{name}" not in account.settings:
            account.warn(f"data.roles names {quoted(name)}, which no table or file of arrays has.")
    keys = ["sample_rate", "columns", "axes", "pattern", "chip"]
    for key in keys + ["time_zero"] * isinstance(reading.time_zero, float):
        if getattr(reading, key) and key not in account.settings:
            account.warn(f"data.{key} does not apply to these files, and is not used.")


def _convert(
    contents: Contents, folder: Path, progress: Progress
) -> tuple[dict[str, Any], Array, Array]:
    def run(numbered: tuple[int, Task]) -> tuple[Chunk, Array, bool]:
        chunk = numbered[1]()
        if not chunk.samples:
            raise BadData("holds no samples")
        _check_alike(chunk)
        events = join(chunk.blocks)
        save_part(events, folder / f"{numbered[0]}.part")
        emptied = replace(events, times=np.empty(0), addresses=np.empty(0), values=None)
        return replace(chunk, blocks=[emptied]), *_measure(events)

    index: dict[str, Any] = {"names": [], "labels": [], "splits": [], "groups": {}, "tracks": []}
    classes = dict.fromkeys(contents.classes)
    first, tables, timings, done, any_zero = None, [], [], 0.0, False
    with closing(ordered_map(run, enumerate(contents.tasks))) as results:
        for chunk, table, has_zero in results:
            first = first or chunk
            names = [first.samples[0].name, chunk.samples[0].name]
            _check_pair(names, first.blocks[0], chunk.blocks[0])
            _add_samples(index, chunk)
            contents.account.add(chunk.account, chunk.samples[0].name)
            timings.append(chunk.blocks[0].timings())
            classes.update(dict.fromkeys(chunk.classes))
            tables.append(table)
            any_zero |= has_zero
            done = min(done + chunk.file_bytes, contents.file_bytes)
            progress("reading recordings", round(done), contents.file_bytes)
    if first is None:
        raise BadData("holds no samples")

    form, table = first.blocks[0], np.concatenate(tables)
    planes = table[:, 4]
    from_one = form.spatial and form.shape is None and bool(planes.max() > 2)
    if from_one and any_zero:
        raise BadData(
            f"{index['names'][int(planes.argmax())] or 'it'} has polarity 2, as when x, y and "
            "polarity count from 1, yet some of them are 0. Write polarity as 0 and 1."
        )
    if len(set(map(likeness, classes))) == len(classes):
        index["labels"] = _spelt_alike(index["labels"], classes)
    index["groups"] = {key: _spelt_alike(column, ()) for key, column in index["groups"].items()}
    index.update(
        part_starts=np.cumsum([0, *map(len, tables[:-1])]).tolist(),
        kind=form.kind,
        spatial=form.spatial,
        stated_shape=contents.shape or form.shape,
        counts_from_one=from_one,
        classes=list(classes),
        tracks=save_tracks(index["tracks"], index["names"], folder),
    )
    return index, table, np.concatenate(timings)


def _spelt_alike(texts: list[Any], declared: Iterable[str]) -> list[Any]:
    """`Cat` and `cat` as one, in the declared spelling or else the commonest."""
    chosen: dict[str, str] = {}
    spellings = [*declared, *(text for text, _ in Counter(texts).most_common() if text)]
    renamed = {text: chosen.setdefault(likeness(text), text) for text in spellings}
    return [renamed.get(text, text) for text in texts]


def _add_samples(index: dict[str, Any], chunk: Chunk) -> None:
    groups = index["groups"]
    for key in dict.fromkeys(key for sample in chunk.samples for key in sample.groups):
        if key not in groups:
            groups[key] = [""] * len(index["names"])
    for key, column in groups.items():
        column += [sample.groups.get(key, "") for sample in chunk.samples]
    index["names"] += [sample.name for sample in chunk.samples]
    index["labels"] += [sample.label for sample in chunk.samples]
    index["tracks"] += [sample.track for sample in chunk.samples]
    index["splits"] += [sample.split or "train" for sample in chunk.samples]


def _measure(events: Events) -> tuple[Array, bool]:
    """Each sample's events, first and last time, digest and extent; and if any coordinate is 0."""
    axes = coordinates(events.addresses) if events.spatial else (events.addresses,)
    ones = [np.ones_like(events.lengths)] * (3 - len(axes))
    columns = [
        events.lengths,
        events.per_sample(np.minimum, events.times, 0),
        events.per_sample(np.maximum, events.times, 0),
        events.per_sample(np.add, _hashes(events), 0),
        *ones,
        *(events.per_sample(np.maximum, axis, -1) + 1 for axis in axes),
    ]
    has_zero = events.spatial and any(axis.min(initial=1) == 0 for axis in axes)
    return np.stack(columns, axis=1), has_zero


def _hashes(events: Events) -> Array:
    """A number for each event. Their sum identifies a sample, in whatever order they come."""
    mixed: Array = events.times * _MIXERS[0]
    mixed += events.addresses
    if events.values is not None:
        mixed += (events.values - 1).view(np.int32) * _MIXERS[1]
    mixed *= _MIXERS[1]
    mixed ^= mixed >> 29
    return mixed


def _check_alike(chunk: Chunk) -> None:
    sample = 0
    for block in chunk.blocks:
        _check_pair([chunk.samples[0].name, chunk.samples[sample].name], chunk.blocks[0], block)
        sample += len(block.lengths)


def _check_pair(names: Sequence[str], *blocks: Events) -> None:
    one, other = ((block.kind, block.spatial, block.shape) for block in blocks)
    if one != other:
        raise BadData(
            f"the samples of a set must be alike, but {names[0]} holds "
            f"{describe(*one)} and {names[1]} holds {describe(*other)}"
        )
