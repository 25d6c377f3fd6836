"""What one user does, or one frozen process, leaves the others' things and requests alone."""

import hashlib
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import pytest

from spikepod.errors import Conflict, SpecError, TooLarge
from tests.harness.deployment import Deployment, tiny_spec, write_table
from tests.harness.processes import until


def headers_of(api, user):
    return {"Authorization": f"Bearer {api.client.create_token(user).token}"}


def put(api, content, headers=None):
    sha256 = hashlib.sha256(content).hexdigest()
    api.http.put(f"/blobs/{sha256}", content=content, headers=headers).raise_for_status()
    return sha256


def test_only_an_admins_token_may_be_named_admin(api):
    with pytest.raises(SpecError, match="the admin's name"):
        api.client.create_token("admin")
    assert api.client.create_token("admin", admin=True).admin


def test_a_refused_dataset_frees_only_its_own_users_upload(api, tmp_path):
    api.client.add_dataset("taken", write_table(tmp_path / "rows.csv"))
    ann, bob = headers_of(api, "ann"), headers_of(api, "bob")
    sha256 = put(api, b"\x89HDF\r\n\x1a\n cut short", ann)

    def statuses(name, headers):
        answer = api.http.post("/datasets", json={"name": name, "sha256": sha256}, headers=headers)
        return answer.status_code, api.http.head(f"/blobs/{sha256}").status_code

    assert statuses("taken", bob) == (409, 200)
    assert statuses("unreadable", bob) == (422, 200)
    assert statuses("taken", ann) == (409, 404)


def test_an_upload_outlives_a_reader_that_is_killed(api, tmp_path):
    body = {"name": "read-twice"}
    body["sha256"] = put(api, write_table(tmp_path / "rows.csv", seed=1).read_bytes())

    def kill_reader():
        for child in api.api.descendants():
            with suppress(psutil.Error):
                if "spikepod_store.isolation" in child.cmdline():
                    child.kill()
                    return True
        return False

    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(api.http.post, "/datasets", json=body)
        until(kill_reader)
        assert answer.result().status_code == 503
    assert api.http.post("/datasets", json=body).status_code == 201


def stall(api, stack, text):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", api.port), 100))
    connection.sendall(text.encode())
    return connection


def last_words(connection):
    with suppress(ConnectionResetError):
        return b"".join(iter(lambda: connection.recv(2**16), b""))
    return b""


@pytest.mark.slow
def test_stalled_requests_are_few_for_each_user_and_then_hung_up_on(api):
    token = headers_of(api, "staller")["Authorization"]
    rest = f" HTTP/1.1\r\nHost: x\r\nAuthorization: {token}\r\nContent-Length: 99\r\n\r\n{{"
    with ExitStack() as stack:
        uploads = [stall(api, stack, f"PUT /api/v1/blobs/{'0' * 64}{rest}") for _ in range(40)]
        others = [stall(api, stack, text) for text in ("", "GET /", f"POST /api/v1/jobs{rest}")]
        put(api, b"another user's", {"Connection": "close"})  # or it is hung up on with them
        answers = list(map(last_words, uploads + others))
    assert 0 < sum(b"already has 16 uploads" in answer for answer in answers) <= 24
    until(lambda: not list((api.home / "incoming").iterdir()))
    put(api, b"after the stall", {"Authorization": token})


@contextmanager
def frozen_database(api):
    if not api.cluster:  # as a worker does that freezes inside a write
        with closing(sqlite3.connect(api.home / "spikepod.db", timeout=100)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield
        return
    server = api.cluster.postgres.process
    server.send(signal.SIGSTOP)
    children = server.descendants()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.resume()
        server.send(signal.SIGCONT)


@pytest.mark.slow
def test_a_frozen_database_is_reported(api):
    with ThreadPoolExecutor(16) as pool:  # leaves open connections: only a new one has a time-out
        assert all(answer.is_success for answer in pool.map(api.http.get, ["/jobs"] * 64))
    with frozen_database(api), ThreadPoolExecutor(1) as pool:
        metrics = pool.submit(api.http.get, f"{api.url}/metrics")
        answer = api.http.get(f"{api.url}/readyz")
        assert answer.status_code == 503
        assert answer.json()["detail"].startswith("the database does not answer")
        assert f"spikepod_database_up {int(not api.cluster)}" in metrics.result().text
    until(lambda: api.http.get(f"{api.url}/readyz").is_success)


@pytest.mark.slow
def test_quotas_hold_each_user_and_no_other(tmp_path, either_cluster):
    one, two = (write_table(tmp_path / f"{n}.csv", seed=n) for n in (1, 2))
    quotas = {"queue_quota": 2, "storage_quota": one.stat().st_size * 3 // 2}
    with Deployment(tmp_path, either_cluster, **quotas).serve() as service:
        ann, bob = service.client_for("ann"), service.client_for("bob")
        first = ann.submit(tiny_spec() | {"data": {"source": one}})
        with pytest.raises(TooLarge, match="SPIKEPOD_STORAGE_QUOTA"):
            ann.add_dataset("two", two)
        with pytest.raises(Conflict, match="ann would have 3 jobs queued"):
            ann.submit_sweep(tiny_spec(), seeds=2)
        bob.submit_sweep(tiny_spec() | {"data": {"source": two}}, seeds=2)
        first.remove()
        assert ann.submit_sweep(tiny_spec() | {"data": {"source": two}}, seeds=2).id
