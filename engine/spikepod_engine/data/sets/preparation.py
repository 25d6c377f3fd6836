"""From a spec's `data` section to the sets that a run trains on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikepod.errors import InputError
from spikepod.spec import Data
from spikepod.spec.data import Groups, Reading
from spikepod_engine.data.account import in_one_line
from spikepod_engine.data.cache.builds import key_of
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings, open_recordings
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Expected, Kind, Shape
from spikepod_engine.data.names import naturally
from spikepod_engine.data.sets import marks, targets
from spikepod_engine.data.sets.checks import warnings_for
from spikepod_engine.data.sets.clocks import Clocks, is_long, with_dt
from spikepod_engine.data.sets.defaults import (
    TIMED,
    check_compatible,
    encoding_for,
    overridden,
    reading_as,
    reading_of,
    resolve,
)
from spikepod_engine.data.sets.legend import A_CLASS, Legend, Question
from spikepod_engine.data.sets.samples import Samples
from spikepod_engine.data.sets.selection import Selection
from spikepod_engine.data.sets.splits import (
    END,
    Indices,
    Part,
    distinct,
    groups_of,
    hold_out,
    hold_out_fold,
    in_groups,
    without,
)
from spikepod_engine.data.sets.stretches import Stretches

SPLIT_VERSION = 1
_SETS = {"train": "training set", "validation": "validation set", "test": "test set"}


@dataclass(frozen=True)
class TrainingData:
    """All that a run needs of its data."""

    train: Samples
    validation: Samples | None
    test: Samples | None
    encoding: Encoding
    legend: Legend
    checksum: str  # of the inputs and targets of all three sets
    warnings: list[str]
    resolved: Data
    split: dict[str, Any]  # which sample went where, for split.json
    account: str = ""  # the role of each part of the source, in one line

    @property
    def classes(self) -> list[str]:
        """Their names, or those of a regression's outputs."""
        return self.legend.names

    def class_sizes(self) -> Indices:
        """The training set's labels of each class."""
        labels = self.train.targets.ravel()
        return np.bincount(labels[labels >= 0], minlength=len(self.classes))


def prepare(
    data: Data, progress: Progress, max_inputs: int | None = None, question: Question = A_CLASS
) -> TrainingData:
    """Convert, split and bin the sets that `data` names."""
    source = open_recordings(data.source, reading_of(data), progress, targets=data.targets)
    has_windows = question.each_step and is_long(source, data.steps)
    if data.stride and not has_windows:
        raise InputError(f"data.stride: is for long recordings, but {source.title} holds samples")
    parts = _split(data, source, question, has_windows, progress)
    encoding = _encoding(with_dt(data, source) if has_windows else data, parts, has_windows)
    encoding = encoding.model_copy(update={"max_inputs": max_inputs})
    chosen = _select(data, parts, encoding)
    found = {role: own.found(question, _SETS[role]) for role, own in chosen.items()}
    legend = targets.legend_for(
        source.targets_title, found["train"], question, standardize=data.standardize_targets
    )
    sets = {role: own.labelled(found[role], legend, role, progress) for role, own in chosen.items()}
    if sets["train"].entries == 0:
        raise InputError(_explain_silence(parts["train"], encoding))

    split, resolved = _account_of_split(data, parts, sets), resolve(data, encoding)
    warnings = warnings_for(data, parts, sets, encoding, legend)
    if isinstance(whole := sets["train"], Stretches) and (clocks := chosen["train"].clocks):
        resolved = resolved.model_copy(update={"stride": data.stride or whole.usual_stride()})
        sets["train"] = whole.windows(resolved.stride or 1, question.skip_steps)
        warnings += clocks.warnings()
        if len(sets["train"]) == 0:
            raise InputError(f"{source.title}: model.readout.skip_steps leaves out every target")
    scaling = [legend.scaling.model_dump()] if legend.scaling else []
    checksums = {role: samples.checksum for role, samples in sets.items()}
    return TrainingData(
        train=sets["train"],
        validation=sets.get("validation"),
        test=sets.get("test"),
        encoding=encoding,
        legend=legend,
        checksum=key_of(checksums, legend.names, *scaling),
        warnings=warnings,
        resolved=resolved,
        account=in_one_line(source.account),
        split=split,
    )


