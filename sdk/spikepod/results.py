"""What a run reports: a line of `metrics.jsonl`, and `summary.json`."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, field_serializer, model_validator

# A run's score: accuracy in classification, and in regression the mean of the outputs' R².
Metric = Literal["accuracy", "r2"]
# These weigh every class alike. An epoch has them if `train.select` or `train.class_weights` asks.
BALANCED_SCORES = ("balanced_accuracy", "macro_f1")
MAX_HELD_OUT = 100


def metric_of(task: str | None) -> Metric:
    """The score of a spec's `task`. The jobs of 0.1.0 have no such key."""
    return "r2" if task == "regression" else "accuracy"


class EpochMetrics(BaseModel, Mapping[str, Any]):
    """One epoch. Accuracies and rates run from 0 to 1; lists have an entry per hidden layer.

    Regression has `train_r2` and `val_r2` in place of the accuracies, which are then None.
    """

    epoch: int
    train_loss: float
    train_accuracy: float | None
    train_r2: float | None = None
    val_loss: float | None = None
    val_accuracy: float | None = None
    val_r2: float | None = None
    val_balanced_accuracy: float | None = Field(None, exclude_if=lambda score: score is None)
    val_macro_f1: float | None = Field(None, exclude_if=lambda score: score is None)
    seconds: float
    samples_per_s: float
    firing_rate: list[float]
    listed_rate: list[float]
    dropped_spikes: list[int]

    @property
    def metric(self) -> Metric:
        """The name of its score."""
        return "accuracy" if self.train_r2 is None else "r2"

    @property
    def train_score(self) -> float:
        """`train_accuracy` or `train_r2`."""
        return float(self[f"train_{self.metric}"])

    @property
    def val_score(self) -> float | None:
        """`val_accuracy` or `val_r2`."""
        return self.val_accuracy if self.train_r2 is None else self.val_r2

    # 0.1.0's client cannot even list jobs unless each has a `train_accuracy`. So in the service's
    # JSON that of a regression is 0, and it becomes None again when it is read.
    @field_serializer("train_accuracy", when_used="json")
    def _as_number(self, accuracy: float | None) -> float:
        return accuracy or 0.0

    @model_validator(mode="before")
    @classmethod
    def _without_placeholder(cls, given: Any) -> Any:
        regression = isinstance(given, dict) and given.get("train_r2") is not None
        return given | {"train_accuracy": None} if regression else given

    # As a mapping, an epoch is a row to pandas, to csv.DictWriter and to loggers. Its keys leave
    # out the other task's score, and the balanced ones unless the run asked for them.
    def __getitem__(self, key: str) -> Any:
        return self.__dict__[key]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        other = "_r2" if self.train_r2 is None else "_accuracy"
        absent = [f"val_{name}" for name in BALANCED_SCORES if self[f"val_{name}"] is None]
        return (key for key in self.__dict__ if not (key.endswith(other) or key in absent))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Summary(BaseModel):
    """A finished run. Its figures are those of the saved model, from `best_epoch`."""

    version: int = 1
    backend: str
    epochs: int
    best_epoch: int
    metric: Metric = "accuracy"
    val_accuracy: float | None = None
    test_accuracy: float | None = None
    val_r2: float | None = None
    test_r2: float | None = None
    val_balanced_accuracy: float | None = None
    test_balanced_accuracy: float | None = None
    val_macro_f1: float | None = None
    test_macro_f1: float | None = None
    test_loss: float | None = None
    firing_rate: list[float]
    seconds: float
    warnings: list[str]
    device: dict[str, int | float | str]
    versions: dict[str, str]
    data_checksum: str
    # The first `MAX_HELD_OUT` of each column, as in {"test": {"speaker": ["george"]}}.
    held_out: dict[str, dict[str, list[str]]] = {}
    # For each tensor of delays, how many of them take 0, 1, … `max` steps.
    delays: dict[str, list[int]] = Field({}, exclude_if=lambda delays: not delays)
    # For each tensor of a sparse layer, its weights that are not zero, and those of a dense one.
    synapses: dict[str, tuple[int, int]] = Field({}, exclude_if=lambda synapses: not synapses)

    @property
    def val_score(self) -> float | None:
        """`val_accuracy` or `val_r2`."""
        return self.val_r2 if self.metric == "r2" else self.val_accuracy

    @property
    def test_score(self) -> float | None:
        """`test_accuracy` or `test_r2`."""
        return self.test_r2 if self.metric == "r2" else self.test_accuracy
