"""What the service answers with. Fields that a newer service adds are ignored."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from spikepod.results import EpochMetrics, Metric, Summary, metric_of

Item = TypeVar("Item")

# Users, datasets and partitions. Such a name is safe in a URL, a file name and a terminal.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,99}$"
NAME_RULE = "up to 100 letters, digits and . _ @ -, starting with a letter or a digit"
MAX_PREDICTION_BYTES = 64 * 2**20


class Record(BaseModel):
    """The base of every answer."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Page(Record, Generic[Item]):
    """Part of a list."""

    items: list[Item]
    next: str | None
    """Pass this as `cursor` for the following page. Null on the last one."""


class State(StrEnum):
    """Where a job is in its life."""

    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        """Whether the job has come to an end, good or bad."""
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)


StopRequest = Literal["pause", "cancel", "preempt"]


class JobRecord(Record):
    """A job, as it stood when it was read."""

    id: int
    name: str | None
    owner: str
    state: State
    stop_request: StopRequest | None
    """What the job's worker has been asked to do, and has not yet done."""
    waiting: str | None = None
    """Why a queued job has not started."""
    attempt: int
    """How many times a worker has taken the job."""
    worker: str | None
    """The partition of the latest attempt."""
    replicas: list[str] = []
    """With `resources.replicas`, all of that attempt's partitions, `worker` first."""
    epoch: int
    """Epochs finished."""
    epochs: int
    activity: str | None
    """What a running job is doing: `training`, or a step of preparing its data."""
    progress: float
    """The share of that activity that is done."""
    latest: EpochMetrics | None
    """The metrics of the last finished epoch."""
    summary: Summary | None
    error: str | None
    run_seconds: float = 0
    """Its time on workers, which counts against `max_time`. It stands still unless it runs."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    spec: dict[str, Any]
    """Every default filled in, and each uploaded input pinned by its SHA-256."""

    @property
    def metric(self) -> Metric:
        """The name of its score."""
        return metric_of(self.spec.get("task"))

    @property
    def val_score(self) -> float | None:
        """The saved model's accuracy or R² on the validation set; until then, the last epoch's."""
        figures = self.summary or self.latest
        return figures.val_score if figures else None

    @property
    def test_score(self) -> float | None:
        """The saved model's accuracy or R² on the test set."""
        return self.summary.test_score if self.summary else None


class DryRun(Record):
    """What submitting a spec would do."""

    spec: dict[str, Any]
    plan: dict[str, Any]
    """`backend`, `parameters`, `memory_bytes` and `device`, as far as the spec tells."""
    waiting: str | None
    """Why the job would not start now."""


class LogLine(Record):
    """One line of a job's log."""

    number: int
    time: datetime
    text: str


class Artifact(Record):
    """One of a job's files."""

    name: str
    size: int
    sha256: str


class Predictions(Record):
    """A model's answers for a recording, or a set of them."""

    items: list[dict[str, Any]]
    """The rows of `spikepod predict --json`: `sample`, with `class` and `logits`, or `values`."""
    classes: list[str]
    """What the logits, or the values, stand for."""
    warnings: list[str]


class Dataset(Record):
    """A named upload. A spec refers to it as `dataset:<name>`."""

    name: str
    owner: str
    sha256: str
    size: int
    created_at: datetime
    report: dict[str, Any]
    """What `spikepod data inspect --json` says of it."""
    reading: dict[str, Any] = {}
    """How it is read, such as `time_unit`: defaults for the `data` of each spec that names it."""


class Worker(Record):
    """A partition, and the worker that is or was bound to it."""

    name: str
    status: Literal["idle", "busy", "draining", "drained", "faulty", "offline"]
    backends: list[str]
    """The back ends that it runs. The first is its choice for `auto`."""
    devices: int
    cores: int
    memory_bytes: int
    host: str
    job: int | None
    replica: int | None = None
    """Its rank, if that job has replicas."""
    waits_for: int | None = None
    """A job with replicas that it is kept free for, until enough workers are."""
    address: str | None = None
    """Where it listens as a replica. Null if it lacks the `replicas` extra."""
    fault: str | None
    """The device error, or the full disk, that took the partition out of service."""
    seen_at: datetime


class Token(Record):
    """An access token, without its secret."""

    id: int
    user: str
    admin: bool
    created_at: datetime
    revoked_at: datetime | None


class NewToken(Token):
    """A token that has just been made. The secret is never shown again."""

    token: str
