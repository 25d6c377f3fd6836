"""The dashboard's queries. What each gives has a bound, whatever the number of jobs or epochs."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import ColumnElement, Text, case, cast, func, or_, select

from spikepod.records import JobRecord, LogLine, State
from spikepod_store.db.database import now
from spikepod_store.db.scores import score
from spikepod_store.db.tables import jobs, logs, metrics, sweep_runs
from spikepod_store.queue.jobs import to_records
from spikepod_store.store import Store

Order = Literal["id", "name", "owner", "state", "validation", "test", "queue"]
_SPARK_POINTS = 20
_AVERAGED = ("val_accuracy", "val_r2", "val_loss", "train_loss")
MAX_WARNINGS = 20
_WARNING = "warning: "
_VALIDATION = func.coalesce(score(jobs.c.summary, "val"), score(jobs.c.latest, "val"))
_ORDERS: dict[Order, ColumnElement[Any]] = {
    "id": jobs.c.id,
    "name": func.lower(jobs.c.name),
    "owner": jobs.c.owner,
    "state": jobs.c.state,
    "validation": _VALIDATION,
    "test": score(jobs.c.summary, "test"),
    "queue": -jobs.c.priority,
}


@dataclass(frozen=True)
class Search:
    """Which jobs, in what order. `text` is looked for in names, tags and owners."""

    state: State | None = None
    owner: str | None = None
    sweep: int | None = None
    text: str = ""
    order: Order = "id"
    descending: bool = True


@cache
def _cased_letters() -> dict[str, list[str]]:
    """The letters that fold to each text, other than that text itself."""
    letters = defaultdict(list)
    for letter in map(chr, range(0x20000)):  # the higher planes have no case
        if letter.casefold() != letter:
            letters[letter.casefold()].append(letter)
    return dict(letters)


def _in_any_case(word: str) -> str:
    """A pattern with each case spelt out: SQLite folds only ASCII, and PostgreSQL by its locale."""

    def spellings(folded: str) -> str:
        plain = re.escape(folded) if len(folded) == 1 else "".join(map(spellings, folded))
        return f"(?:{'|'.join([plain, *_cased_letters().get(folded, ())])})"

    return "".join(spellings(part.casefold()) for part in re.findall("(?i)ss|.", word))  # ss is ß


def _has_tag(store: Store, pattern: str) -> ColumnElement[bool]:
    each = func.json_each if store.db.embedded else func.json_array_elements_text
    tags = each(jobs.c.spec["tags"]).table_valued("value")
    return select(tags).where(tags.c.value.regexp_match(pattern)).exists()


def _filters(store: Store, search: Search) -> list[ColumnElement[bool]]:
    filters = []
    if search.owner:
        filters.append(jobs.c.owner == search.owner)
    if search.sweep:
        runs = select(sweep_runs.c.job_id).where(sweep_runs.c.sweep_id == search.sweep)
        filters.append(jobs.c.id.in_(runs))
    for word in dict.fromkeys(unicodedata.normalize("NFC", search.text).split()):
        pattern, number = _in_any_case(word), cast(jobs.c.id, Text) == word.removeprefix("#")
        places = [column.regexp_match(pattern) for column in (jobs.c.name, jobs.c.owner)]
        filters.append(or_(*places, _has_tag(store, pattern), number))
    return filters


def count_jobs(store: Store, search: Search) -> dict[State, int]:
    """How many jobs in each state match all of a search but its `state`."""
    query = select(jobs.c.state, func.count()).group_by(jobs.c.state)
    query = query.where(*_filters(store, search))
    with store.db.read() as connection:
        return dict.fromkeys(State, 0) | {State(s): n for s, n in connection.execute(query)}


def find_jobs(store: Store, search: Search, skip: int, limit: int) -> list[JobRecord]:
    """A page of the jobs that match. Those that lack the figure to sort by come last."""
    key, number = _ORDERS[search.order], jobs.c.id.desc() if search.descending else jobs.c.id
    order = (
        [] if search.order == "id" else [(key.desc() if search.descending else key).nulls_last()]
    )
    query = select(jobs.c.id).where(*_filters(store, search))
    if search.state:
        query = query.where(jobs.c.state == search.state)
    page = query.order_by(*order, number).offset(skip).limit(limit)  # sorts keys, not whole rows
    with store.db.read() as connection:
        rows = connection.execute(select(jobs).where(jobs.c.id.in_(page)).order_by(*order, number))
        return to_records(connection, rows.mappings().all())


def existing(store: Store, job_ids: Sequence[int]) -> Sequence[int]:
    """Those of some jobs that have not been deleted."""
    with store.db.read() as connection:
        return connection.scalars(select(jobs.c.id).where(jobs.c.id.in_(job_ids))).all()


def run_times(store: Store, records: Sequence[JobRecord]) -> dict[int, float]:
    """For each job that has started, the seconds that it has spent on workers."""
    # `run_seconds` is only as new as the last heartbeat, which a first attempt can better.
    first = (jobs.c.state == State.RUNNING) & (jobs.c.attempt == 1)
    seconds = case((first, now() - jobs.c.started_at), else_=jobs.c.run_seconds)
    started = [job.id for job in records if job.started_at]
    with store.db.read() as connection:
        rows = connection.execute(select(jobs.c.id, seconds).where(jobs.c.id.in_(started)))
        return {job_id: max(0, spent) for job_id, spent in rows}


def owners(store: Store) -> Sequence[str]:
    """Those who have jobs."""
    with store.db.read() as connection:
        return connection.scalars(
            select(jobs.c.owner).distinct().order_by("owner").limit(200)
        ).all()


def sparklines(store: Store, records: Sequence[JobRecord]) -> dict[int, list[tuple[int, float]]]:
    """For each job, its score at a few evenly spaced epochs."""
    wanted = [
        (metrics.c.job_id == job.id)
        & metrics.c.epoch.in_([1, *range(job.epoch, 1, -math.ceil(job.epoch / _SPARK_POINTS))])
        for job in records
        if job.epoch
    ]
    lines: dict[int, list[tuple[int, float]]] = defaultdict(list)
    if wanted:
        scores = score(metrics.c.figures, "val"), score(metrics.c.figures, "train")
        query = select(metrics.c.job_id, metrics.c.epoch, func.coalesce(*scores))
        with store.db.read() as connection:
            for job_id, epoch, value in sorted(connection.execute(query.where(or_(*wanted)))):
                lines[job_id].append((epoch, value))
    return lines


def stride(epochs: int, points: int) -> int:
    """The step between the epochs of a curve of at most so many points: 1, 2, 5, 10, 20…"""
    steps: Iterable[int] = (first * 10**power for power in range(9) for first in (1, 2, 5))
    return next(step for step in steps if epochs <= step * points)


def curves(store: Store, job: JobRecord, points: int) -> Sequence[dict[str, Any]]:
    """Evenly spaced epochs' figures, with those of the first, the best and the last."""
    marked = [1, job.epoch, job.summary.best_epoch if job.summary else 1]
    chosen = (metrics.c.epoch % stride(job.epoch, points) == 0) | metrics.c.epoch.in_(marked)
    query = select(metrics.c.figures).where(metrics.c.job_id == job.id, chosen)
    with store.db.read() as connection:
        return connection.scalars(query.order_by(metrics.c.epoch)).all()


