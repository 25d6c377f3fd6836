"""The batch of each update, which may be built while the update before it runs."""

from functools import lru_cache

from spikepod.spec import JobSpec
from spikepod_engine import data
from spikepod_engine.data.batch import Batch
from spikepod_engine.train.schedule import Schedule

_MOST_EARLY_BYTES = 32 * 2**20  # a plan counts only one batch, so a large one waits for its turn


class Feeder:
    """A batch follows from its update's number alone, so building it early changes nothing."""

    def __init__(
        self, spec: JobSpec, sets: data.TrainingData, schedule: Schedule, busiest_step: int | None
    ) -> None:
        self._data, self._sets, self._schedule = spec.data, sets, schedule
        self._busiest_step = busiest_step
        self._order = lru_cache(1)(schedule.order)
        self.seeds = lru_cache(2)(schedule.seeds)  # drawn with each batch, as they take long
        self._ready: dict[int, Batch] = {}
        self._last_bytes = 0

    @property
    def room(self) -> int:
        """How many batches like the last may be held at once."""
        return 1 + _MOST_EARLY_BYTES // max(1, self._last_bytes)

    def take(self, update: int) -> Batch:
        """That update's batch, augmented."""
        batch = self._ready.pop(update) if update in self._ready else self._build(update)
        arrays = batch.offsets, batch.channels, batch.values, batch.targets
        self._last_bytes = sum(array.nbytes for array in arrays if array is not None)
        return batch

    def prepare(self, update: int) -> None:
        """Build it now, unless the run ends before it, or the batch in use is large."""
        if update < self._schedule.updates and self._last_bytes <= _MOST_EARLY_BYTES:
            self._ready = {update: self._build(update)}

    def _build(self, update: int) -> Batch:
        sets, (epoch, index) = self._sets, divmod(update, self._schedule.batches)
        batch, seed = sets.train.batch(self._order(epoch)[index]), self.seeds(update)[1]
        if not (changes := self._data.augment):
            return batch
        question, shape = sets.legend.question, self._data.shape
        return data.augment(
            batch, changes, sets.encoding, seed, question, shape, self._busiest_step
        )
