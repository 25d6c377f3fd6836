"""Opens a source that is not in the cache: from its files to the tasks that read them."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spikepod.sources.columns import split_within
from spikepod.sources.faults import BadData, naming_file, quoted, refusal
from spikepod.sources.listing import (
    SORTER_CLUSTERS,
    SORTER_FILES,
    SORTER_TIMES,
    find_manifests,
    is_data,
    is_litter,
)
from spikepod.spec.data import BUILT_IN
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import Sample, Shape, Task
from spikepod_engine.data.names import naturally
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources import built_in, folders, manifest, patterns, randman
from spikepod_engine.data.sources.entries import ONE_TABLE, Entry, tasks_of
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.locate import Source
from spikepod_engine.data.sources.unpacking import Unpacker, is_archive

Members = Mapping[str, File | None]  # None for a folder
_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz))?)$", re.IGNORECASE)


class Contents(NamedTuple):
    """A source that has been opened."""

    file_bytes: int
    tasks: Iterator[Task]
    account: Account  # of what is known before any recording is read
    shape: Shape | None = None  # where it is known beforehand
    classes: Sequence[str] = ()


def open_source(source: Source, context: Context, targets: File | None = None) -> Contents:
    """Unpack what has to be, and work out each file's class and split."""
    if targets and source.title in BUILT_IN:
        raise refusal(source.title, "has labels of its own, so it takes no data.targets")
    if source.title == "randman":
        return Contents(randman.SIZE, randman.tasks(), Account())
    if source.title in built_in.SETS:
        return _open_built_in(source.title, source.files, context)
    if "" in source.files:
        return _open_file(File(source.files[""], source.title), context, targets)
    files = {name: File(path, str(path)) for name, path in source.files.items()}
    members = _with_sorters_joined({**dict.fromkeys(source.folders), **files})
    # The search opens every table. The listing has made it, but with a sorter's files apart.
    searches = source.has_manifest or any(file and file.companions for file in members.values())
    manifests = _manifests(members, source.title) if searches else []
    return _open_members(members, manifests, source.title, context, targets)


def _manifests(members: Members, title: str) -> list[str]:
    files = {name: file for name, file in members.items() if file}
    return find_manifests(files, lambda name: files[name].path, title)


def _open_file(file: File, context: Context, targets: File | None) -> Contents:
    if is_archive(file):
        members = _with_sorters_joined(context.unpacker.members(file, lazily=True))
        return _open_members(members, _manifests(members, file.title), file.title, context, targets)
    return _contents([Entry(file, Sample(""), targets=targets)], file.title, context, Account())


def _open_built_in(name: str, paths: Mapping[str, Path], context: Context) -> Contents:
    shape, downloads = built_in.SETS[name]
    entries, is_gestures = [], name == "dvs_gesture"
    for download in downloads:
        built_in.verify(download, paths[download.name])
    for download in downloads:
        members = _data(
            context.unpacker.members(File(paths[download.name], download.name), lazily=True)
        )
        if is_gestures:
            entries += _gesture_entries(members, download.split)
        else:
            for file, about, *_ in folders.entries_of(members)[0]:
                entries.append(Entry(file, about._replace(split=download.split)))
    # The spec's keys for reading are about the user's own files, such as a test set.
    reading = type(context.reading).model_validate(built_in.GESTURE_READING if is_gestures else {})
    contents = _contents(entries, name, replace(context, reading=reading), Account())
    return contents._replace(shape=shape, classes=built_in.GESTURES if is_gestures else ())


def _gesture_entries(members: Members, split: str) -> list[Entry]:
    """The recordings in an archive of DVS-Gesture."""
    entries = []
    for name in sorted(members, key=naturally):
        found = re.search(r"user0*(\d+)_([^/]+)/(\d|10)\.npy$", name)
        if found and (file := members[name]):
            groups = {"user": found[1], "lighting": found[2]}
            entries.append(
                Entry(file, Sample(name, built_in.GESTURES[int(found[3])], split, groups))
            )
    return entries


def _open_members(
    members: Members, manifests: Sequence[str], title: str, context: Context, targets: File | None
) -> Contents:
    account, entries = Account(), []
    if manifests:
        files = {name: file for name, file in members.items() if file}
        for name in manifests:
            split = split_within(name) if len(manifests) > 1 else None
            entries += manifest.entries_of(name, files, context.reading, split, account)
    else:
        members = _with_archives_unpacked(_data(members), title, context.unpacker)
    with naming_file(title):
        pattern = (context.reading.pattern or "").casefold()
        if not manifests and "{label" in pattern:
            entries = patterns.entries_of(members)
        elif not manifests:
            entries, warnings = folders.entries_of(members)
            account.use("label", *["the folders' names"] * any(e.about.label for e in entries))
            for warning in warnings:
                account.warn(warning)
        entries = patterns.applied(entries, context, account)
        if targets and (len(entries) > 1 or entries[0].targets):
            raise BadData(ONE_TABLE)
        entries = [entries[0]._replace(targets=targets)] if targets else entries
        return _contents(entries, title, context, account)


def _contents(entries: list[Entry], title: str, context: Context, account: Account) -> Contents:
    size = sum(entry.file.size for entry in entries)
    return Contents(size, tasks_of(entries, context, title), account)


def _with_sorters_joined(members: Members) -> Members:
    """A spike sorter's folder is one recording, which goes by the name of its file of times."""
    joined = dict(members)
    for name, times in members.items():
        if times and posixpath.basename(name) == SORTER_TIMES:
            folder = name.removesuffix(SORTER_TIMES)
            others = {own: file for own in SORTER_FILES[1:] if (file := members.get(folder + own))}
            if others.keys() & set(SORTER_CLUSTERS):
                for other in [other for other in joined if other.startswith(folder)]:
                    if not other.lower().endswith(".csv"):  # it may be the manifest
                        del joined[other]
                joined[name] = replace(times, companions=tuple(others.items()))
    return joined


def _data(members: Members) -> Members:
    """The files that may be recordings, and the folders that hold nothing but litter."""
    visible = [name for name in members if not is_litter(name)]
    parents = {posixpath.dirname(name) for name in visible}
    return {
        name: members[name]
        for name in visible
        if (is_data(name) if members[name] else name not in parents)
    }


def _with_archives_unpacked(members: Members, title: str, unpacker: Unpacker) -> Members:
    """A folder of archives, such as train.zip and test.zip, reads as one of their folders."""
    archives = {name: file for name, file in members.items() if file and _ARCHIVE.search(name)}
    if not archives:
        return members
    if len(archives) < sum(file is not None for file in members.values()):
        raise refusal(
            title,
            f"holds the archive {quoted(min(archives))} beside other recordings, which may be the "
            "same ones. Name the archive itself, or move it away.",
        )
    return {
        f"{_ARCHIVE.sub('', name)}/{inner}": member
        for name, file in archives.items()
        for inner, member in _data(unpacker.members(file)).items()
    }
