"""What a job asks of its network, and what the network's outputs stand for."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from spikepod.spec import JobSpec
from spikepod_engine.data.events import Array


class Question(NamedTuple):
    """The kind of targets that a job needs."""

    regression: bool = False
    each_step: bool = False
    skip_steps: int = 0

    @classmethod
    def of(cls, spec: JobSpec) -> Self:
        """What a spec asks."""
        readout = spec.model.readout
        return cls(spec.task == "regression", readout.reduce == "none", readout.skip_steps)

    @property
    def wants_a_class(self) -> bool:
        """Whether a sample's target is one label."""
        return not (self.regression or self.each_step)


A_CLASS = Question()


class Scaling(BaseModel):
    """From a regression's output to the user's units: `mean` + `deviation` · output."""

    mean: list[float]
    deviation: list[float]


@dataclass(frozen=True)
class Legend:
    """The names of the classes, or the names and the scaling of a regression's outputs."""

    question: Question
    names: list[str]
    scaling: Scaling | None = None


def no_targets(shape: tuple[int, ...], like: Array) -> Array:
    """Targets that are all missing: classes or numbers, as `like` is."""
    return np.full(shape, np.nan if like.dtype.kind == "f" else -1, like.dtype)


def are_present(targets: Array) -> Array:
    """Which classes or numbers are not missing."""
    return np.asarray(~np.isnan(targets) if targets.dtype.kind == "f" else targets >= 0)
