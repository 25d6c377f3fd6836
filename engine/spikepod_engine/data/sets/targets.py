"""Reads a source's labels and tracks as the targets that a job asks for, or says why it cannot."""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

import numpy as np

from spikepod.errors import InputError
from spikepod.sources.faults import quoted
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.resampling import differs
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import likeness, naturally, some
from spikepod_engine.data.sets.legend import Legend, Question, Scaling, are_present
from spikepod_engine.data.sets.splits import Indices
from spikepod_engine.data.tracks import TABLES, Floats, Track, interpolated, label_of, number_in

SET_TASK = "To predict numbers, set task: regression."
SET_REDUCE = "For an answer at every step, set model.readout.reduce: none."
_HOW_TO_LABEL = (
    "Put recordings in a folder for each class, or list them in a manifest; or see data.pattern "
    "and data.label_column."
)
_FEW_LEVELS = 5  # so few labels such as 0.5 may be classes, even if each has one sample


class Found(NamedTuple):
    """A set's targets in the source's own terms, with the axes of a batch's."""

    values: Array  # numbers, or positions among `names`
    names: list[str]  # of the outputs, or of the labels
    declared: int = 0  # the first so many labels are classes even if nothing has them


def classes_of(recordings: Recordings, samples: Iterable[int]) -> list[str]:
    """The classes that the source declares, then those of these samples, with 2 before 10."""
    found = {label for i in samples if (label := recordings.labels[i]) is not None}
    return [*recordings.classes, *sorted(found - set(recordings.classes), key=naturally)]


def are_real_valued(labels: list[str]) -> bool:
    """Whether labels are all numbers, and not all whole."""
    numbers = [number_in(label) for label in labels]
    return None not in numbers and any(x % 1 > 0 for x in numbers if x)


def class_of_each(recordings: Recordings, samples: Indices) -> Found:
    """One label a sample."""
    names = classes_of(recordings, samples.tolist())
    positions = {name: n for n, name in enumerate(names)}
    codes = np.array([positions.get(recordings.labels[i] or "", -1) for i in samples], np.int32)
    for sample in samples[codes < 0][:1].tolist():
        _refuse_unlabelled(recordings, sample)
    return Found(codes, names, len(recordings.classes))


def are_measurements(labels: list[str], samples: int) -> bool:
    """Whether the distinct labels of some samples are more than a few levels such as 0.5."""
    return len(labels) >= max(_FEW_LEVELS, samples / 2) and are_real_valued(labels)


def refuse_numbers_as_classes(recordings: Recordings, found: Found) -> None:
    """Say to set the task."""
    if are_measurements(found.names, len(found.values)):
        raise InputError(
            f"{recordings.title}: has labels that are not whole numbers, such as "
            f"{some(found.names, 3)}. {SET_TASK}"
        )


def _refuse_unlabelled(recordings: Recordings, sample: int) -> NoReturn:
    start = f"{recordings.title}: sample {recordings.names[sample]} has"
    if not (track := recordings.track(sample)) or track.values.size == 0:
        raise InputError(f"{start} no label. {_HOW_TO_LABEL}")
    if track.values.size == 1 and np.isnan(track.values).all():
        raise InputError(f"{start} no label: it is NaN. {SET_TASK}")
    is_real = bool((track.values % 1 > 0).any())
    is_timed = (
        track.form != "vector" or len(track.values) == int(recordings.timing["stored"][sample]) > 1
    )
    what = "labels that are not whole numbers" if is_real else "no one class"
    remedies = [SET_TASK] * (is_real or not is_timed) + [SET_REDUCE] * is_timed
    raise InputError(f"{start} {what}: {_shape_of(recordings, track)}. {' '.join(remedies)}")


def _shape_of(recordings: Recordings, track: Track) -> str:
    if track.form in TABLES:
        return "its targets are a table with times"
    if track.form == "rows":
        return f"{quoted(some(track.columns, 4) or 'its target')} changes along the log"
    own = track.values.shape[: 2 if track.form == "matrix" else track.values.size > 1]
    return f"the targets have the shape {[len(recordings), *own]}"


def values_of_each(recordings: Recordings, samples: Indices) -> Found:
    """Numbers for each sample: those of its track, or the one that its label spells."""
    rows = [_values_of(recordings, sample) for sample in samples.tolist()]
    width = max(map(len, rows))
    for sample, row in zip(samples.tolist(), rows, strict=True):
        if len(row) not in (0, width):
            raise InputError(
                f"{recordings.title}: sample {recordings.names[sample]} has {len(row):,} targets, "
                f"but others have {width:,}"
            )
    values = np.array([row if len(row) else np.full(max(width, 1), np.nan) for row in rows])
    return Found(values, _output_names(recordings, values.shape[1]))


