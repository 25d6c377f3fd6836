"""Sweeps. Every run is an ordinary job, queued at the start, so a sweep needs no process."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Connection, RowMapping, delete, func, insert, select, update

from spikepod.errors import Conflict, NotFound
from spikepod.records import Page, State
from spikepod.results import BALANCED_SCORES, metric_of
from spikepod.sweeps.records import Folds, Run, SettingResult, Spread, SweepRecord, SweepReport
from spikepod.sweeps.search import Setting, SweepSpec
from spikepod_store.accounts import quotas
from spikepod_store.accounts.users import User
from spikepod_store.db.database import insert_new, now
from spikepod_store.db.paging import Window, read_page
from spikepod_store.db.tables import jobs, sweep_runs, sweeps
from spikepod_store.files import garbage
from spikepod_store.files.names import distinct_names
from spikepod_store.queue import scheduling
from spikepod_store.queue.jobs import (
    RequestKey,
    Submission,
    add_inputs,
    delete_jobs,
    input_digests,
    row_for,
)
from spikepod_store.queue.partitions import Needs, read_partitions
from spikepod_store.queue.transitions import move_all
from spikepod_store.store import Store

UNFINISHED = (State.QUEUED, State.RUNNING, State.PAUSED)
_DELETED_AT_ONCE = 50


class PlannedRun(NamedTuple):
    """It names its setting by position."""

    setting: int
    submission: Submission
    fold: str | None


@dataclass(frozen=True)
class Planned:
    """A sweep that has been checked."""

    request: SweepSpec
    settings: list[Setting]
    runs: list[PlannedRun]
    folds: Folds | None


def create(store: Store, user: User, planned: Planned, key: RequestKey | None = None) -> int:
    """Queue every run, or none. A request that has been seen before gives its first sweep."""
    request = planned.request
    values = {
        "name": request.spec.name,
        "owner": user.name,
        "backend": planned.runs[0].submission.needs.backend,
        "keys": request.keys,
        "settings": [[setting[k] for k in request.keys] for setting in planned.settings],
        "seeds": request.seeds,
        "folds": planned.folds.model_dump() if planned.folds else None,
        "halving": request.halving.model_dump() if request.halving else None,
        "idempotency_key": key.key if key else None,
        "request_digest": key.digest if key else None,
    }
    rows = [row_for(user, run.submission) for run in planned.runs]
    digests = [input_digests(run.submission.spec) for run in planned.runs]
    with store.db.write() as connection:
        statement = insert_new(connection, sweeps).values(**values, created_at=now())
        sweep_id: int | None = connection.scalar(statement.returning(sweeps.c.id))
        if sweep_id is None:
            earlier = _earlier(connection, user, key) if key else None
            assert earlier is not None
            return earlier
        adding = insert(jobs).values(created_at=now())
        ids = connection.scalars(adding.returning(jobs.c.id, sort_by_parameter_order=True), rows)
        runs = dict(zip(ids.all(), planned.runs, strict=True))
        places = [{"job_id": job, "setting": r.setting, "fold": r.fold} for job, r in runs.items()]
        connection.execute(insert(sweep_runs).values(sweep_id=sweep_id), places)
        add_inputs(connection, user, dict(zip(runs, digests, strict=True)))
        quotas.check_queue(connection, store.settings, user.name)
    scheduling.reschedule(store)
    return sweep_id


def find_repeat(store: Store, user: User, key: RequestKey) -> int | None:
    """The sweep that this request has already made, if any."""
    with store.db.read() as connection:
        return _earlier(connection, user, key)


def _earlier(connection: Connection, user: User, key: RequestKey) -> int | None:
    same = (sweeps.c.idempotency_key == key.key) & (sweeps.c.owner == user.name)
    row = connection.execute(select(sweeps.c.id, sweeps.c.request_digest).where(same)).first()
    if row is None:
        return None
    if row.request_digest != key.digest:
        raise Conflict(f"this Idempotency-Key was used for sweep {row.id}, with another request")
    return int(row.id)


def read_sweep(connection: Connection, sweep_id: int, *, lock: bool = False) -> RowMapping:
    """A sweep's row. With `lock`, nobody else changes it until the transaction ends."""
    query = select(sweeps).where(sweeps.c.id == sweep_id)
    row = connection.execute(query.with_for_update() if lock else query).mappings().first()
    if row is None:
        raise NotFound(f"there is no sweep {sweep_id}")
    return row


