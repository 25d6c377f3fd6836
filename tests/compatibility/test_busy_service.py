"""Taking over from a release that was killed with work in every state. See `make_busy_service`."""

import json
import re
import shutil
import zipfile

import httpx
import pytest

from tests.compatibility.releases import cut_to, restore
from tests.harness.deployment import Deployment, reaches
from tests.harness.processes import until

# As if the service had been killed a moment ago, and its worker's lease had just run out.
CLOCK = (
    "UPDATE sessions SET expires_at = expires_at + strftime('%s') - (SELECT seen_at FROM workers)",
    "UPDATE jobs SET lease_until = 0 WHERE state = 'running'",
    "UPDATE workers SET alive_until = 0",
)


@pytest.fixture(scope="module")
def taken_over(sample, tmp_path_factory):
    """The service, with no worker yet, and what it should hold."""
    folder = tmp_path_factory.mktemp("busy")
    shutil.unpack_archive(sample / "busy.zip", folder)
    with Deployment(folder) as service:
        shutil.copytree(folder / "storage", service.home / "storage")
        script = folder / "database.sql"
        has_members = "CREATE TABLE members" in script.read_text()
        restore(service, script, *CLOCK, *["UPDATE members SET lease_until = 0"] * has_members)
        yield service.serve(), json.loads((folder / "expected.json").read_text())


def without_waiting(answer):
    """Why a job waits depends on the workers of the moment."""
    return {key: value for key, value in answer.items() if key != "waiting"}


def test_the_sample_has_a_row_in_every_table(sample):
    script = zipfile.Path(sample / "busy.zip", "database.sql").read_text()
    tables = set(re.findall(r'^CREATE TABLE "?(\w+)', script, re.MULTILINE))
    assert {"sessions", "garbage"} < tables
    assert tables <= set(re.findall(r'^INSERT INTO "(\w+)"', script, re.MULTILINE))


def test_jobs_sweeps_and_tokens_read_as_they_did(taken_over):
    service, expected = taken_over
    for route, answer in expected["answers"].items():
        found = cut_to(service.http.get(route).json(), answer)
        assert without_waiting(found) == without_waiting(answer), route


def test_a_browser_stays_signed_in_and_a_revoked_token_stays_refused(taken_over):
    service, expected = taken_over

    def status(**headers):
        return httpx.get(f"{service.url}/api/v1/jobs", headers=headers, trust_env=False).status_code

    assert status(cookie=f"spikepod-{service.port}={expected['session']}") == 200
    assert status(authorization=f"Bearer {expected['revoked']}") == 401


def test_a_repeated_request_gives_what_the_first_made(taken_over):
    service, expected = taken_over
    for first in expected["requests"]:
        answer = service.http.post(first["route"], json=first["body"], headers=first["headers"])
        assert answer.raise_for_status().json()["id"] == first["id"]


def test_the_files_that_were_left_to_delete_are_deleted(taken_over):
    service, _ = taken_over
    script = (service.folder / "database.sql").read_text()
    prefixes = re.findall(r"""^INSERT INTO "garbage" VALUES\('(.+?)'""", script, re.MULTILINE)

    def left(storage):
        return [f for prefix in prefixes for f in (storage / prefix).rglob("*") if f.is_file()]

    assert left(service.folder / "storage")
    until(lambda: not left(service.home / "storage"), "the garbage to go")


@pytest.mark.slow
def test_a_new_worker_goes_on_with_the_unfinished_work(taken_over):
    """This comes last, since it changes what the others read."""
    service, expected = taken_over
    jobs = {state: service.client.job(number) for state, number in expected["jobs"].items()}
    if (replicas := jobs["running"].record.spec["resources"].get("replicas", 1)) > 1:
        pytest.importorskip("torch")
    sweep = service.client.sweep(expected["waiting_sweep"])
    sweep.jobs()[2].pause()  # or the poor setting's runs could all end between two rankings
    resumed = sum("resuming after" in line.text for line in jobs["running"].logs())
    for number in range(replicas):
        service.worker(f"new-{number}", wait=False)
    until(lambda: sum("resuming after" in line.text for line in jobs["running"].logs()) > resumed)
    reaches(jobs["running"].cancel(), "cancelled")
    jobs["queued"].wait()
    settings = sweep.wait().record.settings
    assert [setting.stopped_at for setting in settings] == [4, None]
    assert settings[1].n == 3
