"""Asynchronous successive halving: no run waits for another, and a setting stops as a whole.

Stopping single runs would leave only a setting's lucky seeds to its mean.
"""

import math
import statistics
from collections import defaultdict

from sqlalchemy import Connection, RowMapping, select, update

from spikepod.sweeps.search import Halving
from spikepod_store.db.scores import score
from spikepod_store.db.tables import jobs, metrics, sweep_runs, sweeps
from spikepod_store.store import Store
from spikepod_store.sweeps.sweeps import UNFINISHED, balanced_score, cancel_runs, read_sweep

Scores = dict[int, dict[int, float]]  # [epoch][setting]: the mean validation score
_LAST_EPOCH = 1_000_000


def losers(scores: Scores, factor: int, stopped: dict[int, int]) -> dict[int, int]:
    """The settings to stop now, each with the epoch at which it ranks too low.

    Of the n settings that have come to an epoch, the best ⌈n / factor⌉ go on, and those level with
    them. The means move as more seeds come in, but one setting is always left.
    """
    out = dict(stopped)
    for epoch, means in sorted(scores.items()):
        entered = [setting for setting in means if out.get(setting, epoch) >= epoch]
        passed = sorted((means[s] for s in entered if out.get(s) != epoch), reverse=True)
        going = [setting for setting in entered if setting not in out]
        if going and len(entered) >= factor:
            lowest = min(passed[: math.ceil(len(entered) / factor)])
            bar = min(lowest, max(means[setting] for setting in going))
            out |= {setting: epoch for setting in going if means[setting] < bar}
    return {setting: epoch for setting, epoch in out.items() if setting not in stopped}


def stop_poor_settings(store: Store) -> None:
    """Rank the settings of every sweep that asks for it. Any number of processes may do this."""
    busy = select(sweep_runs.c.sweep_id).join(jobs).where(jobs.c.state.in_(UNFINISHED))
    query = select(sweeps).where(sweeps.c.halving.is_not(None), sweeps.c.id.in_(busy))
    with store.db.read() as connection:
        rows = connection.execute(query).mappings().all()
        due = [row["id"] for row in rows if _to_stop(connection, row)]
    for sweep_id in due:
        with store.db.write() as connection:
            row = read_sweep(connection, sweep_id, lock=True)
            stopped = dict(row["stopped"])
            for setting, epoch in _to_stop(connection, row).items():
                note = f"sweep {sweep_id} stopped this setting, which ranked low at epoch {epoch}"
                if cancel_runs(connection, sweep_id, note, setting):
                    stopped[str(setting)] = epoch
            connection.execute(
                update(sweeps).where(sweeps.c.id == sweep_id).values(stopped=stopped)
            )
        store.waker.wake()


def _to_stop(connection: Connection, sweep: RowMapping) -> dict[int, int]:
    """The losers that still have runs to stop."""
    rule = Halving.model_validate(sweep["halving"])
    rungs = [e for power in range(21) if (e := rule.epoch * rule.factor**power) < _LAST_EPOCH]
    runs = sweep_runs.join(jobs)
    ours = sweep_runs.c.sweep_id == sweep["id"]
    figures, balanced = metrics.c.figures, balanced_score(connection, sweep["id"])
    ranked = figures[f"val_{balanced}"].as_float() if balanced else score(figures, "val")
    query = (
        select(metrics.c.epoch, sweep_runs.c.setting, ranked)
        .select_from(runs.join(metrics))
        .where(ours, metrics.c.epoch.in_(rungs), metrics.c.epoch < jobs.c.epochs)
        .where(jobs.c.state != "failed")
    )
    seen: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for epoch, setting, value in connection.execute(query):
        if value is not None:
            seen[epoch][setting].append(value)
    scores = {e: {s: statistics.fmean(a) for s, a in of.items()} for e, of in seen.items()}
    stopped = {int(setting): epoch for setting, epoch in sweep["stopped"].items()}
    going = select(sweep_runs.c.setting).select_from(runs).where(ours, jobs.c.state.in_(UNFINISHED))
    unfinished = set(connection.scalars(going))
    return {s: e for s, e in losers(scores, rule.factor, stopped).items() if s in unfinished}
