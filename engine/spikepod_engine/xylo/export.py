"""Writes a model as Xylo's integers, and runs the file beside the model."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from spikepod.errors import InputError, SpikepodError
from spikepod.spec import Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.reference.reductions import Reduction
from spikepod_engine.data import Progress, Samples
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Output
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.system.files import write_atomically
from spikepod_engine.train.tally import Piece, Tally
from spikepod_engine.trained.running import (
    DataWarning,
    Location,
    no_progress,
    open_model,
    open_samples,
    run,
)
from spikepod_engine.xylo.limits import fitting_versions, saturates
from spikepod_engine.xylo.mapping import to_integers
from spikepod_engine.xylo.simulator import MOST_INPUT_SPIKES, Parameters, Simulator

_OPENING = '{"format": "xylo"'
_LEAST_AGREEMENT = 0.9


class Comparison(BaseModel):
    """The simulated chip beside its model. Its two scores are None without labels."""

    samples: int
    metric: Literal["accuracy", "r2"]
    agreement: float  # the chip's score, were the model's answers the truth
    model_score: float | None
    chip_score: float | None
    model_spikes: int  # hidden ones
    chip_spikes: int


class XyloExport(BaseModel):
    """The versions of the chip that the model fits, and the result of any check."""

    fits: list[str]
    check: Comparison | None


def export_xylo(
    model: Location,
    path: Location,
    *,
    check: Location | None = None,
    progress: Progress = no_progress,
) -> XyloExport:
    """Write the model as a Xylo chip's integers, in JSON. `InputError` lists the limits it breaks.

    With `check`, simulate the file on those recordings, or on their test split if they have one.
    That raises `SpikepodError` if it gives the model's answers less than nine times in ten.
    """
    trained, target = open_model(model).rounded(), Path(path).expanduser()
    fits = fitting_versions(trained)
    _check_target(target)
    if not all(saturates(layer.population) for layer in trained.graph.hidden):
        warnings.warn(
            "on Xylo a cuba neuron can fire several times a step, which may cost much accuracy. "
            "`neuron: xylo` trains as the chip runs",
            stacklevel=2,
        )
    if check is None and trained.encoding.kind == "frames" and not trained.encoding.binary:
        warnings.warn(
            "Xylo takes counts of spikes, and this model reads frames, which may hold any values. "
            "--check tells whether yours are such counts",
            DataWarning,
            stacklevel=2,
        )
    recordings = None if check is None else _recordings(trained, check, progress)
    write_atomically(target, json.dumps(_document(trained, fits)) + "\n")
    found = recordings and compare(trained, target, *recordings, progress)
    return XyloExport(fits=fits, check=found)


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_OPENING)) in (b"", _OPENING.encode()):
                return
    raise InputError(f"{path} exists and is not an export for Xylo: name another")


def _recordings(model: TrainedModel, source: Location, progress: Progress) -> tuple[Samples, bool]:
    """And whether they have labels. A fault of any other kind comes again without them."""
    try:
        return open_samples(model, source, progress, "test", labelled=True), True
    except InputError:
        return open_samples(model, source, progress, "test"), False


def _document(model: TrainedModel, fits: list[str]) -> dict[str, Any]:
    (parameters, unit), output = to_integers(model.graph, model.weights), model.graph.output
    return {
        "format": "xylo",
        "version": 1,
        "fits": fits,
        "dt": model.encoding.dt,
        "classes": model.classes,
        "output": {
            "read": "spikes" if output.spiking else "membranes",
            "scale": 1 if output.spiking else unit,
            "reduce": output.reduce,
            "skip_steps": output.skip_steps,
            "population": output.group,
        },
        "scaling": model.scaling and model.scaling.model_dump(),
        "encoding": model.encoding.model_dump(mode="json"),
        "parameters": {name: np.asarray(x).tolist() for name, x in vars(parameters).items()},
    }


def compare(
    model: TrainedModel, path: Path, samples: Samples, labelled: bool, progress: Progress
) -> Comparison:
    """Run the file beside the model. Raises `SpikepodError` if too many answers differ."""
    loss: Literal["mse", "cross_entropy"] = "mse" if model.scaling else "cross_entropy"
    setup = Setup(model.graph, model.encoding.steps, Train(loss=loss))
    ours, theirs, alike, chip_spikes, model_spikes = Tally(), Tally(), Tally(), 0, 0
    for (_, batch, outputs), values, spikes in _simulate(path, run(model, samples, progress)):
        answers = outputs.values if model.scaling else outputs.values.argmax(-1)
        on_chip = replace(outputs, values=values)
        alike.add(setup, replace(batch, targets=answers), on_chip)
        if labelled:
            ours.add(setup, batch, outputs)
            theirs.add(setup, batch, on_chip)
        model_spikes, chip_spikes = model_spikes + sum(outputs.fired), chip_spikes + spikes
    if model_spikes == 0:
        raise InputError(f"wrote {path}, but cannot check it: these recordings cause no spike")
    found = Comparison(
        samples=len(samples),
        metric=setup.objective.metric,
        agreement=alike.score(setup),
        model_score=ours.score(setup) if labelled else None,
        chip_score=theirs.score(setup) if labelled else None,
        model_spikes=model_spikes,
        chip_spikes=chip_spikes,
    )
    if not found.agreement >= _LEAST_AGREEMENT:
        share = f"an R² of {found.agreement:.2f}" if model.scaling else f"{found.agreement:.1%}"
        raise SpikepodError(
            f"wrote {path}, but its answers agree with the model's by only {share}, from "
            f"{chip_spikes:,} hidden spikes for the model's {model_spikes:,}. The chip is nearest "
            "to a well-trained model of `neuron: xylo`, as in examples/xylo.yaml"
        )
    return found


def _simulate(path: Path, pieces: Iterator[Piece]) -> Iterator[tuple[Piece, Array, int]]:
    """Each piece with the answers that the file alone gives, and their hidden spikes."""
    document = json.loads(path.read_bytes())
    parameters, notes = read_parameters(document), document["output"]
    spiking, size = notes["read"] == "spikes", len(document["classes"])
    output = Output(size, notes["reduce"], spiking, notes["population"], notes["skip_steps"])
    chip, running = Simulator(parameters, 0), np.empty(0, np.int64)
    for piece in pieces:
        if piece.batch.elapsed:
            chip.keep(np.isin(running, piece.indices))
        else:
            chip = Simulator(parameters, len(piece.batch))
        running, lengths, trace, spikes = piece.indices, piece.batch.own_lengths, [], 0
        for step, counts in enumerate(_counts(piece.batch, len(parameters.weights_in), path)):
            chip.step(counts)
            trace.append(chip.output.spikes if spiking else chip.output.membrane)
            spikes += int(chip.hidden.spikes[step < lengths].sum())
        yield (
            piece,
            Reduction(output, notes["scale"] * np.stack(trace, 1), lengths).values(),
            spikes,
        )


def read_parameters(document: dict[str, Any]) -> Parameters:
    """Those of an exported file."""
    arrays = {name: np.array(x) for name, x in document["parameters"].items() if type(x) is list}
    return Parameters(**document["parameters"] | arrays)


def _counts(batch: Batch, inputs: int, path: Path) -> Array:
    """The input as (steps, samples, inputs)."""
    x = batch.dense(inputs).swapaxes(0, 1)
    if (others := x[(x < 0) | (x != np.rint(x))]).size:
        raise InputError(
            f"wrote {path}, but Xylo takes counts of spikes, and these recordings give inputs such "
            f"as {others[0]:.4g}: turn them into spikes, and train on those"
        )
    if x.max() > MOST_INPUT_SPIKES:
        warnings.warn(
            f"Xylo takes {MOST_INPUT_SPIKES} spikes a step on an input, and loses any more: lower "
            "data.dt, or set data.binary",
            DataWarning,
            stacklevel=1,
        )
    return x
