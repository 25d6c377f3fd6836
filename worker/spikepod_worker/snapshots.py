"""Moves a run's folder to and from the storage, as `jobs/<id>/<attempt>.<serial>/<name>`."""

import hashlib
from pathlib import Path

from spikepod.records import Artifact
from spikepod_store.files.storage import Damaged, Storage
from spikepod_store.queue.leases import Lease, Snapshot


def prefix_of(lease: Lease, serial: int) -> str:
    """A place that no other attempt writes to. A later one sorts after an earlier one."""
    return f"jobs/{lease.job_id}/{lease.attempt:06}.{serial:09}"


def upload(storage: Storage, folder: Path, prefix: str, epoch: int) -> Snapshot:
    """Store a folder's files. They count only once the database points at them."""
    files = []
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        storage.put(f"{prefix}/{path.name}", path)
        files.append(Artifact(name=path.name, size=path.stat().st_size, sha256=sha256))
    return Snapshot(prefix, files, epoch)


def download(storage: Storage, snapshot: Snapshot, folder: Path) -> dict[str, str]:
    """Fill a run's folder from a snapshot. Gives the files that are "missing" or "damaged"."""
    lost = {}
    for file in snapshot.files:
        try:
            storage.fetch(f"{snapshot.prefix}/{file.name}", file.sha256, folder / file.name)
        except Damaged as error:
            lost[file.name] = error.how
    return lost


def delete_older(storage: Storage, committed: str) -> None:
    """Delete what a snapshot replaces, and what earlier attempts stored but never committed."""
    for prefix in storage.prefixes(committed.rpartition("/")[0]):
        if prefix < committed:
            storage.delete(prefix)
