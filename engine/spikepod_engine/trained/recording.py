"""Runs a model, and keeps its answers, spikes and membranes as arrays."""

import io
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spikepod.display import size_text
from spikepod.errors import InputError
from spikepod.spec import Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data import Encoding, Progress, Samples
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.cache.binning import evenly_spaced
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.system import machine
from spikepod_engine.system.files import write_atomically
from spikepod_engine.train.tally import Piece
from spikepod_engine.trained.running import Location, batch_size_for, run

RECORDABLE = {"spikes": np.bool_, "membranes": np.float32}


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What a model made of some samples. Steps past a sample's length hold zeros."""

    output: NDArray[Any]
    """Logits, or values in the targets' units: [sample, output], or [sample, time, output]."""
    predicted: NDArray[np.str_] | None
    """The class of the largest logit: [sample], or [sample, time]. None in regression."""
    spikes: list[NDArray[np.bool_]]
    """For each hidden layer, if recorded: [sample, time, neuron], or for a convolution
    [sample, time, channel, y, x], before its pool."""
    membranes: list[NDArray[np.float32]]
    """Likewise. A membrane is taken before its reset, so it is above the threshold at a spike."""
    lengths: NDArray[np.int64]
    """Each sample's steps."""
    samples: list[str]
    """Their names."""

    def save(self, path: Location) -> None:
        """Write an `.npz` with these names. Layers are numbered: `spikes_0`, `membranes_0`, …"""
        arrays: dict[str, Any] = {"output": self.output, "lengths": self.lengths}
        arrays["samples"] = np.array(self.samples)
        if self.predicted is not None:
            arrays["predicted"] = self.predicted
        for name in RECORDABLE:
            arrays |= {f"{name}_{layer}": x for layer, x in enumerate(getattr(self, name))}
        np.savez(content := io.BytesIO(), **arrays)
        write_atomically(Path(path).expanduser(), content.getvalue())

    def __repr__(self) -> str:
        parts = {"output": [self.output], "spikes": self.spikes, "membranes": self.membranes}
        shapes = (f"{k} {' '.join(str(list(x.shape)) for x in v)}" for k, v in parts.items() if v)
        return f"<Result: {', '.join(shapes)}>"


def of_samples(
    model: TrainedModel, samples: Samples, record: Collection[str], progress: Progress
) -> Result:
    """Run recordings that have been binned."""
    wanted = _wanted(record)
    pieces = run(model, samples, progress, **_options(wanted))
    steps = max(model.encoding.steps * (not model.encoding.long_recordings), *samples.lengths)
    return _gather(model, pieces, wanted, samples.lengths, int(steps), samples.names)


def is_input(model: TrainedModel, x: Array) -> bool:
    """Whether an array has the shape of the model's input, for some samples and steps."""
    return x.shape[2:] in (
        (model.graph.inputs,),
        model.graph.input_shape,
        model.encoding.input_shape,
    )


def of_array(
    model: TrainedModel, x: Array, lengths: ArrayLike | None, record: Collection[str]
) -> Result:
    """Run an array that `is_input`."""
    graph, wanted, (count, steps) = model.graph, _wanted(record), x.shape[:2]
    least = 1 if graph.output.each_step else graph.output.skip_steps + 1
    if count == 0 or steps < least:
        raise InputError(f"x has the shape {list(x.shape)}, but needs a sample of {least}+ steps")
    own = np.full(count, steps) if lengths is None else np.asarray(lengths)
    if (
        own.shape != (count,)
        or own.dtype.kind not in "iu"
        or own.min() < least
        or own.max() > steps
    ):
        raise InputError(f"lengths should be {count} whole numbers from {least} to {steps}")
    size = batch_size_for(graph, steps, recording=bool(wanted))

    def pieces() -> Iterator[Piece]:
        with CpuBackend(Setup(graph, steps, Train(batch_size=size))) as backend:
            backend.set_weights(model.weights)
            for start in range(0, count, size):
                part = slice(start, start + size)
                batch = input_batch(model.encoding, x[part], None if lengths is None else own[part])
                outputs = backend.forward(batch, **_options(wanted))
                yield Piece(np.arange(count)[part], batch, outputs)

    return _gather(model, pieces(), wanted, own.astype(np.int64), steps, [*map(str, range(count))])


