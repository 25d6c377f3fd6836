"""The folder that a run writes its files to."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spikepod.errors import InputError
from spikepod.results import EpochMetrics
from spikepod_engine.model import weights
from spikepod_engine.system.files import cannot_write, write_atomically
from spikepod_engine.train import checkpoint


class RunFolder:
    """The paths of a run's files, and its metrics log."""

    def __init__(self, path: Path) -> None:
        self.spec = path / "spec.yaml"
        self.split = path / "split.json"
        self.metrics = path / "metrics.jsonl"
        self.checkpoint = path / checkpoint.FILE_NAME
        self.model = path / weights.FILE_NAME
        self.summary = path / "summary.json"
        self.report = path / "report.json"
        self.events = path / "events.out.tfevents.0.spikepod"

    def restart_metrics(self, history: list[EpochMetrics]) -> None:
        """Drop the epochs that will be trained again."""
        write_atomically(self.metrics, "".join(map(_line, history)))

    def add_metrics(self, metrics: EpochMetrics) -> None:
        """Append an epoch."""
        try:
            with self.metrics.open("a") as file:
                file.write(_line(metrics))
        except OSError as error:
            raise cannot_write(self.metrics, error) from error


def _line(metrics: EpochMetrics) -> str:
    return f"{metrics.model_dump_json(include=set(metrics))}\n"


@contextmanager
def claim(path: Path, *, resume: bool) -> Iterator[RunFolder]:
    """Make the folder and lock it, refusing to overwrite an earlier run's results."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot use {path} as a run's folder: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {path}") from None
        except OSError:
            pass  # some network file systems have no locks
        folder = RunFolder(path)
        if folder.checkpoint.exists() and not resume:
            raise InputError(f"{path} already holds a run: add --resume, or name another folder")
        if folder.model.exists() and not folder.checkpoint.exists():
            raise InputError(f"{path} holds a model but no checkpoint: name another folder")
        # A run writes its metrics before its spec, so a spec without them is the user's own.
        if folder.spec.exists() and not (folder.metrics.exists() or folder.checkpoint.exists()):
            raise InputError(f"the run would overwrite {folder.spec}: name another folder")
        yield folder
    finally:
        os.close(descriptor)
