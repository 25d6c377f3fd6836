"""Files of named arrays: `.npz`, MAT-files and HDF5. Each array gets a role, or is left out."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spikepod.sources.columns import Column, column_named, split_named, split_within, words_of
from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array, Chunk, Sample, Task
from spikepod_engine.data.names import some
from spikepod_engine.data.readers import arrays, clocks, logs, tables, targets
from spikepod_engine.data.readers.assignment import matching
from spikepod_engine.data.readers.columns import ArrayColumns, are_whole, labels_of, variable_named
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.tracks import Track, checked

_LABEL = {"y", "label", "labels", "target", "targets"}
_INPUT = {"x", "data", "input", "inputs", "features", "signal", "signals", "frames", "events"}
_LENGTH = {"length", "lengths"}
_RATE = re.compile(r"(fs|sr|sfreq|srate|(sample|sampling)(rate|freq|frequency))(hz)?")


class Variable(NamedTuple):
    """An array that is loaded only if it is used."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Array]

    @classmethod
    def of(cls, array: Array) -> "Variable":
        """An array that is in memory, or mapped."""
        return cls(array.shape, array.dtype, lambda: array)

    @property
    def length(self) -> int | None:
        """The items of a vector, which may be one row or one column. None for other shapes."""
        is_vector = len(self.shape) == 1 or (len(self.shape) == 2 and 1 in self.shape)
        return math.prod(self.shape) if is_vector and not self.dtype.names else None


def tasks(file: File, variables: Mapping[str, Variable], context: Context) -> Iterator[Task]:
    """The samples of a file."""
    return _Variables(file, variables, context).read()


