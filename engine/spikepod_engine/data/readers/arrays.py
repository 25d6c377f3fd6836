"""NumPy's `.npy` and `.npz`. Arrays are mapped, not loaded, and pickles are never read."""

import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from spikepod.sources.columns import Column, column_named, split_within
from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.events import MAX_SAMPLES, Array, Sample, Task, nonzero_values
from spikepod_engine.data.readers.columns import (
    NUMERIC,
    event_roles,
    events_from,
    guess_roles,
    time_tick,
)
from spikepod_engine.data.readers.context import Context, dense_tasks, label_text, one_recording
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import is_zip

MAX_VALUES = 1 << 29  # of one dense sample


def tasks(file: File, context: Context) -> Iterator[Task]:
    """The samples of an array file."""
    if not is_zip(file.head()):
        return _of_array(file, _mapped(file), context)
    arrays = {}
    for name, member in context.unpacker.members(file, quietly=True).items():
        if not (member and name.endswith(".npy")):
            raise BadData("is an archive among recordings; unpack it, or move it away")
        arrays[name.removesuffix(".npy")] = _mapped(member)
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    if "time" in {column_named(name).role for name, a in arrays.items() if a.ndim == 1}:
        return iter([_of_fields(file, arrays, context)])
    if len(arrays) == 1:
        return _of_array(file, arrays.popitem()[1], context)
    return _of_pairs(file, arrays, context)


def _mapped(file: File) -> Array:
    with file.path.open("rb") as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read(stream)
        start = stream.tell()
    if dtype.hasobject:
        raise BadData("holds pickled Python objects, which are not safe to load; save plain arrays")
    if (missing := start + math.prod(shape) * dtype.itemsize - file.size) > 0:
        raise BadData(f"is cut off: {missing:,} bytes of the array are missing")
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(file.path, dtype, "r", start, shape, "F" if fortran else "C"))


def _of_fields(file: File, fields: Mapping[str, Array], context: Context) -> Task:
    """tonic and its kin keep whole microseconds."""
    columns = [column_named(name) for name in fields]
    roles = event_roles(columns, context.reading)
    if roles is None:
        raise BadData(f"has no time among its fields, {', '.join(map(quoted, list(fields)[:8]))}")
    arrays = list(fields.values())
    picked = {role: arrays[n] for role, n in roles.items() if role in NUMERIC}
    if len({array.shape for array in picked.values()}) > 1:
        raise BadData(f"its arrays {', '.join(picked)} differ in length")
    if "sample" in roles and len(np.unique(arrays[roles["sample"]])) > 1:
        raise BadData("holds several samples; save each in a file of its own")
    custom = 1e-6 if picked["time"].dtype.kind in "iu" else None
    tick = time_tick(columns[roles["time"]], context.reading, custom)
    return one_recording(file, events_from(picked, tick, None))


def _of_array(file: File, array: Array, context: Context) -> Iterator[Task]:
    if array.dtype.names:
        yield _of_fields(file, {name: array[name].ravel() for name in array.dtype.names}, context)
    elif array.ndim == 2 and (task := _of_columns(file, array, context)):
        yield task
    elif context.expected and context.expected.kind == "features" and array.ndim in (1, 2):
        yield from _of_set(file, np.atleast_2d(array), None, None)
    elif array.ndim == 1 and context.labelled:
        yield one_recording(file, nonzero_values(_bounded(array[None, None]), "features"))
    elif array.ndim == 2 or (array.ndim == 4 and array.shape[1] <= 3):
        yield one_recording(file, nonzero_values(_bounded(array[None]), "frames"))
    elif array.ndim == 3 and array.shape[1] == 1:  # tonic's frames of sound
        yield one_recording(file, nonzero_values(_bounded(array[None, :, 0]), "frames"))
    elif array.ndim in (3, 5) and not context.labelled:
        yield from _of_set(file, array, None, None)
    else:
        raise BadData(
            f"has the shape {array.shape}; a sample is [time, channel] or [time, polarity, y, x]"
        )


