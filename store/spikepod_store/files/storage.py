"""Files by key, in a folder or in S3. A key is written once; the database says which count."""

import hashlib
import os
import uuid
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

    def put(self, key: str, file: Path) -> None:
        """Store a file, whole or not at all, so that it outlasts a power cut."""
        with _reporting("write to"):
            self._objects.put(key, file)
            self._flush(key)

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

    def read(self, key: str) -> Iterator[bytes]:
        """An object's content. A missing one raises `NotFound` here, before any is read."""
        with _reporting("read from"):
            stream = self._objects.get(key).stream(_CHUNK)

        def chunks() -> Iterator[bytes]:
            with _reporting("read from"):
                yield from map(bytes, stream)

        return chunks()

    def fetch(self, key: str, sha256: str, target: Path) -> None:
        """Copy an object to a local file, checking its content."""
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        digest = hashlib.sha256()
        try:
            with partial.open("wb") as file:
                for chunk in self.read(key):
                    digest.update(chunk)
                    file.write(chunk)
            if digest.hexdigest() != sha256:
                raise SpikepodError(f"the stored file {key} is damaged: its checksum has changed")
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
        if isinstance(error, FileNotFoundError) and verb == "read from":
            raise NotFound("a file that the database lists is missing from the storage") from error
        raise outage(f"cannot {verb} the storage: {reason}") from error
