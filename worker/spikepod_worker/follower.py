"""This worker's part in a job that another leads: run a replica, and hold on until the job ends."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from spikepod.display import printable
from spikepod.errors import SpikepodError, Unavailable
from spikepod.retrying import retries
from spikepod_engine.replicas.rendezvous import Rendezvous
from spikepod_store.isolation import describe_exit
from spikepod_store.queue import following, leases, partitions
from spikepod_store.queue.leases import LeaseLost
from spikepod_store.queue.members import Membership
from spikepod_store.store import Store
from spikepod_worker import messages
from spikepod_worker.attempt import GRACE_SECONDS
from spikepod_worker.binding import Binding
from spikepod_worker.forkserver import ForkServer
from spikepod_worker.process import TrainingProcess, training_process
from spikepod_worker.stalls import StallWatch

log = logging.getLogger("spikepod.worker")
_POLL_SECONDS = 0.1


class Follower:
    """`run` belongs to the runner's thread; `renew` is called from the heartbeat's."""

    def __init__(
        self,
        store: Store,
        binding: Binding,
        forks: ForkServer,
        membership: Membership,
        exiting: threading.Event,
    ) -> None:
        self.store, self.binding, self.forks = store, binding, forks
        self.membership, self.exiting = membership, exiting
        self._lost, self._leaving_since = False, math.inf

    def renew(self) -> None:
        """Extend the lease, and take note of its loss."""
        try:
            following.renew(self.store, self.membership)
        except LeaseLost:
            self._lost = True

    def run(self) -> None:
        """The leader's worker records how the job ends. This one speaks up only if it fails."""
        job, rank = self.membership.job_id, self.membership.rank
        log.info("replica %s of job %s", rank, job, extra={"job": job})
        with suppress(LeaseLost):
            try:
                self._replicate()
                while True:
                    self._look()
            except SpikepodError as error:
                self._give_up(str(error))
            except OSError as error:
                self._give_up(f"the worker cannot use its disk: {error.strerror or error}")

    def _replicate(self) -> None:
        while (found := self._look()) is None:
            pass
        address, scratch = self.binding.session.offer.address, self.binding.scratch
        assert address is not None
        order = messages.Place(rendezvous=found, rank=self.membership.rank, address=address)
        try:
            scratch.mkdir(parents=True, exist_ok=True)
            with training_process(order, self.binding, self.forks) as process:
                outcome = self._supervise(process)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        match outcome:
            case messages.DeviceFailed(error=error):
                if not outcome.recoverable:
                    partitions.report_fault(self.store, self.binding.session, printable(error))
                raise SpikepodError(f"the device failed: {error}")
            case messages.Failed(error=error) | messages.ReplicaLost(error=error):
                raise SpikepodError(error)
            case None:
                status = process.child.returncode
                raise SpikepodError(f"the training process {describe_exit(status or 0)}")

    def _look(self) -> Rendezvous | None:
        """After a moment, where the leader listens. Raises `LeaseLost` once the attempt is over."""
        time.sleep(_POLL_SECONDS)
        self._check()
        with suppress(Unavailable):
            if found := following.rendezvous(self.store, self.membership):
                return Rendezvous.model_validate(found)
        return None

    def _supervise(self, process: TrainingProcess) -> messages.Outcome | None:
        # It reports no progress, and sleeps whenever the leader is busy. So only a stop counts.
        unbounded = self.store.settings.model_copy(update={"stall_seconds": math.inf})
        outcome, watch = None, StallWatch(process.child.pid, unbounded)
        while (arrived := process.read(_POLL_SECONDS)) is not None:
            for message in arrived:
                if isinstance(message, messages.Outcome):
                    outcome = message
                elif isinstance(message, messages.Line):
                    log.info("%s", printable(message.text), extra={"job": self.membership.job_id})
            if stall := watch.verdict():
                raise SpikepodError(f"the training process {stall}")
            self._check()
        return outcome

    def _check(self) -> None:
        """A worker that shuts down stays until the leader has saved a checkpoint."""
        if self._lost:
            raise LeaseLost
        if self.exiting.is_set() and self._leaving_since == math.inf:
            self._leaving_since = time.monotonic()
            self._insist(following.ask_to_leave)
        if time.monotonic() - self._leaving_since > GRACE_SECONDS:
            raise SpikepodError("its worker is shutting down")

    def _give_up(self, cause: str) -> None:
        reason = printable(f"on {self.binding.session.offer.name}, {cause}"[:1000])

        def release(store: Store, membership: Membership) -> None:
            store.db.make_room()
            leases.release(store, membership, reason, interrupted=True)

        self._insist(release)

    def _insist(self, write: Callable[[Store, Membership], None]) -> None:
        """Outlast an outage of the database, unless the worker has to go."""
        patient = retries(math.inf, unless=lambda _: self.exiting.is_set())
        patient(write, self.store, self.membership)
