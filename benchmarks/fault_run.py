"""Runs many small jobs while things break at random, and checks that nothing was lost or changed.

    python -m benchmarks.fault_run [--faults 200] [--workers 3] [--seed 0] [--embedded] [--write]

It starts its own PostgreSQL, Redis and SeaweedFS (see .ci/setup/servers.sh), and exits 0 only if
every job succeeded once, recorded each epoch once, and has the weights of an undisturbed run.
With PyTorch installed, some jobs have two replicas, and their members are killed and frozen too.
`--write` puts the counts in docs/deployment.md.
"""

import argparse
import hashlib
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import psutil

from spikepod.errors import Conflict, TooLarge
from spikepod.retrying import retries
from spikepod.spec import parse_spec
from spikepod_engine.replicas import rendezvous
from spikepod_engine.train import trainer
from spikepod_store.isolation import describe_exit
from tests.harness import servers
from tests.harness.deployment import Deployment, tiny_spec, training_process, write_table
from tests.harness.disks import NoPrivateMounts, small_disk
from tests.harness.processes import is_gone, until
from tests.harness.replicas import ThreadLauncher

EPOCHS = {1: 36, 2: 12}  # by replicas: a second or two of training, for a fault to land in
LEASE_SECONDS = 3
DISK_MIB = 512
PATIENCE_SECONDS = 300
QUOTED = 8000  # characters of a log
# The failures that are meant to need a person, each with the fault that may cause it.
FOR_A_PERSON = {
    "interrupted four times running": ("^interrupted 4", None),
    "the disk was full": ("No space left|disk is full", "fill_disk"),
    "its upload was harmed": ("^the upload .* upload it again", "harm_upload"),
}
GAVE_UP = re.compile("(?m)^error: (the database is unavailable|.*(No space left|disk is full))")


class Work:
    """The jobs. Each has its own seed, and every other one an upload of its own."""

    def __init__(self, client, folder, submitter, replicas):
        self.client, self.folder, self.submitter = client, folder, submitter
        self.submissions, self.resumed = [], Counter()
        self.replicas, self.replicated = replicas, set()

    def spec_of(self, seed):
        replicas = self.replicas if seed in self.replicated else 1
        spec = tiny_spec(epochs=EPOCHS[replicas], seed=seed, replicas=replicas)
        if seed % 2:
            if not (table := self.folder / f"table-{seed}.csv").exists():
                write_table(table, seed=seed, rows=800)
            spec["data"] = spec["data"] | {"source": str(table)}
        return spec

    def top_up(self, replicated):
        """One more job, unless one waits. A thread sends it, so that it too meets the faults."""
        if all(each.done() for each in self.submissions) and not self.client.jobs(state="queued"):
            seed = len(self.submissions)
            if replicated or seed % 15 == 14:
                self.replicated.add(seed)
            send = partial(self.client.submit, self.spec_of(seed))
            self.submissions.append(self.submitter.submit(_when_there_is_room, send))

    def see_through(self, caused):
        """Wait for the end, and do as a user would about the failures that ask for one."""
        jobs = [each.result() for each in self.submissions]
        for _ in range(3):
            until(self._over, "the jobs", PATIENCE_SECONDS)
            for job in self.client.jobs(state="failed", limit=None):
                for reason, (words, fault) in FOR_A_PERSON.items():
                    if re.search(words, job.record.error) and (fault is None or caused[fault]):
                        self.client.check(self.spec_of(job.record.spec["seed"]))  # which uploads
                        job.resume()
                        self.resumed[reason] += 1
                        break
        until(self._over, "the resumed jobs", PATIENCE_SECONDS)
        return jobs

    def _over(self):
        time.sleep(0.3)
        return all(job.state.ended for job in self.client.jobs(limit=None))

    def undisturbed_model(self, seed):
        """The digest of the trainer's weights with as many replicas, and no service at all."""
        folder = self.folder / "undisturbed"
        with mock.patch.dict(os.environ, SPIKEPOD_HOME=str(folder)):
            spec = parse_spec(self.spec_of(seed))
            trainer.train(spec, folder / str(seed), trainer.Observer(), launcher=ThreadLauncher())
        return hashlib.sha256((folder / str(seed) / "model.safetensors").read_bytes()).hexdigest()


