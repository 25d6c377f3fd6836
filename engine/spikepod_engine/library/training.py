"""`spikepod.train`."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from spikepod.display import ProgressDisplay, console
from spikepod.errors import InputError, SpikepodError
from spikepod.results import EpochMetrics
from spikepod.spec import JobSpec
from spikepod.spec.loading import SpecLike, as_document, locate_inputs, parse_spec, plain
from spikepod_engine.commands.train import require_local
from spikepod_engine.library.model import Model, load
from spikepod_engine.library.sources import Sources, is_array
from spikepod_engine.train import run_folder, trainer

_KEYS = {"data": "source", "validation": "validation", "test": "test"}


def train(
    spec: SpecLike,
    data: Any = None,
    validation: Any = None,
    test: Any = None,
    out: str | os.PathLike[str] | None = None,
    on_epoch: Callable[[EpochMetrics], object] | None = None,
    *,
    progress: bool = True,
) -> Model:
    """Train in this process, as `spikepod train` does, and give the best epoch's model.

    - `spec` is a path, a dict or a `JobSpec`. With `data` it needs no `data` section.
    - `data` is `(x, y)` with `x` as [sample, time, input], any sequence of (events, label) such as
      a tonic dataset, a path, or a dict of the arrays that an `.npz` would hold, such as `x`, `y`,
      `lengths` and `subject`. Arrays set `data.steps`, unless the spec does.
    - `validation` and `test` are the same, or a share to hold out. They win over the spec's.
    - `out` is a folder for the run's files, and for a copy of any data given here. With none,
      nothing is left on disk but the cache.
    - `on_epoch` gets each epoch's metrics. If it returns `False`, the run ends there.
    - `progress` shows a bar, and a line for each epoch. Warnings are in `model.summary` too.
    """
    if not (on_epoch is None or callable(on_epoch)):
        raise InputError(f"on_epoch should be a function, not {type(on_epoch).__name__}")
    with Sources() as sources, _display(shown=progress) as display:
        job = _job(spec, {"data": data, "validation": validation, "test": test}, sources)
        if out is None and job.train.tensorboard:
            raise InputError("train.tensorboard: its events go in the run's folder, so give `out`")
        if out is None:
            folder = Path(sources.enter_context(tempfile.TemporaryDirectory(prefix="spikepod-")))
        else:
            folder = Path(out).expanduser()
            job = _with_data_in(folder, job, sources)
        follower = _Follower(job, display, on_epoch)
        if trainer.train(job, folder, follower, checkpoint_seconds=60 if out else math.inf) is None:
            advice = f"; `spikepod train {folder}/spec.yaml --out {folder} --resume` goes on"
            raise SpikepodError(f"resources.max_time ran out{advice if out else ''}")
        return load(folder)


class _Display(Protocol):
    def advance(self, label: str, done: float, total: float) -> None: ...
    def say(self, line: str) -> None: ...


def _display(*, shown: bool) -> AbstractContextManager[_Display | None]:
    if shown and console().is_jupyter:
        from spikepod_engine.library.notebook import NotebookDisplay

        return NotebookDisplay()
    return ProgressDisplay() if shown else nullcontext()


def _job(spec: SpecLike, given: dict[str, Any], sources: Sources) -> JobSpec:
    document, home = as_document(spec)
    if not isinstance(section := document.get("data") or {}, dict):
        return parse_spec(document)
    for argument, value in given.items():
        is_groups = isinstance(value, Mapping) and "x" not in value
        if argument != "data" and (is_groups or isinstance(value, Real)):
            section[argument] = plain(value)
        elif is_array(value) and not isinstance(value, list):
            raise InputError(f"{argument} needs its targets too: give {argument}=(x, y)")
        elif value is not None:
            section[_KEYS[argument]] = sources.add(argument, value)
    if shape := sources.shapes.get("data"):
        _fit_to_arrays(section, shape, stacked=sources.files["data"].suffix == ".npz")
    job = parse_spec(document | {"data": section})
    from_here = {f"data.{_KEYS[argument]}" for argument, x in given.items() if x is not None}
    return locate_inputs(job, home, from_here).map_inputs(require_local)


def _fit_to_arrays(section: dict[str, Any], shape: tuple[int, ...], *, stacked: bool) -> None:
    """Take the steps from the arrays, whose order of axes is no guess here."""
    if axes := section.get("axes"):
        if stacked and len(axes) == len(shape) and "time" in axes:
            section.setdefault("steps", shape[axes.index("time")])
    elif len(shape) in (3, 5):
        section.setdefault("steps", shape[1])
        if stacked and len(shape) == 3 and shape[1] < shape[2]:
            section["axes"] = ["sample", "time", "channel"]


def _with_data_in(folder: Path, job: JobSpec, sources: Sources) -> JobSpec:
    """So that the run's spec names files that last."""
    with run_folder.claim(folder, resume=False):
        kept = {f"data.{_KEYS[name]}": sources.keep(name, folder) for name in sources.files}
    return job.map_inputs(lambda key, source: kept.get(key, source))


class _Follower(trainer.Observer):
    def __init__(
        self,
        job: JobSpec,
        display: _Display | None,
        on_epoch: Callable[[EpochMetrics], object] | None,
    ) -> None:
        self._display, self._on_epoch, self._enough = display, on_epoch, False
        self._deadline = time.monotonic() + (job.resources.max_time or math.inf)

    def progress(self, label: str, done: int, total: int) -> None:
        if self._display:
            self._display.advance(label, done, total)

    def message(self, text: str) -> None:
        if self._display:
            self._display.say(text)

    def epoch(self, metrics: EpochMetrics) -> None:
        answer = self._on_epoch(metrics.model_copy(deep=True)) if self._on_epoch else None
        self._enough = answer is False or answer is np.False_

    def should_finish(self) -> bool:
        return self._enough

    def should_stop(self) -> bool:
        return time.monotonic() > self._deadline
