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
    seconds: Spread | None
    stopped_at: int | None
    """The epoch by whose score successive halving stopped this setting."""
    runs: list[Run]

    @property
    def val_score(self) -> Spread | None:
        """`val_accuracy` or `val_r2`."""
        return self.val_accuracy or self.val_r2

    @property
    def test_score(self) -> Spread | None:
        """`test_accuracy` or `test_r2`."""
        return self.test_accuracy or self.test_r2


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
    runs: dict[State, int]
    """How many runs are in each state."""
    created_at: datetime


class SweepReport(SweepRecord):
    """A sweep with its table."""

    metric: Metric = "accuracy"
    """The score that ranks its settings."""
    settings: list[SettingResult]
    input_names: dict[str, str] = Field(default_factory=dict)
    """What to call each `sha256:` value of its settings."""
    waiting: str | None
    """Why no run is under way, although some are queued."""
