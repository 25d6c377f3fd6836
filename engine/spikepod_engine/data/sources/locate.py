"""Finds the files behind a built-in name or a path, without reading them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spikepod.sources.faults import naming_file, refusal
from spikepod.sources.listing import list_source
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.sources import built_in, randman
from spikepod_engine.data.sources.files import File


class Source(NamedTuple):
    """A source that has been found."""

    title: str
    files: dict[str, Path]  # a file that stands alone has the name ""
    identity: object  # whatever besides the files' names and content decides how it reads
    folders: Sequence[str] = ()  # those that hold nothing
    has_manifest: bool = False


def find_table(path: str) -> File:
    """The table of targets at a path."""
    if not Path(path).is_file():
        raise refusal(path, "is no file; data.targets names a table")
    return File(Path(path), path)


def find_source(source: str, progress: Progress) -> Source:
    """The source behind a name or a path. A built-in set is downloaded if it has to be."""
    if source == "randman":
        return Source(source, {}, randman.IDENTITY)
    if source in built_in.SETS:
        downloads = built_in.SETS[source].downloads
        files = {one.name: built_in.fetch(source, one, progress) for one in downloads}
        return Source(source, files, source)
    path = Path(source)
    with naming_file(source):
        listing = list_source(path)
    if listing is None:
        return Source(source, {"": path}, path.suffixes[-2:])
    folders = sorted(listing.folders)
    return Source(source, listing.files, folders, folders, listing.has_manifest)
