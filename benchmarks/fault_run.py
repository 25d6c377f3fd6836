"""Runs many small jobs while things break at random, and checks that nothing was lost or changed.

    python -m benchmarks.fault_run [--jobs 200] [--workers 4] [--faults 56] [--embedded]

It starts its own PostgreSQL, Redis and SeaweedFS (see .ci/setup/servers.sh), and exits 0 only if
every job succeeded once, recorded each epoch once, and has the weights of an undisturbed run.
"""

import argparse
import hashlib
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import psutil

from spikepod.spec import parse_spec
from spikepod_engine.train import trainer
from tests.harness import servers
from tests.harness.deployment import Deployment, tiny_spec, training_process
from tests.harness.processes import until

EPOCHS = 4
LEASE_SECONDS = 5


class Faults:
    """Each method does one harm, undoes it as an operator would, and says whether it could."""

    def __init__(self, deployment, workers, rng):
        self.deployment, self.workers, self.rng = deployment, workers, rng
        self.kinds = [self.kill_worker, self.kill_training, self.freeze_worker, self.kill_api]
        if deployment.cluster:
            self.kinds += [self.flush_redis, self.restart_redis]
            self.kinds += [self.restart_postgresql, self.restart_s3]

    def _busy(self):
        """A worker whose job is past its start, if one is soon; else any that has a job."""
        deadline = time.monotonic() + 3
        while True:
            running = [job.record for job in self.deployment.client.jobs(state="running")]
            late = time.monotonic() > deadline
            names = sorted({r.worker for r in running if late or 0 < r.epoch < EPOCHS})
            if names or late:
                return self.workers[self.rng.choice(names)] if names else None
            time.sleep(0.05)

    def kill_worker(self):
        if worker := self._busy():
            worker.stop(signal.SIGKILL)
            worker.start()
        return bool(worker)

    def kill_training(self):
        if (worker := self._busy()) and (child := training_process(worker)):
            with suppress(psutil.NoSuchProcess):
                child.kill()
                return True
        return False

    def freeze_worker(self):
        if worker := self._busy():
            worker.send(signal.SIGSTOP)
            time.sleep(LEASE_SECONDS * 1.5)
            worker.send(signal.SIGCONT)
        return bool(worker)

    def kill_api(self):
        self.deployment.api.stop(signal.SIGKILL)
        self.deployment.api.start()
        return True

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
        self._busy()
        server.stop()
        time.sleep(self.rng.uniform(0, 1))
        server.start()
        return True


def spec_of(seed):
    return tiny_spec(epochs=EPOCHS, seed=seed)


def undisturbed_model(seed, folder):
    """The digest of the weights that the trainer gives with no service at all."""
    with mock.patch.dict(os.environ, SPIKEPOD_HOME=str(folder)):
        trainer.train(parse_spec(spec_of(seed)), folder / str(seed), trainer.Observer())
    return hashlib.sha256((folder / str(seed) / "model.safetensors").read_bytes()).hexdigest()


def disturb(deployment, workers, jobs, count, rng):
    """Submit the jobs a few at a time, so that submissions too meet the faults and work remains."""
    faults, done, submitted = Faults(deployment, workers, rng), Counter(), []
    client, plan = deployment.client, []
    with ThreadPoolExecutor(1) as submitter:

        def submit_up_to(total):
            for seed in range(len(submitted), min(total, jobs)):
                submitted.append(submitter.submit(client.submit, spec_of(seed)))

        while done.total() < count:
            submit_up_to(len(workers) + jobs * (done.total() + 1) // (count + 1))
            plan = plan or rng.sample(faults.kinds, len(faults.kinds))
            time.sleep(rng.uniform(0, 0.5))
            if plan[-1]():
                done[plan.pop().__name__] += 1
            elif all(future.done() for future in submitted) and not unfinished(client):
                # The workers have outrun the faults: one more job, for the next one to hit.
                submitted.append(submitter.submit(client.submit, spec_of(len(submitted))))
        submit_up_to(jobs)
    return [future.result() for future in submitted], done


def unfinished(client):
    time.sleep(0.5)
    return any(not job.state.ended for job in client.jobs(limit=None))


def see_through(client, seconds):
    """Wait for the end. A job hit four times running fails by design; resume and count those."""
    until(lambda: not unfinished(client), "the jobs", seconds)
    capped = [j for j in client.jobs(state="failed") if j.record.error.startswith("interrupted 4")]
    for job in capped:
        job.resume()
    until(lambda: not unfinished(client), "the resumed jobs", seconds)
    return len(capped)


def faults_of(job, expected_model, folder):
    """What is wrong with a job, in words."""
    if job.refresh().state != "succeeded":
        return [f"is {job.state}: {job.record.error}"]
    model = (job.download(folder / str(job.id)) / "model.safetensors").read_bytes()
    checks = {
        "succeeded more than once": sum(x.text.startswith("succeeded") for x in job.logs()) == 1,
        "has the wrong epochs": [m.epoch for m in job.metrics()] == list(range(1, EPOCHS + 1)),
        "has other weights": hashlib.sha256(model).hexdigest() == expected_model,
    }
    return [fault for fault, passed in checks.items() if not passed]


def run(folder, cluster, *, jobs, workers, faults, seed):
    """Give what was done, and a list of what is wrong."""
    settings = {"lease_seconds": LEASE_SECONDS, "checkpoint_seconds": 0.05}
    with Deployment(folder, cluster, **settings).serve() as deployment:
        names = [f"w{number}" for number in range(workers)]
        started = {name: deployment.worker(name, wait=False) for name in names}
        until(lambda: len(deployment.client.workers()) == workers, "the workers")
        submitted, done = disturb(deployment, started, jobs, faults, random.Random(seed))
        expected = [undisturbed_model(n, folder / "undisturbed") for n in range(len(submitted))]
        capped = see_through(deployment.client, seconds=120 + 10 * jobs)
        wrong = [
            f"job {job.id} {fault}"
            for job, model in zip(submitted, expected, strict=True)
            for fault in faults_of(job, model, folder / "downloads")
        ]
        if (stored := len(deployment.client.jobs(limit=None))) != len(submitted):
            wrong.append(f"{len(submitted)} submissions made {stored} jobs")
        for name, process in {"api": deployment.api, **started}.items():
            if not process.alive or "Traceback" in process.output():
                wrong.append(f"{name} exited or logged a traceback: see {process.log}")
        counts = {
            "jobs": len(submitted),
            "faults": done.total(),
            **{f"  {kind.replace('_', ' ')}": n for kind, n in sorted(done.items())},
            "extra attempts": sum(job.record.attempt - 1 for job in submitted),
            "reached the cap on retries": capped,
            "resumed from a checkpoint": sum(
                line.text.startswith("resuming") for job in submitted for line in job.logs()
            ),
        }
    return counts, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in {"jobs": 200, "workers": 4, "faults": 56, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--embedded", action="store_true", help="SQLite, files and a folder")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the logs in a new folder")
    options = vars(parser.parse_args())
    with ExitStack() as stack:
        folder = options.pop("keep") or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = None if options.pop("embedded") else stack.enter_context(servers.cluster())
        counts, wrong = run(folder.absolute(), cluster, **options)
    for name, count in counts.items():
        print(f"{name:<28}{count:>5}")
    print(
        "\n".join(wrong) or "every job succeeded once, with each epoch once and the right weights"
    )
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