def _when_there_is_room(send):
    return retries(PATIENCE_SECONDS, on=TooLarge)(send)


class Faults:
    """Each method does one harm, undoes it as an operator would, and says whether it could.

    None waits for the service to recover, so the next fault often finds it still doing so.
    """

    def __init__(self, deployment, workers, work, rng):
        self.deployment, self.workers, self.work, self.rng = deployment, workers, work, rng
        self.client, self.thaws, self.frozen = deployment.client, {}, []
        self.late_starts = 0
        self.kinds = [self.kill_worker, self.kill_training, self.kill_api]
        self.kinds += [self.freeze_worker, self.freeze_training]
        self.kinds += [self.damage_checkpoint, self.lose_checkpoint, self.harm_upload]
        if work.replicas > 1:
            self.kinds += [self.kill_member, self.freeze_member]
        if deployment.disk:
            self.kinds += [self.fill_disk]
        if deployment.cluster:
            self.kinds += [self.flush_redis, self.restart_redis]
            self.kinds += [self.restart_postgresql, self.restart_s3]

    def cause(self, count):
        """Each kind in turn, in a new order each round."""
        done, plan = Counter(), []
        while done.total() < count:
            plan = plan or self.rng.sample(self.kinds, len(self.kinds))
            time.sleep(self.rng.uniform(0, 0.1))
            if plan[-1]():
                done[name := plan.pop().__name__] += 1
                print(f"{time.strftime('%X')} fault {done.total()}: {name}", file=sys.stderr)
        for thaw in self.thaws.values():
            thaw.join()
        return done

    def _running(self, suits=lambda record: True, *, replicated=False, training=False):
        """A job on a worker that is awake: at least three times in four, one that is training."""
        training |= self.rng.random() < 0.75
        if self.rng.random() < 0.25:  # a bystander
            self.work.top_up(replicated)

        def find():
            time.sleep(0.1)
            self.restart_late_starters()
            asleep = {name for name, thaw in self.thaws.items() if thaw.is_alive()}
            found = [
                job
                for job in self.client.jobs(state="running")
                if asleep.isdisjoint([job.record.worker, *job.record.replicas])
                if suits(job.record) and (job.record.replicas or not replicated)
            ]
            if not found:
                self.work.top_up(replicated)
            return [job for job in found if job.record.activity == "training" or not training]

        return self.rng.choice(until(find, "a running job", PATIENCE_SECONDS))

    def _leader(self):
        return self._running().record.worker

    def _member(self):
        """Three times in four, one that does not lead."""
        return self._running(replicated=True).record.replicas[self.rng.random() < 0.75]

    def kill_member(self):
        return self.rng.choice([self.kill_worker, self.kill_training])(self._member())

    def freeze_member(self):
        return self.rng.choice([self.freeze_worker, self.freeze_training])(self._member())

    def kill_worker(self, name=None):
        worker = self.workers[name or self._leader()]
        worker.stop(signal.SIGKILL)
        return worker.start()

    def freeze_worker(self, name=None):
        name = name or self._leader()
        worker = self.workers[name]
        worker.send(signal.SIGSTOP)
        self.thaws[name] = threading.Timer(LEASE_SECONDS * 1.5, worker.send, [signal.SIGCONT])
        self.thaws[name].start()
        return True

    def _signal_training(self, name, number):
        worker = self.workers[name or self._leader()]
        if (child := training_process(worker)) and child not in self.frozen:
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)
                return child
        return None

    def kill_training(self, name=None):
        return self._signal_training(name, signal.SIGKILL)

    def freeze_training(self, name=None):
        """It is never thawed: its worker has to notice."""
        if child := self._signal_training(name, signal.SIGSTOP):
            self.frozen.append(child)
        return child

    def kill_api(self):
        self.deployment.api.stop(signal.SIGKILL)
        self.deployment.api.start().wait_for(self.deployment.answers)
        return True

    def _harm_while_paused(self, job, choose, how):
        """Resuming the job then has to read what was harmed."""
        try:
            job.pause()
        except Conflict:  # it has just ended
            return False
        until(lambda: job.refresh().state != "running", "a pause", PATIENCE_SECONDS)
        if job.state != "paused":
            return False
        if key := choose(self.deployment.stored_keys()):
            self.deployment.harm(key, how)
        job.resume()
        return key

    def _harm_checkpoint(self, how):
        job = self._running(training=True)

        def choose(keys):
            if not (names := [file.name for file in job.artifacts()]):
                return None
            name = self.rng.choice(["checkpoint.safetensors", self.rng.choice(names)])
            its = (k for k in keys if k.startswith(f"jobs/{job.id}/") and k.endswith(name))
            return max(its, default=None)

        return self._harm_while_paused(job, choose, how)

    def damage_checkpoint(self):
        return self._harm_checkpoint(self.rng.choice(["halve", "alter"]))

    def lose_checkpoint(self):
        return self._harm_checkpoint("lose")

    def harm_upload(self):
        job = self._running(lambda record: record.spec["data"]["source"] != "randman")
        digest = job.record.spec["data"]["source"].removeprefix("sha256:")

        def choose(keys):
            return next((key for key in keys if key.endswith(digest)), None)

        return self._harm_while_paused(job, choose, self.rng.choice(["halve", "alter", "lose"]))

    def fill_disk(self):
        """The disk of every worker and the API stays full until the jobs on it have stopped."""
        spare = self.client.submit(tiny_spec(partition="nowhere")).cancel()
        disk = self.deployment.disk
        self._running()
        disk.fill()
        until(lambda: not self.client.jobs(state="running"), "jobs to stop", PATIENCE_SECONDS)
        disk.fill()
        spare.remove()  # as a user must be able to
        disk.clear()
        return True

    def restart_late_starters(self):
        """As a supervisor would: workers that met a full disk or a long outage as they began."""
        for worker in self.workers.values():
            said = worker.latest_output() if worker.popen.poll() == 1 else ""
            if GAVE_UP.search(said) and "is ready" not in said:
                self.late_starts += 1
                worker.start()

    def flush_redis(self):
        self.deployment.cluster.redis.flush()
        return True

    def restart_redis(self):
        return self._restart(self.deployment.cluster.redis)

    def restart_postgresql(self):
        return self._restart(self.deployment.cluster.postgres)

    def restart_s3(self):
        return self._restart(self.deployment.cluster.s3)

    def _restart(self, server):
        self._running()
        server.stop()
        time.sleep(self.rng.uniform(0, 0.5))
        return server.start()


