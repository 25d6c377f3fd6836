"""Running sums over the batches of an epoch, and evaluation of a whole set."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod_engine.backends import Backend, Outputs, Setup
from spikepod_engine.data import Samples
from spikepod_engine.data.batch import Batch

Guesses = list[NDArray[np.intp]]  # the predicted classes of each batch
Number = TypeVar("Number", int, float)


class Tally(BaseModel):
    """Sums over samples. The spike counts have an entry per hidden layer."""

    samples: int = 0
    steps: int = 0
    targets: int = 0  # that counted
    loss_sum: float = 0
    statistics: list[float] = []  # the objective's
    seconds: float = 0
    fired: list[int] = []
    listed: list[int] = []
    dropped: list[int] = []

    @property
    def loss(self) -> float:
        """The mean over the targets."""
        return self.loss_sum / max(1, self.targets)

    def score(self, setup: Setup) -> float:
        """The objective's."""
        return setup.objective.score(np.array(self.statistics), self.targets)

    def add(self, setup: Setup, batch: Batch, outputs: Outputs) -> None:
        """Count one batch."""
        objective, values = setup.objective, outputs.values
        goal = objective.goal(batch)
        self.samples += len(batch)
        self.steps += int(goal.lengths.sum())
        self.targets += goal.count
        self.loss_sum += objective.loss(values, goal)[0] if outputs.loss is None else outputs.loss
        self.statistics = _add(self.statistics, objective.statistics(values, goal).tolist())
        self.fired = _add(self.fired, outputs.fired)
        self.listed = _add(self.listed, outputs.listed)
        self.dropped = _add(self.dropped, outputs.dropped)

    def rates(self, setup: Setup, counts: list[int]) -> list[float]:
        """Per-layer counts as shares of the neuron-steps."""
        sizes = setup.graph.hidden_sizes
        return [count / (self.steps * size) for count, size in zip(counts, sizes, strict=True)]


def _add(totals: list[Number], counts: list[Number]) -> list[Number]:
    return [a + b for a, b in zip(totals, counts, strict=True)] if totals else list(counts)


def forward_all(
    backend: Backend, samples: Samples, *, raster: bool = False
) -> Iterator[tuple[Batch, Outputs]]:
    """Run every sample, in order, a batch at a time."""
    size = backend.setup.train.batch_size
    for start in range(0, len(samples), size):
        batch = samples.batch(np.arange(start, min(start + size, len(samples))))
        yield batch, backend.forward(batch, raster=raster)


def evaluate(backend: Backend, samples: Samples, guesses: Guesses | None = None) -> Tally:
    """The loss, score and spike counts of a labelled set. Its predictions go to `guesses`."""
    tally = Tally()
    for batch, outputs in forward_all(backend, samples):
        tally.add(backend.setup, batch, outputs)
        if guesses is not None:
            guesses.append(outputs.values.argmax(-1))
    return tally