def _values_of(recordings: Recordings, sample: int) -> Floats:
    track, label = recordings.track(sample), recordings.labels[sample]
    if track and (track.form == "vector" or label is None):
        values = _as_numbers(recordings, track.values)
        if track.form == "vector":
            return values.ravel()
        if track.form == "rows" and len(np.unique(np.nan_to_num(values, nan=np.inf), axis=0)) == 1:
            return np.asarray(values[0])
        raise InputError(
            f"{recordings.title}: {_shape_of(recordings, track)}, but this readout gives one "
            f"answer a sample, which takes [sample] or [sample, output]. {SET_REDUCE}"
        )
    return np.empty(0) if label is None else np.array([_number(recordings, label)])


def _number(recordings: Recordings, label: str) -> float:
    if (number := number_in(label)) is None:
        raise InputError(
            f"{recordings.targets_title}: the target {quoted(label)} is no number, as "
            "task: regression needs. For classes, leave task out."
        )
    return number


def _as_numbers(recordings: Recordings, values: Floats) -> Floats:
    if not (recordings.tracks and recordings.tracks.labels):
        return values
    numbers = np.array([*(_number(recordings, x) for x in recordings.tracks.labels), np.nan])
    return np.asarray(numbers[np.nan_to_num(values, nan=-1).astype(np.int64)])


def _output_names(recordings: Recordings, width: int) -> list[str]:
    if recordings.tracks and len(recordings.tracks.columns) == width:
        return recordings.tracks.columns
    return [str(n) for n in range(width)]


def rows_as_steps(
    recordings: Recordings, sample: int, encoding: Encoding, question: Question
) -> Floats:
    """A sample's track with a row for each step, which is each frame unless they are resampled."""
    track, title = recordings.track(sample), recordings.title
    shapes = "[sample, time] or [sample, time, " + ("output]" if question.regression else "class]")
    if not track:
        has = "no targets" if recordings.labels[sample] is None else "one target"
        raise InputError(
            f"{title}: sample {recordings.names[sample]} has {has}, but model.readout.reduce: none "
            f"takes one for each step: an array of {shapes}, a label on each row, or a table in "
            "data.targets"
            + (". If its rows are steps, set data.sample_rate" * (recordings.kind == "features"))
        )
    if recordings.kind != "frames":
        raise InputError(
            f"{title}: {_shape_of(recordings, track)}, but the inputs have no steps to match them "
            "with. If they have, set data.axes, as in [sample, time] or [time, channel]"
        )
    values, frames = track.values, int(recordings.timing["length"][sample])
    if len(values) < frames or len(values) > recordings.timing["stored"][sample] > 0:
        raise InputError(
            f"{title}: {_shape_of(recordings, track)}, but the inputs have "
            f"{max(frames, recordings.timing['stored'][sample]):,} steps, and "
            f"model.readout.reduce: none takes {shapes}"
        )
    period = recordings.timing["period"][sample : sample + 1]
    if not (encoding.period and differs(period, encoding.period)[0] and len(values)):
        return values
    ratio = encoding.period / period[0]
    middles = np.arange(int(np.ceil(len(values) / ratio - 1e-6))) * ratio + max(ratio - 2, 0) / 2
    return interpolated(values, np.arange(len(values)), middles, is_linear(track, question))


def is_linear(track: Track, question: Question) -> bool:
    """Whether targets are interpolated between their rows. Labels are not."""
    return question.regression and not track.labels


def targets_of_steps(
    recordings: Recordings, samples: Indices, lengths: Array, encoding: Encoding, question: Question
) -> Found:
    """Targets for each sample and step. Those past a sample's length are missing."""
    rows = [rows_as_steps(recordings, n, encoding, question) for n in samples.tolist()]
    values = np.full((len(rows), encoding.steps, rows[0].shape[1]), np.nan)
    for padded, own, length in zip(values, rows, lengths.tolist(), strict=True):
        padded[: min(length, len(own))] = own[:length]
    return understood(recordings, values, question)