class _Variables:
    """`unused` holds the arrays that have no role yet."""

    def __init__(self, file: File, variables: Mapping[str, Variable], context: Context) -> None:
        self.file, self.context, self.account = file, context, context.account
        self.all = variables
        self.unused, self.given, names = dict(variables), dict[str, str](), list(variables)
        named: dict[str, str] = dict(context.reading.roles or {})
        if context.reading.label_column:
            named[context.reading.label_column] = "label"
        for name, role in named.items():
            for n in matching(name, names):
                self.given[names[n]] = role
                self.account.settings.add(f"roles.{name}")
        for name in self._having("skip"):
            self._take(name, LEFT_OUT)

    def read(self) -> Iterator[Task]:
        names = list(self.unused)
        self._take_rate()
        label = self._take_own_label()
        found = self._of_events() or self._of_dense() or self._of_vectors()
        if found is None:
            listed = f"the arrays {some(list(map(quoted, names)), 8)}" if names else "no arrays"
            raise BadData(
                f"holds {listed}; spikepod reads one array, the fields of events (t, x, y, p), "
                "inputs with labels (x, y), NWB's units or SHD's spikes/times. Say what arrays "
                "hold as in data.roles={stamps: time, cells: channel}"
            )
        self.account.leave_out(*self.unused)
        return (partial(_labelled, task, label) for task in found) if label else found

    def _role(self, name: str) -> str | None:
        return self.given.get(name) or variable_named(name).role

    def _having(self, role: str) -> list[str]:
        """The arrays that the user gives a role, or else those that are named for it."""
        if role in self.given.values():
            return [name for name in self.unused if self.given.get(name) == role]
        return [name for name in self.unused if self._role(name) == role]

    def _take(self, name: str, role: str) -> Variable:
        self.account.use(role, name)
        return self.unused.pop(name)

    def _vector(self, name: str, role: str) -> Array:
        return self._take(name, role).load().ravel()

    def _scalars(self) -> list[str]:
        return [name for name, own in self.unused.items() if own.shape == ()]

    def _take_rate(self) -> None:
        reading = self.context.reading
        for name in self._scalars():
            is_rate = _RATE.fullmatch("".join(_words(name))) and not reading.sample_rate
            if is_rate and self.unused[name].dtype.kind in "iuf":
                if not 1e-6 <= (rate := float(self._vector(name, "sample rate")[0])) <= 1e9:
                    raise BadData(f"{quoted(name)} is {rate:g}, which is no sample rate")
                reading = reading.model_copy(update={"sample_rate": rate})
        self.context = replace(self.context, reading=reading)

    def _take_own_label(self) -> str | None:
        """A single label, as tonic's cache keeps beside a recording."""
        for name in set(self._scalars()) & set(self._having("label")):
            return labels_of(self._vector(name, "label"))[0]
        return None

    def _of_events(self) -> Iterator[Task] | None:
        """A table of records, or vectors side by side, with a time and a place."""
        found: dict[str, set[str | None]] = {}
        for name, own in self.unused.items():
            if own.dtype.names:
                found[name] = {column_named(field).role for field in own.dtype.names}
        for name in self._having("time"):
            if self.unused[name].length is not None:
                found[name] = {self._role(other) for other in self._beside(name)}
        records = [name for name in found if self.unused[name].dtype.names]
        chosen = (
            [name for name in records if name in self.given]
            or [n for n, roles in found.items() if "time" in roles and roles & {"channel", "x"}]
            or ([] if self._dense() else records)
        )
        if len({name.rpartition("/")[0] if name not in records else name for name in chosen}) > 1:
            raise BadData(
                f"holds several recordings, at {some(list(map(quoted, chosen)), 4)}; choose one, "
                f"as in data.roles={{{chosen[0][:80]}: time}}"
            )
        if not chosen:
            return None
        if (name := chosen[0]) in records:
            return arrays.tasks(self.file, name, self.unused.pop(name).load(), self.context)
        return self._of_table(self._beside(name))

    def _beside(self, name: str) -> list[str]:
        """The vectors of the same length in its folder, and those that the user adds."""
        folder, length = name.rpartition("/")[0], self.unused[name].length
        return [
            other
            for other, own in self.unused.items()
            if own.length == length and (other.rpartition("/")[0] == folder or other in self.given)
        ]

    def _of_table(self, names: list[str], signals: str | None = None) -> Iterator[Task]:
        vectors = [self.unused.pop(name).load().ravel() for name in names]
        header, given = list(map(variable_named, names)), {}
        if signals:
            grid = self.unused.pop(signals).load()
            grid = grid if len(grid) == len(vectors[0]) else grid.T
            given = dict.fromkeys(range(len(names), len(names) + grid.shape[1]), "value")
            header += [Column(f"{signals}[{n}]") for n in range(grid.shape[1])]
            vectors += list(grid.T)
        return tables.tasks(self.file, ArrayColumns(header, vectors), self.context, given)

    def _is_label(self, name: str) -> bool:
        if name in self.given or {"label", "target"} & {*self.given.values()}:
            return self.given.get(name) in ("label", "target")
        return bool(_LABEL & {*_words(name)})

    def _dense(self) -> list[str]:
        """The arrays that could be inputs of two or more axes."""
        found = [
            name
            for name, own in self.unused.items()
            if len(own.shape) > 1 and not own.dtype.names and not self._is_label(name)
            if self.given.get(name, "value") == "value" and self._role(name) != "time"
        ]
        wide = [name for name in found if self.unused[name].length is None]
        return [name for name in found if name in self.given] or wide or found

    def _of_dense(self) -> Iterator[Task] | None:
        if not (inputs := self._dense()):
            return None
        if len(inputs) > len({_split(name) for name in inputs}):
            inputs = [name for name in inputs if _INPUT & {*_words(name)}] or inputs
        if len(inputs) > len({_split(name) for name in inputs}):
            raise BadData(
                f"{some(list(map(quoted, inputs)), 4)} could each be the input; choose one, as in "
                f"data.roles={{{inputs[0][:80]}: value}}"
            )
        shape, times = self.unused[inputs[0]].shape, self._having("time")
        clock = next((name for name in times if self.unused[name].length in shape), None)
        others = [self.unused[n].length for n in self.unused if self._is_label(n)]
        if len(inputs) == 1 and len(shape) == 2 and not self.context.reading.axes and clock:
            across = shape[self.unused[clock].length == shape[0]]
            guess = not self.context.labelled and self._likely_labels(across, clock)
            if across not in others and not guess and across <= 4096:
                return self._of_table(self._beside(clock), inputs[0])
        is_alone = self.context.labelled or not (others or self._likely_labels(shape[0], clock))
        if len(inputs) == 1 and is_alone and not clock:
            return arrays.tasks(
                self.file, inputs[0], self.unused.pop(inputs[0]).load(), self.context
            )
        sets = [self._of_set(name, clock, is_one=len(inputs) == 1) for name in inputs]
        return (task for found in sets for task in found)

    def _likely_labels(self, count: int, clock: str | None) -> list[str]:
        """The vectors with a class for each sample, as far as their values show."""
        found = []
        for name, own in self.unused.items():
            if own.length == count and name != clock and count > 3 and self._is_unknown(name):
                vector = own.load().ravel()
                is_discrete = vector.dtype.kind not in "fc" or are_whole(vector.real)
                if is_discrete and 2 <= len(np.unique(vector)) <= count / 2:
                    found.append(name)
        return found

    def _is_unknown(self, name: str) -> bool:
        role = self._role(name) or column_named(_key(name).removesuffix("s")).role
        return role in (None, "label") and not _LENGTH & {*_words(name)}

    def _of_set(self, name: str, clock: str | None, *, is_one: bool) -> Iterator[Task]:
        """Inputs with what is known of each sample, such as `x_train` and `y_train`."""
        times = self.all[clock].load().ravel() if clock else None
        array, split = self.unused.pop(name).load(), _split(name)
        own = [other for other in self.unused if _split(other) == split]
        labels = [other for other in own if self._is_label(other)]
        if is_one and not labels:  # a spike `train` is no split
            own, split = list(self.unused), None
            labels = [other for other in own if self._is_label(other)]
        axes = self._axes(name, array, times)
        steps = array.shape[axes.index("time")] if "time" in axes else 0
        timing = self._timing(clock, times, steps)
        if "sample" not in axes:
            one = [Sample(split or "", split=split, track=self._of_rows(labels, steps))]
            return arrays.of_axes(self.file, name, array, axes, self.context, one, **timing)
        count = array.shape[axes.index("sample")]
        found = self._labels(labels, count, clock, own)
        texts, tracks = _of_samples(found, axes, count, steps)
        splits, groups = [split] * count, {}
        for other in [n for n in own if n in self.unused and self.unused[n].length == count]:
            if _LENGTH & {*_words(other)} and steps:
                timing["length"] = _lengths(other, self._vector(other, "length"), steps)
            elif self._role(other) == "split" and self._names_splits(other):
                splits = [tables.split_of(text) for text in labels_of(self._vector(other, "split"))]
            elif "group" in (self._role(other), column_named(_key(other).removesuffix("s")).role):
                groups[_key(other)] = labels_of(self._vector(other, "group"))
        samples = [
            Sample(
                f"{split}/{n}" if split else str(n),
                texts[n] or None,
                splits[n],
                {key: of[n] for key, of in groups.items()},
                tracks[n],
            )
            for n in range(count)
        ]
        return arrays.of_axes(self.file, name, array, axes, self.context, samples, **timing)

    def _names_splits(self, name: str) -> bool:
        return name in self.given or any(
            map(split_named, labels_of(self.unused[name].load().ravel()))
        )

    def _axes(self, name: str, array: Array, times: Array | None) -> list[str]:
        """A vector of times shows which axis is time."""
        if axes := arrays.given_axes(name, array, self.context):
            return axes
        fits = [n for n, size in enumerate(array.shape) if times is not None and size == len(times)]
        if array.ndim == 2 and fits:
            return ["sample", "time"] if fits[-1] == 1 else ["time", "sample"]
        if array.ndim == 3 and fits in ([1], [2]):
            return ["sample", *(["time", "channel"] if fits == [1] else ["channel", "time"])]
        return arrays.guessed_axes(array, arrays.usual_axes(array), self.context)

    def _timing(self, clock: str | None, times: Array | None, steps: int) -> dict[str, Any]:
        if not clock or times is None or len(times) != steps or times.dtype.kind not in "iuf":
            return {}
        if not (pace := clocks.pace_of(times)).is_steady or pace.is_bursty:
            return {}
        if clock in self.unused:
            self._take(clock, "time")
        tick = logs.clock_tick(variable_named(clock), times, self.context)
        first, last = float(times[0]) * tick, float(times[-1]) * tick
        return {"origin": round(first * 1e6), "period": (last - first) / (steps - 1)}

    def _labels(
        self, named: list[str], count: int, clock: str | None, own: list[str]
    ) -> Array | None:
        if len(named) > 1 and all(self.given.get(name) == "target" for name in named):
            if len({self.unused[name].shape for name in named}) > 1:
                raise BadData(f"its targets {some(list(map(quoted, named)), 4)} differ in shape")
            return np.stack([self._take(name, "target").load() for name in named], axis=-1)
        if len(named) > 1:
            named = [name for name in named if self.unused[name].shape[:1] == (count,)] or named
        likely = named or [name for name in self._likely_labels(count, clock) if name in own]
        if len(likely) > 1:
            raise BadData(
                f"{some(list(map(quoted, likely)), 4)} could each be the label; choose one with "
                "data.label_column"
            )
        if not likely:
            return None
        if not named:
            self.account.warn(
                f"No array is named label, so {quoted(likely[0])} is taken for it. "
                "Set data.label_column to confirm or change that."
            )
        return self._take(likely[0], self.given.get(likely[0], "label")).load()

    def _of_rows(self, named: list[str], steps: int) -> Track | None:
        """The targets for each step of a single recording."""
        if not (named and steps) or (found := self._labels(named, steps, None, [])) is None:
            return None
        found = found if len(found) == steps else found.T
        if found.ndim > 2 or len(found) != steps:
            raise BadData(f"has {steps:,} steps, but targets of the shape {found.shape}")
        return replace(targets.of_array(found[None])[0], form="rows")

    def _of_vectors(self) -> Iterator[Task] | None:
        """Vectors alone: the columns of a log, one array, or a train of spike times each."""
        vectors = [name for name, own in self.unused.items() if own.length is not None]
        times = [name for name in self._having("time") if name in vectors]
        for name in times:
            lost = [n for n in vectors if self._role(n) in ("x", "channel") and n not in times]
            if lost and not set(lost) & set(self._beside(name)):
                raise BadData(f"its arrays {quoted(name)} and {quoted(lost[0])} differ in length")
        if len(times) == 1:
            return self._of_table(self._beside(times[0]))
        if len(vectors) == 1:
            array = self.unused.pop(vectors[0]).load()
            return arrays.tasks(self.file, vectors[0], array, self.context)
        trains = {name: self.unused[name].load().ravel() for name in times or vectors}
        if not times:
            trains = {n: train for n, train in trains.items() if arrays.is_spike_train(train, 0)}
        if times or (len(trains) > len(vectors) / 2 and any(len(t) > 2 for t in trains.values())):
            for name in trains:
                del self.unused[name]
            return iter([arrays.spike_trains(self.file, trains, self.context)])
        if vectors and len(beside := self._beside(vectors[0])) == len(vectors):
            return self._of_table(beside)
        return None


