"""The weights file: a network's tensors, with all that is needed to run it on new recordings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from spikepod.errors import InputError
from spikepod_engine.data import Encoding
from spikepod_engine.model.network import Network, Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.system.files import read_tensors, write_tensors

FILE_NAME = "model.safetensors"
VERSION = 1


class _Metadata(BaseModel):
    format: Literal["weights"] = "weights"
    version: int = VERSION
    network: Network
    encoding: Encoding
    classes: list[str]


@dataclass(frozen=True)
class TrainedModel:
    """A network with its weights, its binning and its class names."""

    network: Network
    weights: Tensors
    encoding: Encoding
    classes: list[str]

    def save(self, path: Path) -> None:
        """Write the weights file."""
        metadata = _Metadata(network=self.network, encoding=self.encoding, classes=self.classes)
        write_tensors(path, self.weights, metadata.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a weights file, or the one in a run's folder."""
        path = _file_of(path)
        tensors, stored = read_tensors(path, "weights", VERSION)
        try:
            metadata = _Metadata.model_validate(stored)
        except ValidationError:
            raise InputError(
                f"{path} does not describe its network, so it can only be used as train.init"
            ) from None
        weights = check_tensors(tensors, metadata.network, str(path))
        if missing := metadata.network.tensors().keys() - weights.keys():
            raise InputError(f"{path} lacks the tensor {min(missing)}")
        return cls(metadata.network, weights, metadata.encoding, metadata.classes)


def read_starting_weights(path: Path, network: Network) -> Tensors:
    """Those of the network's tensors that a file holds, with or without our metadata."""
    tensors, _ = read_tensors(_file_of(path), "weights", VERSION)
    return check_tensors(tensors, network, "train.init")


def _file_of(path: Path) -> Path:
    return path / FILE_NAME if path.is_dir() else path


def check_tensors(tensors: dict[str, Array], network: Network, origin: str) -> Tensors:
    """The tensors as float32. Raises `InputError`, naming `origin`, if one does not fit."""
    expected = network.tensors()
    for name, tensor in tensors.items():
        if (info := expected.get(name)) is None:
            raise InputError(
                f"{origin}: the model has no tensor {name}; it has {', '.join(expected)}"
            )
        if tensor.shape != info.shape:
            raise InputError(
                f"{origin}: {name} has the shape {list(tensor.shape)}, "
                f"but the model needs {list(info.shape)}"
            )
        if not np.all(np.abs(tensor) <= np.finfo(np.float32).max):
            raise InputError(f"{origin}: {name} holds values that are not finite")
        if info.dynamics and info.dynamics.kind == "decay" and np.any((tensor < 0) | (tensor > 1)):
            raise InputError(f"{origin}: {name} is a decay, and must lie between 0 and 1")
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
