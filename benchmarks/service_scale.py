"""Times the service when it is large, crowded and idle, on SQLite and on PostgreSQL with Redis.

    python -m benchmarks.service_scale [--jobs 100000] [--embedded] [--write]

`--write` puts the table in docs/deployment.md. It exits 1 if a target is missed.
"""

import argparse
import os
import random
import socket
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from sqlalchemy import func, insert, literal, select, text

import spikepod
from spikepod.spec import parse_spec
from spikepod_store.db.tables import jobs, metrics
from spikepod_store.queue import leases, partitions
from spikepod_store.queue.partitions import Offer, Session
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.harness import servers
from tests.harness.deployment import Deployment, reaches, tiny_spec
from tests.harness.processes import until

SMALL, EPOCHS, USERS, ROUNDS = 1000, 10, 10, 60
CLIENTS, STREAMS = 50, 200
FIGURES = {
    **dict.fromkeys(("train_loss", "train_accuracy", "seconds", "samples_per_s"), 0.5),
    "epoch": 1,
    "firing_rate": [0.02],
    "listed_rate": [0.04],
    "dropped_spikes": [0],
}


def fill(store, count):
    """Old jobs have ended; of the newer half, some wait for a GPU and the rest for a CPU."""
    rng, spec = random.Random(0), parse_spec(tiny_spec()).model_dump(mode="json")
    common = {"spec": spec, "epochs": EPOCHS, "devices": 1, "memory_bytes": 2**27, "created_at": 0}
    rows = [
        {
            "owner": f"user{rng.randrange(USERS)}",
            "state": "queued" if number > count // 2 else rng.choice(["succeeded", "failed"]),
            "backend": rng.choice(["auto", "cpu", "cuda"]),
            "priority": rng.choice([0, 0, 0, -1]),
        }
        for number in range(count)
    ]
    with store.db.write() as connection:
        connection.execute(insert(jobs).values(common), rows)
        for epoch in range(1, EPOCHS + 1):
            figures = literal(FIGURES | {"epoch": epoch}, metrics.c.figures.type)
            source = select(jobs.c.id, literal(epoch), figures)
            connection.execute(insert(metrics).from_select(["job_id", "epoch", "figures"], source))
        assert connection.scalar(select(func.count()).select_from(metrics)) == count * EPOCHS
        if not store.db.embedded:
            connection.execute(text("ANALYZE"))  # as autovacuum would have by now


@contextmanager
def filled(folder, cluster, count):
    """The operations to time, on a service that holds that many jobs."""
    with (
        Deployment(folder, cluster).serve() as deployment,
        mock.patch.dict(os.environ, deployment.environment),
        Store(Settings()) as store,
    ):
        fill(store, count)
        session, rng = Session(Offer("w", ["cpu"], 1, 1, 2**30), "w"), random.Random(0)
        partitions.register(store, session, "here")

        def get(path):
            return timed(lambda: deployment.http.get(path).raise_for_status())

        def claim():
            began = time.perf_counter()
            lease = leases.claim(store, session)
            seconds = time.perf_counter() - began
            leases.fail(store, lease, "only timed")
            return seconds

        yield {
            "list 100 jobs": lambda: get(f"/jobs?cursor={rng.randrange(200, count)}"),
            "list one user's failed jobs": lambda: get("/jobs?owner=user1&state=failed&limit=20"),
            "show a job": lambda: get(f"/jobs/{rng.randrange(1, count)}"),
            "read its metrics": lambda: get(f"/jobs/{rng.randrange(1, count)}/metrics"),
            "claim a job": claim,
        }


def timed(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def ms(seconds):
    return f"{1000 * seconds:.{1 if seconds < 0.1 else 0}f}"


def growth(folder, cluster, count):
    """The two sizes take turns, so that a busy machine slows both alike."""
    with (
        filled(folder / "small", cluster, SMALL) as few,
        filled(folder / "large", cluster, count) as many,
    ):
        for name in few:
            pairs = [(few[name](), many[name]()) for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*pairs, strict=True))
            result = f"{ms(small)} → {ms(large)} ms, {large / small:.2f}×"
            yield f"{name}, {SMALL:,} → {count:,} stored", result, large <= 2 * small


