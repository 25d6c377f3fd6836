"""One attempt at one job: fetch its files, supervise its training, and record how that ends."""

import logging
import math
import shutil
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from spikepod.display import size_text
from spikepod.errors import SpikepodError, Unavailable
from spikepod.records import StopRequest
from spikepod.results import Summary
from spikepod.retrying import retries
from spikepod.spec import parse_spec
from spikepod_engine.system import machine
from spikepod_engine.train.run_folder import RunFolder
from spikepod_store import space
from spikepod_store.files import integrity, uploads
from spikepod_store.isolation import ChildKilled, describe_exit
from spikepod_store.outages import DiskFull
from spikepod_store.queue import jobs, leases, partitions
from spikepod_store.queue.leases import Lease, LeaseLost, Snapshot
from spikepod_store.store import Store
from spikepod_store.upkeep import surviving
from spikepod_worker import messages, snapshots
from spikepod_worker.binding import Binding
from spikepod_worker.forkserver import ForkServer
from spikepod_worker.journal import Journal
from spikepod_worker.process import TrainingProcess, training_process
from spikepod_worker.stalls import StallWatch

log = logging.getLogger("spikepod.worker")
Result = TypeVar("Result")
StopReason = StopRequest | Literal["shutdown", "max_time"]

GRACE_SECONDS = 60  # from a request to stop until the training process is killed
STORAGE_PATIENCE_SECONDS = 600


class _CheckpointLost(Exception):
    """The job has to be trained from its beginning."""


class _Interrupted(Exception):
    """This attempt is spoilt, through no fault of the job's."""


