"""Stores a service that was killed with work in every state, and a row in every table.

`busy.zip` holds its `database.sql`, its `storage`, and `expected.json`. `make_samples` calls this.
The running job has two replicas, so this needs PyTorch.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.harness.deployment import Deployment, reaches, write_table

DATABASE = "spikepod.db"
SPEC = {
    "data": {"source": "dataset:taps", "steps": 12, "dt": 0.001, "validation": 0.25},
    "model": {"layers": [{"size": 4}]},
    "train": {"epochs": 5, "batch_size": 4, "target_rate": 0.2, "schedule": "constant"},
    "resources": {"backend": "cpu", "threads": 1},
}
# Its epochs are slow and many, so that it is still running when it is to be stopped.
ENDLESS = SPEC | {
    "data": SPEC["data"] | {"steps": 100_000},
    "train": SPEC["train"] | {"epochs": 10_000},
    "resources": SPEC["resources"] | {"replicas": 2},
}
DIVERGING = SPEC | {"train": {"lr": 1e30, "clip": None, "optimizer": "sgd", "weight_decay": 1e6}}
SWEEP = {"spec": SPEC, "grid": {"train.lr": [0, 0.2]}, "seeds": 3, "halving": {"epoch": 4}}


def dump(service):
    with closing(sqlite3.connect(service.home / DATABASE)) as database:
        return "\n".join([*database.iterdump(), ""])


def _execute(service, statement):
    with closing(sqlite3.connect(service.home / DATABASE, timeout=60)) as database:
        database.executescript(statement)


def _remove_up_to_the_files(service, job):
    """Leave what a crash would, between the removal of a job and that of its files."""
    storage, copy = service.home / "storage", service.folder / "copy"
    shutil.copytree(storage, copy)
    keep = "CREATE TRIGGER keep BEFORE DELETE ON garbage BEGIN SELECT RAISE(IGNORE); END"
    _execute(service, keep)
    job.remove()
    service.api.kill_all()
    _execute(service, "DROP TRIGGER keep")
    shutil.copytree(copy, storage, dirs_exist_ok=True)


def _upload_tables(service):
    """A dataset with a reading, a removed one that a job keeps, and an upload not yet used."""
    admin = service.client
    kept, dropped, unused = (
        write_table(service.folder / f"{seed}.csv", seed=seed, rows=20) for seed in range(3)
    )
    admin.add_dataset("rows", kept, label_column="label")
    admin.add_dataset("dropped", dropped)
    admin.submit(SPEC | {"data": {"source": "dataset:dropped", "steps": 12}}).wait()
    admin.remove_dataset("dropped")
    admin.check(SPEC | {"data": {"source": str(unused)}})


def _fill(service, dataset):
    admin, http = service.client, service.http
    token, revoked = admin.create_token("ada").token, admin.create_token("bo")
    admin.revoke_token(revoked.id)
    (session,) = http.post(f"{service.url}/sign-in", data={"token": token}).cookies.values()
    http.cookies.clear()
    admin.add_dataset("taps", dataset)
    _upload_tables(service)
    requests = []

    def post(route, body):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": f"key-{len(requests)}"}
        number = http.post(route, json=body, headers=headers).raise_for_status().json()["id"]
        requests.append({"route": route, "body": body, "headers": headers, "id": number})
        return number

    removed = admin.submit(SPEC).wait()
    jobs = {"failed": admin.job(post("/jobs", DIVERGING))}
    reaches(jobs["failed"], "failed")
    halved = admin.sweep(post("/sweeps", SWEEP)).wait()
    assert any(setting.stopped_at for setting in halved.record.settings)
    folded = admin.sweep(post("/sweeps", {"spec": SPEC, "folds": 2})).wait()
    running = admin.job(post("/jobs", ENDLESS))
    reaches(running, "running", epoch=1)
    reaches(running.pause(), "paused")  # so that it has a checkpoint
    reaches(running.resume(), "running")
    jobs["cancelled"] = admin.job(post("/jobs", SPEC)).cancel()
    jobs["queued"] = admin.job(post("/jobs", SPEC | {"name": "1e-3", "tags": ["ü", "no"]}))
    waiting = post("/sweeps", SWEEP)

    routes = ["/tokens", "/datasets", *(f"/sweeps/{n}" for n in (halved.id, folded.id, waiting))]
    routes += [f"/jobs/{job.id}{part}" for job in jobs.values() for part in ("", "/logs")]
    answers = {route: http.get(route).raise_for_status().json() for route in routes}
    _remove_up_to_the_files(service, removed)
    return {
        "session": session,
        "revoked": revoked.token,
        "requests": requests,
        "answers": answers,
        "jobs": {state: job.id for state, job in (jobs | {"running": running}).items()},
        "waiting_sweep": waiting,
    }


def make(folder):
    with tempfile.TemporaryDirectory() as scratch, Deployment(Path(scratch)) as service:
        expected = _fill(service.serve(workers=2), folder / "dataset.zip")
        kept = Path(scratch) / "kept"
        shutil.copytree(service.home / "storage", kept / "storage")
        (kept / "database.sql").write_text(dump(service))
        (kept / "expected.json").write_text(json.dumps(expected))
        shutil.make_archive(folder / "busy", "zip", kept)
