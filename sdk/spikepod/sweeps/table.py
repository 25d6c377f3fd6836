"""A sweep's table: in words for people, and in numbers for spreadsheets and data frames."""

import csv
import io
import json
from collections import Counter
from typing import Any

from spikepod.display import metric_name
from spikepod.records import State
from spikepod.results import Metric
from spikepod.sweeps.records import SettingResult, Spread, SweepRecord, SweepReport

_UNFINISHED = (State.QUEUED, State.RUNNING, State.PAUSED)


def value_text(value: object) -> str:
    """A spec's value as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spread_text(spread: Spread | None, metric: Metric) -> str:
    """An accuracy in per cent, as `91.2 ± 0.4`, or an R², as `0.771 ± 0.012`."""
    if spread is None:
        return "-"
    scale, digits = (100, 1) if metric == "accuracy" else (1, 3)
    return " ± ".join(f"{scale * x:.{digits}f}" for x in (spread.mean, spread.sd) if x is not None)


def unit(score: str) -> str:
    """What a heading says of the figures of `spread_text`."""
    return {"accuracy": "%", "r2": metric_name(score)}.get(score, f"{metric_name(score)} %")


def runs_of_a_setting(sweep: SweepRecord) -> str:
    """Such as "6 folds by speaker × 3 seeds"."""
    seeds = f"{sweep.seeds:,} seed{'s' * (sweep.seeds != 1)}"
    if not (folds := sweep.folds):
        return seeds
    return f"{len(folds.names):,} folds{f' by {folds.group}' if folds.group else ''} × {seeds}"


def named_values(sweep: SweepReport, setting: SettingResult) -> dict[str, Any]:
    """A setting's values, with uploads by their names."""
    values = ((key, setting.values[key]) for key in sweep.keys)
    return {k: sweep.input_names.get(v, v) if isinstance(v, str) else v for k, v in values}


def note(setting: SettingResult) -> str:
    """What became of the runs that `n` leaves out."""
    counts = Counter(run.state for run in setting.runs if run.state is not State.SUCCEEDED)
    parts = []
    if setting.stopped_at:
        parts.append(f"stopped early, ranked at epoch {setting.stopped_at}")
        del counts[State.CANCELLED]
    return ", ".join(parts + [f"{count} {state}" for state, count in counts.items()])


def best(sweep: SweepReport) -> SettingResult | None:
    """The setting of the highest mean validation score. The test set never picks."""
    scored = [(s.val_score.mean, s) for s in sweep.settings if s.val_score]
    going = [pair for pair in scored if not pair[1].stopped_at]
    return max(going, key=lambda pair: pair[0])[1] if going and len(sweep.settings) > 1 else None


def failures(sweep: SweepReport) -> dict[str, list[int]]:
    """Each cause of failure, with its jobs."""
    causes: dict[str, list[int]] = {}
    for setting in sweep.settings:
        for run in setting.runs:
            if run.state is State.FAILED:
                causes.setdefault(run.error or "", []).append(run.job)
    return causes


def text_rows(sweep: SweepReport) -> tuple[list[str], list[list[str]]]:
    """The headings and rows that a terminal or a notebook shows."""
    chosen = best(sweep)
    rows = [
        [
            *map(value_text, named_values(sweep, setting).values()),
            *(spread_text(s, sweep.metric) for s in (setting.val_score, setting.test_score)),
            str(setting.n),
            ", ".join(filter(None, ("best on validation" * (setting is chosen), note(setting)))),
        ]
        for setting in sweep.settings
    ]
    scores = (f"{split} {unit(sweep.ranked_by)}" for split in ("validation", "test"))
    return [*sweep.keys, *scores, "n", "note"], rows


def fold_rows(sweep: SweepReport) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of each setting's test score on each fold."""
    names = sweep.folds.names if sweep.folds else []
    rows = [
        [
            *map(value_text, named_values(sweep, setting).values()),
            *(spread_text(setting.test_by_fold.get(name), sweep.metric) for name in names),
        ]
        for setting in sweep.settings
    ]
    return [*sweep.keys, *names], rows


def flat_rows(sweep: SweepReport) -> list[dict[str, Any]]:
    """A mapping for each setting, with accuracies from 0 to 1, or with R²."""
    rows = []
    for setting in sweep.settings:
        row = named_values(sweep, setting) | {"n": setting.n}
        scores = dict.fromkeys((sweep.metric, sweep.ranked_by))
        for name in (*(f"{s}_{score}" for score in scores for s in ("val", "test")), "seconds"):
            spread = getattr(setting, name)
            row[f"{name}_mean"], row[f"{name}_sd"] = (
                (spread.mean, spread.sd) if spread else (None, None)
            )
        states = [run.state for run in setting.runs]
        errors = dict.fromkeys(run.error for run in setting.runs if run.error)
        row["failed"], row["cancelled"] = map(states.count, (State.FAILED, State.CANCELLED))
        row["unfinished"], row["stopped_at"] = (
            sum(map(states.count, _UNFINISHED)),
            setting.stopped_at,
        )
        row["jobs"], row["errors"] = " ".join(str(r.job) for r in setting.runs), "; ".join(errors)
        for fold in sweep.folds.names if sweep.folds else []:
            spread = setting.test_by_fold.get(fold)
            row[f"test_{sweep.ranked_by}_on_{fold}"] = spread and spread.mean
        rows.append(row)
    return rows


def to_csv(sweep: SweepReport) -> str:
    """`flat_rows` as CSV. A setting's value of null is spelt out; a missing figure is empty."""
    rows, text = flat_rows(sweep), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(safe_cell, rows[0]))
    for row in rows:
        writer.writerow(
            "" if value is None and key not in sweep.keys else safe_cell(value)
            for key, value in row.items()
        )
    return text.getvalue()


def safe_cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads."""
    text = "".join(c if c.isprintable() else " " for c in value_text(value))
    formula = isinstance(value, str) and text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{text}" if formula else text
