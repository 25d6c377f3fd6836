"""Times one user's ordinary requests while another sends the worst that the limits allow.

    python -m benchmarks.noisy_neighbour [--rounds 3] [--clustered] [--write] [KIND ...]

A round times the requests alone and then beside each kind of noise, in turn. A figure is the mean
time beside the noise over the mean time just before it, so that a rare long wait counts in full.
`--write` puts the table in docs/deployment.md. It exits 1 if a median is above 5.
"""

import argparse
import gzip
import http.client
import json
import multiprocessing
import os
import select
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import httpx

from spikepod.records import MAX_PREDICTION_BYTES
from spikepod.spec import Layer
from spikepod.spec.model import MAX_LAYERS
from spikepod.sweeps.search import MAX_RUNS
from spikepod_api.dashboard.form import MAX_DRAFT
from spikepod_api.guard import MAX_BODY, MAX_KEYS
from tests.engine.data.making import tone, wav
from tests.harness import servers
from tests.harness.deployment import Deployment, tiny_spec
from tests.harness.tones import tones_spec

TARGET = 5
CONNECTIONS, STALLED = 8, 600
QUIET_SECONDS, PAUSE_SECONDS = 1, 0.01
JOBS, SWEEPS, DRAFTS = "/api/v1/jobs", "/api/v1/sweeps", "/new/check"

