"""A number for each sample, by which a run knows its training samples when it meets them again."""

import base64
import zlib

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.sets.splits import distinct

DISTINCTIVE_EVENTS = 20  # samples with fewer may be equal by chance
Marks = NDArray[np.int64]


def marks_of(recordings: Recordings, indices: NDArray[np.int64]) -> Marks:
    """From a sample's events, and from its name too if those are few."""
    marks = recordings.digests[indices]
    for at in np.flatnonzero(recordings.events[indices] < DISTINCTIVE_EVENTS).tolist():
        marks[at] ^= zlib.crc32(recordings.names[indices[at]].encode(errors="replace"))
    return marks


def to_text(marks: Marks) -> str:
    """For a JSON file."""
    return base64.b64encode(distinct(marks).astype("<i8").tobytes()).decode()


def from_text(text: str) -> Marks:
    """The reverse of `to_text`."""
    return np.frombuffer(base64.b64decode(text), "<i8")
