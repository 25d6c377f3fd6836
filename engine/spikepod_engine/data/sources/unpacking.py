"""Unpacks archives and compressed files into a scratch folder, within limits."""

import bz2
import gzip
import itertools
import lzma
import re
import shutil
import stat
import tarfile
import threading
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

from spikepod.packing import MARK
from spikepod.sources.faults import BadData, naming_file, quoted
from spikepod.sources.listing import MAX_FILES
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.sources.files import SMALL_BYTES, File, Zipped

# A source may unpack to this many times its size, or to this many bytes if that is more.
MAX_RATIO = 200
ALWAYS_ALLOWED = 1 << 30

_OPENERS: dict[bytes, Callable[[BufferedReader], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
}
WORKBOOK = "is a spreadsheet's workbook; save its sheet as CSV, or move it away"
_UTF8_FLAG = 0x800
Members = Iterator[tuple[str, File | None]]  # None for a folder


def is_compressed(head: bytes) -> bool:
    """Whether a file is gzip, bzip2 or xz."""
    return head.startswith(tuple(_OPENERS))


def is_zip(head: bytes) -> bool:
    """Whether a file is a zip, as an `.npz` is too."""
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_archive(file: File) -> bool:
    """Whether a file is a zip or tar of files. An `.npz` is one array file, not an archive."""
    with naming_file(file.title):
        if is_zip(file.head()):
            with _open_zip(file) as archive:
                names = archive.namelist()
            if "xl/workbook.xml" in names or {"mimetype", "content.xml"} <= set(names):
                raise BadData(WORKBOOK)
            is_npz = names and all(name.endswith(".npy") and "/" not in name for name in names)
            return not is_npz or file.title.lower().endswith(".zip")
        with file.path.open("rb") as raw, _unpacked(raw) as stream:
            return bool(stream.read(262)[257:] == b"ustar")


class Unpacker:
    """Writes members under numbers of its own: no name in an archive ever becomes a path."""

    def __init__(self, scratch: Path, source_bytes: int, progress: Progress) -> None:
        self._scratch, self._progress = scratch, progress
        self._limit = max(ALWAYS_ALLOWED, MAX_RATIO * source_bytes)
        free = shutil.disk_usage(scratch).free
        self._room = max(free - 2**30, free // 2)  # other jobs on this disk must still save
        self._used = 0
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._kept_open = ExitStack()
        self._reading = threading.Lock()  # in Python 3.12.3, opening a member upsets another's read

    def close(self) -> None:
        """Close the zips that were opened `lazily`."""
        self._kept_open.close()

    def members(
        self, file: File, *, quietly: bool = False, lazily: bool = False
    ) -> dict[str, File | None]:
        """The files and folders of a zip or tar. `lazily` leaves a zip's small files in it."""
        found: dict[str, File | None] = {}
        with naming_file(file.title):
            members = self._zip(file, quietly, lazily) if is_zip(file.head()) else self._tar(file)
            for name, member in members:
                if found.get(name):
                    raise BadData(f"holds {quoted(name)} twice")
                found[name] = member
                if len(found) > MAX_FILES:
                    raise BadData(f"holds more than {MAX_FILES:,} files, the limit for a set")
        found.pop("", None)
        return found

    def decompressed(self, file: File) -> File:
        """The content of a gzip, bzip2 or xz file."""
        with file.path.open("rb") as raw, _unpacked(raw) as stream:
            return self._write(stream, file.title)

    def _zip(self, file: File, quietly: bool, lazily: bool) -> Members:
        with ExitStack() as stack:
            archive = (self._kept_open if lazily else stack).enter_context(_open_zip(file))
            entries = archive.infolist()
            self._check_room(sum(entry.file_size for entry in entries))
            # Windows may write \ between folders. In a packed source it is part of a name.
            packed = any(entry.filename == MARK for entry in entries[:1])
            paths = [_zip_name(e) if packed else _zip_name(e).replace("\\", "/") for e in entries]
            names = list(map(_checked, paths))
            for done, (name, entry) in enumerate(zip(names, entries, strict=True), 1):
                if stat.S_ISLNK(entry.external_attr >> 16):
                    raise _link(name)
                if entry.flag_bits & 1:
                    raise BadData("is locked with a password; unpack it first")
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # Python unpacks the other methods with no bound on memory.
                    raise BadData("is not compressed with deflate; unpack it, or zip it again")
                if paths[done - 1].endswith("/"):
                    yield name, None
                elif lazily and entry.file_size <= SMALL_BYTES:
                    yield name, File(self._zipped(archive, entry, file), f"{file.title}/{name}")
                else:
                    with archive.open(entry) as stream:
                        yield name, self._write(stream, f"{file.title}/{name}")
                if not quietly:
                    self._progress("unpacking", done, len(entries))

    def _tar(self, file: File) -> Members:
        written: dict[str, File] = {}
        with (
            file.path.open("rb") as raw,
            _unpacked(raw) as stream,
            tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as archive,
        ):
            for entry in archive:
                name = _checked(_tar_name(entry.name))
                if entry.isdir():
                    yield name, None
                elif entry.islnk() and (same := written.get(_checked(_tar_name(entry.linkname)))):
                    yield name, File(same.path, f"{file.title}/{name}")
                elif entry.isfile() and (content := archive.extractfile(entry)):
                    self._check_room(entry.size)
                    written[name] = self._write(content, f"{file.title}/{name}")
                    yield name, written[name]
                else:
                    raise _link(name)
                self._progress("unpacking", raw.tell(), file.size)
            # tarfile takes a missing or damaged header for the end, which is blocks of zeros.
            if stream.tell() != archive.offset + 512 or stream.read(1 << 20).strip(b"\0"):
                raise BadData("is damaged or cut off: the archive does not end as a tar does")

    def _zipped(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, file: File) -> Zipped:
        def inflate() -> bytes:
            with self._reading, naming_file(file.title), archive.open(entry) as stream:
                return stream.read(entry.file_size + 1)  # else a false size would be no bound

        self._take_room(entry.file_size)
        return Zipped(entry.file_size, inflate, self._new_path)

    def _write(self, stream: IO[bytes], title: str) -> File:
        with (path := self._new_path()).open("wb") as file:
            while block := stream.read(1 << 20):
                self._take_room(len(block))
                file.write(block)
        return File(path, title)

    def _new_path(self) -> Path:
        return self._scratch / str(next(self._numbers))

    def _take_room(self, size: int) -> None:
        with self._lock:
            self._check_room(size)
            self._used += size

    def _check_room(self, size: int) -> None:
        if self._used + size > self._limit:
            raise BadData(
                f"unpacks to more than {self._limit / 2**30:.1f} GiB, the limit for a source of "
                "its size. If you trust it, unpack it yourself."
            )
        if self._used + size > self._room:
            raise BadData(
                f"unpacks to more than the {self._room / 2**30:.1f} GiB that are free for the "
                "data cache. SPIKEPOD_HOME moves it."
            )


def _unpacked(raw: BufferedReader) -> Any:
    head = raw.peek(16)
    return next((opener(raw) for mark, opener in _OPENERS.items() if head.startswith(mark)), raw)


def _open_zip(file: File) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file.path)
    except zipfile.BadZipFile:
        raise BadData("is damaged or cut off: the zip's list of files is missing") from None


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without saying so."""
    try:
        unmarked = not entry.flag_bits & _UTF8_FLAG
        return entry.filename.encode("cp437").decode() if unmarked else entry.filename
    except UnicodeError:
        return entry.filename


def _tar_name(name: str) -> str:
    """Bytes that are not UTF-8 are spelt out, as they are in the names of a folder's files."""
    raw = name.replace("\\", "/").encode(errors="surrogateescape")
    return raw.decode(errors="backslashreplace")


def _checked(name: str) -> str:
    parts = unicodedata.normalize("NFC", name).split("/")
    if ".." in parts or re.match(r"/|[A-Za-z]:/", name):
        raise BadData(f"{quoted(name)} leads out of the archive's folder")
    return "/".join(part for part in parts if part not in ("", "."))


def _link(name: str) -> BadData:
    return BadData(f"{quoted(name)} is a link, which could lead out of the archive; pack the file")
