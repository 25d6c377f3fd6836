"""Reads what a job has produced: its metrics, its log and its files."""

from collections.abc import Iterable, Iterator

from sqlalchemy import select

from spikepod.errors import NotFound
from spikepod.records import Artifact, LogLine, Page
from spikepod.results import EpochMetrics
from spikepod_store.db.paging import Window, each, read_page
from spikepod_store.db.tables import jobs, logs, metrics
from spikepod_store.files.storage import Damaged
from spikepod_store.queue.transitions import read_job
from spikepod_store.store import Store


def list_metrics(store: Store, job_id: int, window: Window) -> Page[EpochMetrics]:
    """A job's epochs, in order. The cursor is an epoch's number."""
    query = select(metrics).where(metrics.c.job_id == job_id)
    convert = each(lambda row: EpochMetrics.model_validate(row["figures"]))
    with store.db.read() as connection:
        read_job(connection, job_id)
        return read_page(connection, query, metrics.c.epoch, window, convert)


def list_log(store: Store, job_id: int, window: Window) -> Page[LogLine]:
    """A job's log, over all its attempts. The cursor is a line's number."""
    query = select(logs).where(logs.c.job_id == job_id)
    with store.db.read() as connection:
        read_job(connection, job_id)
        return read_page(connection, query, logs.c.number, window, each(LogLine.model_validate))


def revisions(store: Store, job_ids: Iterable[int]) -> dict[int, int]:
    """For each job that exists, a number that rises whenever it changes."""
    query = select(jobs.c.id, jobs.c.revision).where(jobs.c.id.in_(job_ids))
    with store.db.read() as connection:
        return {row.id: row.revision for row in connection.execute(query)}


def list_artifacts(store: Store, job_id: int) -> list[Artifact]:
    """The files of the job's last checkpoint, or of its end."""
    with store.db.read() as connection:
        return [Artifact.model_validate(file) for file in read_job(connection, job_id)["files"]]


def find_artifact(store: Store, job_id: int, name: str) -> tuple[Artifact, str]:
    """A file and its key. The name is only looked up, and never becomes part of a path."""
    with store.db.read() as connection:
        row = read_job(connection, job_id)
    for artifact in map(Artifact.model_validate, row["files"]):
        if artifact.name == name:
            return artifact, f"{row['files_prefix']}/{artifact.name}"
    raise NotFound(f"job {job_id} ({row['state']}) has no file {name!r}")


def open_artifact(store: Store, job_id: int, name: str) -> tuple[Artifact, Iterator[bytes]]:
    """A file and its content, even if a new checkpoint replaces it at this moment.

    Damage raises `Damaged`: here, or for a large file before the last of its content.
    """
    artifact, key = find_artifact(store, job_id, name)
    while True:
        try:
            return artifact, store.storage.open(key, artifact.sha256, artifact.size)
        except Damaged as error:
            tried = key
            artifact, key = find_artifact(store, job_id, name)
            if key == tried:
                raise Damaged(f"{name} of job {job_id}", error.how) from None
