"""From recordings on disk to batches.

    source ─ sources, readers ─▶ Recordings ─ binning ─▶ Binned ─ splits ─▶ Samples ─▶ Batch

Both `Recordings` (events in microseconds) and `Binned` (rows of active inputs) are built a chunk
at a time and kept in the cache, so a change of `steps` bins again without parsing again. Long
recordings are binned whole, to a `Timeline`, and their `Samples` are stretches of it.
"""

from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.sets.augmentation import augment
from spikepod_engine.data.sets.legend import Legend, Question, Scaling
from spikepod_engine.data.sets.preparation import TrainingData, load, prepare
from spikepod_engine.data.sets.samples import Samples

__all__ = [
    "Encoding",
    "Legend",
    "Progress",
    "Question",
    "Samples",
    "Scaling",
    "TrainingData",
    "augment",
    "load",
    "prepare",
]
