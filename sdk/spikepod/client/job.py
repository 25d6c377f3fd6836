"""A job on the service."""

import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from spikepod.client import transfers
from spikepod.client.connection import Connection
from spikepod.client.events import Event, follow
from spikepod.client.notebook import job_html
from spikepod.display import ProgressDisplay
from spikepod.errors import Conflict, InputError, JobFailed, NotFound, SpikepodError
from spikepod.packing import Source
from spikepod.records import Artifact, JobRecord, LogLine, State
from spikepod.results import EpochMetrics, Summary
from spikepod.sources.listing import list_source
from spikepod.spec.loading import dump_spec, parse_spec


class Job:
    """A handle. `record` is the job as last seen; `refresh`, `wait` and every action renew it."""

    def __init__(self, connection: Connection, record: JobRecord) -> None:
        self.record = record
        self._connection, self._path = connection, f"/jobs/{record.id}"

    def __repr__(self) -> str:
        name = f" {self.record.name!r}" if self.record.name else ""
        return (
            f"<Job {self.id}{name}: {self.state}, epoch {self.record.epoch}/{self.record.epochs}>"
        )

    def _repr_html_(self) -> str:
        return job_html(self.record, self._connection.url)

    @property
    def id(self) -> int:
        """The job's number."""
        return self.record.id

    @property
    def state(self) -> State:
        """As last seen. It compares equal to its name, such as "succeeded"."""
        return self.record.state

    @property
    def summary(self) -> Summary:
        """The results. Raises `Conflict` unless the job has succeeded."""
        if summary := self.record.summary or self.refresh().record.summary:
            return summary
        raise Conflict(f"job {self.id} has no summary: its state is {self.state}")

    def refresh(self) -> Self:
        """Read the job again."""
        self.record = self._connection.ask(JobRecord, "GET", self._path)
        return self

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """Its `EpochMetrics`, `LogLine`s and changed `JobRecord`s, from the start until it ends."""
        for event in follow(self._connection, self.id, timeout):
            if isinstance(event, JobRecord):
                self.record = event
            yield event

    def wait(self, *, progress: bool = False, timeout: float | None = None) -> Self:
        """Wait for the end, through pauses and restarts of the service.

        Raises `JobFailed` unless the job succeeds, and `TimeoutError` after `timeout` seconds.
        With `progress`, shows the job's log and a bar on stderr.
        """
        if progress:
            _show(self.events(timeout))
        else:
            for _ in self.events(timeout):
                pass
        if self.state is not State.SUCCEEDED:
            raise JobFailed(self.id, self.state, self.record.error)
        return self

    def metrics(self) -> list[EpochMetrics]:
        """The epochs so far. `pandas.DataFrame` takes this list as it is."""
        return list(self._connection.items(EpochMetrics, f"{self._path}/metrics"))

    def logs(self) -> list[LogLine]:
        """The log so far, over all attempts."""
        return list(self._connection.items(LogLine, f"{self._path}/logs"))

    def artifacts(self) -> list[Artifact]:
        """The files of the finished run, or else of its last checkpoint."""
        return list(self._connection.items(Artifact, f"{self._path}/artifacts"))

    def download(
        self, folder: str | os.PathLike[str], *names: str, overwrite: bool = False
    ) -> Path:
        """Write the job's files, or those named, to a folder. Other content there is kept safe."""
        target = Path(folder).expanduser()
        files = {file.name: file for file in self.artifacts()}
        for name in names or files or ["files"]:
            if name not in files:
                raise Conflict(f"job {self.id} has no {name}: its state is {self.refresh().state}")
        self._fetch("artifacts", [files[name] for name in names or files], target, overwrite)
        return target

    def download_data(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the uploads that the job reads to `data/` in a folder, and `repeat.yaml` beside it.

        Gives the path of that spec, which trains the job again from those files.
        """
        path = Path(folder).expanduser() / "repeat.yaml"
        files = list(self._connection.items(Artifact, f"{self._path}/inputs"))
        local = {f"sha256:{file.sha256}": f"data/{file.name}" for file in files}
        spec = parse_spec(self.record.spec).map_inputs(lambda _, source: local.get(source, source))
        anywhere = spec.resources.model_copy(update={"partition": None, "priority": 0})
        text = dump_spec(spec.model_copy(update={"resources": anywhere})).encode()
        is_new = _needed(hashlib.sha256(text).hexdigest(), path, overwrite)
        self._fetch("inputs", files, path.with_name("data") if files else path.parent, overwrite)
        for name in local.values():
            # Else submitting this spec would upload whichever of our files its author had listed.
            if list_source(path.parent / name):
                raise InputError(f"{name} is a manifest without its files, and cannot be repeated")
        try:
            if is_new:
                path.write_bytes(text)
        except OSError as error:
            raise SpikepodError(f"cannot write {path}: {error.strerror}") from None
        return path

    def _fetch(self, route: str, files: list[Artifact], target: Path, overwrite: bool) -> None:
        needed = [file for file in files if _needed(file.sha256, target / file.name, overwrite)]
        try:
            target.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot use {target} as a folder: {error.strerror}") from None
        lost = []
        for file in needed:
            try:
                transfers.download(self._connection, f"{self._path}/{route}", file, target)
            except NotFound as error:  # which must not cost the user the other files
                lost.append(str(error))
        if lost:
            raise NotFound("; ".join(dict.fromkeys(lost)))

    def predict(self, source: Source, **reading: Any) -> list[dict[str, Any]]:
        """Have the service run the job's model. Gives the rows of `spikepod predict --json`.

        `source` is a recording, or a set as `add_dataset` takes it. `reading` takes the keys of
        `data` that say how files are read, such as `time_unit`; they win over the model's own.
        """
        answer = transfers.predict(self._connection, self.id, source, reading)
        for text in answer.warnings:
            warnings.warn(text, stacklevel=2)
        return answer.items

    def cancel(self) -> Self:
        """End the job for good."""
        return self._act("cancel")

    def pause(self) -> Self:
        """Hold the job. A running one saves a checkpoint first."""
        return self._act("pause")

    def resume(self) -> Self:
        """Queue a paused or failed job again, from its last checkpoint."""
        return self._act("resume")

    def remove(self) -> None:
        """Delete the job and its files."""
        self._connection.send("DELETE", self._path)

    def _act(self, action: str) -> Self:
        self.record = self._connection.ask(JobRecord, "POST", f"{self._path}/{action}")
        return self


def _needed(sha256: str, path: Path, overwrite: bool) -> bool:
    if not os.path.exists(path):  # noqa: PTH110 (this one does not raise)
        return True
    if transfers.digest_of(path) == sha256:
        return False
    if not overwrite:
        raise InputError(f"{path} holds something else: name another folder, or ask to overwrite")
    return True


def _show(stream: Iterator[Event]) -> None:
    waiting = None
    with ProgressDisplay() as display:
        for event in stream:
            # A failure's cause is raised, and would otherwise be shown twice.
            if isinstance(event, LogLine) and not event.text.startswith(f"{State.FAILED}: "):
                display.say(event.text)
            elif isinstance(event, JobRecord):
                if event.waiting and event.waiting != waiting:
                    display.say(f"waiting: {event.waiting}")
                waiting = event.waiting
                display.advance(event.activity or event.state, event.progress, 1)
