"""`/sweeps`: the list, and one sweep's table."""

import math
import time

from fastapi import Response

from spikepod.sweeps import table
from spikepod.sweeps.records import SweepReport
from spikepod_api.dashboard import queries
from spikepod_api.dashboard.compare import MAX_JOBS
from spikepod_api.dashboard.pages import Visitor, page_router
from spikepod_api.dependencies import Id, Paging
from spikepod_store.sweeps import sweeps

router = page_router()
_POINTS = 100
_CURVE_SECONDS = 4


@router.get("/sweeps")
def sweeps_page(visit: Visitor, window: Paging) -> Response:
    """Newest first."""
    return visit.page("sweeps.html", page=sweeps.list_sweeps(visit.store, window), window=window)


@router.get("/sweeps/{id}")
def sweep_page(id: Id, visit: Visitor) -> Response:
    """A row for each setting."""
    sweep = sweeps.report(visit.store, id)
    return visit.page(
        "sweep.html",
        sweep=sweep,
        best=table.best(sweep),
        note=table.note,
        unit=table.unit(sweep.ranked_by),
        each=table.runs_of_a_setting(sweep),
        failures=table.failures(sweep),
        texts=_texts(sweep),
        drawn=_drawn(sweep),
        revision=time.time() // _CURVE_SECONDS if sweep.state == "running" else 0,
        axis=_axis(sweep),
    )


def _texts(sweep: SweepReport) -> list[list[str]]:
    rows = (table.named_values(sweep, setting) for setting in sweep.settings)
    return [list(map(table.value_text, row.values())) for row in rows]


def _drawn(sweep: SweepReport) -> list[int]:
    """The positions of the settings that get a curve: all of a few, or else the best."""
    means = [s.val_score.mean if s.val_score else -math.inf for s in sweep.settings]
    return sorted(sorted(range(len(means)), key=lambda at: -means[at])[:MAX_JOBS])


@router.get("/sweeps/{id}/curves")
def sweep_curves(id: Id, visit: Visitor) -> Response:
    """For the charts: each setting's mean over its seeds."""
    sweep = sweeps.report(visit.store, id)
    texts = _texts(sweep)
    return visit.data(
        [
            queries.mean_curves(visit.store, [run.job for run in sweep.settings[at].runs], _POINTS)
            | {"name": ", ".join(f"{text:.32}" for text in texts[at])}
            for at in _drawn(sweep)
        ]
    )


def _axis(sweep: SweepReport) -> tuple[float, float]:
    """The scores at the ends of the scale on which each mean ± sd is drawn."""
    spreads = [s.val_score or s.test_score for s in sweep.settings]
    ends = [s.mean + side * (s.sd or 0) for s in spreads if s for side in (-1, 1)]
    return min(ends, default=0) - 0.005, max(ends, default=1) + 0.005
