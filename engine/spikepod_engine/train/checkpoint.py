"""The checkpoint: one safetensors file that holds all that a run needs to go on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from spikepod.errors import InputError
from spikepod.results import EpochMetrics
from spikepod.spec import JobSpec
from spikepod_engine.model.graph import Tensors
from spikepod_engine.system.files import read_tensors, write_tensors
from spikepod_engine.train.tally import Tally

FILE_NAME = "checkpoint.safetensors"
VERSION = 2

# A resumed run may differ in these. Inputs are compared by their checksum, not their paths.
_FREE_KEYS = (
    "name",
    "tags",
    "resources",
    "train.epochs",
    "train.patience",
    "train.init",
    "train.tensorboard",
)


class RunState(BaseModel):
    """How far a run has come. No random state is needed: see `Schedule`."""

    format: Literal["checkpoint"] = "checkpoint"
    version: int = VERSION
    spec: JobSpec
    data_checksum: str
    history: list[EpochMetrics] = []
    batch: int = 0  # finished in the epoch under way
    tally: Tally = Tally()  # of those batches
    best_epoch: int = 0
    pruning_rounds: int = Field(0, exclude_if=lambda done: not done)
    warnings: dict[str, str] = {}
    tuning: dict[str, int] = {}  # the back end's

    def check_matches(self, spec: JobSpec, data_checksum: str) -> None:
        """Refuse to go on with another recipe or other data."""
        stored, wanted = (dict(_settings(s)) for s in (self.spec, spec))
        if stored["data.dt"] == 1e-3 and data_checksum == self.data_checksum:
            stored["data.dt"] = wanted["data.dt"]  # 0.1.0 gave logs of any rate this nominal one
        for key in sorted(stored.keys() | wanted.keys()):
            if stored.get(key) != wanted.get(key):
                raise InputError(
                    f"cannot resume: {key} was {stored.get(key)} and is now {wanted.get(key)}"
                )
        if data_checksum != self.data_checksum:
            raise InputError("cannot resume: the data has changed since the checkpoint")
        if spec.train.epochs < len(self.history) + bool(self.batch):
            raise InputError(f"cannot resume: the run is already past epoch {spec.train.epochs}")


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """In format 1 every sample had all the steps and one label, and a tally counted right ones."""
    if state.get("version") != 1:
        return state
    tally, steps = state["tally"], state["spec"]["data"]["steps"]
    samples = tally["samples"]
    sums = {"steps": samples * steps, "targets": samples, "statistics": [tally["correct"]]}
    return state | {"version": VERSION, "tally": tally | sums}


def _settings(spec: JobSpec) -> Iterator[tuple[str, Any]]:
    def flatten(prefix: str, node: Any) -> Iterator[tuple[str, Any]]:
        if prefix in _FREE_KEYS:
            return
        if isinstance(node, dict | list):
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                yield from flatten(f"{prefix}.{key}".lstrip("."), child)
        else:
            yield prefix, node

    return flatten("", spec.map_inputs(lambda *_: "a dataset").model_dump(mode="json"))


@dataclass(frozen=True)
class Checkpoint:
    """A run's state with its tensors. `best` is empty until validation has picked an epoch."""

    state: RunState
    weights: Tensors
    moments: Tensors
    best: Tensors

    def save(self, path: Path) -> None:
        """Replace the file in one step."""
        groups = {"weights": self.weights, "moments": self.moments, "best": self.best}
        tensors = {f"{group}/{name}": x for group in groups for name, x in groups[group].items()}
        write_tensors(path, tensors, self.state.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the file."""
        tensors, metadata = read_tensors(path, "checkpoint", VERSION)
        groups: dict[str, Tensors] = {"weights": {}, "moments": {}, "best": {}}
        try:
            for key, tensor in tensors.items():
                group, name = key.split("/", 1)
                groups[group][name] = tensor
            return cls(RunState.model_validate(_upgraded(metadata)), **groups)
        except (ValidationError, ValueError, KeyError, TypeError):
            raise InputError(f"{path} is not a spikepod checkpoint") from None
