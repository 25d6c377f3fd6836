"""Writes data that is given in Python to files, so that it is read as any other source is."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod.packing import items_of, manifest_row, manifest_text, packed
from spikepod_engine.system.files import cannot_write, write_atomically

_MOST_EVENT_COLUMNS = 4  # a wider plain array cannot be a table of events


class Sources(ExitStack):
    """Temporary files for given data. An error that names one names its argument instead."""

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, Path] = {}  # by argument
        self.shapes: dict[str, tuple[int, ...]] = {}  # of those that are dense, samples first

    def __enter__(self) -> Self:
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="spikepod-")))
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if isinstance(error, InputError) and isinstance(text := error.args[0], str):
            for argument, file in self.files.items():
                text = text.replace(str(file), argument)
            error.args = (text, *error.args[1:])
        super().__exit__(kind, error, trace)

    def add(self, argument: str, given: Any) -> str:
        """The source for a path, x, (x, y), named arrays, or a sequence of (events, label)."""
        if isinstance(given, str | os.PathLike):
            return os.fspath(given)
        if _is_pair(given):
            given = _arranged(argument, *given)
        elif is_array(given) or _lists_recordings(given):
            given = _arranged(argument, given, None)
        elif isinstance(given, Mapping) and _lists_recordings(given.get("x")):
            given = _with_groups(argument, **{str(name): x for name, x in given.items()})
        elif isinstance(given, tuple) and len(given) == 3 and all(map(is_array, given)):
            raise InputError(
                f"{argument} should be (x, y); name any more arrays, as in "
                '{"x": x, "y": y, "subject": subjects}'
            )
        if isinstance(given, Mapping):
            self.files[argument] = self._write_arrays(argument, given)
        elif isinstance(given, list) and given and all(_is_file_and_label(x) for x in given):
            self.files[argument] = self._write_manifest(argument, given)
        elif isinstance(given, Iterable) or hasattr(given, "__getitem__"):
            self.files[argument] = self._write_samples(argument, given)
        else:
            raise InputError(
                f"{argument} should be (x, y), a sequence of (events, label) or a path, "
                f"not {type(given).__name__}"
            )
        return str(self.files[argument])

    def keep(self, argument: str, folder: Path) -> str:
        """Move an argument's file to a folder, under a name that follows from its content."""
        file = self.files[argument]
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        kept = folder.absolute() / f"{argument}-{digest[:12]}{file.suffix}"
        try:
            self.files[argument] = Path(shutil.move(file, kept))
        except OSError as error:
            raise cannot_write(kept, error) from error
        return str(kept)

    def _write_arrays(self, argument: str, given: Mapping[str, Any]) -> Path:
        arrays: dict[str, Any] = {
            str(name): array_of(f"{argument}: {name}", x) for name, x in given.items()
        }
        if "x" in arrays:
            self.shapes[argument] = arrays["x"].shape
        file = self._folder / f"{argument}.npz"
        try:
            np.savez(file, **arrays)
        except OSError as error:
            raise cannot_write(file, error) from error
        return file

    def _write_manifest(self, argument: str, files: list[tuple[Any, ...]]) -> Path:
        try:
            rows = [manifest_row(str(Path(x).expanduser().absolute()), *rest) for x, *rest in files]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{argument}: a file takes one label, and then any groups, as in "
                f'{{"speaker": "ann"}} ({error})'
            ) from None
        write_atomically(file := self._folder / f"{argument}.csv", manifest_text(rows))
        return file

    def _write_samples(self, argument: str, samples: Any) -> Path:
        shapes = []

        def noting_shapes() -> Iterator[Any]:
            for item in items_of(samples):
                is_sample = isinstance(item, tuple | list) and len(item) in (2, 3)
                shapes.append(tuple(getattr(item[0], "shape", ())) if is_sample else ())
                yield item

        with packed(noting_shapes()) as archive:
            file = Path(shutil.move(archive, self._folder / f"{argument}.zip"))
        if all(len(s) == 4 or (len(s) == 2 and s[1] > _MOST_EVENT_COLUMNS) for s in shapes):
            self.shapes[argument] = (len(shapes), *max(shapes))
        return file


def array_of(name: str, given: Any) -> NDArray[Any]:
    """A plain array of numbers or of text, from a list, a tensor or a column of a table."""
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} should be an array ({error})") from None
    if array.dtype.hasobject and not all(isinstance(x, str) for x in array.flat):
        raise InputError(f"{name} should hold only numbers, or only text")
    return array.astype(str) if array.dtype.hasobject else array


def is_array(given: Any) -> bool:
    """Whether it is one array or nested lists, and no list of recordings or of samples."""
    if isinstance(given, list):
        return not (_lists_recordings(given) or any(isinstance(x, tuple) for x in given))
    return hasattr(given, "__array__") and not _lists_recordings(given)


def _lists_recordings(given: Any) -> bool:
    """Files, tables of events, or arrays that do not stack."""
    is_column = getattr(given, "ndim", 0) == 1 and getattr(given.dtype, "kind", "f") in "OU"
    if not (isinstance(given, list) or is_column) or any(isinstance(x, tuple) for x in given):
        return False
    named = (str, os.PathLike, Mapping)
    if any(isinstance(x, named) or getattr(getattr(x, "dtype", 0), "names", 0) for x in given):
        return True
    return is_column or len({len(x) for x in given if hasattr(x, "__len__")}) > 1


def _is_pair(given: Any) -> bool:
    """Whether it is (x, y), and not two samples."""
    if not (isinstance(given, tuple | list) and len(given) == 2) or isinstance(given[0], tuple):
        return False
    return isinstance(given, tuple) or getattr(given[0], "ndim", 0) > getattr(given[1], "ndim", 1)


def _is_file_and_label(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) > 1 and isinstance(item[0], str | os.PathLike)


def _arranged(argument: str, x: Any, y: Any) -> Any:
    """Named arrays, or (recording, label) for each sample."""
    if not (np.iterable(x) and isinstance(x, Sized) and (y is None or isinstance(y, Sized))):
        raise InputError(f"{argument}: x and y should be arrays, with a row for each sample")
    if y is not None and len(x) != len(y):
        raise InputError(
            f"{argument}: x has {len(x):,} samples and y has {len(y):,}. Samples come first: "
            "x is [sample, time, input]"
        )
    if _lists_recordings(x):
        return list(zip(x, [None] * len(x) if y is None else array_of("y", y), strict=True))
    return {"x": x} | ({} if y is None else {"y": y})


def _with_groups(argument: str, /, x: Any, y: Any = None, **groups: Any) -> list[tuple[Any, ...]]:
    """(recording, label, groups) for each of a list of recordings."""
    columns = {name: array_of(f"{argument}: {name}", values) for name, values in groups.items()}
    if odd := [name for name, column in columns.items() if column.shape != (len(x),)]:
        raise InputError(f"{argument}: {odd[0]} should name a group for each of {len(x):,} samples")
    return [
        (*sample, {name: column[n] for name, column in columns.items()})
        for n, sample in enumerate(_arranged(argument, x, y))
    ]