LARGEST = {
    "name": "n" * 200,
    "tags": [f"{n:0100}" for n in range(50)],
    "data": {"source": "randman"},
    "model": {"layers": [Layer(size=8).model_dump(mode="json")] * MAX_LAYERS},
}
RATES = [n / 1e5 for n in range(MAX_RUNS)]
YAML = "data: {source: randman}\n"
# For each kind of noise, the routes and bodies that its connections go through.
NOISES = {
    "largest specs": [(JOBS, LARGEST)],
    "invalid specs": [
        (JOBS, {"model": {"layers": [dict.fromkeys(range(450), 0)] * MAX_LAYERS}}),
        (JOBS, {"tags": [0] * (MAX_BODY // 2 - 10)}),
        (JOBS, {"data": {"roles": dict.fromkeys(range(MAX_KEYS), 0)}}),
        (JOBS, {"data": {"columns": [0] * 4096}}),
        (JOBS, {"tags": [[]] * (MAX_BODY // 3 - 10)}),
    ],
    "drafts": [
        (DRAFTS, {"yaml": '{"name": "' + '\\"' * (MAX_DRAFT // 2 - 10)}),
        (DRAFTS, {"yaml": f"tags: [{'a,' * (MAX_DRAFT // 2 - 10)}]"}),
        (DRAFTS, {"yaml": f"name: &a {'x' * 30_000}\ntags: [{'*a,' * 3000}]"}),
        (DRAFTS, {"texts": {"seed": f"[{'a,' * 19_000}]"}, "layers": 1000}),
    ],
    "sweeps of 1,000 settings": [(SWEEPS, {"spec": LARGEST, "grid": {"train.lr": RATES}})],
    "sweeps of 1,000 networks": [
        (SWEEPS, {"spec": LARGEST, "grid": {"model.layers.0.size": [*range(1, MAX_RUNS + 1)]}})
    ],
    "sweeps of 1,000 seeds": [(SWEEPS, {"spec": LARGEST, "seeds": MAX_RUNS})],
}
UPLOADS = "stalled uploads"
PREDICT = f"{JOBS}/1/predict"
# For each kind, what makes its bodies.
PREDICTIONS = {
    "small predictions": lambda: [wav(tone(300)), wav(tone(300))[:30]],
    "largest predictions": lambda: [
        gzip.compress(wav(tone(400, seconds=3600)), 1),
        os.urandom(MAX_PREDICTION_BYTES),
        bytes(MAX_PREDICTION_BYTES + 1),
    ],
}
KINDS = [*NOISES, UPLOADS, *PREDICTIONS]


def send(port, token, requests, answers, sockets, ended):
    """One connection's work. What it makes it removes, so that every round finds the same."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.connect()
    sockets.append(connection.sock)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def ask(method, route, body=None):
        with suppress(BrokenPipeError, ConnectionResetError):  # it was refused before its end
            connection.request(method, route, body, headers)
        (answer := connection.getresponse()).read()
        answers[answer.status] += 1
        return answer.getheader("location")

    with suppress(OSError, http.client.HTTPException):
        while not ended.is_set():
            if made := ask("POST", *next(requests)):
                ask("DELETE", made)


def stall(port, token, answers, sockets, ended):
    """Start uploads and never end them. Those that the service drops are replaced, 20 a second."""
    head = (
        f"PUT /api/v1/blobs/{'0' * 64} HTTP/1.1\r\nHost: spikepod\r\n"
        f"Authorization: Bearer {token}\r\nContent-Length: {2**20}\r\n\r\nx"
    ).encode()

    def start():
        (connection := socket.create_connection(("127.0.0.1", port))).sendall(head)
        connection.setblocking(False)
        return connection

    def start_and_settle():
        """The figure is for uploads that have stalled, not for a flood of new connections."""
        connection = start()
        select.select([connection], [], [], 0.05)
        return connection

    sockets += [start_and_settle() for _ in range(STALLED)]
    for index in cycle(range(STALLED)):
        if ended.wait(0.05):
            return
        with suppress(BlockingIOError):
            try:
                status = sockets[index].recv(2**16)[9:12]
            except ConnectionError:
                status = b""
            answers[int(status or 0)] += 1
            sockets[index].close()
            sockets[index] = start()


def bodies_of(kind):
    if kind in PREDICTIONS:
        return [(PREDICT, body) for body in PREDICTIONS[kind]()]
    bodies = [(route, json.dumps(body, separators=(",", ":"))) for route, body in NOISES[kind]]
    assert all(len(body) <= MAX_BODY for _, body in bodies)
    return bodies


def make_noise(port, token, kind, pipe):
    """In a process of its own, until the pipe says to stop. Answers with the statuses seen."""
    shared = answers, sockets, ended = Counter(), [], threading.Event()
    if kind == UPLOADS:
        work = [(stall, ())]
    else:
        bodies = bodies_of(kind)
        work = [(send, (islice(cycle(bodies), n, None),)) for n in range(CONNECTIONS)]
    for target, own in work:
        threading.Thread(target=target, args=(port, token, *own, *shared), daemon=True).start()
    while len(sockets) < len(work):
        time.sleep(0.001)
    while kind in PREDICTIONS and not answers:  # until a child has started, or a body is refused
        time.sleep(0.001)
    pipe.send("started")
    pipe.recv()
    ended.set()
    pipe.send(dict(answers))


@contextmanager
def noise(service, neighbour, kind, answers):
    ours, theirs = multiprocessing.Pipe()
    arguments = (service.port, neighbour.token, kind, theirs)
    process = multiprocessing.get_context("fork").Process(target=make_noise, args=arguments)
    process.start()
    theirs.close()
    ours.recv()
    try:
        yield
    finally:
        ours.send("stop")
        answers.update(ours.recv())
        process.join()
    # A user's requests are taken in order, so this one waits for any that is still under way.
    with signed_in(service, neighbour.token) as http:
        http.post(JOBS, json=tiny_spec(), params={"dry_run": True}).raise_for_status()
        for sweep in http.get(SWEEPS).json()["items"]:
            http.delete(f"{SWEEPS}/{sweep['id']}")


def signed_in(service, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=service.url, headers=headers, timeout=300, trust_env=False)


def ordinary_requests(http, seconds):
    """The seconds that each read and each write took."""
    times = {"reads": [], "writes": []}

    def timed(group, method, route, **options):
        time.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        answer = http.request(method, route, **options).raise_for_status()
        times[group].append(time.perf_counter() - began)
        return answer

    end = time.monotonic() + seconds
    while time.monotonic() < end:
        job = timed("writes", "POST", JOBS, json=tiny_spec()).json()["id"]
        timed("reads", "GET", f"{JOBS}/{job}")
        timed("reads", "GET", JOBS, params={"owner": "ann"})
        timed("reads", "GET", f"/jobs/{job}")
        timed("writes", "DELETE", f"{JOBS}/{job}")
    return times


def measure(service, kinds, rounds, seconds):
    """For each kind, each round's two ratios and slowest request; and the noise's statuses."""
    ann, neighbour = (service.client.create_token(user) for user in ("ann", "neighbour"))
    results = {kind: {"reads": [], "writes": [], "slowest": []} for kind in kinds}
    answers = {kind: Counter() for kind in kinds}
    with signed_in(service, ann.token) as http:
        ordinary_requests(http, 0.5)
        for _ in range(rounds):
            for kind in kinds:
                usual = ordinary_requests(http, QUIET_SECONDS)
                with noise(service, neighbour, kind, answers[kind]):
                    beside = ordinary_requests(http, seconds * (2 if "sweeps" in kind else 1))
                for group, times in beside.items():
                    ratio = statistics.fmean(times) / statistics.fmean(usual[group])
                    results[kind][group].append(ratio)
                results[kind]["slowest"].append(max(map(max, beside.values())))
    return results, answers


def spread(ratios):
    return f"{statistics.median(ratios):.1f}× ({min(ratios):.1f}–{max(ratios):.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", metavar="KIND", help="a word of its name, as: drafts")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of noise; sweeps get twice this")
    parser.add_argument("--clustered", action="store_true", help="on PostgreSQL, Redis and S3")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    kinds = [k for k in KINDS if any(word in k for word in options.words or [""])]
    if not kinds:
        parser.error(f"the kinds are: {'; '.join(KINDS)}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(servers.cluster()) if options.clustered else None
        service = stack.enter_context(Deployment(folder, cluster)).serve()
        if PREDICTIONS.keys() & kinds:
            worker = service.worker("trainer")
            service.client.submit(tones_spec(folder)).wait()
            worker.stop()
        results, answers = measure(service, kinds, options.rounds, options.seconds)
    table, missed = [["the other user sends", "reads", "writes", "slowest request"]], False
    for kind, result in results.items():
        ratios = result["reads"], result["writes"]
        table.append([kind, *map(spread, ratios), f"{1000 * max(result['slowest']):.0f} ms"])
        met = max(map(statistics.median, ratios)) <= TARGET and 500 not in answers[kind]
        cells = ", ".join(f"{name} {cell}" for name, cell in zip(table[0], table[-1], strict=True))
        print(f"{cells}; its answers: {dict(answers[kind])}{'' if met else '  MISSED'}")
        missed |= not met
    if options.write:
        from benchmarks.manual import put_table

        put_table("deployment.md", "neighbour", table)
    sys.exit(missed)


if __name__ == "__main__":
    main()