def load(
    source: str,
    encoding: Encoding,
    progress: Progress,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    question: Question = A_CLASS,
    legend: Legend | None = None,
    table: str | None = None,
) -> Samples:
    """A source as a trained model reads it: only `split`, if it has that.

    `settings` are keys of `Reading` that win over the model's own. Targets are read only for a
    `legend`, and `table` stands for `data.targets`.
    """
    reading, expected = as_trained(encoding, settings)
    recordings = open_recordings(source, reading, progress, expected, table)
    if encoding.counts_from_one:
        recordings = recordings.counted_from_one()
    check_compatible(recordings, encoding)
    indices = (
        recordings.indices(split)
        if split and split in recordings.splits
        else np.arange(len(recordings))
    )
    runs_whole = encoding.long_recordings or (
        question.each_step and is_long(recordings, encoding.steps)
    )
    clocks = Clocks(recordings, encoding, whole=legend is None) if runs_whole else None
    chosen = Selection.of(recordings, encoding, indices, clocks)
    if legend:
        return chosen.labelled(chosen.found(question, "set"), legend, None, progress)
    chosen.check_lengths(0 if question.each_step else question.skip_steps)
    return chosen.unlabelled(progress)


def as_trained(
    encoding: Encoding, settings: Mapping[str, Any] | None
) -> tuple[Reading, Expected | None]:
    """What the readers are told of new recordings for a model."""
    own = encoding.reading
    expected = _expected(encoding.kind, encoding.shape, encoding.features, own, encoding.header)
    reading = overridden(own.model_copy(update={"columns": None}), settings or {})
    return reading, expected


def _encoding(data: Data, parts: dict[str, Part], has_windows: bool) -> Encoding:
    source, known, _ = parts["train"]
    others = [part.recordings for part in parts.values() if part.recordings is not source]
    # Samples held out for validation count here, so that `split_seed` does not move `dt`.
    if parts.get("validation", parts["train"]).origin == "held out":
        known = distinct(np.r_[known, parts["validation"].indices])
    encoding = encoding_for(data, source, known, others)
    return encoding.model_copy(update={"long_recordings": has_windows})


def _select(data: Data, parts: dict[str, Part], encoding: Encoding) -> dict[str, Selection]:
    """Each set's samples. Shares of long recordings are cut off the training set, test first."""
    chosen = {}
    for role, (whole, indices, origin) in parts.items():
        if origin != END:
            clocks = Clocks(whole, encoding) if encoding.long_recordings else None
            chosen[role] = Selection.of(whole, encoding, indices, clocks)
    for role in ("test", "validation"):
        if role in parts and role not in chosen:
            chosen["train"], chosen[role] = chosen["train"].cut(getattr(data, role))
            if len(chosen[role].indices) == 0:
                raise InputError(f"data.{role}: {data.source} is too short to cut; lower data.dt")
    return {role: chosen[role] for role in parts}


def _account_of_split(
    data: Data, parts: dict[str, Part], sets: dict[str, Samples]
) -> dict[str, Any]:
    cuts = {role: own.cuts for role, own in sets.items() if isinstance(own, Stretches)}
    return {
        "version": SPLIT_VERSION,
        "seed": data.split_seed,
        "group_by": data.group_by,
        "held_out": _held_out_groups(data, parts),
        "origin": {role: part.origin for role, part in parts.items()},
        **{role: samples.names for role, samples in sets.items()},
        "training_marks": marks.to_text(sets["train"].marks),
        **({"stretches": cuts} if cuts else {}),
    }


def _held_out_groups(data: Data, parts: dict[str, Part]) -> dict[str, Groups]:
    """Of the columns that the spec splits by, the values that a set has and training has not."""
    source, training, _ = parts["train"]
    found: dict[str, Groups] = {}
    for role in [role for role in ("test", "validation") if role in parts]:
        whole, indices, _ = parts[role]
        named = setting if isinstance(setting := getattr(data, role), dict) else {}
        for key in dict.fromkeys(key.casefold() for key in (*named, data.group_by) if key):
            values = {whole.groups[key][i] for i in indices} if key in whole.groups else set()
            if len(named) < 2:  # several columns hold out their combination
                values -= {source.groups[key][i] for i in training}
            if values := values - {""}:
                found.setdefault(role, {})[key] = sorted(values, key=naturally)
    return found