def input_batch(encoding: Encoding, x: Array, lengths: Array | None = None) -> Batch:
    """The rows of [sample, time, …], under `data.binary` and `sparsity.max_inputs`."""
    if x.dtype.kind not in "biuf":
        raise InputError("the input should hold only finite numbers")
    x = x.reshape(*x.shape[:2], -1)
    if lengths is not None:  # padding may hold anything
        x = np.where((np.arange(x.shape[1]) < lengths[:, None])[..., None], x, 0)
    with np.errstate(over="ignore"):
        batch = Batch.from_dense(x, np.full(len(x), -1), lengths)
    if batch.values is not None and not np.isfinite(batch.values).all():
        raise InputError("the input should hold only finite numbers")
    offsets, channels, values = batch.offsets, batch.channels, batch.values
    if encoding.max_inputs:
        room = np.minimum(counts := np.diff(offsets), encoding.max_inputs)
        kept = evenly_spaced(counts, room)
        offsets, channels = np.append(0, np.cumsum(room)), channels[kept]
        values = None if values is None else values[kept]
    return Batch(
        offsets, channels, None if encoding.binary else values, batch.targets, batch.lengths
    )


def dense_input(model: TrainedModel, samples: Samples) -> NDArray[np.float32]:
    """Binned recordings as [sample, time, input]."""
    encoding = model.encoding
    steps = int(max(encoding.steps * (not encoding.long_recordings), *samples.lengths))
    _check_room(4 * len(samples) * steps * encoding.inputs, "the input as one array")
    x = np.zeros((len(samples), steps, encoding.inputs), np.float32)
    for index, length in enumerate(samples.lengths.tolist()):
        for elapsed in range(0, length, encoding.steps):
            piece = samples.batch(np.array([index]), elapsed).dense(encoding.inputs)[0]
            x[index, elapsed : min(length, elapsed + len(piece))] = piece[: length - elapsed]
    return x


def _wanted(record: Collection[str]) -> set[str]:
    names = [record] if isinstance(record, str) else record
    if not (isinstance(names, Collection) and all(name in [*RECORDABLE] for name in names)):
        raise InputError(f"record takes a list of 'spikes' and 'membranes', not {record!r:.80}")
    return set(names)


def _options(wanted: set[str]) -> dict[str, Any]:
    return {"raster": "spikes" in wanted, "membranes": "membranes" in wanted}


def _check_room(size: int, what: str) -> None:
    if size > (present := machine.memory_bytes()):
        raise InputError(
            f"{what} would take {size_text(size)} of memory, and this machine has "
            f"{size_text(present)}: give fewer samples at a time"
        )


def _gather(
    model: TrainedModel,
    pieces: Iterable[Piece],
    wanted: set[str],
    lengths: NDArray[np.int64],
    steps: int,
    names: list[str],
) -> Result:
    graph, count = model.graph, len(lengths)
    shapes = [(count, steps, *layer.population.shape) for layer in graph.hidden]
    each = sum(np.dtype(RECORDABLE[name]).itemsize for name in wanted)
    _check_room(each * sum(map(math.prod, shapes)), "the recording")
    spikes = [np.zeros(shape, np.bool_) for shape in shapes if "spikes" in wanted]
    membranes = [np.zeros(shape, np.float32) for shape in shapes if "membranes" in wanted]
    output = np.zeros(graph.output.shape(count, steps), float if model.scaling else np.float32)
    for indices, batch, outputs in pieces:
        copies: list[tuple[Array, Array]] = [*zip(spikes, outputs.raster or [], strict=True)]
        copies += zip(membranes, outputs.membranes or [], strict=True)
        if graph.output.each_step:
            copies.append((output, model.answers(outputs.values)))
        else:
            output[indices] = model.answers(outputs.values)
        for n, (index, length) in enumerate(zip(indices, batch.own_lengths, strict=True)):
            for whole, part in copies:
                own = part[n, :length].reshape(length, *whole.shape[2:])
                whole[index, batch.elapsed : batch.elapsed + length] = own
    predicted = None if model.scaling else np.array(model.classes)[output.argmax(-1)]
    if predicted is not None and graph.output.each_step:
        predicted[np.arange(steps) >= lengths[:, None]] = ""
    return Result(output, predicted, spikes, membranes, lengths, list(names))
