"""Writes data that is given in Python to files, so that it is read as any other source is."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod.packing import packed
from spikepod_engine.system.files import cannot_write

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
        """The source for a path, inputs, (x, y), named arrays, or a sequence of (events, label)."""
        if isinstance(given, str | os.PathLike):
            return os.fspath(given)
        if isinstance(given, tuple) and len(given) == 2 and not isinstance(given[0], tuple):
            given = _pair(argument, *given)
        elif hasattr(given, "__array__") and not _holds_objects(given):
            given = {"x": given}
        if isinstance(given, Mapping):
            self.files[argument] = self._write_arrays(argument, given)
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

    def _write_samples(self, argument: str, samples: Any) -> Path:
        shapes = []

        def noting_shapes() -> Iterator[Any]:
            # A PyTorch-style dataset has a length, but need not raise IndexError past it.
            indexed = hasattr(samples, "__len__") and hasattr(samples, "__getitem__")
            for item in (samples[n] for n in range(len(samples))) if indexed else samples:
                is_pair = isinstance(item, tuple | list) and len(item) == 2
                shapes.append(tuple(getattr(item[0], "shape", ())) if is_pair else ())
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


def _pair(argument: str, x: Any, y: Any) -> Any:
    """Named arrays, or samples if `x` is a list of recordings that do not stack."""
    if not (hasattr(x, "__len__") and hasattr(y, "__len__")):
        raise InputError(f"{argument}: x and y should be arrays, with a row for each sample")
    if len(x) != len(y):
        raise InputError(
            f"{argument}: x has {len(x):,} samples and y has {len(y):,}. Samples come first: "
            "x is [sample, time, input]"
        )
    listed = isinstance(x, list) or _holds_objects(x)
    if listed and (any(map(_is_table, x)) or len({np.shape(sample) for sample in x}) > 1):
        return list(zip(x, y, strict=True))
    return {"x": list(x) if listed else x, "y": y}


def _holds_objects(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.dtype.hasobject


def _is_table(sample: Any) -> bool:
    return isinstance(sample, Mapping) or bool(
        isinstance(sample, np.ndarray) and sample.dtype.names
    )
