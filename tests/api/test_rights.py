"""Every route, for a stranger and for a user who owns nothing."""

import hashlib
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.harness.deployment import tiny_spec

OPEN = {"/healthz", "/readyz", "/metrics"}
# All that a plain user may do besides reading. Any other change must answer 403.
ANYONE = {"submit_job", "start_sweep", "upload_blob", "add_dataset", "predict"}
ADMIN_READS = {"list_tokens"}


@pytest.fixture(scope="module")
def routes(service, tmp_path_factory):
    """(operation, method, URL), with the URL naming something that the admin owns."""
    table = tmp_path_factory.mktemp("rights") / "rows.csv"
    table.write_text("a,b,label\n1,2,x\n3,4,y\n")
    dataset = service.client.add_dataset("owned", table)
    spec = tiny_spec(epochs=1) | {"data": {"source": "dataset:owned", "validation": 0}}
    job = service.client.submit(spec).wait()
    values = {
        "jobs": {"id": job.id, "name": "summary.json"},
        "sweeps": {"id": service.client.submit_sweep(tiny_spec(epochs=1)).wait().id},
        "blobs": {"sha256": dataset.sha256},
        "datasets": {"name": dataset.name},
        "workers": {"name": service.client.workers()[0].name},
        "tokens": {"id": service.client.create_token("someone").id},
    }
    paths = httpx.get(f"{service.url}/openapi.json", trust_env=False, timeout=120).json()["paths"]

    def url(path):
        path = path.replace("inputs/{name}", "inputs/source-rows.csv")
        return service.url + path.format(**values[path.split("/")[3]])

    return [
        (operation["operationId"], method, url(path))
        for path, operations in paths.items()
        if path not in OPEN
        for method, operation in operations.items()
    ]


def test_every_route_needs_a_live_token(service, routes):
    revoked = service.client.create_token("former", admin=True)
    service.client.revoke_token(revoked.id)
    assert len(routes) > 20
    with httpx.Client(trust_env=False, timeout=120) as http:
        for header in (None, "Bearer wrong", f"Bearer {revoked.token}", f"Basic {service.token}"):
            for name, method, url in routes:
                answer = http.request(
                    method, url, headers={"Authorization": header} if header else {}
                )
                assert answer.status_code == 401, (name, header)
                assert answer.headers["www-authenticate"] == "Bearer"


def test_a_user_reads_everything_and_changes_nothing_of_others(service, routes):
    headers = {"Authorization": f"Bearer {service.client.create_token('mallory').token}"}
    for name, method, url in routes:
        status = service.http.request(method, url, headers=headers).status_code
        if name in ANYONE:
            assert status == 422, name  # past the check of rights, and refused for its empty body
        elif method in ("get", "head") and name not in ADMIN_READS:
            assert status == 200, name
        else:
            assert status == 403, name


def test_only_an_admin_raises_priority(idle_service):
    headers = {"Authorization": f"Bearer {idle_service.client.create_token('ann').token}"}
    statuses = [
        idle_service.http.post("/jobs", json=tiny_spec(priority=p), headers=headers).status_code
        for p in (-5, 0, 1)
    ]
    assert statuses == [201, 201, 403]
    assert idle_service.client_for("boss", admin=True).submit(tiny_spec(priority=1)).id


def test_a_user_is_the_same_owner_under_each_of_their_tokens(idle_service):
    job = idle_service.client_for("ann").submit(tiny_spec())
    assert job.record.owner == "ann"
    assert idle_service.client_for("ann").job(job.id).cancel().state == "cancelled"


def test_a_secret_is_neither_stored_nor_listed_nor_logged(idle_service):
    secret = idle_service.client.create_token("ann").token
    assert idle_service.http.get("/jobs", headers={"Authorization": f"Bearer {secret}"}).is_success
    with closing(sqlite3.connect(idle_service.home / "spikepod.db")) as database:
        dump = "\n".join(database.iterdump())
    assert hashlib.sha256(secret.encode()).hexdigest() in dump
    assert secret not in dump + idle_service.http.get("/tokens").text + idle_service.api.output()
