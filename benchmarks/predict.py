"""Times a prediction for one WAV file: by the command, and over HTTP from a cold and a warm model.

    python -m benchmarks.predict [ZIP] [--rounds 5] [--write]

ZIP holds the Free Spoken Digit Dataset, on which a job first trains. A round runs the command once
and sends 20 requests, each with a recording that it has not seen. Then one user sends bad and
oversized bodies, as fast as they are refused, while another predicts. `--write` puts the table in
docs/service.md. It exits 1 if a warm prediction takes more than a tenth of the command's time.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from itertools import cycle
from pathlib import Path

import httpx

from spikepod.records import MAX_PREDICTION_BYTES
from tests.harness.deployment import SPIKEPOD, Deployment

TARGET, REQUESTS = 10, 20
DIGITS = Path(__file__).resolve().parents[2] / "shared/data/spoken-digits-wav.zip"


def train(service, source):
    data = {"source": str(source), "pattern": "{label}_{speaker}_{take}.wav"}
    spec = {
        "data": data | {"steps": 80, "dt": 0.01},
        "model": {"layers": [{"size": 128}, {"size": 128}]},
        "train": {"epochs": 2},
    }
    return service.client.submit(spec).wait()


def timed(act, *arguments):
    began = time.perf_counter()
    result = act(*arguments)
    return time.perf_counter() - began, result


def send_bad_bodies(url, token, job, recording, refusals):
    """Cut off, noise of the largest size allowed, and a megabyte more than that."""
    noise = os.urandom(MAX_PREDICTION_BYTES)
    http = httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=120, trust_env=False)
    for body, status in cycle([(recording[:30], 422), (noise, 422), (noise + bytes(2**20), 413)]):
        answer = http.post(f"{url}/api/v1/jobs/{job}/predict?name=bad.wav", content=body)
        assert answer.status_code == status, answer.text
        refusals.put(answer.json()["detail"])


def measure(service, source, rounds):
    job = train(service, source)
    run = job.download(service.folder / "run")
    with zipfile.ZipFile(source) as archive:
        names = [name for name in archive.namelist() if name.endswith(".wav")]
        files = (Path(archive.extract(name, service.folder)) for name in names[::7] + names)

        def command(file):
            arguments = [SPIKEPOD, "predict", run, file, "--json"]
            environment = os.environ | {"SPIKEPOD_HOME": str(service.folder / "own")}
            return json.loads(subprocess.check_output(arguments, env=environment))

        def request(file):
            route, body = f"/jobs/{job.id}/predict", file.read_bytes()
            answer = service.http.post(route, params={"name": file.name}, content=body)
            return answer.raise_for_status().json()["items"]

        def requests():
            return [timed(request, next(files))[0] for _ in range(REQUESTS)]

        times = {"command": [], "cold": [timed(request, next(files))[0]], "warm": [], "beside": []}
        for _ in range(rounds):
            seconds, rows = timed(command, file := next(files))
            assert rows == request(file), "the service and the command disagree"
            times["command"].append(seconds)
            times["warm"] += requests()

        context, token = multiprocessing.get_context("fork"), service.client.create_token("bad")
        refusals = context.Queue()
        arguments = service.url, token.token, job.id, file.read_bytes(), refusals
        (sender := context.Process(target=send_bad_bodies, args=arguments, daemon=True)).start()
        for _ in range(3):
            print("refused:", refusals.get(timeout=120))
        for _ in range(rounds):
            times["beside"] += requests()
        assert sender.is_alive()
        sender.kill()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", nargs="?", type=Path, default=DIGITS, metavar="ZIP")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder)) as service:
        times = measure(service.serve(worker=True), options.source, options.rounds)
    medians = {kind: statistics.median(seconds) for kind, seconds in times.items()}
    titles = {
        "command": "`spikepod predict`",
        "cold": "HTTP, the first request",
        "warm": "HTTP, warm",
        "beside": "HTTP, warm, while another user sends bad and oversized bodies",
    }
    table = [["one WAV file", "median", "slowest", "times as fast"]]
    for kind, title in titles.items():
        figures = (f"{1000 * seconds:,.0f} ms" for seconds in (medians[kind], max(times[kind])))
        table.append([title, *figures, f"{medians['command'] / medians[kind]:.1f}×"])
    print("\n".join(" | ".join(row) for row in table))
    if options.write:
        from benchmarks.manual import put_table

        put_table("service.md", "predict", table)
    sys.exit(medians["command"] < TARGET * medians["warm"])


if __name__ == "__main__":
    main()
