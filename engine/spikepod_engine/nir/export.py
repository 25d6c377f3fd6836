"""Writes a model as a NIR file, and checks the file against the model."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import nir
import numpy as np
from nir.serialization import read_version
from pydantic import BaseModel

from spikepod.errors import InputError, SpikepodError
from spikepod_engine.data import Progress, Samples
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.nir.graph import build_graph, oblong_kernels, spiking_node, subtracting
from spikepod_engine.nir.replay import logits_of, replay
from spikepod_engine.system.files import write_atomically
from spikepod_engine.trained.running import Location, no_progress, open_model, open_samples, run

# The file is replayed in float64 and the model runs in float32, so a membrane within rounding of
# the threshold may fall on either side.
_TOLERANCE = 1e-3


class Agreement(BaseModel):
    """How a replayed file compares with its model."""

    samples: int = 0
    same_class: int | None = 0  # samples, at every step that has a class; None in regression
    spikes: int = 0  # hidden ones, of the model or the file
    same_spikes: int = 0  # of both
    logit_difference: float = 0  # the largest


def export_nir(
    model: Location,
    path: Location,
    *,
    dt: float | None = None,
    check: Location | None = None,
    allow_subtract: bool = False,
    progress: Progress = no_progress,
) -> Agreement | None:
    """Write the model as a NIR graph, for steps of `dt` seconds: by default the model's own.

    With `check`, replay the file on those recordings, and raise `SpikepodError` if it differs.
    `allow_subtract` takes resets by subtraction, which only the file's metadata can state.
    """
    if dt is not None and not 1e-9 <= dt <= 1e6:
        raise InputError(f"dt should be seconds a step, from 1e-9 to 1e6, not {dt}")
    trained, target = open_model(model), Path(path).expanduser()
    graph = build_graph(trained, dt or trained.encoding.dt, allow_subtract)
    _check_target(target)
    samples = None if check is None else open_samples(trained, check, progress)
    content = io.BytesIO()
    nir.write(content, graph)
    write_atomically(target, content.getvalue())
    if layers := subtracting(trained.graph):
        warnings.warn(
            f"NIR cannot state the reset by subtraction of {', '.join(layers)}, so only the file's "
            "metadata does. `spikepod import` reads that. Any other importer must be told to "
            "subtract, or it resets to zero and gives other spikes.",
            stacklevel=2,
        )
    if oblong := oblong_kernels(trained.graph):
        warnings.warn(
            f"the nir package takes kernels for square, and so gets the size of model.{oblong[0]} "
            "wrong: read this file with nir.read(path, type_check=False). A kernel whose sides are "
            "both odd or both even needs no such care.",
            stacklevel=2,
        )
    return None if samples is None else compare(trained, target, samples, progress)


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        try:
            read_version(path)
        except (OSError, KeyError, AttributeError, TypeError):
            raise InputError(f"{path} exists and is not a NIR file: name another") from None


def compare(model: TrainedModel, path: Path, samples: Samples, progress: Progress) -> Agreement:
    """Replay the file beside the model. Raises `SpikepodError` beyond what rounding explains."""
    graph = nir.read(path, type_check=not oblong_kernels(model.graph))
    found = Agreement(same_class=None if model.scaling else 0)
    logit_error = logit_size = 0.0
    hidden = model.graph.hidden
    for _, batch, outputs in run(model, samples, progress, raster=True):
        ours = {
            spiking_node(index): spikes.reshape(*spikes.shape[:2], *layer.population.shape)
            for index, (layer, spikes) in enumerate(zip(hidden, outputs.raster or [], strict=True))
        }
        steps = replay(graph, _steps(batch, model.graph.inputs), graph.metadata["dt"], ours)
        output, lengths = [], batch.own_lengths
        for step, theirs in enumerate(steps):
            output.append(theirs["output"])
            alive = step < lengths
            for name, spikes in ours.items():
                found.spikes += int(np.count_nonzero((spikes[:, step] | theirs[name])[alive]))
                found.same_spikes += int(np.count_nonzero(spikes[:, step] & theirs[name]))
        logits = logits_of(np.stack(output, 1), graph.metadata, lengths)
        difference = np.abs(logits - outputs.values)
        logit_error += difference.sum()
        logit_size += np.abs(outputs.values).sum()
        found.samples += len(batch)
        if found.same_class is not None:
            same = logits.argmax(-1) == outputs.values.argmax(-1)
            found.same_class += int(same.reshape(len(batch), -1).all(1).sum())
        found.logit_difference = max(found.logit_difference, float(difference.max()))
    if found.spikes == 0:
        raise InputError(f"wrote {path}, but cannot check it: these recordings cause no spike")
    if (
        found.same_spikes < (1 - _TOLERANCE) * found.spikes
        or not logit_error <= _TOLERANCE * logit_size
    ):
        raise SpikepodError(
            f"{path} does not compute what the model does: {found.same_spikes:,} of "
            f"{found.spikes:,} hidden spikes agree, and logits differ by up to "
            f"{found.logit_difference:.2g}"
        )
    return found


def _steps(batch: Batch, inputs: int) -> Iterator[Array]:
    """Dense input a step at a time, since a camera's whole batch might not fit in memory."""
    for step in range(batch.steps):
        x = np.zeros((len(batch), inputs))
        for sample in range(len(batch)):
            row = sample * batch.steps + step
            span = slice(batch.offsets[row], batch.offsets[row + 1])
            x[sample, batch.channels[span]] = 1 if batch.values is None else batch.values[span]
        yield x