def understood(recordings: Recordings, values: Floats, question: Question) -> Found:
    """A track's values, with its columns as the last axis, as numbers or as labels."""
    assert recordings.tracks
    title, width, labels = recordings.targets_title, values.shape[-1], recordings.tracks.labels
    if question.regression:
        return Found(_as_numbers(recordings, values), _output_names(recordings, width))
    known = np.nan_to_num(values, nan=0 if width > 1 else -1)
    if (broken := known != np.rint(known)).any():
        raise InputError(
            f"{title}: has labels that are not whole numbers, such as {known[broken][0]:g}. "
            f"{SET_TASK}"
        )
    if labels:
        return Found(known[..., 0].astype(np.int32), labels)
    if width == 1:
        distinct = np.union1d(known, [-1])
        codes = np.searchsorted(distinct := distinct[distinct != -1], known[..., 0])
        names = list(map(label_of, distinct.tolist()))
        return Found(np.where(known[..., 0] == -1, -1, codes).astype(np.int32), names)
    if known.min() < 0 or known.sum(-1).max() > 1:
        raise InputError(
            f"{title}: has {width} targets a step ({some(_output_names(recordings, width), 4)}), "
            f"which are not one-hot. {SET_TASK} data.label_column chooses a column of classes."
        )
    codes = np.where(known.any(-1), known.argmax(-1), -1).astype(np.int32)
    return Found(codes, _output_names(recordings, width), width)


def legend_for(title: str, training: Found, question: Question, *, standardize: bool) -> Legend:
    """The classes, or the outputs and their scaling. No other set has a say in them."""
    values, names = training.values, training.names
    if question.regression:
        columns = values.reshape(-1, len(names))
        for output in np.flatnonzero(np.isnan(columns).all(axis=0))[:1].tolist():
            raise InputError(
                f"{title}: all training targets of {quoted(names[output])} are missing"
            )
        mean, deviation = np.nanmean(columns, axis=0), np.nanstd(columns, axis=0)
        deviation[deviation <= 1e-12 * np.abs(mean)] = 1
        if not standardize:
            mean, deviation = np.zeros_like(mean), np.ones_like(mean)
        return Legend(question, names, Scaling(mean=mean.tolist(), deviation=deviation.tolist()))
    used = np.flatnonzero(np.bincount(values.ravel() + 1)[1:]).tolist()
    if len(used) < 2:
        noun, remedy = (
            "sample",
            "Put recordings in a folder for each class, or list them in a manifest.",
        )
        if question.each_step:
            noun, remedy = (
                "step that has a label",
                "A label of -1, and a step in no interval, count as none.",
            )
        raise InputError(
            f"{title}: every training {noun} is of class '{names[used[0]]}'; it takes two classes "
            f"to train. {remedy}"
        )
    others = sorted((names[n] for n in used if n >= training.declared), key=naturally)
    return Legend(question, [*names[: training.declared], *others])


def require_some(title: str, role: str, found: Found) -> None:
    """Refuse a set whose targets are all missing."""
    if not are_present(found.values).any():
        mark = (
            "NaN, or not given"
            if found.values.dtype.kind == "f"
            else "-1, a row of zeros, or not given"
        )
        raise InputError(f"{title}: all targets of the {role} are missing ({mark})")


def encoded(title: str, found: Found, legend: Legend) -> tuple[Array, tuple[int, str] | None]:
    """The targets as a network meets them; and the first row with an unknown label, and that."""
    if legend.scaling:
        values = found.values[..., _columns(title, found.names, legend.names)]
        scaled = (values - legend.scaling.mean) / legend.scaling.deviation
        return np.ascontiguousarray(scaled, np.float32), None
    positions = {likeness(name): n for n, name in enumerate(legend.names)}
    positions |= {name: n for n, name in enumerate(legend.names)}
    known = [positions.get(name, positions.get(likeness(name), -1)) for name in found.names]
    targets = np.array([*known, -1], np.int32)[found.values]
    for place in np.argwhere((targets < 0) & (found.values >= 0))[:1].tolist():
        return targets, (place[0], found.names[found.values[tuple(place)]])
    return targets, None


def _columns(title: str, theirs: list[str], ours: list[str]) -> list[int]:
    """Where the model's outputs are among a set's. Unnamed ones are taken in their order."""
    positions = {likeness(name): n for n, name in enumerate(theirs)}
    is_unnamed = len(ours) == 1 or "0" in (ours[0], theirs[0])
    if is_unnamed and len(theirs) == len(ours):
        return list(range(len(ours)))
    if ours[0] == "0" or not all(likeness(name) in positions for name in ours):
        raise InputError(
            f"{title}: has {len(theirs):,} target{'s' * (len(theirs) != 1)} ({some(theirs)}), "
            f"but the model has {len(ours):,} output{'s' * (len(ours) != 1)} ({some(ours)})"
        )
    return [positions[likeness(name)] for name in ours]
