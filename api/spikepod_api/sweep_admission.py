"""Turns a sweep into its runs, each of which passes the checks of any other job."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product

from spikepod.errors import Problem, SpecError
from spikepod.spec import JobSpec
from spikepod.spec.job import INPUT_KEYS
from spikepod.sweeps.search import MAX_RUNS, Setting, SweepSpec
from spikepod.sweeps.table import value_text
from spikepod_api import pacing
from spikepod_api.admission import admit
from spikepod_api.folds import folds_of, testing_on
from spikepod_api.named_data import as_written
from spikepod_api.planning import Planner
from spikepod_store.accounts.users import User
from spikepod_store.files import uploads
from spikepod_store.queue.jobs import Submission
from spikepod_store.queue.partitions import AUTOMATIC, Needs, read_partitions
from spikepod_store.store import Store
from spikepod_store.sweeps.sweeps import Planned, PlannedRun

_LONGEST_REST = 10  # seconds: well within a client's patience
_MAX_NAME = 200


def admit_sweep(store: Store, user: User, sweep: SweepSpec, *, dry_run: bool = False) -> Planned:
    """Check every setting. Raises `SpecError` or `Forbidden`."""
    began = time.thread_time()
    try:
        return _admit_settings(store, user, sweep, dry_run)
    finally:  # a few bytes can ask for much work, in a draft or a refused sweep too
        pacing.rest_afterwards(min(time.thread_time() - began, _LONGEST_REST))


def _admit_settings(store: Store, user: User, sweep: SweepSpec, dry_run: bool) -> Planned:
    settings, planner = sweep.settings(), Planner()
    # Before the settings go in, so that a value which is varied counts even if it is the default.
    sweep = sweep.model_copy(update={"spec": as_written(sweep.spec)})

    @contextmanager
    def checking(setting: Setting) -> Iterator[None]:
        try:
            yield
        except SpecError as error:
            raise _in_setting(error, setting) from None

    def plan(setting: Setting) -> tuple[JobSpec, Submission]:
        with checking(setting):
            spec = sweep.spec_for(setting)
            return spec, admit(store, user, spec, dry_run=True, planner=planner)[0]

    def settle(setting: Setting, spec: JobSpec, planned: Submission) -> Submission:
        """A plan stands, unless its back end was open or it has yet to copy a job's model."""
        if planned.needs.backend == backend and not spec.train.init:
            return planned
        resources = spec.resources.model_copy(update={"backend": backend})
        spec = spec.model_copy(update={"resources": resources})
        with checking(setting):
            return admit(store, user, spec, dry_run=dry_run, planner=planner)[0]

    plans = list(map(plan, settings))
    backend = _one_backend(store, [planned.needs for _, planned in plans])
    firsts = [settle(setting, *each) for setting, each in zip(settings, plans, strict=True)]
    shown = [_with_file_names(store, setting) for setting in settings]
    folds = folds_of(store, user, sweep.folds, [f.spec for f in firsts]) if sweep.folds else None
    names: Sequence[str | None] = folds.names if folds else [None]
    if (count := len(settings) * len(names) * sweep.seeds) > MAX_RUNS:
        message = f"bring the sweep to {count:,} runs; the limit is {MAX_RUNS:,}"
        raise SpecError(Problem("folds", message))

    def run(index: int, fold: str | None, offset: int) -> PlannedRun:
        first, setting = firsts[index], shown[index]
        if folds and fold:
            first = replace(first, spec=testing_on(first.spec, folds, fold))
            setting = setting | {"fold": fold}
        return PlannedRun(index, _run(first, setting, first.spec.seed + offset), fold)

    # Seed by seed and fold by fold, so that every setting has a first result early on.
    order = product(range(sweep.seeds), names, range(len(settings)))
    return Planned(sweep, settings, [run(index, fold, n) for n, fold, index in order], folds)


def _one_backend(store: Store, all_needs: list[Needs]) -> str:
    """`auto` becomes one kind now: back ends round differently, which would blur the table."""
    with store.db.read() as connection:
        partitions = read_partitions(connection)
    names = {needs.partition for needs in all_needs}
    kinds = {needs.backend for needs in all_needs} - {"auto"}
    if any(needs.backend == "auto" for needs in all_needs):
        named = (p.offer.backends[0] for p in partitions if p.offer.name in names)
        kinds |= set(named).intersection(AUTOMATIC)
    if len(kinds) > 1:
        message = f"a sweep runs on one kind of back end, not on {' and '.join(sorted(kinds))}"
        raise SpecError(Problem("resources", message))
    if kinds:
        return kinds.pop()
    usable = [p.offer for p in partitions if p.worker.status in ("idle", "busy")]
    fit = (any(o.fits(needs._replace(backend="cuda")) for o in usable) for needs in all_needs)
    return "cuda" if all(fit) else "cpu"


def _in_setting(error: SpecError, setting: Setting) -> SpecError:
    where = ", ".join(f"{key}={value_text(value):.60}" for key, value in setting.items())
    if not where:
        return error
    return SpecError(*(Problem(p.field, f"{p.message} [with {where}]") for p in error.problems))


def _with_file_names(store: Store, setting: Setting) -> Setting:
    """An admitted setting, with each upload called what its uploader called it."""
    return setting | {
        key: uploads.find_blob(store, value.removeprefix("sha256:")).label
        for key in map(".".join, INPUT_KEYS)
        if isinstance(value := setting.get(key), str) and value.startswith("sha256:")
    }


def _run(first: Submission, setting: Setting, seed: int) -> Submission:
    """A run is named after what sets it apart."""
    values = (
        f"{k.rpartition('.')[2]}={value_text(v):.40}" for k, v in setting.items() if k != "name"
    )
    ending = f" seed={seed}"
    name = " ".join(filter(None, (first.spec.name, *values)))[: _MAX_NAME - len(ending)] + ending
    return replace(first, spec=first.spec.model_copy(update={"name": name.strip(), "seed": seed}))
