"""What a report is about: some runs of one setting, or a sweep's."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError

import spikepod
from spikepod.client import Job
from spikepod.errors import Conflict, InputError, NotFound
from spikepod.records import State
from spikepod.results import EpochMetrics, Summary
from spikepod.spec.loading import load_spec, parse_spec
from spikepod.sweeps import table
from spikepod.sweeps.records import SettingResult, SweepReport
from spikepod_engine.library.model import load
from spikepod_engine.train.confusion import ClassCounts
from spikepod_engine.train.report_file import ReportFile
from spikepod_engine.train.run_folder import RunFolder

MAX_DRAWN = 6  # settings in one figure
# The runs of one setting may differ in these keys of their specs.
_REPEATS = ("seed", "name", "resources", "data.test", "data.fold", "data.split_seed")


@dataclass(frozen=True)
class Run:
    """A finished run. `name` is its folder, or `job:<id>`."""

    name: str
    summary: Summary
    metrics: list[EpochMetrics]
    job: Job | None = None

    def settings(self) -> dict[str, object]:
        """Its spec by keys such as `train.lr`, less those that only make it a repeat."""
        local = RunFolder(Path(self.name).expanduser()).spec
        spec = parse_spec(self.job.record.spec) if self.job else load_spec(local)
        found: dict[str, object] = {}
        for name, section in spec.model_dump(mode="json").items():
            keys = section if isinstance(section, dict) and name not in _REPEATS else None
            found |= {f"{name}.{key}": x for key, x in keys.items()} if keys else {name: section}
        return {key: value for key, value in found.items() if key not in _REPEATS}

    @cached_property
    def answers(self) -> ReportFile | None:
        """None for a run from before there were reports."""
        if self.job is None:
            return _read_answers(Path(self.name).expanduser())
        with tempfile.TemporaryDirectory() as folder, suppress(Conflict, NotFound):
            return _read_answers(self.job.download(folder, RunFolder(Path()).report.name))
        return None


@dataclass(frozen=True)
class Setting:
    """Runs that differ only in their seed or their fold."""

    name: str
    runs: list[Run]
    result: SettingResult | None = None

    @property
    def answers(self) -> list[ReportFile]:
        """Of the runs that have them, on the same kind of set and the same classes as the first."""
        found = [run.answers for run in self.runs if run.answers]
        return [x for x in found if (x.split, x.classes) == (found[0].split, found[0].classes)]

    @property
    def cells(self) -> np.ndarray:
        """The rows (true, predicted, count) of all its runs' confusions."""
        return np.array([cell for x in self.answers for cell in x.confusion], int).reshape(-1, 3)

    def class_counts(self) -> ClassCounts:
        """Summed over its runs."""
        (true, predicted, count), size = self.cells.T, len(self.answers[0].classes)
        parts = (true, count), (predicted, count), (true, count * (true == predicted))
        return ClassCounts(*(np.bincount(at, n, size).astype(int) for at, n in parts))


@dataclass(frozen=True)
class Subject:
    """The settings to draw, and among them the one that is shown in detail."""

    settings: list[Setting]
    best: Setting
    sweep: SweepReport | None = None

    def remarks(self) -> Iterator[str]:
        """What the report leaves out, or mixes."""
        sweep, best = self.sweep, self.best
        if sweep and sweep.state == "running":
            yield f"sweep {sweep.id} is still running, and only its finished runs count"
        if sweep and len(self.settings) < len(sweep.settings):
            yield f"the figures show {len(self.settings)} of the {len(sweep.settings)} settings"
        if not sweep and len(best.runs) > 1:
            first, *others = (run.settings() for run in best.runs)
            if unlike := [key for key in first if any(x.get(key) != first[key] for x in others)]:
                yield f"the runs are averaged as one setting, but differ in {', '.join(unlike)}"
        if missing := len(best.runs) - len(best.answers):
            yield (
                f"{missing} of {len(best.runs)} runs have no report.json, or other classes or sets "
                "than the first, so only their curves and scores count"
            )


def find(names: Sequence[str], client: spikepod.Client | None) -> Subject:
    """One `sweep:<id>`, or any number of folders and `job:<id>`. Those two need a client."""
    if client and any(name.startswith("sweep:") for name in names):
        if len(names) > 1:
            raise InputError("a sweep is reported alone")
        return _of_sweep(client, client.sweep(names[0].removeprefix("sweep:")).record)
    runs = [_of_job(client.job(n)) if client and n.startswith("job:") else _local(n) for n in names]
    places = [run.name if run.job else Path(run.name).expanduser().resolve() for run in runs]
    if twice := [run.name for at, run in enumerate(runs) if places[at] in places[:at]]:
        raise InputError(f"{twice[0]} is named twice, which would shrink the spread")
    if len({run.summary.metric for run in runs}) > 1:
        raise InputError("accuracy and R² cannot be averaged: make a report for each task")
    return Subject([only := Setting("", runs)], only)


def short_keys(sweep: SweepReport) -> list[str]:
    """A key's last part, such as `neuron`, where that is enough to tell it from the others."""
    ends = [key.rpartition(".")[2] for key in sweep.keys]
    return [end if ends.count(end) == 1 else key for key, end in zip(sweep.keys, ends, strict=True)]


def _of_sweep(client: spikepod.Client, sweep: SweepReport) -> Subject:
    def rank(result: SettingResult) -> tuple[bool, float]:
        return bool(result.stopped_at), -result.val_score.mean if result.val_score else np.inf

    def setting(result: SettingResult) -> Setting:
        values = map(table.value_text, table.named_values(sweep, result).values())
        name = ", ".join(f"{k} = {v:.24}" for k, v in zip(short_keys(sweep), values, strict=True))
        done = (run for run in result.runs if run.state is State.SUCCEEDED)
        return Setting(name, [_of_job(client.job(run.job)) for run in done], result)

    if not (ranked := sorted((each for each in sweep.settings if each.n), key=rank)[:MAX_DRAWN]):
        advice = f"`spikepod sweep show {sweep.id}` tells why"
        raise InputError(f"no run of sweep {sweep.id} has succeeded: {advice}")
    settings = [setting(each) for each in sweep.settings if any(each is top for top in ranked)]
    return Subject(settings, next(s for s in settings if s.result is ranked[0]), sweep)


def _of_job(job: Job) -> Run:
    if job.summary is None:
        raise InputError(f"job {job.id} has no results: its state is {job.state}")
    return Run(f"job:{job.id}", job.summary, job.metrics(), job)


def _local(name: str) -> Run:
    if not RunFolder(Path(name).expanduser()).summary.is_file():
        raise InputError(f"{name} is not a finished run's folder, job:<id> or sweep:<id>")
    model = load(name)
    if not (model.summary and model.metrics):
        raise InputError(f"{name} has lost its metrics")
    return Run(name, model.summary, model.metrics)


def _read_answers(folder: Path) -> ReportFile | None:
    if not (path := RunFolder(folder).report).exists():
        return None
    try:
        return ReportFile.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{path} cannot be read: delete it to report the rest") from None
