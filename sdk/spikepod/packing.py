"""Makes one file to upload out of any source."""

import csv
import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spikepod.errors import InputError, SpikepodError
from spikepod.sources.columns import column_named
from spikepod.sources.faults import naming_file
from spikepod.sources.listing import Listing, list_source

Source = str | os.PathLike[str] | Iterable[tuple[Any, ...]]
VERSION = "1"
MARK = ".spikepod"  # a hidden entry that holds it, and also tells a zip of arrays from an .npz


def named(source: Source) -> tuple[Path | Iterable[tuple[Any, ...]], str]:
    """A source as `packed` takes it, and what the service's messages are to call it."""
    if not isinstance(source, str | os.PathLike):
        return source, "samples"
    path = Path(source).expanduser()
    return path, path.resolve().name.encode(errors="replace").decode()[-255:]


@contextmanager
def packed(source: Path | Iterable[tuple[Any, ...]]) -> Iterator[Path]:
    """The file to upload for a file, a folder, a manifest, or a sequence of (events, label).

    A sample may be (events, label, groups), with a dict such as `{"speaker": "ann"}`.
    A file that stands alone is given as it is. All else becomes a temporary zip, whose bytes
    depend only on the names and contents, and which reads as the source itself does.
    """
    listing = list_source(source) if isinstance(source, Path) else None
    if isinstance(source, Path) and listing is None:
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="spikepod-") as scratch:
        path = Path(scratch) / "source.zip"
        try:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr(_entry(MARK), VERSION)
                if listing is not None:
                    _add_files(archive, listing, source)
                elif not isinstance(source, Path):
                    _add_samples(archive, source)
        except OSError as error:
            raise SpikepodError(f"cannot pack the data in {scratch}: {error}") from error
        yield path


def _entry(name: str, size: int = 0) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980
    entry.create_system, entry.file_size = 3, size
    entry.external_attr = (0o40755 if name.endswith("/") else 0o100644) << 16
    return entry


def _add_files(archive: zipfile.ZipFile, listing: Listing, title: object) -> None:
    if not listing.files:
        raise InputError(f"{title}: holds no recordings")
    for folder in sorted(listing.folders):
        archive.writestr(_entry(f"{folder}/"), b"")
    for name, path in sorted(listing.files.items()):
        with (
            naming_file(path),
            path.open("rb") as file,
            archive.open(_entry(name, path.stat().st_size), "w") as member,
        ):
            shutil.copyfileobj(file, member, 1 << 20)


def _add_samples(archive: zipfile.ZipFile, samples: Iterable[tuple[Any, ...]]) -> None:
    import numpy as np

    rows: list[dict[str, str]] = []
    for number, item in enumerate(items_of(samples)):
        try:
            events, *labels = item
            rows.append(manifest_row(f"{number}.npy", *labels))
            content = io.BytesIO()
            np.save(content, _array(events), allow_pickle=False)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"sample {number} should be (events, label): a structured array, a dict of columns "
                f"or an array of [time, channel], and one name or number; its groups may follow, "
                f'as in {{"speaker": "ann"}} ({error})'
            ) from None
        archive.writestr(_entry(rows[-1]["path"]), content.getvalue())
    if not rows:
        raise InputError("the sequence holds no samples")
    archive.writestr(_entry("manifest.csv"), manifest_text(rows))


def manifest_row(path: str, *labels: Any) -> dict[str, str]:
    """For a label, and any dict of groups after it. Raises `ValueError` or `TypeError`."""
    label, *rest = labels
    return {"path": path, "label": _cell(label), **(_groups(*rest) if rest else {})}


def manifest_text(rows: list[dict[str, str]]) -> str:
    """CSV with a column for each key that any row has."""
    manifest = io.StringIO()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(manifest, columns, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    return manifest.getvalue()


def _cell(value: Any) -> str:
    import numpy as np

    value = np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else "" if value is None else str(value)


def _groups(groups: object, *more: object) -> dict[str, str]:
    """Columns of the manifest. `split` is read as it is there, and is no group."""
    if more or not isinstance(groups, Mapping):
        raise ValueError("what follows the label is not one dict")
    for name in groups:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"a group's name is text, not {name!r}")
        if (role := column_named(name).role) in ("path", "label", "start", "end"):
            raise ValueError(f"a group cannot be called {name!r}, which names the {role}")
    return {name.casefold(): _cell(value) for name, value in groups.items()}


def items_of(samples: Any) -> Any:
    """A PyTorch-style dataset has a length, but need not raise IndexError past it."""
    if hasattr(samples, "__len__") and hasattr(samples, "__getitem__"):
        return (samples[n] for n in range(len(samples)))
    return iter(samples)


def _array(events: Any) -> Any:
    import numpy as np

    if isinstance(events, Mapping):
        columns = {name: np.asarray(column) for name, column in events.items()}
        return np.rec.fromarrays(columns.values(), [(n, c.dtype) for n, c in columns.items()])
    if isinstance(events, tuple):
        raise ValueError("a tuple does not say which part is the time")
    return np.ascontiguousarray(events)
