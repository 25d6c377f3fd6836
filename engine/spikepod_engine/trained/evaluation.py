"""How well a model does on labelled recordings, and at what cost."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Literal, cast, get_args

import numpy as np
from pydantic import BaseModel

from spikepod.errors import InputError
from spikepod_engine.data import Progress, Samples
from spikepod_engine.data.names import naturally
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.train.confusion import ClassCounts
from spikepod_engine.train.objectives import CrossEntropy, Goal, Mse
from spikepod_engine.train.tally import Piece
from spikepod_engine.trained.efficiency import Efficiency, EfficiencyCounter
from spikepod_engine.trained.energy import check_costs
from spikepod_engine.trained.own_split import OwnSplit
from spikepod_engine.trained.running import (
    DataWarning,
    Location,
    no_progress,
    open_model,
    open_samples,
    run,
)

Split = Literal["train", "validation", "test", "all"]


class Score(BaseModel):
    """The result on some samples, or their steps. `accuracy` is None if there are none."""

    samples: int
    correct: int
    accuracy: float | None


class ClassScore(Score):
    """Of one class, whose `accuracy` is its recall. `precision` is None if it is never named."""

    precision: float | None
    f1: float | None


class Fit(BaseModel):
    """A regression's result on some targets. `r2` is None if there are none."""

    targets: int
    r2: float | None


class OutputFit(Fit):
    """Of one output, with its errors in the targets' own units."""

    rmse: float | None
    mae: float | None


class Evaluation(BaseModel):
    """A model's results on a set. Shares run from 0 to 1.

    A regression has `r2` and `per_output`, and no accuracy or classes. With `reduce: none`, the
    accuracies, `correct` and `confusion` count the steps that have a label.
    """

    accuracy: float | None = None
    balanced_accuracy: float | None = None  # the mean recall of the classes that the set has
    macro_f1: float | None = None
    r2: float | None = None  # the mean over the outputs
    samples: int
    each_step: bool
    targets: int  # the labels or numbers that counted
    correct: int | None = None
    split: Split
    own_split: bool = False  # whether `split` is the run's, not the source's
    training_samples: int | None = None  # among `samples`; None where no run's files tell
    classes: list[str] = []
    confusion: list[list[int]] = []  # [true][predicted], in the order of `classes`
    per_class: dict[str, ClassScore] = {}
    per_output: dict[str, OutputFit] = {}
    per_group: dict[str, dict[str, Score | Fit]]  # such as per_group["speaker"]["theo"]
    efficiency: Efficiency


