"""A worker's two loops: one claims and runs jobs, the other renews what the worker holds."""

import threading

from spikepod_store import space
from spikepod_store.queue import leases, partitions
from spikepod_store.queue.members import Membership
from spikepod_store.store import Store
from spikepod_store.upkeep import surviving
from spikepod_worker.attempt import Attempt
from spikepod_worker.binding import Binding
from spikepod_worker.follower import Follower
from spikepod_worker.process import fork_server

POLL_SECONDS = 5  # in case a wake-up is lost
_FULL = "its disk is full; it goes back to work when there is room"


class Runner:
    """Runs a partition's jobs. It stops, `displaced`, if another worker takes the partition."""

    def __init__(self, store: Store, binding: Binding) -> None:
        self.displaced = self._full = False
        self._store, self._binding = store, binding
        self._forks = fork_server(binding, store.settings.home)
        self._interval = min(POLL_SECONDS, store.settings.lease_seconds / 4)
        self._exiting, self._look, self._beat = (threading.Event() for _ in range(3))
        self._attempt: Attempt | Follower | None = None
        self._worker = threading.Thread(target=self._work, name="runner", daemon=True)
        self._heart = threading.Thread(target=self._pulse, name="heartbeat", daemon=True)

    def run(self) -> None:
        """Take jobs until stopped. The calling thread only waits, and so is free for signals."""
        self._worker.start()
        self._heart.start()
        self._worker.join()
        self._forks.close()
        self._beat.set()
        self._heart.join(5)

    def wake(self) -> None:
        """Look at the database now: for a job to claim, or for a request to stop this one."""
        self._look.set()
        if self._attempt:
            self._beat.set()

    def stop(self) -> None:
        """Checkpoint the job, hand it back, and take no other."""
        self._exiting.set()
        self._look.set()

    def _work(self) -> None:
        while not self._exiting.is_set():
            self._look.clear()
            with surviving("running jobs"):
                self._forks.keep_ready()
                if self._has_room() and (lease := leases.claim(self._store, self._binding.session)):
                    self._run(lease)
                    continue
            if not self._exiting.is_set():
                self._look.wait(self._interval)

    def _has_room(self) -> bool:
        """On a full disk, the worker steps aside: it would fail every job in the queue in turn."""
        store, session = self._store, self._binding.session
        folders = filter(None, (store.settings.home, store.storage.folder))
        full = any(space.too_full_for_jobs(store.settings, folder) for folder in folders)
        if full != self._full:
            store.db.make_room()
            (partitions.report_fault if full else partitions.withdraw_fault)(store, session, _FULL)
            self._full = full
        return not full

    def _run(self, lease: leases.Lease | Membership) -> None:
        worker = self._store, self._binding, self._forks
        if isinstance(lease, Membership):
            self._attempt = Follower(*worker, lease, self._exiting)
        else:
            self._attempt = Attempt(*worker, lease, self._exiting)
        try:
            self._attempt.run()
        finally:
            self._attempt = None

    def _pulse(self) -> None:
        while self._worker.is_alive():
            self._beat.clear()
            with surviving("renewing the lease"):
                if attempt := self._attempt:
                    attempt.renew()
                if not partitions.heartbeat(self._store, self._binding.session):
                    self.displaced = True
                    self.stop()
                self._binding.heartbeat.touch()
            self._beat.wait(self._interval)
