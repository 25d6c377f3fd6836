"""`POST /jobs/{id}/predict` answers as the command does, and within its limits."""

import asyncio
import gzip
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

import spikepod_engine
from spikepod.errors import Conflict, InputError, TooLarge
from spikepod.records import MAX_PREDICTION_BYTES
from spikepod_api.predicting import messages
from spikepod_api.predicting.pool import PREDICTORS, Pool
from spikepod_store.queue import history
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.engine.data.making import tone, wav, write
from tests.harness.deployment import tiny_spec
from tests.harness.processes import is_gone, until
from tests.harness.tones import tones_spec


@pytest.fixture(scope="module")
def job(service, tmp_path_factory):
    return service.client.submit(tones_spec(tmp_path_factory.mktemp("tones"))).wait()


@pytest.fixture
def high(tmp_path):
    return write(tmp_path / "high.wav", wav(tone(2100)))


def children(service):
    found = []
    for process in service.api.descendants():
        with suppress(psutil.Error):
            found += [process] * ("spikepod_api.predicting.child" in process.cmdline())
    return found


def post(service, job, content, **params):
    return service.http.post(f"/jobs/{job.id}/predict", content=content, params=params)


def test_the_rows_are_those_of_the_command_and_nothing_is_kept(service, job, high, tmp_path, cli):
    def kept():
        return service.stored_keys(), sorted(service.home.glob("**/recordings-*"))

    snapshots = service.home / f"storage/jobs/{job.id}"
    until(lambda: len(list(snapshots.iterdir())) == 1, "the last checkpoint to go")
    before = kept()
    rows = job.predict(high)
    assert [(row["sample"], row["class"]) for row in rows] == [("high.wav", "high")]
    assert rows == json.loads(cli("predict", job.download(tmp_path / "run"), high, "--json").stdout)
    write(tmp_path / "set/a.wav", wav(tone(310)))
    high.rename(tmp_path / "set/b.wav")
    rows = job.predict(tmp_path / "set")
    assert [(row["sample"], row["class"]) for row in rows] == [("a.wav", "low"), ("b.wav", "high")]
    assert kept() == before


def test_one_child_serves_model_after_model(service, job, high, regression_sweep, tmp_path):
    expected, warm = job.predict(high), children(service)
    other = service.client.job(regression_sweep.record.settings[0].runs[0].job)
    spikes = write(tmp_path / "spikes.csv", "time_s,unit\n0.1,0\n0.5,1\n")
    [local] = spikepod_engine.predict(other.download(tmp_path / "run"), spikes)
    assert other.predict(spikes) == [{"sample": "spikes.csv", "values": local.values}]
    assert job.predict(high) == expected
    assert children(service) == warm != []


def test_settings_reach_the_reader_and_warnings_come_back(job, tmp_path):
    long = write(tmp_path / "long.wav", wav(tone(300, seconds=1)))
    with pytest.warns(UserWarning, match="events come after the model's 20 steps"):
        job.predict(long)
    with pytest.raises(InputError, match=r"data\.time_unit: should be"):
        job.predict(long, time_unit="days")
    with pytest.raises(InputError, match="takes only the keys that say how files are read"):
        job.predict(long, steps=5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "the body is empty"),
        (wav(tone(300))[:30], "mine.wav: "),
        (bytes(range(256)) * 9, "mine.wav: "),
        (b"a,b\n1,2\n3,4\n", "mine.wav"),
    ],
    ids=["empty", "cut off", "noise", "another kind"],
)
def test_a_bad_body_is_refused_by_its_name(service, job, body, cause):
    answer = post(service, job, body, name="mine.wav")
    assert answer.status_code == 422
    assert cause in answer.json()["detail"]
    assert str(service.home) not in answer.text


def test_a_manifest_opens_no_file_of_the_service(service, job, high):
    assert post(service, job, f"path,label\n{high},x\n", name="list.csv").status_code == 422


def test_a_form_is_told_how_to_send_the_file(service, job, high):
    answer = service.http.post(f"/jobs/{job.id}/predict", files={"file": high.read_bytes()})
    assert (answer.status_code, "--data-binary" in answer.text) == (415, True)


def test_a_job_with_no_model(idle_service, high):
    queued = idle_service.client.submit(tiny_spec())
    with pytest.raises(Conflict, match="has no model: its state is queued"):
        queued.predict(high)
    queued.remove()
    with pytest.raises(InputError, match=f"no job {queued.id}"):
        queued.predict(high)


