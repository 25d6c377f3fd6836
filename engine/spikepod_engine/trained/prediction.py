"""Classifies new recordings."""

from dataclasses import dataclass
from typing import Any

from spikepod_engine.data import Progress
from spikepod_engine.trained.running import Location, no_progress, open_model, open_samples, run


@dataclass(frozen=True)
class Prediction:
    """One sample's result. `label` names the class of the largest logit, the first on a tie."""

    sample: str
    label: str
    logits: list[float]


def predict(
    model: Location, source: Location, *, progress: Progress = no_progress, **reading: Any
) -> list[Prediction]:
    """Classify a recording, or a set of them.

    `model` is a weights file, a run's folder or `job:<id>`. `reading` takes the keys of `data`
    that say how files are read, such as `time_unit`; they win over the model's own.
    """
    trained = open_model(model)
    samples = open_samples(trained, source, progress, reading=reading)
    logits = [row for _, outputs in run(trained, samples, progress) for row in outputs.values]
    return [
        Prediction(name, trained.classes[row.argmax()], row.tolist())
        for name, row in zip(samples.names, logits, strict=True)
    ]
