"""What changes from batch to batch. All of it follows from the spec, so a resumed run is exact."""

import math

import numpy as np
from numpy.typing import NDArray

from spikepod.spec import JobSpec

_ORDER, _UPDATE, _SCALING = range(3)  # separate random streams


class Schedule:
    """The order of samples, and each update's settings. Epochs and updates count from 0."""

    def __init__(self, spec: JobSpec, samples: int) -> None:
        self._spec, self._samples = spec, samples
        self.batches = math.ceil(samples / spec.train.batch_size)
        self.updates = self.batches * spec.train.epochs

    def order(self, epoch: int) -> list[NDArray[np.int64]]:
        """The samples of each batch."""
        order = np.arange(self._samples)
        if self._spec.train.shuffle:
            np.random.default_rng([self._spec.seed, _ORDER, epoch]).shuffle(order)
        size = self._spec.train.batch_size
        return [order[start : start + size] for start in range(0, self._samples, size)]

    def scaling_samples(self) -> NDArray[np.int64]:
        """The samples that the starting weights are scaled on."""
        rng = np.random.default_rng([self._spec.seed, _SCALING])
        return rng.permutation(self._samples)[:32]

    def lr(self, update: int) -> float:
        """The learning rate."""
        train = self._spec.train
        if train.schedule == "constant":
            return train.lr
        return train.lr * (1 + math.cos(math.pi * update / self.updates)) / 2

    def grad_threshold(self, update: int) -> float | None:
        """In the warm-up, this rises from minus infinity to the set value."""
        final, warmup = self._spec.sparsity.grad_threshold, self._spec.sparsity.grad_warmup
        if final is None or update >= warmup:
            return final
        return final - (warmup - update) / update if update else None

    def seeds(self, update: int) -> list[int]:
        """32 bits for dropout, and 32 for augmentation."""
        sequence = np.random.SeedSequence([self._spec.seed, _UPDATE, update])
        return [int(seed) for seed in sequence.generate_state(2)]