def _of_samples(
    labels: Array | None, axes: list[str], count: int, steps: int
) -> tuple[list[str], Sequence[Track | None]]:
    """Each sample's class where it has one, and its targets where they may be more than that."""
    if labels is None:
        return [""] * count, [None] * count
    if labels.size == count and count in labels.shape[:2] and labels.ndim < 3:
        if labels.dtype.kind != "f" or are_whole(checked(labels)):
            return labels_of(labels.ravel()), [None] * count
        labels = labels.ravel()
    is_time_first = steps and axes.index("time") < axes.index("sample")
    if is_time_first and labels.shape[:2] == (steps, count):
        labels = labels.swapaxes(0, 1)
    if labels.ndim == 3 and axes[-1] == "time" and labels.shape[2] == steps:
        labels = labels.swapaxes(1, 2)
    if labels.shape[:1] != (count,) or labels.ndim > 3 or labels.size == 0:
        raise BadData(
            f"has {count:,} samples, but labels of the shape {labels.shape}; they are [sample], "
            "[sample, output], [sample, time] or [sample, time, output]. If the samples lie along "
            "another axis, set data.axes"
        )
    flat = labels.reshape(count, -1)
    if flat.shape[1] == 1 and are_whole(flat):
        return labels_of(flat.ravel()), targets.of_array(labels)
    texts = labels_of(labels.argmax(axis=1)) if _is_one_hot(labels) else [""] * count
    return texts, targets.of_array(labels)


