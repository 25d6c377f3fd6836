"""Files by key, in a folder or in S3. A key is written once; the database says which count."""

import hashlib
import os
import shutil
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from spikepod.errors import InputError, NotFound, SpikepodError, Unavailable
from spikepod_store.outages import outage
from spikepod_store.settings import Settings

_CHUNK = 2**20
_MARKER = "ready"
_LEAST_PART, _MAX_PARTS = 5 * 2**20, 10_000  # S3's limits for one object
CHECK_AT_ONCE_BYTES = 16 * 2**20  # so little can be read through while a request waits


class Damaged(NotFound):
    """A file that the database lists is not in the storage as it was written."""

    def __init__(self, what: str, how: str, remedy: str = "") -> None:
        super().__init__(f"{what} is {how} in the storage" + (remedy and f": {remedy}"))
        self.how = how


class Storage:
    """An object store. One that does not answer raises `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        url = settings.storage_url or str(settings.home / "storage")
        self.folder: Path | None = None
        self._objects: LocalStore | S3Store
        if "://" in url and not url.startswith(("s3://", "file://")):
            raise InputError("SPIKEPOD_STORAGE_URL should be a folder or s3://bucket/prefix")
        with _reporting("open"):
            if url.startswith("s3://"):
                self._objects = _open_s3(url)
            else:
                self.folder = Path(url.removeprefix("file://")).expanduser().absolute()
                self._objects = LocalStore(self.folder, mkdir=True)

    def put(self, key: str, file: Path, *, keep: bool = True) -> None:
        """Store a file, whole or not at all, so that it outlasts a power cut.

        Unless the caller would `keep` the file, a folder on the same disk takes it without a copy.
        """
        with _reporting("write to"):
            if not keep and self.folder is not None and self.shares_disk_with(file):
                (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, self.folder / key)
            else:
                part = max(_LEAST_PART, -(-file.stat().st_size // _MAX_PARTS))
                at_once = max(1, 12 * _LEAST_PART // part)  # they are held in memory
                self._objects.put(key, file, chunk_size=part, max_concurrency=at_once)
            self._flush(key)

    def shares_disk_with(self, path: Path) -> bool:
        """Whether the storage is a folder on that file system."""
        return self.folder is not None and self.folder.stat().st_dev == path.stat().st_dev

    def copy(self, source: str, key: str) -> None:
        """Store a second copy of an object."""
        with _reporting("write to"):
            self._objects.copy(source, key)
            self._flush(key)

    def _flush(self, key: str) -> None:
        if self.folder is None:
            return
        for part in (Path(key), *Path(key).parents):
            descriptor = os.open(self.folder / part, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def read(self, key: str, sha256: str) -> Iterator[bytes]:
        """An object's content. Raises `Damaged`: at once if it is missing, else before its end."""
        with self._finding(key):
            stream = self._objects.get(key).stream(_CHUNK)

        def chunks() -> Iterator[bytes]:
            digest, held_back = hashlib.sha256(), b""
            with _reporting("read from"):
                for chunk in map(bytes, stream):
                    digest.update(chunk)
                    yield held_back
                    held_back = chunk
            if digest.hexdigest() != sha256:
                raise Damaged(f"the file {key}", "damaged")
            yield held_back

        return chunks()

    def open(self, key: str, sha256: str, size: int) -> Iterator[bytes]:
        """As `read`, but raises at once for a small object's damage, or a large one's length."""
        content = self.read(key, sha256)
        if size <= CHECK_AT_ONCE_BYTES:
            return iter(list(content))
        if self.size(key) != size:
            raise Damaged(f"the file {key}", "damaged")
        return content

    def verify(self, key: str, sha256: str) -> None:
        """Raise `Damaged` unless the object has that digest."""
        deque(self.read(key, sha256), maxlen=0)

    def size(self, key: str) -> int:
        """An object's length. Raises `Damaged` if it is missing."""
        with self._finding(key):
            return self._objects.head(key)["size"]

    @contextmanager
    def _finding(self, key: str) -> Iterator[None]:
        with _reporting("read from"):
            try:
                yield
            except FileNotFoundError:
                if self.folder is not None and not self.folder.is_dir():
                    raise  # an outage: its disk may only be unmounted
                raise Damaged(f"the file {key}", "missing") from None

    def fetch(self, key: str, sha256: str, target: Path) -> None:
        """Copy an object to a local file, checking its content."""
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.writelines(self.read(key, sha256))
            partial.replace(target)
        except OSError as error:
            raise SpikepodError(f"cannot write {target}: {error.strerror}") from error
        finally:
            partial.unlink(missing_ok=True)

    def keys(self, prefix: str) -> list[str]:
        """Every key below a folder-like prefix."""
        with _reporting("list"):
            return [entry["path"] for entry in self._objects.list(prefix).collect()]

    def prefixes(self, prefix: str) -> list[str]:
        """The folder-like prefixes just below one."""
        with _reporting("list"):
            return list(self._objects.list_with_delimiter(prefix)["common_prefixes"])

    def delete(self, prefix: str) -> None:
        """Remove everything below a folder-like prefix."""
        with _reporting("delete from"):
            if self.folder is not None:
                # By hand, to take empty folders and a killed writer's half-written files too.
                for parent, _, names in os.walk(self.folder / prefix, topdown=False):
                    for name in names:
                        Path(parent, name).unlink(missing_ok=True)
                    with suppress(OSError):
                        Path(parent).rmdir()
            elif keys := self.keys(prefix):
                self._objects.delete(keys)

    def check(self) -> None:
        """Raise `Unavailable` unless the storage answers."""
        if self.folder is not None and not os.access(self.folder, os.W_OK):
            raise Unavailable("cannot write to the storage: its folder is missing or read-only")
        with _reporting("write to"):
            try:
                self._objects.head(_MARKER)
            except FileNotFoundError:
                self._objects.put(_MARKER, b"spikepod\n")  # SeaweedFS makes its bucket on this


def _open_s3(url: str) -> S3Store:
    """Credentials, region and endpoint come from the usual `AWS_*` variables."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT") or ""
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": endpoint.startswith("http://"),
            "connect_timeout": timedelta(seconds=5),
            "read_timeout": timedelta(seconds=60),
            "timeout": timedelta(days=1),  # for a whole transfer, which may be many gigabytes
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
    )


@contextmanager
def _reporting(verb: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0][:500]
        raise outage(f"cannot {verb} the storage: {reason}") from error
