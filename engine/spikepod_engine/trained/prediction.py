"""Runs a model on new recordings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spikepod_engine.data import Progress
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained.running import Location, no_progress, open_model, open_samples, run


@dataclass(frozen=True)
class Prediction:
    """One sample's result. `label` names the class of the largest logit, the first on a tie.

    A regression has `values`, in the targets' units, and None for the other two. With
    `reduce: none`, each is a list with an entry for every step.
    """

    sample: str
    label: Any = None
    logits: Any = None
    values: Any = None


def predict(
    model: Location, source: Location, *, progress: Progress = no_progress, **reading: Any
) -> list[Prediction]:
    """Answer for a recording, or a set of them.

    `model` is a weights file, a run's folder or `job:<id>`. `reading` takes the keys of `data`
    that say how files are read, such as `time_unit`; they win over the model's own.
    """
    trained = open_model(model)
    samples = open_samples(trained, source, progress, reading=reading)
    answers: list[list[Array]] = [[] for _ in samples.names]
    for indices, batch, outputs in run(trained, samples, progress):
        for index, row, length in zip(indices, outputs.values, batch.own_lengths, strict=True):
            answers[index].append(row[:length] if trained.graph.output.each_step else row)
    return [
        _prediction(trained, name, np.concatenate(pieces))
        for name, pieces in zip(samples.names, answers, strict=True)
    ]


def _prediction(model: TrainedModel, sample: str, output: Array) -> Prediction:
    if model.scaling:
        return Prediction(sample, values=model.answers(output).tolist())
    best = output.argmax(-1).tolist()
    label = [model.classes[n] for n in best] if output.ndim > 1 else model.classes[best]
    return Prediction(sample, label, output.tolist())
