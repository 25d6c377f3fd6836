"""`train.tensorboard`: a run's epochs as an event file."""

import io
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from spikepod.errors import InputError
from spikepod.results import EpochMetrics
from spikepod_engine.system.files import cannot_write, write_atomically

_SPLITS = {"train": "training", "val": "validation"}


def require() -> None:
    """Refuse before any data is read."""
    if find_spec("tensorboard") is None:
        raise InputError("train.tensorboard: needs TensorBoard; install spikepod[tensorboard]")


def restart(path: Path, history: list[EpochMetrics]) -> None:
    """Write the file anew, so that an epoch which is trained again is there once."""
    moment = time.time() - sum(metrics.seconds for metrics in history)
    records = [_record(wall_time=moment, file_version="brain.Event:2")]
    for metrics in history:
        records.append(_epoch(metrics, moment := moment + metrics.seconds))
    write_atomically(path, b"".join(records))


def add(path: Path, metrics: EpochMetrics) -> None:
    """Append an epoch."""
    try:
        with path.open("ab") as file:
            file.write(_epoch(metrics, time.time()))
    except OSError as error:
        raise cannot_write(path, error) from error


def _epoch(metrics: EpochMetrics, moment: float) -> bytes:
    values = [{"tag": tag, "simple_value": value} for tag, value in _scalars(metrics)]
    return _record(wall_time=moment, step=metrics.epoch, summary={"value": values})


def _scalars(metrics: EpochMetrics) -> Iterator[tuple[str, float]]:
    """TensorBoard puts the tags that start alike side by side."""
    for key, value in metrics.items():
        split, _, figure = key.partition("_")
        if isinstance(value, list):
            yield from ((f"{key}/layers.{index}", each) for index, each in enumerate(value))
        elif value is not None and key != "epoch":
            yield f"{figure}/{_SPLITS[split]}" if split in _SPLITS else f"time/{key}", value


def _record(**event: object) -> bytes:
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    RecordWriter(content := io.BytesIO()).write(Event(**event).SerializeToString())
    return content.getvalue()
