"""A spikepod service made of real processes, started by the commands that users run."""

import os
import random
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

import spikepod
from tests.harness.processes import Process, free_port, until

SPIKEPOD = Path(sys.executable).with_name("spikepod")


def tiny_spec(*, epochs=2, seed=0, name=None, **resources):
    """A job whose epoch takes a few hundredths of a second."""
    return {
        "name": name,
        "seed": seed,
        "data": {"source": "randman", "steps": 10},
        "model": {"layers": [{"size": 16, "dropout": 0.1}]},
        "train": {"epochs": epochs, "batch_size": 128},
        "resources": {"threads": 1, **resources},
    }


def write_table(path, *, seed=0, rows=200):
    """A file of features in two classes, whose content the seed decides."""
    draw = random.Random(seed).random
    lines = (",".join(f"{draw() + n % 2:.3f}" for _ in range(8)) for n in range(rows))
    body = "".join(f"{line},{'no' if n % 2 else 'yes'}\n" for n, line in enumerate(lines))
    path.write_text("".join(f"f{n}," for n in range(8)) + f"label\n{body}")
    return path


class Deployment:
    """Embedded, unless given a `Cluster`. Keyword arguments are settings: `lease_seconds=2`.

    With a `SmallDisk`, every process has its home on that.
    """

    def __init__(self, folder, cluster=None, disk=None, **settings):
        self.folder, self.cluster, self.disk = folder, cluster, disk
        self.home = (disk.path if disk else folder) / "home"
        self.port, self.token = free_port(), secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "SPIKEPOD_HOME": str(self.home),
            "SPIKEPOD_URL": self.url,
            "SPIKEPOD_ADMIN_TOKEN": self.token,
            "SPIKEPOD_TOKEN": self.token,
            **(cluster.environment() if cluster else {}),
            **{f"SPIKEPOD_{key.upper()}": str(value) for key, value in settings.items()},
        }
        self.client = spikepod.Client(self.url, self.token, patience=120)
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=120,
            trust_env=False,
        )
        self.api, self._processes = None, []
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill_all()
        self.client.close()
        self.http.close()

    def process(self, name, *arguments, environment=None):
        """A `spikepod` command, not yet started."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SPIKEPOD_", "AWS_"))}
        variables = {**inherited, **self.environment, **(environment or {})}
        command = [*(self.disk.prefix if self.disk else ()), SPIKEPOD, *arguments]
        process = Process(command, self.folder / f"{name}.log", env=variables)
        self._processes.append(process)
        return process

    def serve(self, *, worker=False, workers=None):
        """Start the API, or start it again, and wait until it answers."""
        flags = ["--workers", workers] if workers else [] if worker else ["--no-worker"]
        self.api = self.process("api", "serve", "--port", self.port, *flags).start()
        self.api.wait_for(self.answers)
        return self

    def answers(self):
        with suppress(httpx.TransportError):
            return self.http.get(f"{self.url}/healthz").is_success
        return False

    def worker(self, name, *arguments, environment=None, wait=True):
        """Start a worker. In a cluster, each has a home of its own, as on another machine."""
        home = {"SPIKEPOD_HOME": f"{self.home}-{name}"} if self.cluster else {}
        process = self.process(
            name, "worker", "--partition", name, *arguments, environment=home | (environment or {})
        )
        process.log.write_text("")
        process.start()
        if wait:
            process.wait_for(lambda: "is ready" in process.output())
        return process

    def client_for(self, user, *, admin=False, **options):
        token = self.client.create_token(user, admin=admin).token
        return spikepod.Client(self.url, token, **options)

    def _objects(self):
        if self.cluster:
            prefix = self.environment["SPIKEPOD_STORAGE_URL"].rpartition("/")[2]
            return self.cluster.s3.objects(prefix)
        return None

    def _storage(self):
        return (self.disk.reach(self.home) if self.disk else self.home) / "storage"

    def stored_keys(self):
        if objects := self._objects():
            return sorted(entry["path"] for entry in objects.list().collect())
        root = self._storage()
        paths = (Path(parent, name) for parent, _, names in os.walk(root) for name in names)
        return sorted(str(path.relative_to(root)) for path in paths)

    def harm(self, key, how):
        """Behind the service's back, "lose" a stored file, "halve" its lines or "alter" a byte."""
        objects, path = self._objects(), self._storage() / key
        if how == "lose":
            return objects.delete(key) if objects else path.unlink()
        content = bytearray(objects.get(key).bytes() if objects else path.read_bytes())
        if how == "halve":
            del content[content.rfind(b"\n", 0, len(content) // 2) + 1 :]
        elif content:
            content[len(content) // 2] ^= 1
        return objects.put(key, bytes(content)) if objects else path.write_bytes(content)


def _trainers(worker):
    """The worker's fork server and its fork, each with whether it is the fork."""
    for child in worker.descendants():
        with suppress(psutil.Error):
            if "spikepod_worker.training" in child.cmdline():
                yield child, "spikepod_worker.training" in psutil.Process(child.ppid()).cmdline()


def fork_server(worker):
    """The process that a worker keeps ready, if there is one at this moment."""
    return next((child for child, forked in _trainers(worker) if not forked), None)


def training_process(worker):
    """The process that trains for a worker, if there is one at this moment."""
    return next((child for child, forked in _trainers(worker) if forked), None)


def reaches(job, state=None, *, epoch=0, attempt=0):
    """Wait until a job is in a state, and has come at least that far."""

    def there():
        record = job.refresh().record
        assert state == record.state or not record.state.ended, record
        return state in (None, record.state) and record.epoch >= epoch and record.attempt >= attempt

    until(there, f"job {job.id} to be {state} at epoch {epoch} of attempt {attempt}")
    return job.record


def model_digest(job):
    return next(file.sha256 for file in job.artifacts() if file.name == "model.safetensors")
