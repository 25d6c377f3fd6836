"""Stores what this version writes, for every later version to be tested on.

    python -m tests.compatibility.make_samples

Run it once for each release. It makes only the samples that are missing, since those of a version
that has been released must never change.
"""

import json
import shutil
import tempfile
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from spikepod.packing import packed
from spikepod_engine import predict
from tests.compatibility import make_busy_service, make_runs
from tests.harness.deployment import Deployment, reaches

SAMPLES = Path(__file__).with_name("samples")
SPEC = {
    "name": "sample",
    "data": {"source": "dataset:taps", "steps": 12, "dt": 0.001, "validation": 0.25, "pool": 2},
    "model": {
        "layers": [
            {"size": 6, "neuron": "cuba", "recurrent": "full", "learn_dynamics": True},
            {"size": 5, "neuron": "lif", "recurrent": "self", "threshold": 0.5},
            {"size": 4, "neuron": "adlif"},
        ]
    },
    "train": {"epochs": 2, "batch_size": 4, "target_rate": 0.2},
    "resources": {"backend": "cpu", "threads": 1},
}
# Its epochs are slow and many, so that it can be paused.
ENDLESS = SPEC | {
    "data": SPEC["data"] | {"steps": 50_000},
    "train": {"epochs": 10_000, "schedule": "constant"},
}
ROUTES = ["/jobs/1", "/jobs/1/metrics", "/jobs/1/logs", "/jobs/1/artifacts", "/jobs/2"]
ROUTES += ["/datasets", "/sweeps"]


def taps():
    rng = np.random.default_rng(0)
    for number in range(12):
        times, channels = np.sort(rng.integers(12_000, size=40)), rng.integers(6, size=40)
        yield {"time_us": times, "channel": channels + 2 * (number % 2)}, "lr"[number % 2]


def fill(service, folder):
    """Use the service as people would. Gives what the tests should find again."""
    with packed(taps()) as file:
        shutil.copy(file, folder / "dataset.zip")
    token = service.client.create_token("user").token
    service.client.add_dataset("taps", folder / "dataset.zip")
    job = service.client.submit(SPEC).wait()
    job.download(folder, "model.safetensors", "checkpoint.safetensors", "spec.yaml")
    endless = service.client.submit(ENDLESS)
    reaches(endless, "running", epoch=1)
    reaches(endless.pause(), "paused")
    sweep = {"spec": SPEC, "grid": {"train.lr": [0.01]}}
    service.http.post("/sweeps", json=sweep).raise_for_status()
    service.client.job(3).wait()
    return {
        "token": token,
        "answers": {route: service.http.get(route).raise_for_status().json() for route in ROUTES},
        "predictions": list(map(asdict, predict(folder, folder / "dataset.zip"))),
    }


def make_service(folder):
    with tempfile.TemporaryDirectory() as scratch, Deployment(Path(scratch)) as service:
        service.serve(worker=True)
        expected = fill(service, folder)
        document = service.http.get(f"{service.url}/openapi.json").json()
        service.api.stop()
        (folder / "database.sql").write_text(make_busy_service.dump(service))
        shutil.make_archive(folder / "storage", "zip", service.home / "storage")
    for name, content in {"expected.json": expected, "openapi.json": document}.items():
        (folder / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")


# Each maker, by the file that it writes last.
MAKERS = {
    "openapi.json": make_service,
    "busy.zip": make_busy_service.make,
    "runs.zip": make_runs.make,
}


def main():
    folder = SAMPLES / version("spikepod")
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in MAKERS.items():
        if not (folder / name).exists():
            make(folder)
            print(f"wrote {folder / name}")


if __name__ == "__main__":
    main()
