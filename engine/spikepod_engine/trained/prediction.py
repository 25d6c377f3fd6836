"""Runs a model on new recordings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikepod.errors import InputError
from spikepod_engine.data import Progress
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained import recording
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

    def row(self) -> dict[str, Any]:
        """As `spikepod predict --json` prints it."""
        if self.values is not None:
            return {"sample": self.sample, "values": self.values}
        return {"sample": self.sample, "class": self.label, "logits": self.logits}


def predict(
    model: Location | TrainedModel,
    source: Location,
    *,
    record: Location | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> list[Prediction]:
    """Answer for a recording, or a set of them.

    `model` is a weights file, a run's folder or `job:<id>`. `reading` takes the keys of `data`
    that say how files are read, such as `time_unit`; they win over the model's own. `record` names
    an `.npz` file for the outputs, spikes and membranes.
    """
    if record is not None:
        _check_target(Path(record).expanduser(), source)
    trained = model if isinstance(model, TrainedModel) else open_model(model)
    samples = open_samples(trained, source, progress, reading=reading)
    if record is not None:
        recording.of_samples(trained, samples, recording.RECORDABLE, progress).save(record)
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


def _check_target(file: Path, source: Location) -> None:
    if file.suffix != ".npz":
        raise InputError(f"{file}: a recording is saved as NumPy arrays, so name an .npz file")
    if file.resolve() == Path(source).expanduser().resolve():
        raise InputError(f"{file}: is the input; name another file for the recording")
