"""Times the dashboard in Chromium, when it has little to show and when it has much.

    python -m benchmarks.dashboard [--jobs 10000] [--epochs 10000] [--rounds 5] [--write]

`--write` puts the table in docs/dashboard.md. It exits 1 if a large page takes over three times as
long to draw as its small one. The jobs are copies of one real run.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from sqlalchemy import insert, select

from spikepod_store.db.tables import jobs, logs, metrics, pictures
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.harness.browser import Tab, chromium
from tests.harness.deployment import Deployment, tiny_spec

SMALL_JOBS, SMALL_EPOCHS, LIMIT = 100, 20, 3
LISTED = "document.querySelector('#pager')"
DRAWN = (
    "document.querySelector('[data-metric=firing_rate] .trace') && raster.querySelector('canvas')"
)


def copy_jobs(store, count, epochs):
    """Add copies of job 1, with its epochs, log and pictures repeated. Gives the last one's id."""
    with store.db.write() as connection:

        def rows(table, column="job_id"):
            found = connection.execute(select(table).where(table.c[column] == 1))
            return [dict(row) for row in found.mappings()]

        (job,), figures, lines = rows(jobs, "id"), rows(metrics), rows(logs)
        del job["id"], job["idempotency_key"]
        job |= {"epoch": epochs, "epochs": epochs}
        copies = [job | {"name": f"run {n}", "owner": f"user{n % 10}"} for n in range(count)]
        ids = connection.scalars(insert(jobs).returning(jobs.c.id), copies).all()
        history = {
            e: figures[e % len(figures)]["figures"] | {"epoch": e} for e in range(1, epochs + 1)
        }
        connection.execute(
            insert(metrics),
            [
                {"job_id": i, "epoch": e, "figures": each}
                for i in ids
                for e, each in history.items()
            ],
        )
        last = {"job_id": max(ids)}
        connection.execute(insert(logs), [lines[-2] | last | {"number": e} for e in history])
        shown = [row | last for row in rows(pictures)]
        raster = next(row for row in shown if row["kind"] == "raster")
        for epoch in range(200, epochs + 1, 200):
            shown.append(raster | {"epoch": epoch, "content": raster["content"] | {"epoch": epoch}})
        connection.execute(insert(pictures), shown)
    return max(ids)


def measure(service, page, job, rounds):
    """For each page, the server's time for its HTML, and the browser's until it is drawn."""
    views = {
        "the list": ("/", LISTED),
        "the list, by accuracy": ("/?sort=validation", LISTED),
        "the list, searched": ("/?q=run", LISTED),
        "the list's last page": ("/?page=1000000", LISTED),
        "a job": (f"/jobs/{job}", DRAWN),
    }

    def milliseconds(action, *arguments):
        times = []
        for _ in range(rounds + 1):  # the first fills the caches
            began = time.perf_counter()
            action(*arguments)
            times.append(1000 * (time.perf_counter() - began))
        return statistics.median(times[1:])

    def fetch(path):
        service.http.get(service.url + path).raise_for_status()

    def draw(path, ready):
        page.goto(path)
        page.wait_for_function(f"() => Boolean({ready})")

    served = {name: milliseconds(fetch, path) for name, (path, _) in views.items()}
    drawn = {name: milliseconds(draw, *view) for name, view in views.items()}
    page.goto("about:blank")
    return {name: (served[name], drawn[name]) for name in views}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--epochs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder)).serve(worker=True) as service,
        Store(Settings(home=service.home)) as store,
        chromium() as browser,
    ):
        spec = tiny_spec(epochs=SMALL_EPOCHS) | {"model": {"layers": [{"size": 128}] * 2}}
        service.client.submit(spec | {"data": {"source": "randman", "steps": 50}}).wait()
        page = Tab(browser, service.url, viewport={"width": 1440, "height": 900}).page
        page.goto(f"/?token={service.token}")
        small = measure(
            service, page, copy_jobs(store, SMALL_JOBS - 1, SMALL_EPOCHS), options.rounds
        )
        copy_jobs(store, max(1, options.jobs - SMALL_JOBS - 1), SMALL_EPOCHS)
        large = measure(service, page, copy_jobs(store, 1, options.epochs), options.rounds)
    ratios = {name: large[name][1] / small[name][1] for name in small}
    sizes = (SMALL_JOBS, SMALL_EPOCHS), (options.jobs, options.epochs)
    table = [["ms to serve / to draw", *(f"{j:,} jobs, {e:,} epochs" for j, e in sizes), "ratio"]]
    for name, ratio in ratios.items():
        cells = (f"{served:.0f} / {drawn:.0f}" for served, drawn in (small[name], large[name]))
        table.append([name, *cells, f"{ratio:.1f}"])
    print(*(" | ".join(row) for row in table), sep="\n")
    if options.write:
        from benchmarks.manual import put_table

        put_table("dashboard.md", "scale", table)
    sys.exit(max(ratios.values()) > LIMIT)


if __name__ == "__main__":
    main()
