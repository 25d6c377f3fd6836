"""A sweep as the service reports it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from spikepod.records import Record, State
from spikepod.results import Metric


class Spread(Record):
    """A figure over the runs of a setting that succeeded."""

    mean: float
    sd: float | None
    """The sample standard deviation, which one run does not have."""


class Run(Record):
    """One of a sweep's jobs."""

    job: int
    seed: int
    state: State
    error: str | None
    fold: str | None = None
    """The one that it tests on."""


class Folds(Record):
    """The test sets that each setting is run on."""

    group: str | None
    """Whose values they are. With none, they are equal parts, named like 2/5."""
    names: list[str]


class SettingResult(Record):
    """A row of a sweep's table."""

    values: dict[str, Any]
    n: int
    """The runs that succeeded. No other run counts towards the figures."""
    val_accuracy: Spread | None
    test_accuracy: Spread | None
    val_r2: Spread | None = None
    test_r2: Spread | None = None
    """Regression has these in place of the accuracies."""
    val_balanced_accuracy: Spread | None = None
    test_balanced_accuracy: Spread | None = None
    val_macro_f1: Spread | None = None
    test_macro_f1: Spread | None = None
    """Only a sweep that is ranked by one of these scores has it."""
    test_by_fold: dict[str, Spread] = Field(default_factory=dict)
    """`test_score` on each fold, over the seeds."""
    seconds: Spread | None
    stopped_at: int | None
    """The epoch by whose score successive halving stopped this setting."""
    runs: list[Run]

    @property
    def val_score(self) -> Spread | None:
        """By the score that ranks the sweep."""
        return self.val_balanced_accuracy or self.val_macro_f1 or self.val_accuracy or self.val_r2

    @property
    def test_score(self) -> Spread | None:
        """By the score that ranks the sweep."""
        return (
            self.test_balanced_accuracy or self.test_macro_f1 or self.test_accuracy or self.test_r2
        )


class SweepRecord(Record):
    """A sweep, as it stood when it was read."""

    id: int
    name: str | None
    owner: str
    state: Literal["running", "finished", "cancelled"]
    """`running` while any run is queued, running or paused."""
    backend: str
    keys: list[str]
    seeds: int
    folds: Folds | None = None
    runs: dict[State, int]
    """How many runs are in each state."""
    created_at: datetime


class SweepReport(SweepRecord):
    """A sweep with its table."""

    metric: Metric = "accuracy"
    """Its task's score."""
    balanced_score: Literal["balanced_accuracy", "macro_f1"] | None = None
    """The `train.select` of all its runs, if that is one of these. It then ranks the settings."""
    settings: list[SettingResult]
    input_names: dict[str, str] = Field(default_factory=dict)
    """What to call each `sha256:` value of its settings."""
    waiting: str | None
    """Why no run is under way, although some are queued."""

    @property
    def ranked_by(self) -> str:
        """The name of the score in its table."""
        return self.balanced_score or self.metric