def _record(row: RowMapping, states: dict[str, int]) -> dict[str, Any]:
    ended = "cancelled" if row["cancelled"] else "finished"
    state = "running" if any(states.get(state) for state in UNFINISHED) else ended
    return {**row, "state": state, "runs": dict.fromkeys(State, 0) | states}


def list_sweeps(store: Store, window: Window) -> Page[SweepRecord]:
    """Sweeps, newest first."""

    def convert(rows: Sequence[RowMapping]) -> list[SweepRecord]:
        groups = sweep_runs.c.sweep_id, jobs.c.state
        query = select(*groups, func.count()).join_from(sweep_runs, jobs).group_by(*groups)
        counts: dict[int, dict[str, int]] = defaultdict(dict)
        listed = sweep_runs.c.sweep_id.in_([row["id"] for row in rows])
        for sweep_id, state, count in connection.execute(query.where(listed)):
            counts[sweep_id][state] = count
        return [SweepRecord.model_validate(_record(row, counts[row["id"]])) for row in rows]

    with store.db.read() as connection:
        return read_page(connection, select(sweeps), sweeps.c.id, window, convert, descending=True)


def report(store: Store, sweep_id: int) -> SweepReport:
    """A sweep with its table. A run that has been removed no longer counts."""
    columns = (jobs.c[name] for name in ("state", "error", "summary", *Needs._fields))
    of_spec = (jobs.c.spec[key].label(key) for key in ("seed", "task"))
    query = select(
        sweep_runs.c.setting, sweep_runs.c.fold, jobs.c.id.label("job"), *of_spec, *columns
    )
    query = query.join_from(sweep_runs, jobs).where(sweep_runs.c.sweep_id == sweep_id)
    with store.db.read() as connection:
        row = read_sweep(connection, sweep_id)
        runs = connection.execute(query.order_by(jobs.c.id)).mappings().all()
        balanced = balanced_score(connection, sweep_id)
        by_state, by_setting = defaultdict(list), defaultdict(list)
        for run in runs:
            by_state[run["state"]].append(run)
            by_setting[run["setting"]].append(run)
        waiting = None
        if by_state[State.QUEUED] and not by_state[State.RUNNING]:
            needs = Needs.of(by_state[State.QUEUED][0])
            waiting = scheduling.why_waiting(needs, read_partitions(connection))
    metric = metric_of(runs[0]["task"] if runs else None)
    settings = [
        _result(row, index, by_setting[index], balanced or metric)
        for index in range(len(row["settings"]))
    ]
    record = _record(row, {state: len(those) for state, those in by_state.items()})
    record |= {"metric": metric, "balanced_score": balanced}
    record["input_names"] = distinct_names(store, *chain.from_iterable(row["settings"]))
    return SweepReport.model_validate(record | {"settings": settings, "waiting": waiting})


def balanced_score(connection: Connection, sweep_id: int) -> str | None:
    """The `train.select` of all a sweep's runs, if it weighs every class alike."""
    query = select(jobs.c.spec[("train", "select")].as_string()).join_from(jobs, sweep_runs)
    chosen = set(connection.scalars(query.where(sweep_runs.c.sweep_id == sweep_id)))
    return next((score for score in BALANCED_SCORES if chosen == {score}), None)


