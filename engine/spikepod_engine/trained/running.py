"""Finds a model and some recordings by the names that users give, and runs one on the other."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import spikepod
from spikepod.errors import InputError
from spikepod.spec import Train
from spikepod.spec.data import BUILT_IN, names_a_path
from spikepod_engine import data
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.sets.checks import cap_warnings
from spikepod_engine.model.graph import Graph
from spikepod_engine.model.weights import FILE_NAME, TrainedModel
from spikepod_engine.train.tally import Piece, forward_all

Location = str | os.PathLike[str]
_BATCH_SIZE = 64
_RASTER_BYTES = 2**23  # of a batch, unless one sample needs more


class DataWarning(UserWarning):
    """The recordings could be read, but the result may not be what was meant."""


def no_progress(label: str, done: int, total: int) -> None:
    """Show nothing."""


def open_model(model: Location) -> TrainedModel:
    """Read a weights file, a run's folder, or `job:<id>` from the service."""
    if not (isinstance(model, str) and model.startswith("job:")):
        return TrainedModel.load(Path(model).expanduser())
    with spikepod.Client() as client, tempfile.TemporaryDirectory() as folder:
        return TrainedModel.load(client.job(model).download(folder, FILE_NAME))


def open_samples(
    model: TrainedModel,
    source: Location,
    progress: data.Progress,
    split: str | None = None,
    reading: Mapping[str, Any] | None = None,
    *,
    labelled: bool = False,
    targets: Location | None = None,
) -> data.Samples:
    """The recordings at a path, or of a built-in set, binned as the model's training set was.

    If `labelled`, they must have targets: their own, or those in the table `targets`.
    """
    if not isinstance(source, str) or names_a_path(source):
        source = str(Path(source).expanduser().absolute())
    elif source not in BUILT_IN:
        raise InputError(f"{source} lives in the service: give a path on this machine")
    samples = data.load(
        source,
        model.encoding,
        progress,
        split,
        reading,
        question=model.legend.question,
        legend=model.legend if labelled else None,
        table=str(Path(targets).expanduser()) if targets else None,
    )
    for text in _warnings(samples, model.encoding):
        warnings.warn(text, DataWarning, stacklevel=3)
    return samples


def _warnings(samples: data.Samples, encoding: data.Encoding) -> Iterator[str]:
    yield from samples.warnings
    yield from cap_warnings([samples], encoding)
    if samples.late_events:
        yield (
            f"{samples.late_events:,} of {samples.events:,} events come after the model's "
            f"{encoding.steps} steps of {encoding.dt:g} s, and are left out"
        )
    if samples.silent and encoding.kind != "features":  # a row of zeros is a row like any other
        yield (
            f"no events in {len(samples.silent):,} of the samples, such as {samples.silent[0]} "
            f"({samples.silence}): the biases alone give their answer"
        )


def batch_size_for(graph: Graph, steps: int, most: int = _BATCH_SIZE, *, recording: bool) -> int:
    """Fewer samples run at a time when every neuron's steps are kept."""
    fitting = _RASTER_BYTES // (steps * sum(graph.hidden_sizes))
    return max(1, min(most, fitting)) if recording else most


def run(
    model: TrainedModel,
    samples: data.Samples,
    progress: data.Progress,
    *,
    raster: bool = False,
    membranes: bool = False,
    batch_size: int = _BATCH_SIZE,
    graph: Graph | None = None,
) -> Iterator[Piece]:
    """Run the samples in order, a batch at a time. `graph` stands in for the model's own."""
    graph, steps = graph or model.graph, model.encoding.steps
    batch_size = batch_size_for(graph, steps, batch_size, recording=raster or membranes)
    with CpuBackend(Setup(graph, steps, Train(batch_size=batch_size))) as backend:
        backend.set_weights(model.weights)
        done, total = 0, int(samples.lengths.sum())
        for piece in forward_all(backend, samples, raster=raster, membranes=membranes):
            yield piece
            progress("running", done := done + int(piece.batch.own_lengths.sum()), total)