def start(service, job, size, body=b"", token=None):
    connection = socket.create_connection(("127.0.0.1", service.port))
    head = (
        f"POST /api/v1/jobs/{job.id}/predict HTTP/1.1\r\nHost: spikepod\r\n"
        f"Authorization: Bearer {token or service.token}\r\nContent-Length: {size}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def test_too_large_a_body_is_refused_unread(service, job, high):
    with start(service, job, MAX_PREDICTION_BYTES + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    with high.open("wb") as file:
        file.truncate(MAX_PREDICTION_BYTES + 1)
    with pytest.raises(TooLarge, match=r"high\.wav is 64.* at most 64"):
        job.predict(high)


@pytest.mark.slow
def test_a_body_of_unstated_length_is_cut_short(service, job):
    answer = post(service, job, (bytes(2**20) for _ in range(65)))
    assert (answer.status_code, "at most 64" in answer.text) == (413, True)


@pytest.mark.slow
def test_what_unpacks_past_the_limit_is_refused(service, job, high):
    padding = np.random.default_rng(0).bytes(6 * 2**20)  # a larger file may unpack further
    answer = post(service, job, gzip.compress(padding) + gzip.compress(bytes(2**24)) * 66)
    assert (answer.status_code, "of disk, the limit" in answer.text) == (413, True)
    assert job.predict(high)[0]["class"] == "high"
    assert sum(f.stat().st_size for f in (service.home / "incoming").rglob("*")) < 2**20


@pytest.mark.slow
def test_running_out_of_memory_names_the_limit_and_costs_only_the_child(service, job, high):
    job.predict(high)
    for child in children(service):
        child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data + 2**24,) * 2)
    answer = post(service, job, gzip.compress(wav(tone(400, seconds=600)), 1))
    assert (answer.status_code, "of memory, the limit" in answer.text) == (413, True), answer.text
    assert job.predict(high)[0]["class"] == "high"


@pytest.mark.slow
def test_a_user_who_is_stuck_holds_up_nobody_and_frees_the_child_by_leaving(service, job, high):
    token, body = service.client.create_token("stuck").token, high.read_bytes()
    for child in children(service):
        child.kill()
    until(lambda: not children(service))
    with start(service, job, len(body), body, token) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
    [own] = children(service)
    own.send_signal(signal.SIGSTOP)
    waiting = [start(service, job, len(body), body, token) for _ in range(16)]
    url, headers = f"/jobs/{job.id}/predict", {"Authorization": f"Bearer {token}"}
    until(lambda: len(list(service.home.glob("incoming/*/" + "?" * 32))) == 16)
    refused = service.http.post(url, content=body, headers=headers)
    assert (refused.status_code, "16 predictions under way" in refused.text) == (503, True)
    assert job.predict(high)[0]["class"] == "high"
    for connection in reversed(waiting):
        connection.close()
    until(lambda: is_gone(own))
    until(lambda: service.http.post(url, content=body, headers=headers).is_success)


@pytest.mark.slow
def test_many_users_share_a_few_children_and_a_killed_one_is_replaced(service, job, tmp_path):
    def ask(n):
        file = write(tmp_path / f"{n}.wav", wav(tone((300, 2000)[n % 2])))
        with service.client_for(f"user{n % 5}") as client:
            [row] = client.job(job.id).predict(file)
        return row["sample"], row["class"]

    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(ask, range(20)))
    assert answers == [(f"{n}.wav", ("low", "high")[n % 2]) for n in range(20)]
    warm = children(service)
    assert len(warm) == PREDICTORS
    for child in warm:
        assert child.rlimit(psutil.RLIMIT_DATA)[1] == messages.MAX_MEMORY
        assert len(child.cpu_affinity()) == 1
        assert not [name for name in child.environ() if name.endswith("TOKEN")]
        child.kill()
    assert ask(1) == ("1.wav", "high")


@pytest.mark.slow
def test_a_child_ends_when_it_is_late_or_long_idle(service, job, high, monkeypatch):
    monkeypatch.setattr("spikepod_api.predicting.pool.KEEP_WARM_SECONDS", 0.1)
    before = set(psutil.Process().children())

    async def ask(pool, model):
        async with pool.predictor("ann") as predictor:
            return await predictor.ask(model, high, "mine", [], asyncio.Future())

    async def scenario(store):
        pool, model = Pool(store), history.find_artifact(store, job.id, "model.safetensors")
        with monkeypatch.context() as patch:
            patch.setattr(messages, "MAX_SECONDS", 0.01)
            with pytest.raises(TooLarge, match=r"mine takes more than 0\.01 seconds"):
                await ask(pool, model)
        assert set(psutil.Process().children()) <= before
        assert json.loads(await ask(pool, model))["classes"] == ["high", "low"]
        assert set(psutil.Process().children()) - before
        cooler = asyncio.create_task(pool.cool())
        while set(psutil.Process().children()) - before:
            await asyncio.sleep(0.05)
        cooler.cancel()

    with Store(Settings(home=service.home)) as store, ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, scenario(store)).result()
