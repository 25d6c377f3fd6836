"""A report's figures, drawn by `spikepod.plot`."""

import textwrap
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from spikepod.display import metric_name
from spikepod.spec import Train
from spikepod.sweeps.records import Folds
from spikepod_engine import plot
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.report.subject import Run, Setting, Subject
from spikepod_engine.report.tables import pooled
from spikepod_engine.train.report_file import ReportFile
from spikepod_engine.trained.running import open_model

_MOST_CLASSES, _MOST_LAYERS = 2000, 5
_MOST_NEURON_STEPS, _MOST_TICKS = 2**27, 40
_MARKERS = "osD^vP"


def figures_of(subject: Subject) -> Iterator[tuple[str, Figure]]:
    """Each with its file's name."""
    best, sweep = subject.best, subject.sweep
    yield "curves", plot.curves({s.name: [r.metrics for r in s.runs] for s in subject.settings})
    if sweep and sweep.folds:
        yield "folds", _folds(subject.settings, sweep.folds, sweep.ranked_by)
    if len(best.cells) and len(best.answers[0].classes) <= _MOST_CLASSES:
        yield "confusion", _confusion(best)
    if best.answers and best.answers[0].outputs:
        yield "predictions", _predictions(best)
    if (run := best.runs[0]).answers and run.answers.sample.steps:
        yield "raster", _raster(best, run, run.answers)


def _title(axes: Axes, text: str) -> None:
    axes.set_title(textwrap.fill(text, 70, max_lines=2), fontsize="medium", parse_math=False)


def _folds(settings: list[Setting], folds: Folds, score: str) -> Figure:
    """A dot for each setting's mean on each fold, with the deviation over its seeds."""
    figure = Figure((min(3 + 0.6 * len(folds.names), 10), 3.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(folds.names))
    for number, setting in enumerate(settings):
        found = [
            setting.result.test_by_fold.get(x) if setting.result else None for x in folds.names
        ]
        means, sds = np.array([(x.mean, x.sd) if x else (None, None) for x in found], float).T
        shift = (number - (len(settings) - 1) / 2) * min(0.18, 0.7 / len(settings))
        axes.errorbar(places + shift, means, sds, fmt=_MARKERS[number], label=setting.name or None)
    named = places[:: -(-len(places) // _MOST_TICKS)]
    names = [f"{folds.names[at]:.20}" for at in named]
    axes.set_xticks(named, names, parse_math=False, rotation=90 * (len("".join(names)) > 60))
    axes.set_xlabel(f"held-out {folds.group or 'fold'}", parse_math=False)
    axes.set(ylabel=f"test {metric_name(score)}", xlim=(-0.5, len(places) - 0.5))
    axes.grid(axis="y", alpha=0.3)
    if score != "r2":
        axes.yaxis.set_major_formatter(
            PercentFormatter(1, decimals=0 if np.ptp(axes.get_ylim()) > 0.2 else None)
        )
    if settings[0].name:
        legend = figure.legend(loc="outside upper center", ncols=2, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _confusion(setting: Setting) -> Figure:
    classes, (true, predicted, count) = setting.answers[0].classes, setting.cells.T
    np.add.at(matrix := np.zeros((len(classes),) * 2, int), (true, predicted), count)
    figure = plot.confusion(matrix, classes)
    _title(figure.axes[0], pooled(setting))
    return figure


def _predictions(setting: Setting) -> Figure:
    outputs = list(zip(*(each.outputs for each in setting.answers), strict=True))
    figure = Figure((3.2 * len(outputs), 3.5), layout="constrained")
    for axes, runs in zip(figure.subplots(1, len(outputs), squeeze=False)[0], outputs, strict=True):
        pairs = np.hstack([np.array([run.true, run.predicted], float) for run in runs])
        plot.predictions(*pairs, ax=axes)
        _title(axes, runs[0].name)
    figure.suptitle(pooled(setting), fontsize="medium", parse_math=False)
    return figure


def _raster(setting: Setting, run: Run, answers: ReportFile) -> Figure:
    """The input and the first layers, for the first held-out sample."""
    model = open_model(run.name)
    graph = model.graph.with_output(skip_steps=0)  # the sample may have been cut short
    steps = max(1, min(answers.sample.steps, _MOST_NEURON_STEPS // sum(graph.hidden_sizes)))
    x = answers.sample.dense(graph.inputs)[:steps]
    with CpuBackend(Setup(graph, steps, Train(batch_size=1))) as backend:
        backend.set_weights(model.weights)
        hidden = (
            backend.forward(Batch.from_dense(x[None], np.full(1, -1)), raster=True).raster or []
        )
    layers = {"input": x, **{f"layer {n}": of[0] for n, of in enumerate(hidden[:_MOST_LAYERS])}}
    figure = Figure((7, 0.6 + 1.5 * len(layers)), layout="constrained")
    panels = figure.subplots(len(layers), sharex=True)
    for axes, (name, spikes) in zip(panels, layers.items(), strict=True):
        plot.raster(spikes, dt=model.encoding.dt, ax=axes)
        axes.set_ylabel(name)
        axes.label_outer()
    figure.align_ylabels()
    about = f"{answers.split} sample {answers.sample.name[-60:]}"
    _title(panels[0], ": ".join(filter(None, (setting.name, about))))
    return figure