def faults_of(job, expected_model, folder):
    """What is wrong with a job, in words."""
    if job.refresh().state != "succeeded":
        return [f"is {job.state}: {job.record.error}"]
    model = (job.download(folder / str(job.id)) / "model.safetensors").read_bytes()
    epochs = list(range(1, job.record.spec["train"]["epochs"] + 1))
    checks = {
        "succeeded more than once": sum(x.text.startswith("succeeded") for x in job.logs()) == 1,
        "has the wrong epochs": [m.epoch for m in job.metrics()] == epochs,
        "has other weights": hashlib.sha256(model).hexdigest() == expected_model,
    }
    return [fault for fault, passed in checks.items() if not passed]


def troubles_of(process):
    """What is wrong with a process. It quotes the log, which may be gone after the run."""
    if not process.alive:
        yield f"{describe_exit(process.popen.returncode)}:\n{process.latest_output()[-QUOTED:]}"
    if found := re.search("(?m)^.*Traceback", output := process.output()):
        yield f"logged a traceback:\n{output[found.start() :][:QUOTED]}"


def run(folder, cluster, *, workers, faults, seed):
    """Give what was done, and a list of what is wrong. `faults=None` is each kind once."""
    settings = {"lease_seconds": LEASE_SECONDS, "checkpoint_seconds": 0.1}
    with ExitStack() as stack:
        try:
            disk = stack.enter_context(small_disk(folder / "disk", DISK_MIB))
        except NoPrivateMounts as error:
            disk = print(f"no disk will be filled: {error}", file=sys.stderr)
        submitter = stack.enter_context(ThreadPoolExecutor(1))
        deployment = stack.enter_context(Deployment(folder, cluster, disk, **settings)).serve()
        client = deployment.client
        started = {f"w{n}": deployment.worker(f"w{n}", wait=False) for n in range(workers)}
        until(lambda: all("is ready" in w.output() for w in started.values()), "", PATIENCE_SECONDS)
        work = Work(
            client, folder, submitter, 2 if workers > 1 and rendezvous.is_installed() else 1
        )
        harms = Faults(deployment, started, work, random.Random(seed))
        done = harms.cause(faults or len(harms.kinds))
        expected = [work.undisturbed_model(n) for n in range(len(work.submissions))]
        harms.restart_late_starters()
        jobs = work.see_through(done)
        wrong = [
            f"job {job.id} {fault}"
            for job, model in zip(jobs, expected, strict=True)
            for fault in faults_of(job, model, folder / "downloads")
        ]
        if (stored := len(client.jobs(limit=None))) != len(jobs):
            wrong.append(f"{len(jobs)} submissions made {stored} jobs")
        with suppress(TimeoutError):
            until(lambda: all(map(is_gone, harms.frozen)), seconds=10 * LEASE_SECONDS)
        wrong += [f"the frozen process {p.pid} lives on" for p in harms.frozen if not is_gone(p)]
        for name, process in {"api": deployment.api, **started}.items():
            wrong += [f"{name} {trouble}" for trouble in troubles_of(process)]
        lines = [line.text for job in jobs for line in job.logs()]
        counts = {
            "faults": done.total(),
            **{kind.replace("_", " "): n for kind, n in sorted(done.items())},
            "jobs": len(jobs),
            "jobs with replicas": sum(bool(job.record.replicas) for job in jobs),
            "jobs with something wrong": len({w.split()[1] for w in wrong if w.startswith("job ")}),
            "extra attempts": sum(job.record.attempt - 1 for job in jobs),
            "resumed from a checkpoint": sum(text.startswith("resuming") for text in lines),
            "started afresh, with no checkpoint": sum("starting afresh" in text for text in lines),
            "workers that gave up as they started": harms.late_starts,
            "frozen processes noticed": sum("process froze" in text for text in lines),
            **{f"failed and resumed: {reason}": work.resumed[reason] for reason in FOR_A_PERSON},
        }
    return counts, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"faults": 200, "workers": 3, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--embedded", action="store_true", help="SQLite, files and a folder")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs in a new folder")
    parser.add_argument("--write", action="store_true")
    options = vars(parser.parse_args())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    write, began = options.pop("write"), time.monotonic()
    with ExitStack() as stack:
        folder = options.pop("keep") or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = None if options.pop("embedded") else stack.enter_context(servers.cluster())
        counts, wrong = run(folder.absolute(), cluster, **options)
    counts["seconds"] = round(time.monotonic() - began)
    for name, count in counts.items():
        print(f"{name:<52}{count:>5}")
    print(
        "\n".join(wrong) or "every job succeeded once, with each epoch once and the right weights"
    )
    if write:
        from benchmarks.manual import put_table

        setup = "PostgreSQL, Redis and S3" if cluster else "SQLite"
        heading = f"{setup}; {options['workers']} workers, seed {options['seed']}", "count"
        put_table("deployment.md", "faults", [heading, *((k, str(n)) for k, n in counts.items())])
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
