"""A report's tables."""

import math
import statistics
from collections.abc import Iterator

from spikepod.display import metric_name
from spikepod.results import BALANCED_SCORES
from spikepod.sweeps import table as sweep_table
from spikepod.sweeps.records import Spread, SweepReport
from spikepod_engine.report.formats import Table, to_csv
from spikepod_engine.report.subject import Setting, Subject, short_keys

_SPREAD = "Mean ± sample standard deviation"


def tables_of(subject: Subject) -> Iterator[tuple[str, Table]]:
    """Each with its files' name."""
    sweep = subject.sweep
    yield "table", _settings(sweep) if sweep else _runs(subject.best)
    if sweep and sweep.folds:
        yield "folds", _folds(sweep)
    if len(subject.best.cells):
        yield "classes", _classes(subject.best)


def pooled(setting: Setting) -> str:
    """What a setting's answers come from, such as "neuron = lif: test set, 6 runs pooled"."""
    answers = setting.answers
    runs = f", {len(answers)} runs pooled" if len(answers) > 1 else ""
    counted = f"{'steps of the ' * answers[0].each_step}{answers[0].split} set"
    return f"{setting.name}{': ' * bool(setting.name)}{counted}{runs}"


def _settings(sweep: SweepReport) -> Table:
    headings, rows = sweep_table.text_rows(sweep)
    keys = len(sweep.keys)
    headings[:keys] = short_keys(sweep)
    if not any(row[-1] for row in rows):
        headings, rows = headings[:-1], [row[:-1] for row in rows]
    caption = (
        f"{_SPREAD} of the {metric_name(sweep.ranked_by)} over the n runs that succeeded "
        f"({sweep_table.runs_of_a_setting(sweep)})."
    )
    return Table(caption, headings, rows, range(keys, keys + 3), sweep_table.to_csv(sweep))


def _folds(sweep: SweepReport) -> Table:
    headings, rows = sweep_table.fold_rows(sweep)
    keys = len(sweep.keys)
    exact = [
        [
            *map(sweep_table.value_text, sweep_table.named_values(sweep, setting).values()),
            *(
                setting.test_by_fold[x].mean if x in setting.test_by_fold else None
                for x in headings[keys:]
            ),
        ]
        for setting in sweep.settings
    ]
    caption = f"Test {metric_name(sweep.ranked_by)}{' in %' * (sweep.metric != 'r2')} on each fold."
    caption += f" {_SPREAD} over the seeds." * (sweep.seeds > 1)
    shown = [*short_keys(sweep), *headings[keys:]]
    return Table(caption, shown, rows, range(keys, len(shown)), to_csv([headings, *exact]))


def _runs(setting: Setting) -> Table:
    summaries = [run.summary for run in setting.runs]
    metric = summaries[0].metric

    def spread(figure: str) -> Spread | None:
        values = [value for each in summaries if (value := getattr(each, figure)) is not None]
        sd = statistics.stdev(values) if len(values) > 1 else None
        return Spread(mean=statistics.fmean(values), sd=sd) if values else None

    rows = []
    exact: list[list[object]] = [["score", "val_mean", "val_sd", "test_mean", "test_sd"]]
    for score in (metric, *BALANCED_SCORES):
        if any(spreads := [spread(f"{split}_{score}") for split in ("val", "test")]):
            texts = (sweep_table.spread_text(each, metric) for each in spreads)
            rows.append([metric_name(score) + " %" * (metric != "r2"), *texts])
            exact.append(
                [score, *(x for s in spreads for x in ((s.mean, s.sd) if s else (None,) * 2))]
            )
    caption = f"{_SPREAD} over {len(summaries)} runs, each at its best validation epoch."
    if len(summaries) == 1:
        caption = f"At epoch {summaries[0].best_epoch} of {summaries[0].epochs}."
    return Table(caption, ["score", "validation", "test"], rows, range(1, 3), to_csv(exact))


def _classes(setting: Setting) -> Table:
    counts, names = setting.class_counts(), setting.answers[0].classes
    rows = []
    exact: list[list[object]] = [["class", "n", "precision", "recall", "f1"]]
    columns = (x.tolist() for x in (counts.true, counts.precision, counts.recall, counts.f1))
    for name, size, *found in zip(names, *columns, strict=True):
        shares = [None if math.isnan(share) else share for share in found]
        rows.append([name, str(size), *("-" if x is None else f"{100 * x:.1f}" for x in shares)])
        exact.append([name, size, *shares])
    headings = ["class", "n", "precision %", "recall %", "F1 %"]
    return Table(f"Each class ({pooled(setting)}).", headings, rows, range(1, 5), to_csv(exact))
