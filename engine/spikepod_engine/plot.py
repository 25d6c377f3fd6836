"""A few plots, as `spikepod.plot`. Each returns a matplotlib figure.

A notebook shows the figure that ends a cell, and `savefig` writes one. To draw in a figure of your
own, give its axes as `ax`.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike, NDArray

from spikepod.display import metric_name
from spikepod.errors import InputError
from spikepod.results import EpochMetrics

__all__ = ["confusion", "curves", "membranes", "predictions", "raster"]

Run = Sequence[EpochMetrics]
_MOST_VECTOR_MARKS = 20_000  # more spikes than this are pixels, even in a PDF
_MOST_NUMBERED, _MOST_NAMED = 20, 60  # classes


class _Figure(Figure):
    """Notebooks show it without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def raster(spikes: ArrayLike, *, dt: float | None = None, ax: Axes | None = None) -> Figure:
    """A mark for each spike of one sample, such as `out.spikes[0][0]` or `x[0]`: [time, neuron].

    A convolution's maps are laid end to end. With `dt`, time is in seconds.
    """
    fired = _of_one_sample(spikes, "spikes", "[time, neuron]", (2, 4))
    figure, (ax,) = _canvas(ax, 1, (7, 3))
    steps, neurons = np.nonzero(fired)
    height = float(np.clip(170 / fired.shape[1], 1, 8))
    marks = {"marker": "|", "markersize": height, "color": "black", "linestyle": ""}
    ax.plot(steps * (dt or 1), neurons, rasterized=len(steps) > _MOST_VECTOR_MARKS, **marks)  # type: ignore[arg-type]
    ax.set(ylabel="neuron", ylim=(-0.5, fired.shape[1] - 0.5))
    ax.yaxis.set_major_locator(_whole_ticks())
    _label_time(ax, len(fired), dt)
    return figure


