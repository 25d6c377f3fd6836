"""What a reader is told besides the file, and the chunks that readers have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from spikepod.sources.faults import naming_file
from spikepod.sources.text import tidy
from spikepod.spec.data import Reading
from spikepod_engine.data.events import (
    CHUNK_EVENTS,
    MAX_SAMPLES_A_CHUNK,
    Array,
    Chunk,
    Events,
    Expected,
    Kind,
    Sample,
    Task,
    nonzero_values,
)
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import Unpacker


@dataclass(frozen=True)
class Context:
    """The same for all files of a source."""

    reading: Reading
    unpacker: Unpacker
    expected: Expected | None = None
    labelled: bool = False  # a folder or a manifest gives the file's label

    @property
    def rows_are_steps(self) -> bool | None:
        """Whether a grid of numbers is one sample of [time, channel]. None if nothing says."""
        if self.reading.columns and set(self.reading.columns) <= {"value", "skip"}:
            return True
        if self.expected:
            return self.expected.kind == "frames"
        return self.labelled or None


def label_text(text: str) -> str:
    """A label as it looks; 3.0 is 3."""
    text = tidy(text)
    return text[:-2] if re.fullmatch(r"-?\d+[.,]0", text) else text


def one_recording(file: File, events: Events, layout: Mapping[str, Any] | None = None) -> Task:
    """The task for a file of one sample, which takes the file's name."""
    chunk = Chunk([Sample("")], [events], file.size, layout=layout or {})
    return lambda: chunk


def dense_tasks(
    file: File, dense: Array, kind: Kind, samples: Sequence[Sample], layout: Mapping[str, Any]
) -> Iterator[Task]:
    """The tasks for an array of [sample, step, …]."""

    def convert(span: slice) -> Chunk:
        with naming_file(file.title):
            share = file.size * len(samples[span]) / len(samples)
            return Chunk(samples[span], [nonzero_values(dense[span], kind)], share, layout=layout)

    stride = min(4 * CHUNK_EVENTS * len(dense) // max(dense.size, 1) + 1, MAX_SAMPLES_A_CHUNK)
    for start in range(0, len(dense), stride):
        yield partial(convert, slice(start, start + stride))
