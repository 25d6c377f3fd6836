"""Writing files so that a crash or a full disk never leaves half of one, and reading tensors."""

import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from spikepod.errors import InputError, SpikepodError
from spikepod_engine.model.neurons import Array

# One key, because safetensors orders several at random and equal runs should give equal bytes.
_METADATA_KEY = "spikepod"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step, or leave it as it was."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> SpikepodError:
    """The error to raise for a failed write."""
    return SpikepodError(f"cannot write {path}: {error.strerror or error}")


def write_tensors(path: Path, tensors: dict[str, Array], metadata: dict[str, Any]) -> None:
    """Write a safetensors file that carries `metadata` as JSON."""
    write_atomically(path, save(tensors, {_METADATA_KEY: json.dumps(metadata)}))


def read_tensors(path: Path, kind: str, newest: int) -> tuple[dict[str, Array], dict[str, Any]]:
    """A file's tensors and our metadata, if it has any: that must say `kind`, at most `newest`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "np") as file:
            metadata = json.loads((file.metadata() or {}).get(_METADATA_KEY, "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        found, too_new = metadata.get("format", kind), metadata.get("version", newest) > newest
    except (
        SafetensorError,
        OSError,
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
    if found != kind:
        raise InputError(f"{path} is a {found} file, not a {kind} file")
    if too_new:
        raise InputError(f"{path} is from a newer spikepod (format {metadata['version']}): upgrade")
    return tensors, metadata