def crowd(deployment):
    """Everyone connects, and then all submit in the same instant, with no retries."""
    barrier = threading.Barrier(CLIENTS)

    def submit(seed):
        with spikepod.Client(deployment.url, deployment.token, patience=0) as client:
            barrier.wait()
            return timed(lambda: client.submit(tiny_spec(seed=seed, partition="nowhere")))

    with ThreadPoolExecutor(CLIENTS) as pool:
        slowest = max(pool.map(submit, range(CLIENTS)))
    return f"{CLIENTS} clients submit at once", f"no error; slowest {ms(slowest)} ms", True


def wake_up(deployment):
    """From the job's row to its claim, both by the database's clock."""
    delays, rng = [], random.Random(0)
    for _ in range(15):
        time.sleep(rng.uniform(0.2, 0.4))
        job = deployment.client.submit(tiny_spec(epochs=1000))
        record = reaches(job, "running")
        delays.append((record.started_at - record.created_at).total_seconds())
        reaches(job.cancel(), "cancelled")
    result = f"median {ms(statistics.median(delays))} ms, worst {ms(max(delays))} ms"
    return "an idle worker claims a new job", result, max(delays) <= 0.25


def streams(deployment):
    """All follow one job that ends many epochs a second."""
    job = deployment.client.submit(tiny_spec(epochs=10**6))
    reaches(job, "running", epoch=1)

    def median_show():
        return statistics.median(time.sleep(0.03) or timed(job.refresh) for _ in range(ROUNDS))

    def listen(_):
        # Plain sockets, so that the listeners' own work does not take the processor.
        with socket.create_connection(("127.0.0.1", deployment.port)) as stream:
            request = f"GET /api/v1/jobs/{job.id}/events HTTP/1.0"
            stream.sendall(
                f"{request}\r\nAuthorization: Bearer {deployment.token}\r\n\r\n".encode()
            )
            return b"".join(iter(lambda: stream.recv(2**16), b"")).count(b"event: epoch")

    alone = median_show()
    with ThreadPoolExecutor(STREAMS) as pool:
        heard = pool.map(listen, range(STREAMS))
        gauge = f"spikepod_event_streams {STREAMS}.0"
        until(lambda: gauge in deployment.http.get(f"{deployment.url}/metrics").text)
        crowded = median_show()
        epochs = reaches(job.cancel(), "cancelled").epoch
        complete = set(heard) == {epochs}
    result = f"{ms(alone)} → {ms(crowded)} ms" + ("" if complete else "; epochs were missed")
    return f"show a job, 0 → {STREAMS} open event streams", result, complete and crowded < 0.1


def measure(folder, cluster, count):
    yield from growth(folder, cluster, count)
    with Deployment(folder / "live", cluster).serve() as deployment:
        yield crowd(deployment)
        deployment.worker("w")
        yield wake_up(deployment)
        yield streams(deployment)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--embedded", action="store_true", help="leave out PostgreSQL")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    table, missed = {"": []}, False
    for setup in ["SQLite"] if options.embedded else ["SQLite", "PostgreSQL and Redis"]:
        table[""].append(setup)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            cluster = None if setup == "SQLite" else stack.enter_context(servers.cluster())
            for name, result, met in measure(folder, cluster, options.jobs):
                print(f"{setup}: {name}: {result}{'' if met else '  MISSED'}", flush=True)
                table.setdefault(name, []).append(result)
                missed |= not met
    if options.write:
        from benchmarks.manual import put_table

        put_table("deployment.md", "scale", ([name, *cells] for name, cells in table.items()))
    sys.exit(missed)


if __name__ == "__main__":
    main()