def membranes(
    values: ArrayLike,
    *,
    threshold: float | None = None,
    dt: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Membranes over time, such as `out.membranes[0][0, :, 7]`: [time] or [time, neuron].

    A `threshold` is drawn as a line, with a dot on each step above it.
    """
    traces = _of_one_sample(values, "membranes", "[time] or [time, neuron]", (1, 2))
    figure, (ax,) = _canvas(ax, 1, (7, 2.5))
    times = np.arange(len(traces)) * (dt or 1)
    lines = ax.plot(times, traces, linewidth=1.2)
    if threshold is not None:
        ax.axhline(threshold, color="grey", linestyle="--", linewidth=0.8)
        for line, trace in zip(lines, traces.T, strict=True):
            ax.plot(times[trace > threshold], trace[trace > threshold], ".", color=line.get_color())
    ax.set_ylabel("membrane")
    _label_time(ax, len(traces), dt)
    return figure


def curves(
    metrics: Run | Mapping[str, Sequence[Run]], *, ax: Sequence[Axes] | None = None
) -> Figure:
    """The loss and the score of each epoch, such as `model.metrics`. `ax` is a pair of axes.

    For several runs, give a list of them under each name: `{"lif": [a.metrics, b.metrics]}`. A line
    is then the mean of the runs that reached the epoch, in a band of one standard deviation.
    """
    groups = metrics if isinstance(metrics, Mapping) else {"": [metrics]}
    runs = [run for group in groups.values() for run in group]
    whole = all(isinstance(run, Sequence) and run for run in runs) and all(groups.values())
    if not (runs and whole):
        raise InputError("curves needs a run's metrics, or a list of runs' under each name")
    metric = runs[0][0].metric
    figure, (losses, scores) = _canvas(ax, 2, (8, 3.2))
    keys = {}
    for number, group in enumerate(groups.values()):
        for split, title, style in (("train", "training", "--"), ("val", "validation", "-")):
            colour = f"C{number}"
            _draw_mean(losses, group, f"{split}_loss", colour, style)
            if _draw_mean(scores, group, f"{split}_score", colour, style):
                keys[title] = Line2D([], [], color="grey" if "" not in groups else colour, ls=style)
    named = [(name, Line2D([], [], color=f"C{n}")) for n, name in enumerate(groups) if name]
    titles, lines = zip(*named, *keys.items(), strict=True)
    for text in losses.legend(lines, titles, frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)
    for axes, label in ((losses, "loss"), (scores, metric_name(metric))):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(_whole_ticks())
    if metric != "r2":
        scores.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def confusion(
    counts: ArrayLike, classes: Sequence[str] | None = None, *, ax: Axes | None = None
) -> Figure:
    """Counts by [true, predicted] class, such as an evaluation's `confusion` and `classes`.

    The shade is a cell's share of its true class.
    """
    matrix = np.asarray(counts)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise InputError(f"a confusion matrix is [class, class], not {list(matrix.shape)}")
    if classes is not None and len(classes) != len(matrix):
        raise InputError(f"the matrix has {len(matrix)} classes, but {len(classes)} are named")
    side = min(2.8 + 0.22 * len(matrix), 11)
    figure, (ax,) = _canvas(ax, 1, (side + 0.8, side))
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(picture, ax=ax, label="of the true class", format=PercentFormatter(1))
    ax.set(xlabel="predicted", ylabel="true")
    if len(matrix) <= _MOST_NAMED:
        names = [f"{name!s:.30}" for name in (range(len(matrix)) if classes is None else classes)]
        turn = 90 * (max(map(len, names)) > 2)
        ax.set_xticks(range(len(names)), names, rotation=turn, parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
    for true, predicted in np.argwhere(matrix) if len(matrix) <= _MOST_NUMBERED else []:
        colour = "white" if shares[true, predicted] > 0.6 else "black"
        number = f"{matrix[true, predicted]:g}"
        ax.text(predicted, true, number, ha="center", va="center", color=colour, size="small")
    return figure


def predictions(true: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """A regression's answers for one output against its targets, with the line of no error."""
    targets, answers = np.asarray(true, float), np.asarray(predicted, float)
    if targets.shape != answers.shape:
        raise InputError(f"true is {list(targets.shape)}, but predicted is {list(answers.shape)}")
    figure, (ax,) = _canvas(ax, 1, (3.6, 3.6))
    many = targets.size > _MOST_VECTOR_MARKS
    ax.plot(targets.ravel(), answers.ravel(), ".", markersize=3, alpha=0.5, rasterized=many)
    ends = min(ax.get_xlim() + ax.get_ylim()), max(ax.get_xlim() + ax.get_ylim())
    ax.plot(ends, ends, color="grey", linestyle="--", linewidth=0.8)
    ax.set(xlabel="true", ylabel="predicted", xlim=ends, ylim=ends, aspect="equal")
    return figure


def _canvas(
    given: Axes | Sequence[Axes] | None, panels: int, inches: tuple[float, float]
) -> tuple[Figure, Sequence[Axes]]:
    if given is not None:
        axes = [given] if isinstance(given, Axes) else given
        if len(axes) != panels:
            raise InputError(f"ax should be {panels} axes, not {len(axes)}")
        figure = axes[0].figure.figure
        assert isinstance(figure, Figure)
        return figure, axes
    figure = _Figure(inches, layout="constrained")
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _of_one_sample(given: ArrayLike, what: str, form: str, ranks: tuple[int, int]) -> NDArray[Any]:
    """As [time, neuron]."""
    array = np.asarray(given)
    if array.ndim not in ranks or array.size == 0:
        raise InputError(
            f"the {what} should be one sample's, {form}, not {list(array.shape)}: "
            f"out.{what}[layer][sample] is one"
        )
    return array.reshape(len(array), -1)


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)


def _label_time(ax: Axes, steps: int, dt: float | None) -> None:
    limits = np.array([-0.5, steps - 0.5]) * (dt or 1)
    ax.set(xlabel="time (s)" if dt else "step", xlim=limits)


def _draw_mean(ax: Axes, runs: Sequence[Run], key: str, colour: str, style: str) -> bool:
    """False if no run has that figure."""
    values = np.full((len(runs), max(map(len, runs))), np.nan)
    for row, run in zip(values, runs, strict=True):
        row[: len(run)] = np.array([getattr(epoch, key) for epoch in run], float)
    known = np.ma.masked_invalid(values)
    if not known.count():
        return False
    epochs, mean = np.arange(1, values.shape[1] + 1), known.mean(axis=0)
    ax.plot(epochs, mean, color=colour, linestyle=style, marker="." if len(epochs) == 1 else "")
    if len(runs) > 1:
        spread = known.std(axis=0, ddof=1)
        ax.fill_between(epochs, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    return True
