"""Running sums over the batches of an epoch, and evaluation of a whole set."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod_engine.backends import Backend, Outputs, Setup
from spikepod_engine.backends.base import rest_state
from spikepod_engine.data import Samples
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Graph

# For each batch, the true and the predicted: classes as (2, targets), or numbers as
# (2, rows, outputs), with NaN for the targets that do not count.
Guesses = list[NDArray[Any]]
Number = TypeVar("Number", int, float)
_LINE_BYTES = 2**23  # of the spikes under way in a batch's state, unless one sample needs more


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


class Piece(NamedTuple):
    """A batch of a set, and what came of it."""

    indices: NDArray[np.int64]  # of its samples in the set
    batch: Batch
    outputs: Outputs


def forward_all(backend: Backend, samples: Samples, **wanted: Any) -> Iterator[Piece]:
    """Run every sample, in order. One that outlasts a batch goes on in the next, from its state.

    `wanted` are keywords of the back end's `forward`, such as `raster`.
    """
    size, steps = backend.setup.train.batch_size, backend.setup.steps
    if (line_bytes := _line_bytes(backend.setup.graph)) and samples.lengths.max(initial=0) > steps:
        size = min(size, max(1, _LINE_BYTES // line_bytes))
    for start in range(0, len(samples), size):
        indices = np.arange(start, min(start + size, len(samples)))
        longest = int(samples.lengths[indices].max())
        state = rest_state(backend.setup.graph, len(indices)) if longest > steps else None
        for elapsed in range(0, longest, steps):
            batch = samples.batch(indices, elapsed)
            outputs = backend.forward(batch, state=state, **wanted)
            yield Piece(indices, batch, outputs)
            go_on = samples.lengths[indices] > elapsed + steps
            indices = indices[go_on]
            state = outputs.state and {name: x[go_on] for name, x in outputs.state.items()}


def _line_bytes(graph: Graph) -> int:
    """Of the spikes under way in one sample's state."""
    return sum(4 * each.delay.longest * each.senders for each in graph.connections if each.delay)


def evaluate(backend: Backend, samples: Samples, guesses: Guesses | None = None) -> Tally:
    """The loss, score and spike counts of a labelled set. Its answers go to `guesses` too."""
    tally, objective = Tally(), backend.setup.objective
    for _, batch, outputs in forward_all(backend, samples):
        tally.add(backend.setup, batch, outputs)
        if guesses is not None:
            guesses.append(_guesses(batch.targets, outputs.values, objective.goal(batch).counted))
    return tally


def _guesses(true: NDArray[Any], values: NDArray[Any], counted: NDArray[np.bool_]) -> NDArray[Any]:
    if true.dtype.kind == "f":
        return np.stack([np.where(counted, true, np.nan), values]).reshape(2, -1, values.shape[-1])
    return np.stack([true[counted], values.argmax(-1)[counted]])
