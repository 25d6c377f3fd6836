"""What training minimises, and the score that picks the best epoch. Every back end uses these."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from spikepod.results import Metric
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Output
from spikepod_engine.model.neurons import Array

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Goal:
    """A batch's targets. `counted` marks those that are present, and at a step that counts."""

    targets: Array
    counted: Mask
    lengths: NDArray[np.int32]
    count: int  # over the whole batch, also in a part of it

    def __getitem__(self, samples: slice) -> "Goal":
        return Goal(self.targets[samples], self.counted[samples], self.lengths[samples], self.count)


@dataclass(frozen=True)
class Objective(ABC):
    """A loss on a graph's output. A batch's loss is the mean over its targets that count."""

    metric: ClassVar[Metric]
    output: Output
    class_weights: tuple[float, ...] = ()  # none: every class counts once

    def goal(self, batch: Batch) -> Goal:
        """What `loss` and `statistics` compare the batch's output with."""
        counted, lengths = self._present(batch.targets), batch.own_lengths
        if self.output.each_step:
            step = np.arange(batch.steps)
            within = (step >= self.output.skip_steps - batch.elapsed) & (step < lengths[:, None])
            counted &= within.reshape(within.shape + (1,) * (counted.ndim - 2))
        return Goal(batch.targets, counted, lengths, int(np.count_nonzero(counted)))

    def factors(self, goal: Goal) -> Array:
        """How much each target counts in the loss."""
        if not self.class_weights:
            return goal.counted
        return np.asarray(goal.counted * np.array(self.class_weights)[goal.targets])

    def loss(self, values: Array, goal: Goal) -> tuple[float, Array]:
        """The sum of these samples' losses, and the gradient of the whole batch's mean."""
        with np.errstate(invalid="ignore", over="ignore"):  # the trainer reports what is not finite
            losses, gradient = self._losses(values, goal, 1 / max(1, goal.count))
            return float(losses.sum(dtype=np.float64)), gradient

    @abstractmethod
    def statistics(self, values: Array, goal: Goal) -> Array:
        """Sums that can be added over batches, and from which `score` follows."""

    @abstractmethod
    def score(self, statistics: Array, count: int) -> float:
        """Higher is better."""

    @abstractmethod
    def _present(self, targets: Array) -> Mask: ...

    @abstractmethod
    def _losses(self, values: Array, goal: Goal, weight: float) -> tuple[Array, Array]:
        """Each target's loss, and `weight` times the gradient of their sum."""


class _Classification(Objective):
    metric = "accuracy"

    def statistics(self, values: Array, goal: Goal) -> Array:
        return np.array([np.count_nonzero(goal.counted & (values.argmax(-1) == goal.targets))])

    def score(self, statistics: Array, count: int) -> float:
        return float(statistics[0] / max(1, count))

    def _present(self, targets: Array) -> Mask:
        return targets >= 0


class CrossEntropy(_Classification):
    """The output is logits."""

    def _losses(self, values: Array, goal: Goal, weight: float) -> tuple[Array, Array]:
        # With a row for each class, NumPy reduces whole rows: many times faster for many steps.
        precision = values.dtype if self.output.each_step else np.float64
        shifted = np.array(values.reshape(-1, self.output.size).T, precision, order="C")
        shifted -= shifted.max(0)
        p = np.exp(shifted)
        total, counted = p.sum(0), goal.counted.ravel()
        right = np.maximum(goal.targets.ravel(), 0) * np.intp(len(total)) + np.arange(len(total))
        losses = (np.log(total) - shifted.ravel()[right])[counted]
        factors = self.factors(goal).ravel().astype(p.dtype)
        if self.class_weights:
            losses *= factors[counted]
        share = factors * p.dtype.type(weight)
        p *= share / total
        p.ravel()[right] -= share
        return losses, p.T.reshape(values.shape)


class CountMse(_Classification):
    """snnTorch's `mse_count_loss`: spikes on 80 % of the steps if right, and on 20 % if wrong."""

    def pull(self, goal: Goal) -> tuple[Array, Array]:
        """The counts to pull to, and the factor on each sample's squared error."""
        output, steps = self.output, (goal.lengths - self.output.skip_steps)[:, None]
        most, right = (
            steps * np.int64(output.group),
            np.arange(output.size) == goal.targets[:, None],
        )
        counts = np.where(right, most * 4 // 5, most // 5) / output.group
        return counts, self.factors(goal)[:, None] * output.group**2 / (output.size * steps)

    def _losses(self, values: Array, goal: Goal, weight: float) -> tuple[Array, Array]:
        counts, scale = self.pull(goal)
        error = values - counts
        return scale * error**2, 2 * weight * scale * error


class Mse(Objective):
    """The squared error of each number. The score is the mean of the outputs' R²."""

    metric = "r2"

    def statistics(self, values: Array, goal: Goal) -> Array:
        """For each output: its count, Σ y, Σ y² and Σ error²."""
        y = np.where(goal.counted, goal.targets, 0).astype(np.float64)
        terms = (goal.counted, y, y**2, np.where(goal.counted, values - y, 0) ** 2)
        return np.concatenate([term.reshape(-1, self.output.size).sum(0) for term in terms])

    def r2(self, statistics: Array) -> Array:
        """Of each output: NaN for one with no targets, and 0 for one whose targets never vary."""
        count, total, squares, errors = statistics.reshape(4, -1)
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = squares - total**2 / count
            return np.where(spread <= 1e-12 * squares, 0, 1 - errors / spread)

    def score(self, statistics: Array, count: int) -> float:
        return float(np.nanmean(self.r2(statistics))) if count else 0

    def _present(self, targets: Array) -> Mask:
        return np.asarray(~np.isnan(targets))

    def _losses(self, values: Array, goal: Goal, weight: float) -> tuple[Array, Array]:
        error = np.where(goal.counted, values - goal.targets, 0)
        return np.square(error, dtype=np.float64), 2 * weight * error


OBJECTIVES: dict[str, type[Objective]] = {
    "cross_entropy": CrossEntropy,
    "count_mse": CountMse,
    "mse": Mse,
}
