"""Lists the files that a folder or a manifest stands for."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from spikepod.sources.columns import split_within
from spikepod.sources.faults import BadData, naming_file, quoted, refusal
from spikepod.sources.table import Head, Table
from spikepod.sources.text import check_readable, decode, is_text

MAX_FILES = 2_000_000
MAX_MANIFEST_BYTES = 256 << 20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
# Kilosort and Phy keep one recording in several files, among gigabytes of others.
SORTER_TIMES = "spike_times.npy"
SORTER_CLUSTERS = ("spike_clusters.npy", "spike_templates.npy")
SORTER_FILES = (SORTER_TIMES, *SORTER_CLUSTERS, "params.py", "cluster_group.tsv")

_LITTER = re.compile(r"(^|/)(\.|~\$|(__macosx|__pycache__|thumbs\.db|desktop\.ini|icon\r)(/|$))")
_DOCUMENT = re.compile(
    r"(^|/)(readme|licen[cs]e|copying|citation|changelog|notes?|md5sums|sha256sums)(\.txt)?$"
    r"|(\.(md|rst|pdf|docx?|html?|py|ipynb|m|mlx|asv|r|rmd|rproj|jl|sh|jsonl?|ya?ml|toml|xml|log"
    r"|bak|md5|sha256|bias|tmp_index|safetensors)|~|:zone\.identifier)$"
)


@dataclass
class Listing:
    """Files under the names, with `/`, that they have in the source."""

    files: dict[str, Path] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)  # at least those that hold nothing
    has_manifest: bool = False


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or left behind by a system or an editor."""
    return _LITTER.search(name.lower()) is not None


def is_data(name: str) -> bool:
    """Whether a file may be a recording: neither litter nor a document, script or model."""
    return not is_litter(name) and _DOCUMENT.search(name.lower()) is None


def list_source(path: Path) -> Listing | None:
    """The files of a folder or a manifest. None for a file that stands alone.

    Only a file with a table's extension may name others. Uploads have no extension, so none can
    make the service open a path of its own.
    """
    if path.is_dir():
        listing = _walk(path)
        names = find_manifests(listing.files, listing.files.__getitem__, path)
        manifests = {name: listing.files[name] for name in names}
        return _with_listed(manifests) if manifests else listing
    if not path.is_file():
        raise refusal(path, "is not a regular file" if path.exists() else "no such file or folder")
    if path.suffix.lower() in TABLE_SUFFIXES and _is_manifest(path):
        return _with_listed({"manifest.csv": path})
    return None


def find_manifests(
    files: Iterable[str], path_of: Callable[[str], Path], title: object
) -> list[str]:
    """The manifests among the topmost files: none, one, or one for each split."""
    names = [name for name in files if is_data(name)]
    top = min((name.count("/") for name in names), default=0)
    tables = [n for n in names if n.count("/") == top and n.lower().endswith(TABLE_SUFFIXES)]
    if len({posixpath.dirname(name) for name in tables}) > 3:
        return []  # these are class folders
    found = sorted(name for name in tables if _is_manifest(path_of(name)))
    if len(found) > 1 and len({split_within(name) for name in found} - {None}) < len(found):
        raise refusal(title, f"holds several manifests ({', '.join(found[:5])}); name one of them")
    return found


def manifest_text(path: Path) -> str:
    """A manifest's content."""
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise BadData(f"is larger than {MAX_MANIFEST_BYTES >> 20} MiB, the limit for a manifest")
    return decode(path.read_bytes())


def listed_name(manifest: str, written: str) -> str:
    """The name, within the source, of the file that a manifest writes in this way."""
    joined = posixpath.join(posixpath.dirname(manifest), written.replace("\\", "/"))
    parts = unicodedata.normalize("NFC", posixpath.normpath(joined)).split("/")
    return "/".join({"": "_root", "..": "_up"}.get(part, part) for part in parts)