def evaluate(
    model: Location,
    source: Location | None = None,
    *,
    split: Split | None = None,
    targets: Location | None = None,
    batch_size: int = 64,
    weight_bits: int | None = None,
    energy_pj: Mapping[str, float] | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> Evaluation:
    """Score a model on labelled recordings: by default their test split, if they have one.

    `model` is a weights file, a run's folder or `job:<id>`. No figure depends on `batch_size`.
    `reading` takes the keys of `data` that say how files are read, as in `predict`.
    `targets` is the table that goes with a long recording. `weight_bits` rounds the weights first.
    `energy_pj` has the picojoules of an `ac`, a `mac`, a `neuron`'s step or a `spike`.

    With no `source`, a run is scored on its own test set, or else its validation set.
    """
    reading |= {"split": split, "targets": targets, "batch_size": batch_size, "progress": progress}
    reading |= {"weight_bits": weight_bits, "energy_pj": energy_pj}
    return score_model(open_model(model), OwnSplit.of(model), source, **reading)


def score_model(
    trained: TrainedModel,
    own: OwnSplit | None,
    source: Location | None,
    /,
    *,
    split: Split | None = None,
    targets: Location | None = None,
    batch_size: int = 64,
    weight_bits: int | None = None,
    energy_pj: Mapping[str, float] | None = None,
    progress: Progress = no_progress,
    **reading: Any,
) -> Evaluation:
    """As `evaluate`, for a model that is already open."""
    if not 1 <= batch_size <= 65_536:
        raise InputError(f"the batch size should be from 1 to 65536, not {batch_size}")
    if split not in (None, *get_args(Split)):
        raise InputError(f"split should be one of {', '.join(get_args(Split))}, not {split!r}")
    if weight_bits not in (None, *range(2, 17)):
        raise InputError(f"the weights' bits should be from 2 to 16, not {weight_bits!r}")
    if energy_pj is not None:
        check_costs(energy_pj)
    trained = trained.rounded(weight_bits and int(weight_bits))
    is_own = source is None
    if source is None:
        if own is None or reading or split == "all":
            cause = "to be read with other settings" if reading else "to score them all"
            raise InputError(f"name the recordings {cause if own else 'for a weights file alone'}")
        split = split or cast(Split, [*own.held_out, "train"][0])
        samples = own.samples(split, None, targets, progress)
    else:
        samples = open_samples(
            trained, source, progress, split or "test", reading, labelled=True, targets=targets
        )
        split = split or ("test" if "test" in samples.splits else "all")
        if is_own := split not in ("all", *samples.splits):
            samples = _from_the_run(own, split, samples, source, targets, progress)
    seen = len(samples) * (split == "train") if is_own else own and own.trained_on(samples)
    if own and seen and split != "train":
        warnings.warn(_says_too_much(own, seen, len(samples)), DataWarning, stacklevel=3)

    counter = EfficiencyCounter(trained)
    scores = (_Errors if trained.scaling else _Confusions)(trained, len(samples))
    for piece in run(trained, samples, progress, raster=True, batch_size=batch_size):
        scores.add(piece)
        remaining = samples.lengths[piece.indices] - piece.batch.elapsed
        counter.add(piece.batch, piece.outputs.raster or [], remaining)
    return Evaluation(
        **scores.results(),
        samples=len(samples),
        each_step=trained.graph.output.each_step,
        split=split,
        own_split=is_own,
        training_samples=seen,
        per_group={
            key: {value: scores.of(members) for value, members in _members(values)}
            for key, values in samples.groups.items()
        },
        efficiency=counter.result(_readout_spikes(trained, samples), energy_pj),
    )


def _from_the_run(
    own: OwnSplit | None,
    split: str,
    whole: Samples,
    source: Location,
    targets: Location | None,
    progress: Progress,
) -> Samples:
    """A split that the source lacks may be one that the run held out of it."""
    lack = f"the recordings have no {split} split, only: {', '.join(sorted(set(whole.splits)))}"
    if own is None or own.split["origin"].get(split) == "dataset":
        raise InputError(lack)
    try:
        return own.samples(split, source, targets, progress)
    except InputError as error:
        raise InputError(f"{lack}; nor can the run's be used: {error}") from None


def _says_too_much(own: OwnSplit, seen: int, samples: int) -> str:
    held = [role for role in own.held_out if own.split["origin"][role] not in ("dataset", "source")]
    advice = "".join(
        f" For the run's own {role} set, use --split {role}, or split={role!r} in Python."
        for role in held[:1]
    )
    which = "this recording" if samples == 1 else f"{seen:,} of these {samples:,} samples"
    return f"the model was trained on {which}, so the score is too high for new data.{advice}"


class _Confusions:
    """A classifier's counts."""

    def __init__(self, model: TrainedModel, samples: int) -> None:
        self._classes, self._objective = model.classes, CrossEntropy(model.graph.output)
        self._matrix = np.zeros((len(model.classes),) * 2, np.int64)
        self._counts = np.zeros((samples, 2), np.int64)  # each one's targets, and the right ones

    def add(self, piece: Piece) -> None:
        goal, predicted = self._objective.goal(piece.batch), piece.outputs.values.argmax(-1)
        np.add.at(self._matrix, (goal.targets[goal.counted], predicted[goal.counted]), 1)
        flags = np.stack([goal.counted, goal.counted & (predicted == goal.targets)], axis=1)
        self._counts[piece.indices] += flags.reshape(len(flags), 2, -1).sum(2)

    def of(self, samples: list[int] | slice) -> Score:
        return _score(*self._counts[samples].sum(0).tolist())

    def results(self) -> dict[str, Any]:
        whole, matrix = self.of(slice(None)), self._matrix.tolist()
        counts = ClassCounts(self._matrix.sum(1), self._matrix.sum(0), self._matrix.diagonal())
        precision, f1 = (
            [None if np.isnan(x) else x for x in of] for of in (counts.precision, counts.f1)
        )
        return {
            "accuracy": whole.accuracy,
            "balanced_accuracy": counts.balanced_accuracy,
            "macro_f1": counts.macro_f1,
            "targets": whole.samples,
            "correct": whole.correct,
            "classes": self._classes,
            "confusion": matrix,
            "per_class": {
                name: ClassScore(
                    **dict(_score(sum(matrix[n]), matrix[n][n])), precision=precision[n], f1=f1[n]
                )
                for n, name in enumerate(self._classes)
            },
        }


class _Errors:
    """A regression's sums, kept for each sample so that the batch size cannot change a figure."""

    def __init__(self, model: TrainedModel, samples: int) -> None:
        self._model, self._objective = model, Mse(model.graph.output)
        # The objective's four statistics, and then Σ |error|.
        self._sums = np.zeros((samples, 5, len(model.classes)))

    def add(self, piece: Piece) -> None:
        goal, values = self._objective.goal(piece.batch), piece.outputs.values
        for n, index in enumerate(piece.indices.tolist()):
            self._sums[index] += self._sums_of(values[n : n + 1], goal[n : n + 1])

    def _sums_of(self, values: Array, goal: Goal) -> Array:
        errors = np.where(goal.counted, np.abs(values - goal.targets), 0)
        total = errors.reshape(-1, values.shape[-1]).sum(0, dtype=np.float64)
        return np.vstack([self._objective.statistics(values, goal).reshape(4, -1), total])

    def of(self, samples: list[int] | slice) -> Fit:
        statistics = self._sums[samples].sum(0)[:4]
        count = int(statistics[0].sum())
        return Fit(targets=count, r2=self._objective.score(statistics, count) if count else None)

    def results(self) -> dict[str, Any]:
        assert self._model.scaling
        sums, units, fits = self._sums.sum(0), self._model.scaling.deviation, {}
        r2 = self._objective.r2(sums[:4]).tolist()
        for n, (count, _, _, squares, errors) in enumerate(sums.T.tolist()):
            fits[self._model.classes[n]] = OutputFit(
                targets=int(count),
                r2=r2[n] if count else None,
                rmse=units[n] * (squares / count) ** 0.5 if count else None,
                mae=units[n] * errors / count if count else None,
            )
        return {**dict(self.of(slice(None))), "per_output": fits}


def _readout_spikes(model: TrainedModel, samples: Samples) -> int:
    """The spikes of a counting readout, which its logits tell once they leave out no step."""
    output = model.graph.output
    if not output.spiking:
        return 0
    batches = run(model, samples, no_progress, graph=model.graph.with_output(skip_steps=0))
    return sum(int(np.rint(out.values * output.group).sum(dtype=int)) for *_, out in batches)


def _score(samples: int, correct: int) -> Score:
    return Score(samples=samples, correct=correct, accuracy=correct / samples if samples else None)


def _members(values: list[str]) -> Iterator[tuple[str, list[int]]]:
    """Each group, with the positions of its samples."""
    members = defaultdict(list)
    for position, value in enumerate(values):
        members[value].append(position)
    return ((value, members[value]) for value in sorted(members, key=naturally))
