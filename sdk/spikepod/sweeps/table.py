"""A sweep's table: in words for people, and in numbers for spreadsheets and data frames."""

import csv
import io
import json
from collections import Counter
from typing import Any

from spikepod.records import State
from spikepod.sweeps.records import SettingResult, Spread, SweepReport

_FIGURES = ("val_accuracy", "test_accuracy", "seconds")
_UNFINISHED = (State.QUEUED, State.RUNNING, State.PAUSED)


def value_text(value: object) -> str:
    """A spec's value as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spread_text(spread: Spread | None) -> str:
    """An accuracy in per cent, as `91.2 ± 0.4`."""
    if spread is None:
        return "-"
    return f"{100 * spread.mean:.1f}" + ("" if spread.sd is None else f" ± {100 * spread.sd:.1f}")


def note(setting: SettingResult) -> str:
    """What became of the runs that `n` leaves out."""
    counts = Counter(run.state for run in setting.runs if run.state is not State.SUCCEEDED)
    parts = []
    if setting.stopped_at:
        parts.append(f"stopped early, ranked at epoch {setting.stopped_at}")
        del counts[State.CANCELLED]
    return ", ".join(parts + [f"{count} {state}" for state, count in counts.items()])


def best(sweep: SweepReport) -> SettingResult | None:
    """The setting of the highest mean validation accuracy. The test set never picks."""
    scored = [(s.val_accuracy.mean, s) for s in sweep.settings if s.val_accuracy]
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
            *(value_text(setting.values[key]) for key in sweep.keys),
            *map(spread_text, (setting.val_accuracy, setting.test_accuracy)),
            str(setting.n),
            ", ".join(filter(None, ("best on validation" * (setting is chosen), note(setting)))),
        ]
        for setting in sweep.settings
    ]
    return [*sweep.keys, "validation %", "test %", "n", "note"], rows


def flat_rows(sweep: SweepReport) -> list[dict[str, Any]]:
    """A mapping for each setting, with accuracies from 0 to 1."""
    rows = []
    for setting in sweep.settings:
        row = {key: setting.values[key] for key in sweep.keys} | {"n": setting.n}
        for name in _FIGURES:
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
        rows.append(row)
    return rows


def to_csv(sweep: SweepReport) -> str:
    """`flat_rows` as CSV. A setting's value of null is spelt out; a missing figure is empty."""
    rows, text = flat_rows(sweep), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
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
