"""Moves files to and from the service, checked by their SHA-256."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import httpx

from spikepod.client.connection import Connection
from spikepod.display import size_text
from spikepod.errors import InputError, SpikepodError, TooLarge
from spikepod.packing import Source, named, packed
from spikepod.records import MAX_PREDICTION_BYTES, Artifact, Predictions

Progress = Callable[[str, float, float], None]
_CHUNK = 2**20
# The answer comes only once the service has passed the whole file on to its storage.
_UPLOAD_TIMEOUT = httpx.Timeout(60, connect=5, read=3600)
_PREDICTION_TIMEOUT = httpx.Timeout(60, connect=5, read=300)  # it may have to wait its turn


def _chunks(file: Path, label: str, progress: Progress) -> Iterator[bytes]:
    try:
        size = file.stat().st_size
        with file.open("rb") as source:
            while chunk := source.read(_CHUNK):
                yield chunk
                progress(label, source.tell(), size)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def digest_of(file: Path, label: str = "", progress: Progress = lambda *_: None) -> str:
    """A file's SHA-256."""
    digest = hashlib.sha256()
    for chunk in _chunks(file, label, progress):
        digest.update(chunk)
    return digest.hexdigest()


def upload(connection: Connection, file: Path, name: str, progress: Progress) -> str:
    """Send a file, unless the service has its content already, and give its digest."""
    sha256 = digest_of(file, f"reading {name}", progress)
    answer, size = connection.send("HEAD", f"/blobs/{sha256}", accept=404), file.stat().st_size
    if answer.is_success:
        return sha256
    # The service would refuse at once, but we would hear of it only after sending everything.
    limit = re.search(r"max-size=(\d+)", answer.headers.get("upload-limit", ""))
    if limit and size > int(limit[1]):
        most, reason = size_text(int(limit[1])), answer.headers.get("upload-limit-reason")
        refusal = f"{name} is {size_text(size)}, and the service takes at most {most}"
        raise TooLarge(f"{refusal}: {reason}" if reason else refusal)

    def put() -> None:
        with connection.stream(
            "PUT",
            f"/blobs/{sha256}",
            params={"name": name},
            headers={"Content-Length": str(size)},
            content=_chunks(file, f"uploading {name}", progress),
            timeout=_UPLOAD_TIMEOUT,
        ):
            pass

    connection.retrying(put)
    return sha256


def predict(
    connection: Connection, job_id: int, source: Source, reading: Mapping[str, Any]
) -> Predictions:
    """Send a source for a job's model to answer."""
    content, name = named(source)
    overrides = [f"data.{key}={_as_json(value)}" for key, value in reading.items()]
    with packed(content) as file:
        if (size := file.stat().st_size) > MAX_PREDICTION_BYTES:
            raise TooLarge(
                f"{name} is {size_text(size)}, and a prediction takes at most "
                f"{size_text(MAX_PREDICTION_BYTES)}: send less at a time, or run "
                f"`spikepod predict job:{job_id}`"
            )
        return connection.ask(
            Predictions,
            "POST",
            f"/jobs/{job_id}/predict",
            params={"name": name, "set": overrides},
            content=b"".join(_chunks(file, name, lambda *_: None)),
            repeatable=True,
            timeout=_PREDICTION_TIMEOUT,
        )


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda array: array.tolist())


def download(connection: Connection, route: str, artifact: Artifact, folder: Path) -> None:
    """Write one of the files that a route lists, whole or not at all."""
    if artifact.name != Path(artifact.name).name or artifact.name.startswith("."):
        raise SpikepodError(f"the service lists a file with an unsafe name, {artifact.name!r}")
    partial = folder / f".{uuid.uuid4().hex}.partial"

    def get() -> None:
        digest = hashlib.sha256()
        path = f"{route}/{artifact.name}"
        with connection.stream("GET", path) as response, partial.open("wb") as file:
            for chunk in response.iter_bytes():
                digest.update(chunk)
                file.write(chunk)
        # A running job may have saved a newer file since it was listed; the ETag is that one's.
        if digest.hexdigest() not in response.headers.get("etag", artifact.sha256):
            raise SpikepodError(f"{artifact.name} arrived damaged: its checksum differs")

    try:
        connection.retrying(get)
        partial.replace(folder / artifact.name)
    except OSError as error:
        raise SpikepodError(f"cannot write {folder / artifact.name}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
