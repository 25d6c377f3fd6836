"""A user's requests wait for each other, and for nobody else's."""

import hashlib
import json
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from itertools import count

import httpx
import pytest

from spikepod.errors import InputError
from spikepod_api import inspection, pacing, server
from spikepod_api.routes import jobs
from spikepod_store.settings import Settings
from spikepod_store.store import Store

SPEC = {"data": {"source": "randman"}}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """A client of an API in this process, where a test can make a call slow."""
    settings = Settings(home=tmp_path_factory.mktemp("pacing"), admin_token="secret")
    listener = server.listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api/v1"
    with (
        listener,
        Store(settings) as store,
        server._http_server(store, listener),
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
    ):
        yield client


def sign_up(http, user):
    return bearer(
        http.post("/tokens", json={"user": user}, headers=bearer("secret")).json()["token"]
    )


@pytest.fixture
def slow_call():
    """A call that lasts until the test ends it, and a pool to send requests from."""
    begun, ended = threading.Semaphore(0), threading.Event()

    def call(*_, **__):
        begun.release()
        ended.wait(120)
        raise InputError("it took its time")

    with ThreadPoolExecutor(4) as pool:
        yield call, begun, ended, pool
        ended.set()


def test_a_user_has_one_line_whatever_the_token(http, slow_call, monkeypatch):
    call, begun, ended, pool = slow_call
    tokens, other = [sign_up(http, "ann") for _ in range(3)], sign_up(http, "bo")
    monkeypatch.setattr(pacing, "MAX_WAITING", 2)
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "admit", call)
        first = pool.submit(http.post, "/jobs", json=SPEC, headers=tokens[0])
        assert begun.acquire(timeout=120)
    later = [pool.submit(http.post, "/jobs", json=SPEC, headers=token) for token in tokens[1:]]
    (refused,), (waiting,) = wait(later, return_when=FIRST_COMPLETED)
    assert refused.result().status_code == 503
    assert "ann already has 2 requests waiting" in refused.result().json()["detail"]

    assert http.post("/jobs", json=SPEC, headers=other).status_code == 201
    assert http.get("/jobs", params={"owner": "ann"}, headers=tokens[0]).json()["items"] == []
    ended.set()
    assert (first.result().status_code, waiting.result().status_code) == (422, 201)


def test_a_request_whose_sender_has_left_is_dropped(http, slow_call, monkeypatch):
    call, begun, ended, pool = slow_call
    token = sign_up(http, "eve")
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "admit", call)
        pool.submit(http.post, "/jobs", json=SPEC, headers=token)
        assert begun.acquire(timeout=120)
    headers, body = token | {"Content-Type": "application/json"}, json.dumps(SPEC) + " " * 70_000
    with pytest.raises(httpx.ReadTimeout):
        http.post("/jobs", content=body, headers=headers, timeout=httpx.Timeout(120, read=0.3))
    http.get("/jobs", headers=token)  # by its answer, the API has seen the other socket close
    ended.set()
    last = http.post("/jobs", json=SPEC, headers=token).json()
    assert http.get("/jobs", params={"owner": "eve"}, headers=token).json()["items"] == [last]


def test_a_dataset_that_is_being_read_does_not_hold_up_its_owner(http, slow_call, monkeypatch):
    call, begun, _, pool = slow_call
    token, digest = sign_up(http, "cy"), hashlib.sha256(b"x").hexdigest()
    monkeypatch.setattr(inspection, "call_in_child", call)
    http.put(f"/blobs/{digest}", content=b"x", headers=token).raise_for_status()
    adding = pool.submit(
        http.post, "/datasets", json={"name": "a", "sha256": digest}, headers=token
    )
    assert begun.acquire(timeout=120)
    assert http.post("/jobs", json=SPEC, headers=token).status_code == 201
    assert not adding.done()


@pytest.mark.parametrize(
    ("route", "body"),
    [("/jobs", {"name": "x" * 2**17}), ("/sweeps", {"spec": SPEC, "seeds": 100})],
    ids=["bytes", "runs"],
)
def test_a_large_request_is_followed_by_a_rest(http, route, body):
    token = sign_up(http, route.strip("/"))
    began = time.monotonic()
    http.post(route, json=body, headers=token)
    assert http.post("/jobs", json=SPEC, headers=token).status_code == 201
    assert time.monotonic() - began >= 0.5


def test_a_refusal_that_took_long_is_followed_by_a_rest(http, monkeypatch):
    def refuse(*_, **__):
        time.sleep(0.2)
        raise InputError("it took its time")

    token = sign_up(http, "di")
    monkeypatch.setattr(jobs, "admit", refuse)
    began = time.monotonic()
    http.post("/jobs", json=SPEC | {"tags": ["x" * 100] * 20}, headers=token)
    assert http.post("/jobs", json={}, headers=token).status_code == 422
    assert time.monotonic() - began >= 1


def test_a_small_sweep_that_took_much_work_is_followed_by_a_rest(http, monkeypatch):
    token = sign_up(http, "flo")
    monkeypatch.setattr(time, "thread_time", count().__next__)
    began = time.monotonic()
    sweep = {"spec": SPEC, "grid": {"train.lr": [-1]}}
    assert http.post("/sweeps", json=sweep, headers=token).status_code == 422
    assert http.post("/jobs", json={}, headers=token).status_code == 422
    assert time.monotonic() - began >= 1


def test_a_strangers_body_is_not_parsed(http):
    answer = http.post(
        "/jobs", content=b"[" * 100_000, headers={"Content-Type": "application/json"}
    )
    assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
