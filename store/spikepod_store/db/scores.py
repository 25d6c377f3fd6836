"""A run's score, for queries."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, func


def score(
    figures: ColumnElement[Any], split: Literal["train", "val", "test"]
) -> ColumnElement[Any]:
    """The R² or else the accuracy in a column of epochs or of summaries.

    In that order, since a regression's `train_accuracy` may be a placeholder.
    """
    return func.coalesce(*(figures[f"{split}_{name}"].as_float() for name in ("r2", "accuracy")))
