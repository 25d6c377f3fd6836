"""The tables and plots of docs/performance.md."""

from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.manual import COLOURS, put_table, save_plot, spread
from benchmarks.speed.runners import NAMES
from benchmarks.speed.workloads import DEFAULTS, VARIANTS

Row = dict[str, Any]
Table = Iterator[list[str]]


def _ms(times: list[float]) -> str:
    return spread(times, ",.0f" if median(times) >= 100 else ".1f")


def _ratios(row: Row, above: str, below: str) -> list[float]:
    return [a / b for a, b in zip(row["ms"][above], row["ms"][below], strict=True)]


def _speedups(row: Row, ours: str = "spikepod") -> list[float]:
    """In each round, over the peer whose median is lowest."""
    fastest = min(NAMES.keys() & row["ms"], key=lambda peer: median(row["ms"][peer]))
    return _ratios(row, fastest, ours)


def _times(ratios: list[float]) -> str:
    return f"**{median(ratios):.1f}×** ({min(ratios):.1f}–{max(ratios):.1f})"


def _race(title: str, label: Callable[[Row], str]) -> Callable[[list[Row]], Table]:
    def table(rows: list[Row]) -> Table:
        peers = [peer for peer in NAMES if peer in rows[0]["ms"]]
        against = NAMES[peers[0]] if len(peers) == 1 else "the fastest peer"
        yield [title, "spikepod", *(NAMES[peer] for peer in peers), f"times {against}"]
        for row in rows:
            times = (_ms(row["ms"][name]) for name in ("spikepod", *peers))
            yield [label(row), *times, _times(_speedups(row))]

    return table


def _activity(row: Row) -> str:
    measured = "exact gradient" if "exact" in row else f"{100 * row['listed_rate']:.3g} % listed"
    return f"{100 * row['activity']:g} % ({measured})"


def _activities(rows: list[Row]) -> Table:
    head, *lines = _race("ms a step at activity", _activity)(rows)
    yield [*head, "with the defaults, over that time"]
    for row, line in zip(rows, lines, strict=True):
        timed = DEFAULTS in row["ms"]
        yield [*line, spread(_ratios(row, DEFAULTS, "spikepod"), ".2f") if timed else ""]


def _variants(rows: list[Row]) -> Table:
    (row,) = rows
    yield ["with", "ms a step", "over the time above", "times the fastest peer"]
    for name in VARIANTS:
        against = "" if name == "one thread" else _times(_speedups(row, name))
        yield [name, _ms(row["ms"][name]), spread(_ratios(row, name, "spikepod"), ".2f"), against]


def _scaling(rows: list[Row]) -> Table:
    yield ["trainer", "steps", "samples", "seconds an epoch", "peak memory, MB"]
    for row in rows:
        yield [
            NAMES.get(row["trainer"], row["trainer"]),
            f"{row['steps']:,}",
            str(row["samples"]),
            spread(row["epoch_seconds"], ".3g"),
            f"{row['peak_bytes'] / 1e6:,.0f}",
        ]


def _digits_race(rows: list[Row]) -> Table:
    yield ["seed", "spikepod", "snnTorch", "times as fast"]
    for row in rows:
        ours, theirs = (
            f"{row[name]:.1f} s, {row[f'{name}_epochs']} epochs" if row[name] else "not reached"
            for name in ("spikepod", "snntorch")
        )
        both = row["spikepod"] and row["snntorch"]
        ratio = f"**{row['snntorch'] / row['spikepod']:.1f}×**" if both else ""
        yield [str(row["seed"]), ours, theirs, ratio]


def _kernels(rows: list[Row]) -> Table:
    yield ["kernel", "ns a row"]
    for row in rows:
        yield [row["kernel"].replace("_", " "), spread(row["ns"], ".1f")]


def _work(rows: list[Row]) -> Table:
    yield [
        "threads",
        "MB read",
        "MB merged",
        "both, over two threads'",
        "serial",
        "longest task",
        "predicted gain",
    ]
    for row in rows:
        yield [
            str(row["threads"]),
            f"{row['read'] / 1e6:,.0f}",
            f"{row['merged'] / 1e6:,.1f}",
            f"{(row['read'] + row['merged']) / (rows[0]['read'] + rows[0]['merged']):.2f}",
            f"{100 * row['serial']:.1f} %",
            f"{100 * row['longest']:.1f} %",
            spread(row["gain"], ".1f"),
        ]


# For each experiment.
TABLES = {
    "headline": _race("ms a step at activity", _activity),
    "activity": _activities,
    "width": _race("ms a step", lambda row: f"700-{row['size']}-{row['size']}-20"),
    "recurrent": _race("ms a step", lambda row: "140-360-360-20"),
    "models": _race("ms a step", lambda row: row["model"]),
    "scaling": _scaling,
    "digits_race": _digits_race,
    "kernels": _kernels,
    "work": _work,
}


def _curve(axes: Axes, points: dict[float, float]) -> None:
    x = sorted(points)
    axes.plot(x, [points[at] for at in x], "o-", color=COLOURS[0], linewidth=2)
    for at in x:
        label = f"{points[at]:.1f}×" if points[at] < 10 else f"{points[at]:.0f}×"
        axes.annotate(label, (at, points[at]), (4, 8), textcoords="offset points", weight="bold")
    axes.set(xscale="log", ylim=(0, 1.2 * max(points.values())))
    axes.set(xlabel="share of neurons active at each step", ylabel="times as fast as JAX")
    axes.set_xticks(x, [f"{at:g} %" for at in x])
    axes.margins(x=0.1)


def write(results: dict[str, list[Row]]) -> None:
    for name, rows in results.items():
        put_table("performance.md", name, TABLES[name](rows))
    if "headline" in results:
        put_table("performance.md", "variants", _variants(results["headline"]))
    if {"headline", "activity"} <= results.keys():
        figure = Figure((7.5, 3.4), layout="constrained")
        axes = figure.subplots()
        rows = [row for row in results["headline"] + results["activity"] if "exact" not in row]
        over_jax = {100 * row["activity"]: _ratios(row, "jax", "spikepod") for row in rows}
        _curve(axes, {activity: median(ratios) for activity, ratios in over_jax.items()})
        axes.set_title("Training 700-974-974-974-20 on the same CPU cores")
        save_plot(figure, "speed-activity")
