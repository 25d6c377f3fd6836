"""A run's rasters and its errors on a set, within a bound on their size and on their time."""

import base64
import math
import time
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from spikepod.pictures import Confusion, Maps, Picture, Raster, Scatter, Spikes, has_raster
from spikepod_engine.backends import Backend
from spikepod_engine.data import TrainingData
from spikepod_engine.train import answers
from spikepod_engine.train.answers import MAX_NAME
from spikepod_engine.train.confusion import confusion_matrix
from spikepod_engine.train.tally import Guesses

MAX_ROWS, MAX_ROWS_IN_ALL, MAX_COLUMNS = 128, 1024, 250
MAX_MAPS, MAX_MAP_SIDE, MAX_CELLS_IN_ALL = 8, 48, 2**16
MAX_CLASSES = 40
FIRST_KEPT, LATER_KEPT = 10, 50
LIVE_SECONDS = 1  # between pictures of epochs that are not kept
# Pictures wait while they have taken more than this allowance plus this share of the run's time.
FREE_SECONDS, TIME_SHARE = 0.5, 0.02
Split = Literal["validation", "test"]


def is_kept(epoch: int, epochs: int) -> bool:
    """The first epochs, in which most changes, and then evenly spaced ones up to the last."""
    return epoch <= FIRST_KEPT or (epochs - epoch) % math.ceil(epochs / LATER_KEPT) == 0


class PictureMaker:
    """Makes a run's pictures and hands them to `show`. It changes nothing that training uses."""

    def __init__(
        self, backend: Backend, sets: TrainingData, show: Callable[[Picture], None]
    ) -> None:
        self._backend, self._sets, self._show = backend, sets, show
        self._began = self._shown_at = time.monotonic()
        self._spent = 0.0

    def after_epoch(self, epoch: int, validation: Guesses) -> None:
        """Show this epoch, if it is due. Epoch 0 is the network before training."""
        setup, epochs = self._backend.setup, self._backend.setup.train.epochs
        now, kept = time.monotonic(), is_kept(epoch, epochs)
        affordable = self._spent <= FREE_SECONDS + TIME_SHARE * (now - self._began)
        if not (affordable and (kept or now - self._shown_at >= LIVE_SECONDS)) and epoch < epochs:
            return
        if has_raster(setup.steps, setup.graph.hidden_sizes):
            self._show(self._raster(epoch, kept))
        self.errors(epoch, "validation", validation)
        self._shown_at = time.monotonic()
        self._spent += self._shown_at - now

    def errors(self, epoch: int, split: Split, guesses: Guesses) -> None:
        """Show how the weights of an epoch did on a set, if there is such a set."""
        legend = self._sets.legend
        if guesses and legend.question.regression:
            outputs, count = answers.of_set(legend, guesses), len(legend.names)
            self._show(Scatter(epoch=epoch, split=split, all_outputs=count, outputs=outputs))
        elif guesses:
            self._confusion(epoch, split, guesses)

    def _confusion(self, epoch: int, split: Split, guesses: Guesses) -> None:
        names = self._sets.classes
        labels, predicted = np.concatenate(guesses, axis=1)
        errors = np.bincount(labels[labels != predicted], minlength=len(names))
        shown = np.sort(np.argsort(-errors, kind="stable")[:MAX_CLASSES])
        place = np.full(len(names), len(shown))  # all other classes share a last row and column
        place[shown] = np.arange(len(shown))
        counts = confusion_matrix(place[labels], place[predicted], len(shown) + 1)[:-1]
        self._show(
            Confusion(
                epoch=epoch,
                split=split,
                all_classes=len(names),
                classes=[names[index][:MAX_NAME] for index in shown],
                samples=[sum(row) for row in counts],
                counts=[row[:-1] for row in counts],
            )
        )

    def _raster(self, epoch: int, kept: bool) -> Raster:
        sets, graph = self._sets, self._backend.setup.graph
        samples = sets.validation or sets.train
        batch = samples.batch(np.zeros(1, np.int64))
        outputs = self._backend.forward(batch, raster=True)
        steps = int(batch.own_lengths[0])
        columns = min(steps, MAX_COLUMNS)
        middles = (2 * np.arange(columns) + 1) * steps // (2 * columns)
        rows = min(MAX_ROWS, MAX_ROWS_IN_ALL // len(graph.layers))
        times = np.repeat(np.arange(steps), np.diff(batch.offsets[: steps + 1]))
        events = [(times, batch.channels[: len(times)])]
        sizes = [graph.inputs, *graph.hidden_sizes]
        for size, spikes in zip(sizes[1:], outputs.raster or [], strict=True):
            events.append(np.divmod(np.flatnonzero(spikes[0, :steps]), size))
        layers = [
            _spikes(times, neurons, (size, steps), (min(size, rows), columns))
            for size, (times, neurons) in zip(sizes, events, strict=True)
        ]
        shapes = [graph.input_shape, *(layer.population.shape for layer in graph.hidden)]
        for layer, shape, (_, neurons) in zip(layers, shapes, events, strict=True):
            if len(shape) == 3:
                layer.maps = _maps(neurons, shape, MAX_CELLS_IN_ALL // len(layers))
        return Raster(
            epoch=epoch,
            kept=kept,
            sample=samples.names[0][-MAX_NAME:],
            **answers.of_sample(sets.legend, batch.targets[0], outputs.values[0], middles),
            steps=steps,
            columns=columns,
            layers=layers,
        )


def _maps(neurons: NDArray[np.integer], shape: tuple[int, int, int], cells: int) -> Maps:
    """Of the neuron behind each spike, in at most about that many cells."""
    counts = np.bincount(neurons, minlength=math.prod(shape)).reshape(shape)
    counts = counts.swapaxes(0, 1) if shape[1] == 1 else counts[:MAX_MAPS]
    side = min(MAX_MAP_SIDE, math.isqrt(cells))
    for axis, most in ((1, side), (2, side * (4 if shape[1] == 1 else 1))):
        starts = np.arange(0, counts.shape[axis], math.ceil(counts.shape[axis] / most))
        counts = np.add.reduceat(counts, starts, axis)
    counts = counts[: max(1, cells // counts[0].size)]
    levels = np.ceil(255 * counts / max(1, counts.max())).astype(np.uint8)
    return Maps(shape=shape, shown=levels.shape, levels=base64.b64encode(levels.tobytes()).decode())


def _spikes(
    times: NDArray[np.integer],
    neurons: NDArray[np.integer],
    whole: tuple[int, int],
    shown: tuple[int, int],
) -> Spikes:
    """Row r is neuron ⌈r × size / rows⌉. A column is set if it fired in any of those steps."""
    (size, steps), (rows, columns) = whole, shown
    row = neurons.astype(np.int64) * rows // size
    chosen = -(-row * size // rows) == neurons
    flags = np.zeros(shown, np.bool_)
    flags[row[chosen], times[chosen] * columns // steps] = True
    bits = base64.b64encode(np.packbits(flags).tobytes()).decode()
    return Spikes(size=size, rows=rows, rate=len(neurons) / (size * steps), bits=bits)
