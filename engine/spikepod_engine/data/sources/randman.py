"""A spike-timing task that needs no download, after Zenke and Vogels (2021).

Each class is a smooth random map from a point of the unit cube to one spike time for every
channel. A sample is a random point, so all samples have the same spike counts and only timing
tells the classes apart.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from spikepod_engine.data.events import MAX_SAMPLES_A_CHUNK, Array, Chunk, Events, Sample, Task

CLASSES = 10
CHANNELS = 100
SAMPLES_A_CLASS = {"train": 300, "test": 100}
DIMENSIONS = 2
HARMONICS = 4
DURATION_US = 100_000
JITTER_US = 2_000
SEED = 2021
SIZE = CLASSES * sum(SAMPLES_A_CLASS.values())
IDENTITY = [CLASSES, CHANNELS, SAMPLES_A_CLASS, DIMENSIONS, HARMONICS, DURATION_US, JITTER_US, SEED]


def tasks() -> Iterator[Task]:
    """The whole set, a few samples to a task."""
    samples, times = _generate()

    def chunk(span: slice) -> Chunk:
        count = len(times[span])
        channels = np.tile(np.arange(CHANNELS), count)
        events = Events(np.full(count, CHANNELS), times[span].ravel(), channels)
        return Chunk(samples[span], [events], file_bytes=count)

    for start in range(0, SIZE, MAX_SAMPLES_A_CHUNK):
        yield partial(chunk, slice(start, start + MAX_SAMPLES_A_CHUNK))


def _generate() -> tuple[list[Sample], Array]:
    random = np.random.RandomState(SEED)  # a stream that no NumPy release changes
    splits = [split for split, count in SAMPLES_A_CLASS.items() for _ in range(count)]
    harmonics = np.arange(1, HARMONICS + 1)
    by_class = []
    for _ in range(CLASSES):
        angles = np.pi * random.random_sample((len(splits), DIMENSIONS, 1)) * harmonics
        waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=2) / np.tile(harmonics, 2)
        weights = random.standard_normal((DIMENSIONS, 2 * HARMONICS, CHANNELS))
        height = np.einsum("sdh,dhc->sc", waves, weights)
        by_class.append((height - height.min(axis=0)) / np.ptp(height, axis=0))
    times = np.stack(by_class, axis=1).ravel() * DURATION_US  # the classes take turns
    times += random.standard_normal(len(times)) * JITTER_US
    samples = [
        Sample(str(n), str(n % CLASSES), splits[n // CLASSES]) for n in range(len(splits) * CLASSES)
    ]
    return samples, np.clip(times, 0, DURATION_US - 1).astype(np.int64).reshape(SIZE, CHANNELS)
