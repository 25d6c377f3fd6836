"""The entry to the service from Python."""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from spikepod.client import transfers
from spikepod.client.connection import Connection
from spikepod.client.job import Job
from spikepod.client.sweep import Sweep
from spikepod.display import ProgressDisplay
from spikepod.errors import InputError, NotFound, SpecError
from spikepod.packing import Source, named, packed
from spikepod.records import (
    NAME_PATTERN,
    NAME_RULE,
    Dataset,
    DryRun,
    JobRecord,
    NewToken,
    Token,
    Worker,
)
from spikepod.spec.data import names_a_path
from spikepod.spec.job import INPUT_KEYS
from spikepod.spec.loading import SpecLike, as_spec, plain
from spikepod.sweeps.records import SweepRecord, SweepReport
from spikepod.sweeps.search import parse_sweep

Result = TypeVar("Result")
_INSPECTION_SECONDS = 3600


class Client:
    """Talks to a spikepod service.

        job = spikepod.Client().submit("digits.yaml").wait(progress=True)

    `url` and `token` default to `SPIKEPOD_URL` and `SPIKEPOD_TOKEN`, and then to the service on
    this machine. `timeout` is for one answer; what is safe to repeat is tried again for up to
    `patience` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        patience: float = 30,
    ) -> None:
        self._connection = Connection(url, token, timeout, patience)

    def close(self) -> None:
        """Close the sockets."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, spec: SpecLike, *, idempotency_key: str | None = None) -> Job:
        """Upload the spec's local files, once per content, and queue it.

        The same spec sent again with the same `idempotency_key` gives the first job.
        """
        key = uuid.uuid4().hex if idempotency_key is None else idempotency_key
        if not re.fullmatch(r"[!-~]{1,200}", key):
            raise InputError("an idempotency key is 1 to 200 ASCII characters, with no spaces")
        options = {"headers": {"Idempotency-Key": key}, "repeatable": True}
        record = self._with_uploads(
            spec,
            lambda body: self._connection.ask(JobRecord, "POST", "/jobs", json=body, **options),
        )
        return Job(self._connection, record)

    def check(self, spec: SpecLike) -> DryRun:
        """What `submit` would do. It uploads as `submit` does, but queues nothing."""
        options = {"params": {"dry_run": True}, "repeatable": True}
        return self._with_uploads(
            spec, lambda body: self._connection.ask(DryRun, "POST", "/jobs", json=body, **options)
        )

    def _with_uploads(self, spec: SpecLike, send: Callable[[dict[str, Any]], Result]) -> Result:
        """Call `send` with the keys that the user set, each local file replaced by its digest."""
        local = as_spec(spec)
        return _uploading(
            lambda: send(local.map_inputs(self._pin).model_dump(mode="json", exclude_unset=True))
        )

    def _pin(self, key: str, source: str) -> str:
        if not names_a_path(source):
            return source
        path = Path(source).expanduser()
        if key == "train.init" and path.is_dir():
            path /= "model.safetensors"
        return f"sha256:{self._upload(path)}"

    def _upload(self, source: Source) -> str:
        content, name = named(source)
        with ProgressDisplay() as display, packed(content) as file:
            return transfers.upload(self._connection, file, name, display.advance)

    def job(self, job_id: int | str) -> Job:
        """The job with that id."""
        number = _number(job_id, "job", "spikepod jobs")
        return Job(self._connection, self._connection.ask(JobRecord, "GET", f"/jobs/{number}"))

    def jobs(
        self, *, state: str | None = None, owner: str | None = None, limit: int | None = 100
    ) -> list[Job]:
        """The newest jobs. With `limit=None`, all of them."""
        page = None if limit is None else min(max(limit, 1), 1000)
        records = self._connection.items(JobRecord, "/jobs", state=state, owner=owner, limit=page)
        return [Job(self._connection, record) for record in islice(records, limit)]

    def submit_sweep(
        self,
        spec: SpecLike,
        *,
        grid: Mapping[str, Iterable[Any]] | None = None,
        random: Mapping[str, Any] | None = None,
        samples: int | None = None,
        seeds: int = 1,
        folds: int | str | None = None,
        halving: int | Mapping[str, int] | None = None,
    ) -> Sweep:
        """Queue a job for each setting, fold and seed.

        `grid` gives each key's values. `random` gives each key a list, or a range such as
        `{"low": 1e-4, "high": 1e-2, "log": True}`, and is drawn `samples` times. `halving` is the
        first epoch at which the worse half of the settings is stopped. `folds` is a group such as
        "speaker", to test on each of its values, or a number of equal parts.
        """
        rule = {"epoch": halving} if isinstance(halving, int) else halving
        asked: dict[str, Any] = {
            "grid": grid,
            "random": random,
            "samples": samples,
            "halving": rule,
        }
        asked["folds"] = folds
        given = {key: plain(value) for key, value in asked.items() if value is not None}
        sweep = parse_sweep({"spec": as_spec(spec), "seeds": seeds, **given})
        search = sweep.model_dump(mode="json", exclude_unset=True, exclude={"spec"})
        for axes in (search.get("grid", {}), search.get("random", {})):
            for key in axes.keys() & map(".".join, INPUT_KEYS):
                if isinstance(axes[key], list):
                    axes[key] = [self._pin(key, v) if isinstance(v, str) else v for v in axes[key]]
        options: dict[str, Any] = {
            "headers": {"Idempotency-Key": uuid.uuid4().hex},
            "repeatable": True,
        }
        if isinstance(sweep.folds, str):  # the service reads the data to find the group's values
            options["timeout"] = _INSPECTION_SECONDS

        def send(body: dict[str, Any]) -> SweepReport:
            request = search | {"spec": body}
            return self._connection.ask(SweepReport, "POST", "/sweeps", json=request, **options)

        return Sweep(self._connection, self._with_uploads(sweep.spec, send))

    def sweep(self, sweep_id: int | str) -> Sweep:
        """The sweep with that id."""
        path = f"/sweeps/{_number(sweep_id, 'sweep', 'spikepod sweep list')}"
        return Sweep(self._connection, self._connection.ask(SweepReport, "GET", path))

    def sweeps(self) -> list[SweepRecord]:
        """Everyone's sweeps, newest first."""
        return list(self._connection.items(SweepRecord, "/sweeps"))

    def add_dataset(self, name: str, source: Source, **reading: Any) -> Dataset:
        """Upload a file, a folder, a manifest or a sequence of (events, label), and name it.

        A sample may also be (events, label, groups), with a dict such as `{"speaker": "ann"}`.
        The service reads it through first; `reading` takes the keys of `data` that say how, such
        as `time_unit`. A spec then refers to it as `dataset:<name>`, and has those as defaults.
        """
        body = {"name": _checked(name, "a dataset's name"), "reading": plain(reading)}
        options = {"repeatable": True, "timeout": _INSPECTION_SECONDS}

        def upload_and_send() -> Dataset:
            new = body | {"sha256": self._upload(source)}
            return self._connection.ask(Dataset, "POST", "/datasets", json=new, **options)

        return upload_and_send() if isinstance(source, Iterator) else _uploading(upload_and_send)

    def dataset(self, name: str) -> Dataset:
        """The dataset of that name."""
        return self._connection.ask(Dataset, "GET", _dataset_path(name))

    def set_dataset_reading(self, name: str, **reading: Any) -> Dataset:
        """Replace all that `add_dataset` was told of how to read a dataset, and read it again."""
        options = {"json": plain(reading), "repeatable": True, "timeout": _INSPECTION_SECONDS}
        return self._connection.ask(Dataset, "POST", f"{_dataset_path(name)}/reading", **options)

    def datasets(self) -> list[Dataset]:
        """Everyone's datasets."""
        return list(self._connection.items(Dataset, "/datasets"))

    def remove_dataset(self, name: str) -> None:
        """Drop a dataset. Jobs that were submitted with it keep their data."""
        self._connection.send("DELETE", _dataset_path(name))

    def workers(self) -> list[Worker]:
        """The workers and their partitions."""
        return list(self._connection.items(Worker, "/workers"))

    def drain_worker(self, name: str) -> Worker:
        """Let a worker finish its job, and give it no more. For admins."""
        return self._switch_worker(name, "drain")

    def enable_worker(self, name: str) -> Worker:
        """Put a drained or faulty worker back in service. For admins."""
        return self._switch_worker(name, "enable")

    def _switch_worker(self, name: str, action: str) -> Worker:
        name = _checked(name, "a worker's name")
        return self._connection.ask(Worker, "POST", f"/workers/{name}/{action}", repeatable=True)

    def create_token(self, user: str, *, admin: bool = False) -> NewToken:
        """Make a token for a user. For admins."""
        body = {"user": _checked(user, "a user's name"), "admin": admin}
        return self._connection.ask(NewToken, "POST", "/tokens", json=body)

    def tokens(self) -> list[Token]:
        """Every token, without its secret. For admins."""
        return list(self._connection.items(Token, "/tokens"))

    def revoke_token(self, token_id: int) -> Token:
        """Refuse a token from now on. For admins."""
        return self._connection.ask(Token, "DELETE", f"/tokens/{int(token_id)}", repeatable=True)


def _uploading(upload_and_send: Callable[[], Result]) -> Result:
    """A file that the service said it had may since have been removed, or found damaged."""
    try:
        return upload_and_send()
    except (SpecError, NotFound) as error:
        if not re.search("has been uploaded|upload it again", str(error)):
            raise
    return upload_and_send()


def _number(given: int | str, what: str, listing: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", number := str(given).strip().removeprefix(f"{what}:")):
        raise InputError(f"a {what}'s id is a number, as `{listing}` shows it, not {given!r}")
    return number


def _dataset_path(name: str) -> str:
    return "/datasets/" + _checked(name.removeprefix("dataset:"), "a dataset's name")


def _checked(name: str, what: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{what} should be {NAME_RULE}, not {name!r:.110}")
    return name
