"""How well a model does on labelled recordings, and at what cost."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod.errors import InputError
from spikepod_engine.data import Progress, Samples
from spikepod_engine.data.names import naturally
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.train.confusion import confusion_matrix
from spikepod_engine.trained.efficiency import Efficiency, EfficiencyCounter
from spikepod_engine.trained.running import Location, no_progress, open_model, open_samples, run

Split = Literal["train", "validation", "test", "all"]


class Score(BaseModel):
    """The result on some samples. `accuracy` is None if there are none."""

    samples: int
    correct: int
    accuracy: float | None


class Evaluation(BaseModel):
    """A model's results on a set. Shares run from 0 to 1."""

    accuracy: float
    samples: int
    correct: int
    split: Split
    classes: list[str]
    confusion: list[list[int]]  # [true][predicted], in the order of `classes`
    per_class: dict[str, Score]
    per_group: dict[str, dict[str, Score]]  # such as per_group["speaker"]["theo"]
    efficiency: Efficiency


def evaluate(
    model: Location,
    source: Location,
    *,
    split: Split | None = None,
    batch_size: int = 64,
    progress: Progress = no_progress,
    **reading: Any,
) -> Evaluation:
    """Score a model on labelled recordings: by default their test split, if they have one.

    `model` is a weights file, a run's folder or `job:<id>`. No figure depends on `batch_size`.
    `reading` takes the keys of `data` that say how files are read, as in `predict`.
    """
    if not 1 <= batch_size <= 65_536:
        raise InputError(f"the batch size should be from 1 to 65536, not {batch_size}")
    trained = open_model(model)
    samples = open_samples(trained, source, progress, split or "test", reading, labelled=True)
    split = split or ("test" if "test" in samples.splits else "all")
    if split not in ("all", *samples.splits):
        present = ", ".join(sorted(set(samples.splits)))
        raise InputError(f"the recordings have no {split} split, only: {present}")

    counter, predicted = EfficiencyCounter(trained), []
    for _, batch, outputs in run(trained, samples, progress, raster=True, batch_size=batch_size):
        predicted += outputs.values.argmax(1).tolist()
        counter.add(batch, outputs.raster or [])
    efficiency = counter.result(_readout_spikes(trained, samples))

    labels = samples.targets
    right = labels == predicted
    return Evaluation(
        **dict(_score(right)),
        split=split,
        classes=trained.classes,
        confusion=confusion_matrix(labels, predicted, len(trained.classes)),
        per_class={name: _score(right[labels == n]) for n, name in enumerate(trained.classes)},
        per_group={key: _scores_by(values, right) for key, values in samples.groups.items()},
        efficiency=efficiency,
    )


def _readout_spikes(model: TrainedModel, samples: Samples) -> int:
    """The spikes of a counting readout, which its logits tell once they leave out no step."""
    output = model.graph.output
    if not output.spiking:
        return 0
    batches = run(model, samples, no_progress, graph=model.graph.with_output(skip_steps=0))
    return sum(int(np.rint(out.values * output.group).sum(dtype=int)) for *_, out in batches)


def _score(right: NDArray[np.bool_]) -> Score:
    samples, correct = len(right), int(right.sum())
    return Score(samples=samples, correct=correct, accuracy=correct / samples if samples else None)


def _scores_by(values: list[str], right: NDArray[np.bool_]) -> dict[str, Score]:
    members = defaultdict(list)
    for position, value in enumerate(values):
        members[value].append(position)
    return {value: _score(right[members[value]]) for value in sorted(members, key=naturally)}
