"""Shows a run in a terminal: progress on stderr, results on stdout."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from spikepod.results import BALANCED_SCORES, EpochMetrics, Metric, Summary
from spikepod.sources import faults


def console(*, stderr: bool = False) -> Console:
    """A console that prints users' text as it is, never as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """The text with whatever a terminal would act on, but for line ends, spelt out."""
    return "\n".join(map(faults.printable, text.split("\n")))


def size_text(size: float) -> str:
    """A number of bytes, for people."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:,.{0 if unit == 'B' else 1}f} {unit}"


def ago(moment: datetime) -> str:
    """How long ago, roughly; after a week, the date."""
    seconds = max(0, (datetime.now(UTC) - moment).total_seconds())
    for limit, unit, size in ((60, "s", 1), (3600, "min", 60), (86_400, "h", 3600)):
        if seconds < limit:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds // 86_400:.0f} d ago" if seconds < 7 * 86_400 else f"{moment.astimezone():%F}"


def percent(share: float | None) -> str:
    """A share from 0 to 1, for people."""
    return "-" if share is None else f"{share:.1%}"


def metric_name(metric: str) -> str:
    """What people call a run's score."""
    return {"r2": "R²", "macro_f1": "macro F1"}.get(metric, metric.replace("_", " "))


def score_text(score: float | None, metric: Metric) -> str:
    """An accuracy in per cent, or an R² as it is."""
    return percent(score) if score is None or metric == "accuracy" else f"{score:.3f}"


def listed_score(score: float | None, metric: Metric) -> str:
    """For a column that may hold both kinds of score."""
    name = "" if score is None or metric == "accuracy" else f"{metric_name(metric)} "
    return name + score_text(score, metric)


def describe_epoch(metrics: EpochMetrics, epochs: int) -> str:
    """One line of a run's log."""
    name = "" if metrics.metric == "accuracy" else f" {metric_name(metrics.metric)}"
    scores = "".join(
        f"  {split}{name} {score_text(score, metrics.metric):>6}"
        for split, score in (("train", metrics.train_score), ("val", metrics.val_score))
        if score is not None
    )
    if metrics.val_balanced_accuracy is not None:
        scores += f"  balanced {percent(metrics.val_balanced_accuracy):>6}"
        scores += f"  F1 {percent(metrics.val_macro_f1):>6}"
    return (
        f"epoch {metrics.epoch:>{len(str(epochs))}}/{epochs}  loss {metrics.train_loss:.4f}"
        f"{scores}  firing {_rates(metrics.firing_rate)}  {metrics.seconds:.2f} s"
    )


def _rates(rates: Iterable[float]) -> str:
    return " ".join(map(percent, rates))


class ProgressDisplay:
    """A bar with lines of text above it. Off a terminal, only the lines."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=5,
            disable=not self._console.is_terminal,
        )
        self._label = ""
        self._task = self._progress.add_task(self._label, total=None, visible=False)

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, label: str, done: float, total: float) -> None:
        """Move the bar. A new label starts it afresh."""
        if label != self._label:
            self._label = label
            self._progress.reset(self._task, description=label, visible=True)
        self._progress.update(self._task, completed=done, total=total)

    def say(self, line: str) -> None:
        """Print a line above the bar."""
        self._console.print(printable(line), soft_wrap=True)


def _device_fact(key: str, value: float | str) -> str:
    if "_bytes" in key and not isinstance(value, str):
        return f"{key.replace('_bytes', '').replace('_', ' ')} {size_text(value)}"
    return f"{key} {value}"


def held_out_text(summary: Summary, role: str, most: int = 8) -> str:
    """The groups of the "test" or "validation" set, as in "speaker george, theo"."""
    return "; ".join(
        f"{key} {', '.join(names[:most])}{' and more' * (len(names) > most)}"
        for key, names in summary.held_out.get(role, {}).items()
    )


def balanced_text(summary: Summary, split: str) -> str:
    """To follow the accuracy of "val" or "test", where classes of unequal size tell otherwise."""
    plain, balanced, f1 = (getattr(summary, f"{split}_{x}") for x in ("accuracy", *BALANCED_SCORES))
    if balanced is None or abs(balanced - plain) < 0.005:
        return ""
    return f" (balanced {percent(balanced)}, macro F1 {percent(f1)})"


def summary_table(summary: Summary) -> Table:
    """A finished run's results, in two columns that a caller may add rows to."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    metric, name = summary.metric, metric_name(summary.metric)
    if summary.test_score is not None:
        score = score_text(summary.test_score, metric) + balanced_text(summary, "test")
        table.add_row(f"test {name}", score, style="bold")
    if summary.val_score is not None:
        score = score_text(summary.val_score, metric) + balanced_text(summary, "val")
        table.add_row(f"validation {name}", score)
    for role in summary.held_out:
        table.add_row(f"held out for {role}", printable(held_out_text(summary, role)))
    table.add_row("best epoch", f"{summary.best_epoch} of {summary.epochs}")
    table.add_row("firing rates", _rates(summary.firing_rate))
    if summary.synapses:
        kept, possible = map(sum, zip(*summary.synapses.values(), strict=True))
        table.add_row("synapses", f"{kept:,} of {possible:,} in the sparse layers")
    table.add_row("training time", f"{summary.seconds:.1f} s")
    details = ", ".join(_device_fact(key, value) for key, value in summary.device.items())
    table.add_row("back end", summary.backend + (f" ({details})" if details else ""))
    for warning in summary.warnings:
        table.add_row("warning", printable(warning), style="yellow")
    return table
