"""The weights file: a network's tensors, with all that is needed to run it on new recordings."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from spikepod.errors import InputError
from spikepod.sources.faults import printable
from spikepod_engine.data import Encoding, Legend, Question, Scaling
from spikepod_engine.model import transforms
from spikepod_engine.model.graph import Connection, Graph, Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array
from spikepod_engine.system.files import read_tensors, write_tensors

FILE_NAME = "model.safetensors"
VERSION = 2
# Of the tensors that hold rounded weights' scales. They are for other tools: we derive them anew.
_SCALES = (".weight.scale", ".recurrent.scale")


class Metadata(BaseModel):
    """What a weights file says of its tensors."""

    format: Literal["weights"] = "weights"
    version: int = VERSION
    network: Network
    encoding: Encoding
    classes: list[str]
    scaling: Scaling | None = None


@dataclass(frozen=True)
class TrainedModel:
    """A network with its weights, its binning and its class names."""

    network: Network
    weights: Tensors
    encoding: Encoding
    classes: list[str]  # in regression, the outputs' names
    scaling: Scaling | None = None  # which a regression has, and a classifier has not

    @cached_property
    def graph(self) -> Graph:
        """What it computes."""
        return self.network.lower()

    @property
    def legend(self) -> Legend:
        """What its outputs stand for."""
        output = self.graph.output
        question = Question(self.scaling is not None, output.each_step, output.skip_steps)
        return Legend(question, self.classes, self.scaling)

    def answers(self, values: Array) -> Array:
        """The graph's output as users see it: logits, or values in the targets' own units."""
        if self.scaling is None:
            return values
        return np.asarray(values * np.array(self.scaling.deviation) + self.scaling.mean)

    def rounded(self, bits: int | None = None) -> Self:
        """A copy that holds its weights rounded to `bits`, or else to its own bits, if any."""
        network = self.network.model_copy(update={"weight_bits": bits or self.network.weight_bits})
        changed = {
            name: transforms.rounded(self.weights[name], param.bits)
            for name, param in network.lower().params.items()
            if param.bits
        }
        return replace(self, network=network, weights=self.weights | changed)

    def save(self, path: Path) -> None:
        """Write the weights file. Rounded weights are saved so, with their scales."""
        metadata = Metadata(
            network=self.network, encoding=self.encoding, classes=self.classes, scaling=self.scaling
        )
        scales = {
            f"{name}.scale": transforms.scales(self.weights[name], param.bits)
            for name, param in self.graph.params.items()
            if param.bits
        }
        write_tensors(path, self.rounded().weights | scales, metadata.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a weights file, or the one in a run's folder."""
        tensors, metadata = read_weights(path)
        if metadata is None:
            raise InputError(
                f"{path} does not describe its network, so it can only be used as train.init"
            )
        graph = metadata.network.lower()
        weights = check_tensors(tensors, graph, str(path))
        if missing := graph.params.keys() - weights.keys():
            raise InputError(f"{path} lacks the tensor {min(missing)}")
        return cls(metadata.network, weights, metadata.encoding, metadata.classes, metadata.scaling)


def read_weights(path: Path) -> tuple[dict[str, Array], Metadata | None]:
    """The unchecked tensors of a file, or of the one in a run's folder, and our metadata."""
    _refuse_other_formats(path)
    tensors, stored = read_tensors(path / FILE_NAME if path.is_dir() else path, "weights", VERSION)
    tensors = {name: x for name, x in tensors.items() if not name.endswith(_SCALES)}
    try:
        return tensors, Metadata.model_validate(stored)
    except ValidationError as error:
        if "network" not in stored:
            return tensors, None
        found = error.errors()[0]
        field = found.get("ctx", {}).get("field") or ".".join(map(str, found["loc"]))
        cause = printable(f"{field:.200}: {found['msg']:.1000}")
        raise InputError(f"{path} describes its network wrongly: {cause}") from None


def _refuse_other_formats(path: Path) -> None:
    """Say what another tool's model is, where the reader would only call it damaged."""
    head = b""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(b"\x89HDF"):
        raise InputError(
            f"{path} is an HDF5 file, such as a NIR graph, which holds no way of reading "
            "recordings. Give the weights file or the run's folder that it was exported from."
        )
    if head.startswith(b"\x80\x02\x8a\x0a") or (head[:2] == b"PK" and b"data.pkl" in head):
        raise InputError(
            f"{path} is a PyTorch file, a pickle, which is not safe to open. Load it in PyTorch, "
            "and write a weights file with SpikingNetwork.save."
        )


def check_tensors(tensors: dict[str, Array], graph: Graph, origin: str) -> Tensors:
    """The tensors in their types. Raises `InputError`, naming `origin`, if one does not fit."""
    for connection in graph.connections:
        _check_storage(tensors, connection, origin)
    for name, tensor in tensors.items():
        if (param := graph.params.get(name)) is None:
            raise InputError(
                f"{origin}: the model has no tensor {name}; it has {', '.join(graph.params)}"
            )
        if tensor.shape != param.shape:
            raise InputError(
                f"{origin}: {name} has the shape {list(tensor.shape)}, "
                f"but the model needs {list(param.shape)}"
            )
        if not np.all(np.abs(tensor) <= np.finfo(np.float32).max):
            raise InputError(f"{origin}: {name} holds values that are not finite")
        decay = param.dynamics and param.dynamics.kind == "decay"
        if decay and np.any((tensor < 0) | (tensor > 1)):
            raise InputError(f"{origin}: {name} is a decay, and must lie between 0 and 1")
        if param.role == "delay" and np.any((tensor < 0) | (tensor > param.longest)):
            raise InputError(
                f"{origin}: {name} holds delays from {tensor.min():.4g} to {tensor.max():.4g}, "
                f"but they must lie between 0 and model.{name}.max, which is {param.longest}"
            )
    check_senders(tensors, graph, origin)
    return {name: tensor.astype(graph.params[name].dtype) for name, tensor in tensors.items()}


def _check_storage(tensors: dict[str, Array], connection: Connection, origin: str) -> None:
    name, key = connection.weight.name, f"model.{connection.target}.storage"
    if name not in tensors:
        return
    is_listed = f"{name}.senders" in tensors
    if connection.op == "dense" and is_listed:
        raise InputError(
            f"{origin}: {name} is a list of synapses, and the model's is a matrix: set {key} to "
            "list, with the density or fan_in that made it"
        )
    if connection.op == "list" and not is_listed:
        is_matrix = tensors[name].shape[1:] == (connection.senders,)
        advice = f". To prune this matrix, set {key} to matrix" * is_matrix
        raise InputError(
            f"{origin}: the model's {name} is a list of synapses, and needs its {name}.senders"
            f"{advice}"
        )


def check_senders(tensors: dict[str, Array], graph: Graph, origin: str) -> None:
    """Raise `InputError`, naming `origin`, if a list names a sender that does not exist."""
    for connection in graph.connections:
        if not (param := connection.list_senders) or (senders := tensors.get(param.name)) is None:
            continue
        last = connection.senders - 1
        if senders.dtype.kind not in "iu" or senders.min() < 0 or senders.max() > last:
            raise InputError(f"{origin}: {param.name} should hold integers from 0 to {last}")
