"""`report.json`: what `spikepod report` needs of a run's data, so that it needs no data."""

import math
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod.pictures import Output
from spikepod_engine.data import TrainingData
from spikepod_engine.train import answers
from spikepod_engine.train.tally import Guesses

# The sample is cut off at the step that would pass one of these.
MAX_STEPS, MAX_ENTRIES, MAX_CELLS = 1000, 100_000, 2**25


class Sample(BaseModel):
    """The start of one sample's input: each entry's step, channel and value."""

    name: str
    steps: int
    times: list[int]
    channels: list[int]
    values: list[float] | None

    def dense(self, inputs: int) -> NDArray[np.float32]:
        """As [time, input]."""
        x = np.zeros((self.steps, inputs), np.float32)
        np.add.at(x, (self.times, self.channels), self.values or 1)
        return x


class ReportFile(BaseModel):
    """The saved model's answers on the test or else the validation set, and its first sample."""

    version: int = 1
    split: Literal["training", "validation", "test"]
    classes: list[str]
    each_step: bool = False  # whether the answers are those of steps, not of samples
    confusion: list[tuple[int, int, int]] = []  # true class, predicted class, count; if above 0
    outputs: list[Output] = []  # of a regression
    sample: Sample

    @classmethod
    def of(cls, sets: TrainingData, guesses: Guesses) -> Self:
        """With no held-out set there are no `guesses`, and the sample is a training sample."""
        samples = sets.test or sets.validation or sets.train
        batch = samples.batch(np.zeros(1, np.int64))
        fitting = int(np.searchsorted(batch.offsets, MAX_ENTRIES, "right")) - 1
        most = min(MAX_STEPS, fitting, math.ceil(MAX_CELLS / sets.encoding.inputs))
        steps = min(int(batch.own_lengths[0]), most)
        entries = batch.offsets[steps]
        report = cls(
            split="test" if sets.test else "validation" if sets.validation else "training",
            classes=sets.classes,
            each_step=sets.legend.question.each_step,
            sample=Sample(
                name=samples.names[0],
                steps=steps,
                times=np.repeat(np.arange(steps), np.diff(batch.offsets[: steps + 1])).tolist(),
                channels=batch.channels[:entries].tolist(),
                values=None if batch.values is None else batch.values[:entries].tolist(),
            ),
        )
        if guesses and sets.legend.question.regression:
            report.outputs = answers.of_set(sets.legend, guesses)
        elif guesses:
            (labels, predicted), size = np.concatenate(guesses, axis=1), len(sets.classes)
            cells, counts = np.unique(labels * size + predicted, return_counts=True)
            pairs = zip(cells.tolist(), counts.tolist(), strict=True)
            report.confusion = [(*divmod(cell, size), count) for cell, count in pairs]
        return report