def _expected(
    kind: Kind, shape: Shape, names: list[str] | None, reading: Reading, header: list[str] | None
) -> Expected | None:
    """None where training left nothing to go by, so that its converted source is used again."""
    has_settings = reading.columns or reading.roles or reading.label_column or reading.pattern
    if kind in TIMED and not (names or has_settings):
        return None
    return Expected(kind, shape[2], names, reading.columns, header)


def _split(
    data: Data, source: Recordings, question: Question, has_windows: bool, progress: Progress
) -> dict[str, Part]:
    training = source.indices("train")
    if len(training) == 0:
        if len(set(source.splits)) > 1 or len(source.indices("test")) == 0:
            raise InputError(f"{source.title}: has no training samples, only held-out ones")
        raise InputError(f"{source.title}: holds only a test set; name it as data.test")
    if question.wants_a_class:
        targets.refuse_numbers_as_classes(source, targets.class_of_each(source, training))
    if data.group_by:
        groups_of(source, data.group_by, training)

    named = _named(data, source)
    taken = np.concatenate([np.zeros(0, np.int64), *named.values()])
    if len(training := without(training, taken)) == 0:
        raise InputError(f"{source.title}: the groups that are held out leave nothing to train on")
    how = data.group_by, data.split_seed
    parts = {}
    for role, setting in (("test", data.test), ("validation", data.validation)):
        own = without(source.indices(role), taken)
        if isinstance(setting, dict):
            parts[role] = Part(source, named[role], "held out")
        elif role == "test" and data.fold:
            training, held = hold_out_fold(
                source, training, data.fold, *how, by_class=question.wants_a_class
            )
            parts[role] = Part(source, held, "held out")
        elif isinstance(setting, str):
            reading, names = reading_as(data, source), source.layout.get("features")
            expected = _expected(source.kind, source.shape, names, reading, source.header)
            reading = reading.model_copy(update={"columns": data.columns})  # a guess is no order
            other = open_recordings(setting, reading, progress, expected)
            other = other.counted_from_one() if source.counts_from_one else other
            parts[role] = Part(other, _split_for(other, role), "dataset")
        elif setting != 0 and len(own):
            parts[role] = Part(source, own, "source")
        elif setting and has_windows and not data.group_by and len(training) * setting < 1:
            parts[role] = Part(source, training, END)
        elif setting:
            training, held = hold_out(
                source, training, setting, *how, by_class=question.wants_a_class
            )
            if len(held):
                parts[role] = Part(source, held, "held out")
    return {"train": Part(source, training, "source"), **dict(reversed(parts.items()))}


def _named(data: Data, source: Recordings) -> dict[str, Indices]:
    """The sets that are given as groups. Validation takes nothing that is meant for testing."""
    named: dict[str, Indices] = {}
    for role, setting in (("test", data.test), ("validation", data.validation)):
        if isinstance(setting, dict):
            members = in_groups(source, setting, f"data.{role}")
            if len(members) == 0:
                raise InputError(f"data.{role}: no sample of {source.title} is in all those groups")
            if role == "validation":
                members = np.setdiff1d(members, [*source.indices("test"), *named.get("test", [])])
            if len(members) == 0:
                raise InputError(
                    f"data.validation: all that {source.title} has of it is for testing"
                )
            named[role] = members
    return named


def _split_for(recordings: Recordings, role: str) -> Indices:
    """The samples of a dataset named as the validation or test set."""
    if len(set(recordings.splits)) == 1:
        return np.arange(len(recordings))
    if len(own := recordings.indices(role)) == 0:
        raise InputError(f"data.{role}: {recordings.title} has several splits, but no {role} split")
    return own


def _explain_silence(train: Part, encoding: Encoding) -> str:
    recordings = train.recordings
    filled = train.indices[recordings.events[train.indices] > 0]
    problem = f"{recordings.title}: the training samples give no input at all"
    if len(filled) == 0:
        return f"{problem}: {recordings.silence}"
    if recordings.kind not in TIMED:
        return problem
    return (
        f"{problem} in {encoding.steps} steps of {encoding.dt:g} s; the first event is at "
        f"{recordings.first_times[filled].min() / 1e6:g} s. See data.time_unit, data.time_zero, "
        f"data.dt{' and data.crop' if encoding.crop else ''}."
    )