def _of_columns(file: File, grid: Array, context: Context) -> Task | None:
    """A plain array is events only if `data.columns` says so, or a column counts like a clock."""
    if grid.shape[1] > 64:
        return None
    roles, layout = event_roles([Column()] * grid.shape[1], context.reading), {}
    if roles is None:
        if context.reading.columns or context.expected or not _has_clock(grid):
            return None
        if not (guess := guess_roles(grid)):
            raise BadData(
                "could be events or [time, channel]; set data.columns, as in [x, y, polarity, "
                "time], or with `value` for every channel"
            )
        roles, layout = {role: n for n, role in enumerate(guess)}, {"columns": guess}
    picked = {role: grid[:, n] for role, n in roles.items() if role in NUMERIC}
    tick = time_tick(Column(), context.reading)
    return one_recording(file, events_from(picked, tick, None), layout)


def _has_clock(grid: Array) -> bool:
    if not 2 <= grid.shape[1] <= 4 or grid.dtype.kind not in "iuf":
        return False
    whole = grid[:, (grid == np.rint(grid)).all(axis=0)]
    if whole.shape[1] == grid.shape[1] - 1 and grid.min() >= 0 and whole.max() > 4:
        return True  # unsorted times beside channels
    return any((c[1:] >= c[:-1]).all() and len(np.unique(c)) > 4 for c in grid.T)


def _of_pairs(file: File, arrays: Mapping[str, Array], context: Context) -> Iterator[Task]:
    """Inputs with their labels, such as `x_train` and `y_train`."""
    labels: list[tuple[str | None, Array]] = []
    inputs = labels.copy()
    for name, array in arrays.items():
        spelt = re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", name)  # MATLAB's YTrain
        is_label = re.search(r"(^|_)(y|labels?|targets?)(_|$)", spelt.lower())
        if is_label or array.ndim > 1:
            (labels if is_label else inputs).append((split_within(spelt), array))
    by_split = dict(labels)
    if context.labelled and len(inputs) == 1:
        yield from _of_array(file, inputs[0][1], context)
    elif len(inputs) == len(labels) == len(by_split) > 0 and dict(inputs).keys() == by_split.keys():
        for split, array in inputs:
            yield from _of_set(file, array, by_split[split], split)
    else:
        raise BadData(
            f"holds the arrays {', '.join(map(quoted, list(arrays)[:8]))}; spikepod reads one "
            "array, the fields of events (t, x, y, p), or inputs with labels (x, y)"
        )


def _of_set(file: File, array: Array, labels: Array | None, split: str | None) -> Iterator[Task]:
    if not (array.ndim in (2, 3) or (array.ndim == 5 and array.shape[2] <= 3)):
        raise BadData(
            f"has inputs of the shape {array.shape}; a set is [sample, feature], "
            "[sample, time, channel] or [sample, time, polarity, y, x]"
        )
    if len(array) > MAX_SAMPLES:
        raise BadData(f"has {len(array):,} samples; the limit is {MAX_SAMPLES:,}")
    if labels is not None and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
    if labels is not None and (labels.size != len(array) or len(labels) != len(array)):
        raise BadData(f"has {len(array):,} samples, but labels of the shape {labels.shape}")
    if labels is not None and labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise BadData("has labels that are not whole numbers")
    texts = [""] * len(array) if labels is None else labels.ravel().astype(str).tolist()
    samples = [
        Sample(f"{split}/{n}" if split else str(n), label_text(text) or None, split)
        for n, text in enumerate(texts)
    ]
    if array.ndim == 2:
        return dense_tasks(file, _bounded(array[:, None]), "features", samples, {})
    return dense_tasks(file, _bounded(array), "frames", samples, {})


def _is_one_hot(labels: Array) -> bool:
    if labels.ndim != 2 or labels.shape[1] < 2 or labels.dtype.kind not in "biuf":
        return False
    return bool((np.count_nonzero(labels, axis=1) == 1).all() and (labels.max(axis=1) == 1).all())


def _bounded(dense: Array) -> Array:
    if math.prod(dense.shape[1:]) > MAX_VALUES:
        raise BadData(f"has a sample of more than {MAX_VALUES:,} values, which is the limit")
    return dense