def mean_curves(store: Store, job_ids: Sequence[int], points: int) -> dict[str, Sequence[Any]]:
    """Columns of evenly spaced epochs, each the mean over the jobs that have come to it."""
    means = {name: func.avg(metrics.c.figures[name].as_float()) for name in _AVERAGED}
    with store.db.read() as connection:
        epochs = (
            connection.scalar(select(func.max(jobs.c.epoch)).where(jobs.c.id.in_(job_ids))) or 0
        )
        step = stride(epochs, points)
        chosen = metrics.c.epoch.in_([1, *range(step, epochs, step), epochs])
        query = select(metrics.c.epoch, *means.values()).where(
            metrics.c.job_id.in_(job_ids), chosen
        )
        rows = connection.execute(query.group_by(metrics.c.epoch).order_by(metrics.c.epoch)).all()
    return {name: [row[at] for row in rows] for at, name in enumerate(["epoch", *means])}


def last_lines(store: Store, job_id: int, count: int) -> list[LogLine]:
    """The end of a job's log."""
    query = select(logs).where(logs.c.job_id == job_id).order_by(logs.c.number.desc()).limit(count)
    with store.db.read() as connection:
        return [LogLine.model_validate(row) for row in connection.execute(query).mappings()][::-1]


def warnings(store: Store, job: JobRecord) -> list[str]:
    """Until a job has its summary, its warnings are only in its log."""
    if job.summary:
        return job.summary.warnings[:MAX_WARNINGS]
    query = select(logs.c.text).where(logs.c.job_id == job.id, logs.c.text.startswith(_WARNING))
    with store.db.read() as connection:
        lines = connection.scalars(query.order_by(logs.c.number).limit(MAX_WARNINGS))
        return [line.removeprefix(_WARNING) for line in dict.fromkeys(lines)]
