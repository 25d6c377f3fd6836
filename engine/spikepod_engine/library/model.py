"""A trained model, as Python users hold it."""

import os
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

import spikepod
from spikepod.display import listed_score
from spikepod.errors import InputError
from spikepod.results import EpochMetrics, Summary
from spikepod_engine.data import Samples
from spikepod_engine.library.sources import Sources, array_of, is_array
from spikepod_engine.model.weights import FILE_NAME, TrainedModel, check_tensors
from spikepod_engine.train.run_folder import RunFolder
from spikepod_engine.trained import evaluation, recording
from spikepod_engine.trained.evaluation import Evaluation
from spikepod_engine.trained.own_split import OwnSplit
from spikepod_engine.trained.recording import Result
from spikepod_engine.trained.running import Location, no_progress, open_samples
from spikepod_engine.trained.stream import Stream


class Model:
    """A trained network, with all that is needed to run it on new recordings.

    `spikepod.train` and `spikepod.load` give one. It runs on the CPU.
    """

    summary: Summary | None
    """The run's results, such as `test_accuracy`. None for a weights file alone."""
    metrics: list[EpochMetrics]
    """A row for each epoch, which `pandas.DataFrame` takes. Empty for a weights file alone."""

    def __init__(
        self,
        trained: TrainedModel,
        summary: Summary | None,
        metrics: list[EpochMetrics],
        split: OwnSplit | None,
    ) -> None:
        self._trained, self.summary, self.metrics, self._split = trained, summary, metrics, split

    @property
    def classes(self) -> list[str]:
        """The outputs' names, in order."""
        return list(self._trained.classes)

    @property
    def weights(self) -> dict[str, NDArray[np.float32]]:
        """Every tensor by its name, such as `layers.0.weight`. Changes to them take effect."""
        return self._trained.weights

    @property
    def dt(self) -> float:
        """Seconds a step."""
        return self._trained.encoding.dt

    def encode(self, source: Any, **reading: Any) -> NDArray[np.float32]:
        """Recordings as the model's input, [sample, time, input], binned or coded as in training.

        `source` is a path, an array of samples, a list of recordings, or anything that `train`
        takes. `reading` has keys of `data` that say how files are read, such as `time_unit="ms"`.
        """
        return recording.dense_input(self._trained, self._samples(source, reading))

    def run(
        self,
        x: Any,
        record: Collection[str] = (),
        *,
        lengths: ArrayLike | None = None,
        **reading: Any,
    ) -> Result:
        """Run samples from rest. `record` may hold `"spikes"` and `"membranes"`.

        An array of the model's input, [sample, time, input], runs for all its steps, or for each
        sample's own `lengths`. Anything else goes through `encode` first.
        """
        trained = self._checked()
        if is_array(x):
            x = array_of("x", x)
            if recording.is_input(trained, x) and not reading:
                return recording.of_array(trained, x, lengths, record)
            is_still = trained.encoding.kind in ("features", "images")
            if x.ndim < 3 and not (is_still or x.dtype.names):
                raise InputError(
                    f"x should have the shape [sample, time, {trained.graph.inputs}], not "
                    f"{list(x.shape)}; one sample is x[None]"
                )
        if lengths is not None:
            raise InputError("lengths go with an array of the model's input, as encode gives it")
        return recording.of_samples(trained, self._samples(x, reading), record, no_progress)

    def stream(self) -> Stream:
        """A stream at rest, for input that keeps coming. It has its own copy of the weights."""
        return Stream(self._checked())

    def evaluate(self, data: Any = None, **options: Any) -> Evaluation:
        """Score the model as `spikepod evaluate` does: `accuracy` or `r2`, `confusion`, and more.

        `data` is as in `train`. `options` are the command's, such as `split`, and keys for reading.
        It warns if the run trained on some of `data`. With none, it scores what the run held out.
        """
        with Sources() as sources:
            source = None if data is None else sources.add("data", data)
            return evaluation.score_model(self._checked(), self._split, source, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a weights file, for `load`, the commands and `train.init`."""
        if (file := Path(path).expanduser()).is_dir():
            raise InputError(f"{file} is a folder: name a file, such as {file / FILE_NAME}")
        self._checked().save(file)

    def __repr__(self) -> str:
        graph, summary = self._trained.graph, self.summary
        scores = {"validation": summary.val_score, "test": summary.test_score} if summary else {}
        text = "".join(
            f", {split} {listed_score(score, summary.metric)}"
            for split, score in scores.items()
            if summary and score is not None
        )
        return f"<Model {graph.outline}, {graph.parameters:,} parameters{text}>"

    def _checked(self) -> TrainedModel:
        """With the weights as the user may have changed them."""
        graph = self._trained.graph
        if missing := graph.params.keys() - self.weights.keys():
            raise InputError(f"weights: lacks the tensor {min(missing)}")
        given = {name: np.ascontiguousarray(x) for name, x in self.weights.items()}
        return replace(self._trained, weights=check_tensors(given, graph, "weights"))

    def _samples(self, source: Any, reading: dict[str, Any]) -> Samples:
        with Sources() as sources:
            path = sources.add("x", source)
            return open_samples(self._trained, path, no_progress, reading=reading)


def load(model: Location) -> Model:
    """Read a run's folder, a weights file, or `job:<id>` from the service."""
    if isinstance(model, str) and model.startswith("job:"):
        with spikepod.Client() as client, tempfile.TemporaryDirectory() as folder:
            job = client.job(model)
            trained = TrainedModel.load(job.download(folder, FILE_NAME))
            return Model(trained, job.summary, job.metrics(), OwnSplit.of(model))
    path = Path(model).expanduser()
    trained, run = TrainedModel.load(path), RunFolder(path)
    try:
        lines = run.metrics.read_bytes().splitlines() if run.metrics.exists() else []
        metrics = [EpochMetrics.model_validate_json(line) for line in lines]
        finished = run.summary.exists()
        summary = Summary.model_validate_json(run.summary.read_bytes()) if finished else None
        return Model(trained, summary, metrics, OwnSplit.of(path))
    except (OSError, ValidationError):
        raise InputError(
            f"{path}: its summary or metrics cannot be read; {run.model} alone can be loaded"
        ) from None
