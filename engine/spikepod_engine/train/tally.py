"""Running sums over the batches of an epoch, and evaluation of a whole set."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod_engine.backends import Backend, Outputs, Setup
from spikepod_engine.data import Samples
from spikepod_engine.data.batch import Batch
from spikepod_engine.train.losses import loss_and_gradient

Guesses = list[NDArray[np.intp]]  # the predicted classes of each batch


class Tally(BaseModel):
    """Sums over samples. Lists have an entry per hidden layer."""

    samples: int = 0
    loss_sum: float = 0
    correct: int = 0
    seconds: float = 0
    fired: list[int] = []
    listed: list[int] = []
    dropped: list[int] = []

    @property
    def loss(self) -> float:
        """The mean loss."""
        return self.loss_sum / self.samples

    @property
    def accuracy(self) -> float:
        """The share of samples whose largest logit is their label's."""
        return self.correct / self.samples

    def add(self, setup: Setup, batch: Batch, outputs: Outputs) -> None:
        """Count one batch."""
        losses, _ = loss_and_gradient(setup.train.loss, setup.network, outputs.logits, batch.labels)
        self.samples += len(batch)
        self.loss_sum += float(losses.sum())
        self.correct += int((outputs.logits.argmax(1) == batch.labels).sum())
        self.fired = _add(self.fired, outputs.fired)
        self.listed = _add(self.listed, outputs.listed)
        self.dropped = _add(self.dropped, outputs.dropped)

    def rates(self, setup: Setup, counts: list[int]) -> list[float]:
        """Per-layer counts as shares of the neuron-steps."""
        steps, layers = self.samples * setup.network.steps, setup.network.model.layers
        return [count / (steps * layer.size) for count, layer in zip(counts, layers, strict=True)]


def _add(totals: list[int], counts: list[int]) -> list[int]:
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
    """The loss, accuracy and spike counts of a labelled set. Its predictions go to `guesses`."""
    tally = Tally()
    for batch, outputs in forward_all(backend, samples):
        tally.add(backend.setup, batch, outputs)
        if guesses is not None:
            guesses.append(outputs.logits.argmax(1))
    return tally
