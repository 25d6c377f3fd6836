"""From a spec's `data` section to the sets that a run trains on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod.spec import Data
from spikepod.spec.data import Reading
from spikepod_engine.data.account import ROW_LABEL, in_one_line, row_label_advice
from spikepod_engine.data.cache.binning import open_binned
from spikepod_engine.data.cache.builds import key_of
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings, open_recordings
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Expected, Kind, Shape
from spikepod_engine.data.names import likeness, naturally, some
from spikepod_engine.data.sets.checks import warnings_for
from spikepod_engine.data.sets.defaults import (
    TIMED,
    check_compatible,
    encoding_for,
    overridden,
    reading_as,
    reading_of,
    resolve,
)
from spikepod_engine.data.sets.samples import Samples
from spikepod_engine.data.sets.splits import Indices, Part, groups_of, hold_out

SPLIT_VERSION = 1


@dataclass(frozen=True)
class TrainingData:
    """All that a run needs of its data."""

    train: Samples
    validation: Samples | None
    test: Samples | None
    encoding: Encoding
    classes: list[str]
    checksum: str  # of the inputs and labels of all three sets
    warnings: list[str]
    resolved: Data
    split: dict[str, Any]  # which sample went where, for split.json
    account: str = ""  # the role of each part of the source, in one line


def prepare(data: Data, progress: Progress, max_inputs: int | None = None) -> TrainingData:
    """Convert, split and bin the sets that `data` names."""
    source = open_recordings(data.source, reading_of(data), progress)
    parts = _split(data, source, progress)
    training = parts["train"].indices
    classes = classes_of(source, training)
    labels = {role: _required_labels(part, role, classes) for role, part in parts.items()}
    if len(set(labels["train"].tolist())) < 2:
        raise InputError(
            f"{source.title}: every training sample is of class "
            f"'{source.labels[training[0]]}'; it takes two classes to train. Put recordings in a "
            "folder for each class, or list them in a manifest."
        )

    others = [part.recordings for part in parts.values() if part.recordings is not source]
    # Samples held out for validation count here, so that `split_seed` does not move `dt`.
    known = training
    if parts.get("validation", parts["train"]).origin == "held out":
        known = np.union1d(training, parts["validation"].indices)
    encoding = encoding_for(data, source, known, others)
    encoding = encoding.model_copy(update={"max_inputs": max_inputs})
    sets = {
        role: Samples(whole, open_binned(whole, encoding, progress), indices, labels[role])
        for role, (whole, indices, _) in parts.items()
    }
    if sets["train"].busiest_step == 0:
        raise InputError(_explain_silence(parts["train"], encoding))

    return TrainingData(
        train=sets["train"],
        validation=sets.get("validation"),
        test=sets.get("test"),
        encoding=encoding,
        classes=classes,
        checksum=key_of({role: samples.checksum for role, samples in sets.items()}, classes),
        warnings=warnings_for(data, parts, sets, encoding, classes),
        resolved=resolve(data, encoding),
        account=in_one_line(source.account),
        split={
            "version": SPLIT_VERSION,
            "seed": data.split_seed,
            "group_by": data.group_by,
            "origin": {role: part.origin for role, part in parts.items()},
            **{role: samples.names for role, samples in sets.items()},
        },
    )


def load(
    source: str,
    encoding: Encoding,
    classes: list[str],
    progress: Progress,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Samples:
    """A source as a trained model reads it: only `split`, if it has that. Labels are optional.

    `settings` are keys of `Reading` that win over the model's own.
    """
    own = encoding.reading
    expected = _expected(encoding.kind, encoding.shape, encoding.features, own, encoding.header)
    reading = overridden(own.model_copy(update={"columns": None}), settings or {})
    recordings = open_recordings(source, reading, progress, expected)
    if encoding.counts_from_one:
        recordings = recordings.counted_from_one()
    check_compatible(recordings, encoding)
    chosen = (
        recordings.indices(split)
        if split and split in recordings.splits
        else np.arange(len(recordings))
    )
    binned = open_binned(recordings, encoding, progress)
    return Samples(recordings, binned, chosen, _labels(recordings, chosen, classes))


def classes_of(recordings: Recordings, samples: Iterable[int]) -> list[str]:
    """The classes that the source declares, then those of these samples, with 2 before 10."""

    found = {label for i in samples if (label := recordings.labels[i]) is not None}
    return [*recordings.classes, *sorted(found - set(recordings.classes), key=naturally)]


def _expected(
    kind: Kind, shape: Shape, names: list[str] | None, reading: Reading, header: list[str] | None
) -> Expected | None:
    """None where training left nothing to go by, so that its converted source is used again."""
    has_settings = reading.columns or reading.roles or reading.label_column or reading.pattern
    if kind in TIMED and not (names or has_settings):
        return None
    return Expected(kind, shape[2], names, reading.columns, header)


def _split(data: Data, source: Recordings, progress: Progress) -> dict[str, Part]:
    training = source.indices("train")
    if len(training) == 0:
        if len(set(source.splits)) > 1 or len(source.indices("test")) == 0:
            raise InputError(f"{source.title}: has no training samples, only held-out ones")
        raise InputError(f"{source.title}: holds only a test set; name it as data.test")
    _required_labels(Part(source, training, "source"), "train", classes_of(source, training))
    if data.group_by:
        groups_of(source, data.group_by, training)

    parts = {}
    for role, setting in (("test", data.test), ("validation", data.validation)):
        own = source.indices(role)
        if isinstance(setting, str):
            reading, names = reading_as(data, source), source.layout.get("features")
            expected = _expected(source.kind, source.shape, names, reading, source.header)
            reading = reading.model_copy(update={"columns": data.columns})  # a guess is no order
            other = open_recordings(setting, reading, progress, expected)
            other = other.counted_from_one() if source.counts_from_one else other
            parts[role] = Part(other, _split_for(other, role), "dataset")
        elif setting != 0 and len(own):
            parts[role] = Part(source, own, "source")
        elif setting:
            training, held = hold_out(source, training, setting, data.group_by, data.split_seed)
            if len(held):
                parts[role] = Part(source, held, "held out")
    return {"train": Part(source, training, "source"), **dict(reversed(parts.items()))}


def _split_for(recordings: Recordings, role: str) -> Indices:
    """The samples of a dataset named as the validation or test set."""
    if len(set(recordings.splits)) == 1:
        return np.arange(len(recordings))
    if len(own := recordings.indices(role)) == 0:
        raise InputError(f"data.{role}: {recordings.title} has several splits, but no {role} split")
    return own


def _labels(recordings: Recordings, samples: Indices, classes: list[str]) -> NDArray[np.int32]:
    positions = {likeness(name): n for n, name in enumerate(classes)}
    positions |= {name: n for n, name in enumerate(classes)}
    own = [recordings.labels[i] or "" for i in samples.tolist()]
    found = {label: positions.get(label, positions.get(likeness(label), -1)) for label in set(own)}
    return np.array([found[label] for label in own], np.int32)


def _required_labels(part: Part, role: str, classes: list[str]) -> NDArray[np.int32]:
    recordings = part.recordings
    labels = _labels(recordings, part.indices, classes)
    for sample in part.indices[labels < 0][:1]:
        name, label = recordings.names[sample], recordings.labels[sample]
        if label is None and (
            use := next((u for u in recordings.account if u.role == ROW_LABEL), None)
        ):
            raise InputError(f"{recordings.title}: {row_label_advice(use.names[0])}")
        if label is None:
            raise InputError(
                f"{recordings.title}: sample {name} has no label. Put recordings in a folder for "
                "each class, or list them in a manifest; or see data.pattern and data.label_column."
            )
        raise InputError(
            f"{recordings.title}: {role} sample {name} is of class '{label}', which training "
            f"never sees. The classes are {some(classes)}."
        )
    return labels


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
