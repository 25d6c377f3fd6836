"""What people call the uploads that a spec pins by their digests."""

from collections import Counter

from sqlalchemy import select

from spikepod_store.db.tables import blobs, datasets
from spikepod_store.store import Store

_PINNED = "sha256:"


def source_names(store: Store, *values: object) -> dict[str, str]:
    """For each value that pins an upload: `dataset:<name>` if it has a name, or else its file's."""
    pinned = (value for value in values if isinstance(value, str) and value.startswith(_PINNED))
    if not (digests := {value.removeprefix(_PINNED) for value in pinned}):
        return {}
    query = select(blobs.c.sha256, blobs.c.label, datasets.c.name).outerjoin(datasets)
    with store.db.read() as connection:
        return {
            _PINNED + row.sha256: f"dataset:{row.name}" if row.name else _as_file(row.label)
            for row in connection.execute(query.where(blobs.c.sha256.in_(digests)))
        }


def distinct_names(store: Store, *values: object) -> dict[str, str]:
    """As `source_names`, with the start of the digest where files have the same name."""
    names = source_names(store, *values)
    uses = Counter(names.values())
    return {
        source: name if uses[name] == 1 else f"{name} ({source.removeprefix(_PINNED):.8})"
        for source, name in names.items()
    }


def _as_file(label: str) -> str:
    """A file may be called `dataset:other`, and must not pass for that dataset."""
    return f"./{label}" if label.startswith("dataset:") else label
