"""Which classes a model mistakes for which, and the scores that weigh every class alike."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]


def confusion_matrix(labels: ArrayLike, predicted: ArrayLike, classes: int) -> list[list[int]]:
    """Counts of samples: a row for each true class, a column for each predicted one."""
    cells = np.asarray(labels, np.int64) * classes + np.asarray(predicted, np.int64)
    counts: list[list[int]] = np.bincount(cells, minlength=classes**2).reshape(classes, -1).tolist()
    return counts


class ClassCounts(NamedTuple):
    """For each class: its labels, the answers that named it, and those that were right."""

    true: Counts
    named: Counts
    right: Counts

    @classmethod
    def of(cls, labels: Counts, predicted: Counts, classes: int) -> Self:
        """From each target's class and the model's answer."""
        lists = labels, predicted, labels[labels == predicted]
        return cls(*(np.bincount(each, minlength=classes) for each in lists))

    @property
    def accuracy(self) -> float:
        """The share of right answers."""
        return float(self.right.sum() / self.true.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that the set has."""
        return float(np.nanmean(self.recall))

    @property
    def recall(self) -> NDArray[np.float64]:
        """Of each class; NaN for one that is not in the set."""
        return _shares(self.right, self.true)

    @property
    def precision(self) -> NDArray[np.float64]:
        """Of each class; NaN for one that is never named."""
        return _shares(self.right, self.named)

    @property
    def f1(self) -> NDArray[np.float64]:
        """Of each class; NaN for one that is neither in the set nor ever named."""
        return _shares(2 * self.right, self.true + self.named)

    @property
    def macro_f1(self) -> float:
        """The mean of the classes' F1."""
        return float(np.nanmean(self.f1))


def _shares(parts: Counts, wholes: Counts) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return parts / wholes
