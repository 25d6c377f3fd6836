"""Reads classes and splits from the folders that a set's files lie in."""

from collections.abc import Mapping
from dataclasses import dataclass

from spikepod.sources.columns import split_named, split_within
from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.events import Sample
from spikepod_engine.data.names import naturally, tidy
from spikepod_engine.data.sources.entries import Entry
from spikepod_engine.data.sources.files import File


@dataclass
class _Place:
    name: str
    folders: list[str]  # those that are not yet accounted for
    file: File | None  # None for an empty folder
    split: str | None = None


def entries_of(members: Mapping[str, File | None]) -> tuple[list[Entry], list[str]]:
    """The entries of `[split/]class/file` or `class/split/file`, and warnings."""
    places = [
        _Place(name, name.split("/")[: -1 if members[name] else None], members[name])
        for name in sorted(members, key=naturally)
    ]
    if not any(place.file for place in places):
        raise BadData("holds no recordings")
    notes = []
    while True:
        if strays := _strays(places):
            places = [place for place in places if place.folders]
            notes.append(f"{_count(strays)} in no class's folder, and left out.")
        if not (_take_splits(places, 0) or _take_wrapper(places)):
            break
    _take_splits(places, 1)
    _check_classes(places)
    if deep := next((place for place in places if place.file and len(place.folders) > 1), None):
        notes.append(
            f"Class folders hold further folders, so {quoted(deep.name)} is of class "
            f"{quoted(deep.folders[0])}. If that is wrong, list the files in a manifest."
        )
    return [Entry(place.file, _sample(place)) for place in places if place.file], notes


def _sample(place: _Place) -> Sample:
    if place.folders:
        return Sample(place.name, tidy(place.folders[0]), place.split)
    return Sample(place.name, None, place.split or split_within(place.name.rpartition("/")[2]))


def _strays(places: list[_Place]) -> list[str]:
    """Files that lie beside the folders of other files."""
    if not any(place.file and place.folders for place in places):
        return []
    loose = [place for place in places if place.file and not place.folders]
    if len(loose) > len(places) / 2:
        inner = next(place for place in places if place.file and place.folders)
        raise BadData(
            f"holds files both loose, as {quoted(loose[0].name)}, and in folders, as "
            f"{quoted(inner.name)}; put each in its class's folder, or list them in a manifest"
        )
    return [place.name for place in loose]


def _count(names: list[str]) -> str:
    return quoted(names[0]) + (f" and {len(names) - 1:,} more are" if names[1:] else " is")


def _take_splits(places: list[_Place], level: int) -> bool:
    """A level holds splits only if all its folders are, for `train` may also be a class."""
    names = {p.folders[level] for p in places if p.file and len(p.folders) > level}
    splits = {name: split_named(name) for name in names}
    if len(set(splits.values()) - {None}) > 1 and None in splits.values():
        other = min(name for name, split in splits.items() if split is None)
        raise BadData(f"has the folder {quoted(other)} beside those of the splits; move it away")
    if not splits or None in splits.values():
        return False
    for place in places:
        if len(place.folders) > level:
            place.split = split_named(place.folders.pop(level)) or "none"
    return True


def _take_wrapper(places: list[_Place]) -> bool:
    """Drop a folder that only wraps everything, or everything of one split."""
    files = [place for place in places if place.file]
    if not all(place.folders for place in files):
        return False
    tops = {(place.split, place.folders[0]) for place in files}
    wraps = len(tops) == len({split for split, _ in tops}) and (
        any(len(place.folders) > 1 for place in files)
        or any(split_within(place.name.rpartition("/")[2]) for place in files)
    )
    if wraps:
        for place in places:
            inside = place.folders and (place.split, place.folders[0]) in tops
            place.folders = place.folders[1:] if inside else []
    return wraps


def _check_classes(places: list[_Place]) -> None:
    training = [place for place in places if place.folders and place.split in (None, "train")]
    filled = {place.folders[0] for place in training if place.file}
    for place in training:
        if filled and place.folders[0] not in filled:
            raise BadData(
                f"the class {quoted(place.folders[0])} is empty; put recordings in "
                f"{quoted(place.name)}, or remove that folder"
            )