def targets_column(manifest: Table) -> int | None:
    """The column that names each recording's table of targets. One so named may hold labels."""
    for n, column in enumerate(manifest.columns):
        if column.name.casefold() in ("target", "targets"):
            first = next((cells[n] for _, cells in manifest.rows() if cells[n]), "")
            if first.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
                return n
    return None


def _is_manifest(path: Path) -> bool:
    with naming_file(path), path.open("rb") as file:
        head = file.read(1 << 16)
    letters = head.replace(b"\0", b"").lower()  # every table of a class folder comes here
    if not (b"path" in letters or b"file" in letters) or not is_text(head[:4096]):
        return False
    try:
        table = Head(decode(head)).headed_table()
    except BadData:
        return False
    return table is not None and table.is_manifest


def _with_listed(manifests: dict[str, Path]) -> Listing:
    files = dict(manifests)
    for name, path in manifests.items():
        with naming_file(path):
            if (table := Head(manifest_text(path)).headed_table()) is None:
                raise BadData("changed while it was being read; try again")
            column, targets = table.find("path") or 0, targets_column(table)
            for line, cells in table.rows():
                tables = [cells[targets]] if targets is not None and cells[targets] else []
                for written in (cells[column], *tables):
                    if (listed := listed_name(name, written)) not in files:
                        files[listed] = _locate(path.parent, written, line)
                        files |= _sorter_files(listed, files[listed])
    return Listing(files, has_manifest=True)


def _sorter_files(name: str, path: Path) -> dict[str, Path]:
    """The files that go with a spike sorter's times. None for any other file."""
    if path.name != SORTER_TIMES:
        return {}
    found = [other for other in SORTER_FILES if path.with_name(other).is_file()]
    if SORTER_TIMES not in found or not set(found) & set(SORTER_CLUSTERS):
        return {}
    return {posixpath.join(posixpath.dirname(name), own): path.with_name(own) for own in found}


def _locate(folder: Path, written: str, line: int) -> Path:
    check_readable(written)
    if not written:
        raise BadData(f"line {line} names no file")
    for spelling in _spellings(written):
        if os.path.isfile(found := folder / os.path.expanduser(spelling)):  # noqa: PTH111, PTH113
            return found
    raise BadData(
        f"line {line}: there is no file {quoted(written)}; paths start from the manifest's folder"
    )


def _spellings(written: str) -> Iterator[str]:
    """A path as written, then as Windows and macOS may have meant it, in any locale."""
    for form in (None, "NFC", "NFD"):
        path = unicodedata.normalize(form, written.replace("\\", "/")) if form else written
        yield os.fsdecode(path.replace("\0", "").encode())


def _walk(root: Path) -> Listing:
    listing = Listing()
    pending: list[tuple[str, Path, tuple[Path, ...]]] = [("", root, ())]
    while pending:
        prefix, folder, above = pending.pop()
        if (real := folder.resolve()) in above:
            raise refusal(folder, "is a link to a folder above it")
        with naming_file(folder):
            entries = [entry for entry in os.scandir(folder) if not is_litter(entry.name)]
        if prefix and not entries:
            listing.folders.add(prefix.rstrip("/"))
        if sorted_spikes := _sorter_files(prefix + SORTER_TIMES, folder / SORTER_TIMES):
            listing.files |= sorted_spikes
            continue
        for entry in entries:
            own = os.fsencode(entry.name).decode(errors="backslashreplace")
            name = prefix + unicodedata.normalize("NFC", own)
            if entry.is_dir():
                pending.append((f"{name}/", folder / entry.name, (*above, real)))
            elif is_data(name):
                if not entry.is_file():
                    raise refusal(entry.path, "is a broken link, or not a regular file")
                if name in listing.files:
                    raise refusal(entry.path, "has a twin whose name looks the same; rename one")
                listing.files[name] = folder / entry.name
        if len(listing.files) > MAX_FILES:
            raise refusal(root, f"holds more than {MAX_FILES:,} files, the limit for a set")
    return listing
