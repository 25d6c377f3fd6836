"""Which classes a model mistakes for which."""

import numpy as np
from numpy.typing import ArrayLike


def confusion_matrix(labels: ArrayLike, predicted: ArrayLike, classes: int) -> list[list[int]]:
    """Counts of samples: a row for each true class, a column for each predicted one."""
    cells = np.asarray(labels, np.int64) * classes + np.asarray(predicted, np.int64)
    counts: list[list[int]] = np.bincount(cells, minlength=classes**2).reshape(classes, -1).tolist()
    return counts