def _labelled(task: Task, label: str) -> Chunk:
    chunk = task()
    return replace(chunk, samples=[s._replace(label=s.label or label) for s in chunk.samples])


def _words(path: str) -> list[str]:
    own = next((part for part in reversed(path.split("/")) if not part.isdecimal()), "")
    return words_of(re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", own[:200]))  # MATLAB's YTrain


def _split(path: str) -> str | None:
    return split_within(f"{path.rpartition('/')[0]} {' '.join(_words(path))}")


def _key(path: str) -> str:
    """`subject`, for `subject_train` too."""
    return "_".join(word for word in _words(path) if not split_named(word))


def _lengths(name: str, lengths: Array, steps: int) -> Array:
    is_valid = lengths.dtype.kind in "iuf" and are_whole(lengths)
    if not (is_valid and 0 <= lengths.min(initial=0) <= lengths.max(initial=0) <= steps):
        raise BadData(f"{quoted(name)} should hold each sample's steps, from 0 to {steps:,}")
    return lengths


def _is_one_hot(labels: Array) -> bool:
    if labels.ndim != 2 or labels.shape[1] < 2 or labels.dtype.kind not in "biuf":
        return False
    return bool((np.count_nonzero(labels, axis=1) == 1).all() and (labels.max(axis=1) == 1).all())