def _result(sweep: RowMapping, index: int, runs: list[RowMapping], score: str) -> SettingResult:
    summaries, by_fold = [], defaultdict(list)
    for run in runs:
        if run["state"] == State.SUCCEEDED:
            summaries.append(run["summary"])
            by_fold[run["fold"]].append(run["summary"])

    def spread(figure: str, of: list[dict[str, Any]] = summaries) -> Spread | None:
        if not (values := [each[figure] for each in of if each.get(figure) is not None]):
            return None
        sd = statistics.stdev(values) if len(values) > 1 else None
        return Spread(mean=statistics.fmean(values), sd=sd)

    names = (f"{split}_{name}" for name in ("accuracy", "r2", score) for split in ("val", "test"))
    scores = {name: spread(name) for name in names}
    folds = {fold: spread(f"test_{score}", of) for fold, of in by_fold.items()}
    return SettingResult(
        values=dict(zip(sweep["keys"], sweep["settings"][index], strict=True)),
        n=len(summaries),
        **scores,
        test_by_fold={fold: each for fold, each in folds.items() if fold and each},
        seconds=spread("seconds"),
        stopped_at=sweep["stopped"].get(str(index)),
        runs=[Run.model_validate(run) for run in runs],
    )


def sweep_of(store: Store, job_id: int) -> int | None:
    """The sweep that a job is a run of."""
    with store.db.read() as connection:
        query = select(sweep_runs.c.sweep_id).where(sweep_runs.c.job_id == job_id)
        sweep_id: int | None = connection.scalar(query)
    return sweep_id


def cancel_runs(
    connection: Connection, sweep_id: int, note: str, setting: int | None = None
) -> int:
    """Cancel the unfinished runs of a sweep, or of one setting, and count them."""
    ours = select(sweep_runs.c.job_id).where(sweep_runs.c.sweep_id == sweep_id)
    if setting is not None:
        ours = ours.where(sweep_runs.c.setting == setting)
    unfinished = jobs.c.id.in_(ours) & jobs.c.state.in_(UNFINISHED)
    query = select(jobs.c.id).where(unfinished).order_by(jobs.c.id)
    locked = connection.scalars(query.with_for_update()).all()
    those, running = jobs.c.id.in_(locked), jobs.c.state == State.RUNNING
    request = {"stop_request": "cancel", "revision": jobs.c.revision + 1}
    connection.execute(update(jobs).where(those, running).values(request))
    move_all(connection, those & ~running, State.CANCELLED, note)
    return len(locked)


def cancel(store: Store, user: User, sweep_id: int) -> None:
    """Cancel every run that has not ended. Those that have keep their results."""
    with store.db.write(urgent=True) as connection:
        _own(connection, user, sweep_id)
        if not cancel_runs(connection, sweep_id, f"with sweep {sweep_id}, by {user.name}"):
            raise Conflict(f"sweep {sweep_id} has ended, so it cannot be cancelled")
        connection.execute(update(sweeps).where(sweeps.c.id == sweep_id).values(cancelled=True))
    store.waker.wake()


def remove(store: Store, user: User, sweep_id: int) -> None:
    """Delete a sweep with all its jobs: a few at a time, since each may have many rows."""
    query = select(jobs.c.id, jobs.c.state).join_from(sweep_runs, jobs).order_by(jobs.c.id)
    query = query.where(sweep_runs.c.sweep_id == sweep_id).with_for_update(of=jobs)
    while True:
        with store.db.write(urgent=True) as connection:
            began = time.monotonic()
            _own(connection, user, sweep_id)
            runs = connection.execute(query).all()
            for run in runs:
                if run.state == State.RUNNING:
                    raise Conflict(f"sweep {sweep_id} is running job {run.id}: cancel it first")
            delete_jobs(connection, [run.id for run in runs[:_DELETED_AT_ONCE]])
            if len(runs) <= _DELETED_AT_ONCE:
                connection.execute(delete(sweeps).where(sweeps.c.id == sweep_id))
                break
            cancel_runs(connection, sweep_id, "its sweep is being removed")  # so that none starts
        time.sleep(time.monotonic() - began)  # SQLite's waiting writers only poll for their turn
    garbage.collect(store)


def _own(connection: Connection, user: User, sweep_id: int) -> None:
    user.require_owner(read_sweep(connection, sweep_id, lock=True)["owner"], f"sweep {sweep_id}")
