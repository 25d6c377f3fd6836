"""From a path to a model's input, block by block."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spikepod.errors import InputError
from spikepod.sources.faults import naming_file, printable, refusal
from spikepod.spec.data import Reading
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.cache.binning import bin_part
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, describe
from spikepod_engine.data.readers.context import ChannelNames, Context
from spikepod_engine.data.sets.preparation import as_trained, load
from spikepod_engine.data.sets.stretches import Stretches
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.unpacking import Unpacker
from spikepod_engine.data.streams.files import open_signal
from spikepod_engine.data.streams.signals import BLOCK_STEPS, Signal
from spikepod_engine.data.streams.tables import NotInPieces

Warn = Callable[[str], None]
_NO_TARGET = np.full(1, -1, np.int32)


class Steps(NamedTuple):
    """A recording's steps, in batches of one sample."""

    origin: float  # as in `Signal`
    step: float
    batches: Iterator[Batch]


def read_steps(
    path: str, encoding: Encoding, settings: Mapping[str, Any], warn: Warn
) -> Iterator[tuple[Array, Batch]]:
    """Each block's input, and the second of the recording's clock at which each step starts.

    If the model was trained on padded samples, a shorter recording is padded as they were.
    """
    reading, expected = as_trained(encoding, settings)
    _check_model(encoding, reading)
    with naming_file(path), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spikepod-")))
        file = File(Path(path).expanduser(), path)
        unpacker = Unpacker(folder, file.size, _no_progress)
        context = Context(reading, unpacker, expected, ChannelNames(expected and expected.names))
        try:
            signal = open_signal(file, context, encoding, folder, stack)
            steps = Steps(signal.origin, signal.step, _binned(signal, context, encoding, warn))
        except NotInPieces:
            steps = _read_whole(file, encoding, settings, warn)
        done = 0
        for batch in _padded(steps.batches, encoding):
            numbers = np.arange(done, done := done + batch.steps)
            yield np.rint(steps.origin + numbers * steps.step) / 1e6, batch


def _check_model(encoding: Encoding, reading: Reading) -> None:
    if encoding.kind in ("images", "features"):
        raise InputError(
            f"the model reads {describe(encoding.kind, False)}, which have no time to stream; "
            "leave out --stream"
        )
    if encoding.kind == "audio" and not (encoding.reading.audio.causal and reading.audio.causal):
        raise InputError(
            "the model's sound encoder scales by the whole recording, so it cannot stream. Train "
            "it with data.audio.causal set to true, or leave out --stream"
        )


def _binned(signal: Signal, context: Context, encoding: Encoding, warn: Warn) -> Iterator[Batch]:
    dropped, warnings = 0, context.account.warnings
    said = set[str]()
    for events, steps in signal.blocks:
        for key in [key for key in warnings if key not in said]:
            said.add(key)
            warn(printable(warnings[key]))
        block = encoding.model_copy(update={"steps": steps, "variable_length": False})
        (rows,) = bin_part(events, block)
        dropped += int(rows.dropped.sum())
        offsets = np.concatenate([[0], np.cumsum(rows.counts, dtype=np.int64)])
        values = None if (rows.values == 1).all() else rows.values
        yield Batch(offsets, rows.channels.astype(np.int32), values, _NO_TARGET)
    if dropped:
        warn(f"sparsity.max_inputs drops {dropped:,} binned events.")


def _read_whole(file: File, encoding: Encoding, settings: Mapping[str, Any], warn: Warn) -> Steps:
    whole = encoding.model_copy(update={"long_recordings": True, "steps": BLOCK_STEPS})
    samples = load(str(file.path.absolute()), whole, _no_progress, None, settings)
    if len(samples) > 1:
        raise refusal(file.title, f"holds {len(samples):,} samples; --stream takes one recording")
    assert isinstance(samples, Stretches)
    for text in samples.warnings:
        warn(text)
    if samples.dropped_entries:
        warn(f"sparsity.max_inputs drops {samples.dropped_entries:,} binned events.")

    def batches() -> Iterator[Batch]:
        for elapsed in range(0, steps, BLOCK_STEPS):
            own = samples.batch(np.zeros(1, np.int64), elapsed)
            yield Batch(own.offsets[: own.own_lengths[0] + 1], own.channels, own.values, _NO_TARGET)

    start, end, steps = (samples.cuts[0][key] for key in ("start", "end", "steps"))
    return Steps(start * 1e6, (end - start) * 1e6 / steps, batches())


def _padded(batches: Iterator[Batch], encoding: Encoding) -> Iterator[Batch]:
    missing = 0 if encoding.long_recordings or encoding.variable_length else encoding.steps
    for batch in batches:
        missing -= batch.steps
        yield batch
    if missing > 0:
        yield Batch(np.zeros(missing + 1, np.int64), np.empty(0, np.int32), None, _NO_TARGET)


def _no_progress(label: str, done: int, total: int) -> None:
    pass