class Attempt:
    """`run` belongs to the runner's thread; `renew` is called from the heartbeat's."""

    def __init__(
        self,
        store: Store,
        binding: Binding,
        forks: ForkServer,
        lease: Lease,
        exiting: threading.Event,
    ) -> None:
        self.store, self.binding, self.lease, self.exiting = store, binding, lease, exiting
        self.forks, self.journal = forks, Journal(store, lease)
        self.outbox = binding.scratch / "outbox"
        self._began, self._max_time, self._stop_began = time.monotonic(), math.inf, math.inf
        self._request: StopRequest | None = None
        self._lost = False
        self._serial = 0
        self._stamps: dict[Path, object] = {}  # of the inputs as checked, until they have been read
        self._uncommitted: str | None = None

    @property
    def run_seconds(self) -> float:
        """The time that this and earlier attempts have taken."""
        return self.lease.run_seconds + time.monotonic() - self._began

    def renew(self) -> None:
        """Extend the lease, and take note of a request to stop or of its loss."""
        try:
            self._request = leases.renew(self.store, self.lease, self.run_seconds)
        except LeaseLost:
            self._lost = True

    def run(self) -> None:
        """Work until the job has ended, has been handed back, or has gone to another worker."""
        try:
            ending = self._work_safely()
            for write in (self.journal.flush, self.renew, ending):
                self._retry(partial(self._urgently, write), self._must_exit)
        except LeaseLost:
            job = self.lease.job_id
            log.warning("job %s is no longer this worker's", job, extra={"job": job})
        finally:
            if self._uncommitted:
                with surviving("discarding a checkpoint"):
                    leases.abandon(self.store, self.lease, self._uncommitted)

    def _urgently(self, write: Callable[[], None]) -> None:
        self.store.db.make_room()
        write()

    def _work_safely(self) -> Callable[[], None]:
        """Train, and give the write that records the outcome."""
        try:
            return self._work()
        except LeaseLost:
            raise
        except _CheckpointLost as error:
            return partial(leases.start_afresh, self.store, self.lease, str(error))
        except (_Interrupted, ChildKilled) as error:
            return self._release(str(error), interrupted=True)
        except Unavailable as error:
            if self._stop_reason() not in (None, "max_time"):
                return self._release(f"stopped without a new checkpoint: {error}")
            return self._fail(str(error))
        except SpikepodError as error:
            return self._fail(str(error))
        except OSError as error:
            return self._fail(f"the worker cannot use its disk: {error.strerror or error}")
        except Exception as error:
            log.exception("job %s broke its worker's supervision", self.lease.job_id)
            return self._fail(f"the worker went wrong: {type(error).__name__}: {error}")
        finally:
            shutil.rmtree(self.binding.scratch, ignore_errors=True)

    def _work(self) -> Callable[[], None]:
        order = self._prepare()
        oom_kills = machine.oom_kills()
        with training_process(order, self.binding, self.forks) as process:
            outcome = self._supervise(process)
        self._check_inputs()
        match outcome:
            case messages.Finished(summary=summary):
                return partial(self._succeed, summary, self._upload(summary.epochs))
            case messages.Failed(error=error):
                # Not every library says why it could not write.
                if space.too_full_for_jobs(self.store.settings, self.binding.scratch):
                    error = f"the worker's disk is full: {error}"
                return self._fail(error)
            case messages.DeviceFailed():
                return self._after_device_error(outcome)
            case messages.ReplicaLost(error=error):
                return self._release(error, interrupted=True)
            case messages.NeedsMemory(memory_bytes=needed):
                reason = f"with its data it needs {size_text(needed)}, more than this worker has"
                return self._release(reason, memory_bytes=needed)
        return self._after_stop(process.child.returncode, outcome, machine.oom_kills() > oom_kills)

    def _prepare(self) -> messages.Order:
        scratch, run = self.binding.scratch, self.binding.scratch / "run"
        shutil.rmtree(scratch, ignore_errors=True)
        run.mkdir(parents=True)
        spec = parse_spec(self.lease.spec)
        self._max_time = spec.resources.max_time or math.inf
        inputs = {}
        for sha256 in jobs.input_digests(spec):
            blob = self._insist(partial(uploads.find_blob, self.store, sha256))
            path = self._on_storage(partial(integrity.local_copy, self.store, blob))
            inputs[f"sha256:{sha256}"], self.journal.names[str(path)] = path, blob.label
            self._stamps[path] = integrity.stamp(path)
        if snapshot := self.lease.snapshot:
            self._restore(snapshot, RunFolder(run))
        return messages.Order(
            spec=spec,
            backend=self.lease.backend,
            inputs=inputs,
            run=run,
            outbox=self.outbox,
            checkpoint_seconds=self.store.settings.checkpoint_seconds,
            memory_bytes=self.binding.session.offer.memory_bytes,
            disk_reserve=space.reserve(self.store.settings, scratch),
            address=self.binding.session.offer.address,
        )

    def _restore(self, snapshot: Snapshot, run: RunFolder) -> None:
        """Only the checkpoint matters: training writes the other files anew."""
        folder = run.checkpoint.parent
        lost = self._on_storage(partial(snapshots.download, self.store.storage, snapshot, folder))
        if how := lost.get(run.checkpoint.name):
            raise _CheckpointLost(f"{run.checkpoint.name} is {how} in the storage: starting afresh")
        for name, how in lost.items():
            self.journal.add(messages.Line(text=f"{name} is {how} in the storage: writing it anew"))

    def _check_inputs(self) -> None:
        """Call once they have been read, and before anything that came of them is kept."""
        stamps, self._stamps = self._stamps, {}
        for path, before in stamps.items():
            if integrity.stamp(path) != before:
                raise _Interrupted(f"{self.journal.names[str(path)]} changed while it was read")

    def _supervise(self, process: TrainingProcess) -> messages.Outcome | None:
        """Relay the child's messages until it ends. None if it died without a last word."""
        outcome, asked, watch = None, False, StallWatch(process.child.pid, self.store.settings)
        while (arrived := process.read(0.05)) is not None:
            for message in arrived:
                watch.hear(message)
                if isinstance(message, messages.Checkpoint):
                    self._save(message)
                elif isinstance(message, messages.Listening):
                    place = message.rendezvous.model_dump()
                    self._insist(partial(leases.publish, self.store, self.lease, place))
                elif isinstance(message, messages.Outcome):
                    outcome = message
                else:
                    self.journal.add(message)
            if self.journal.due:
                self._insist(self.journal.flush)
            if stall := watch.verdict():
                if outcome:  # it had said its last word, and only failed to exit
                    break
                raise _Interrupted(f"the training process {stall}")
            if self._out_of_grace():
                process.child.kill()
            elif self._stop_reason() and not asked:
                asked = True
                process.child.terminate()
        return outcome

    def _stop_reason(self) -> StopReason | None:
        if self._lost:
            raise LeaseLost
        if self._request in ("cancel", "pause"):
            return self._request
        if self.run_seconds > self._max_time:
            return "max_time"
        return "shutdown" if self.exiting.is_set() else self._request

    def _out_of_grace(self) -> bool:
        """Whether to give up on a last checkpoint. A cancelled job has no use for one."""
        if reason := self._stop_reason():
            self._stop_began = min(self._stop_began, time.monotonic())
        return reason == "cancel" or time.monotonic() - self._stop_began > GRACE_SECONDS

    def _save(self, checkpoint: messages.Checkpoint) -> None:
        self._check_inputs()
        self._insist(self.journal.flush)  # a checkpoint's epochs are recorded before it is
        snapshot = self._upload(checkpoint.epoch)
        shutil.rmtree(self.outbox)
        self._insist(
            partial(leases.save, self.store, self.lease, snapshot, advanced=checkpoint.advanced)
        )
        self._settle(snapshot.prefix)

    def _upload(self, epoch: int) -> Snapshot:
        self._serial += 1
        prefix = self._uncommitted = snapshots.prefix_of(self.lease, self._serial)
        storage = self.store.storage
        return self._on_storage(partial(snapshots.upload, storage, self.outbox, prefix, epoch))

    def _settle(self, committed: str) -> None:
        self._uncommitted = None
        with surviving("deleting an old checkpoint"):
            snapshots.delete_older(self.store.storage, committed)

    def _after_stop(
        self, status: int | None, outcome: messages.Outcome | None, out_of_memory: bool
    ) -> Callable[[], None]:
        match self._stop_reason():
            case "max_time":
                return self._fail(f"it ran out of resources.max_time ({self._max_time:g} s)")
            case "preempt":
                return self._release("pre-empted by a job of higher priority")
            case "shutdown" | "pause" | "cancel":
                return self._release("its worker is shutting down")
        if outcome is not None or status is None:
            return self._release("the training process was told to stop", interrupted=True)
        if status == -signal.SIGKILL and out_of_memory:
            return self._fail(messages.OUT_OF_MEMORY)
        cause = f"the training process {describe_exit(status)}"
        if status in (-signal.SIGKILL, -signal.SIGTERM):  # from outside: no fault of the job's
            return self._release(cause, interrupted=True)
        return self._fail(cause)

    def _after_device_error(self, failure: messages.DeviceFailed) -> Callable[[], None]:
        error = self.journal.clean(failure.error)
        if not failure.recoverable:
            log.error("the partition is out of service: %s", error)
            self._insist(partial(partitions.report_fault, self.store, self.binding.session, error))
        return self._release(f"the device failed: {error}", interrupted=True)

    def _succeed(self, summary: Summary, snapshot: Snapshot) -> None:
        leases.succeed(self.store, self.lease, summary, snapshot)
        self._settle(snapshot.prefix)

    def _fail(self, error: str) -> Callable[[], None]:
        return partial(leases.fail, self.store, self.lease, self.journal.clean(error))

    def _release(
        self, reason: str, *, interrupted: bool = False, memory_bytes: int | None = None
    ) -> Callable[[], None]:
        return lambda: leases.release(
            self.store, self.lease, reason, interrupted=interrupted, memory_bytes=memory_bytes
        )

    def _insist(self, call: Callable[[], Result]) -> Result:
        """Outlast an outage of the database, unless its disk is full."""
        return self._retry(call, lambda e: isinstance(e, DiskFull) or self._must_exit(e))

    def _must_exit(self, _: Exception) -> bool:
        return self.exiting.is_set() and self._out_of_grace()

    def _on_storage(self, call: Callable[[], Result]) -> Result:
        """Outlast an outage of the storage, for a while."""
        return self._retry(
            call,
            lambda e: isinstance(e, DiskFull) or self._out_of_grace(),
            STORAGE_PATIENCE_SECONDS,
        )

    def _retry(
        self,
        call: Callable[[], Result],
        hopeless: Callable[[Exception], bool],
        seconds: float = math.inf,
    ) -> Result:
        def warn(error: BaseException) -> None:
            log.warning("trying again: %s", error, extra={"job": self.lease.job_id})

        return retries(seconds, unless=hopeless, warn=warn)(call)
