"""What each release wrote must still work. If a test here fails, mend the code, not the sample."""

import copy
import json
import re
import shutil
from importlib.metadata import version

import pytest

from spikepod.spec import load_spec
from spikepod_engine.train import trainer
from spikepod_engine.train.checkpoint import Checkpoint
from tests.compatibility.make_samples import MAKERS, SAMPLES, SPEC
from tests.compatibility.openapi import breaking_changes
from tests.compatibility.releases import (
    RELEASES,
    SAMPLED,
    assert_same_predictions,
    cut_to,
    git,
    restore,
)
from tests.harness.deployment import Deployment, reaches


def stored(sample, name):
    return json.loads((sample / f"{name}.json").read_text())


def test_every_release_has_all_its_samples():
    assert RELEASES.keys() <= set(SAMPLED) <= {*RELEASES, version("spikepod")}
    names = [*MAKERS, "networks.pt", "starts.safetensors"]
    wanted = [SAMPLES / release / name for release in SAMPLED for name in names]
    assert [file for file in wanted if not file.is_file()] == []


def test_every_earlier_version_is_listed_as_a_release():
    """A version is raised only after a release, so the history shows any that was left out."""
    log = git("log", "--format=", "--patch", '-G^version = "', "--", "pyproject.toml").decode()
    versions = set(re.findall(r'^\+version = "(.+)"$', log, re.MULTILINE))
    assert "0.1.0" in versions
    assert versions - {version("spikepod")} <= RELEASES.keys()


def test_weights_and_dataset_give_the_same_predictions(sample):
    expected = stored(sample, "expected")["predictions"]
    assert_same_predictions(sample / "model.safetensors", sample / "dataset.zip", expected)


def test_a_checkpoint_resumes(sample, tmp_path):
    before = Checkpoint.load(
        shutil.copy(sample / "checkpoint.safetensors", tmp_path / "checkpoint.safetensors")
    )
    changes = [f"data.source={sample / 'dataset.zip'}", "train.epochs=3"]
    trainer.train(
        load_spec(sample / "spec.yaml", changes), tmp_path, trainer.Observer(), resume=True
    )
    after = Checkpoint.load(tmp_path / "checkpoint.safetensors")
    metrics = stored(sample, "expected")["answers"]["/jobs/1/metrics"]["items"]
    assert cut_to([epoch.model_dump() for epoch in after.state.history[:-1]], metrics) == metrics
    assert after.moments["step"][1] == before.moments["step"][1] * 3 / 2


def test_a_service_takes_over_the_database_and_storage(sample, tmp_path):
    expected = stored(sample, "expected")
    with Deployment(tmp_path) as service:
        shutil.unpack_archive(sample / "storage.zip", service.home / "storage")
        restore(service, sample / "database.sql")
        service.serve(worker=True)
        as_user = {"Authorization": f"Bearer {expected['token']}"}
        for route, answer in expected["answers"].items():
            assert cut_to(service.http.get(route, headers=as_user).json(), answer) == answer, route

        model = service.client.job(1).download(tmp_path / "run") / "model.safetensors"
        assert model.read_bytes() == (sample / "model.safetensors").read_bytes()
        service.client.submit(SPEC | {"train": {"epochs": 1, "init": "job:1"}}).wait()
        paused = service.client.job(2)
        reaches(paused.resume(), "running", epoch=expected["answers"]["/jobs/2"]["epoch"] + 1)
        assert any("resuming after" in line.text for line in paused.logs())


def test_the_api_still_serves_its_clients(sample, idle_service):
    document = idle_service.http.get(f"{idle_service.url}/openapi.json").json()
    assert breaking_changes(stored(sample, "openapi"), document) == []


JOBS, SCHEMAS = ("paths", "/api/v1/jobs"), ("components", "schemas")
EPOCHS, JOB = (*SCHEMAS, "Train", "properties", "epochs"), (*SCHEMAS, "JobRecord")


@pytest.mark.parametrize(
    ("place", "change", "complaint"),
    [
        (JOBS, lambda x: x.pop("get"), "GET /api/v1/jobs is gone"),
        ((*JOBS, "post", "responses"), lambda x: x.pop("201"), "no longer answers 201"),
        ((*JOBS, "get", "parameters"), lambda x: x.pop(), "is gone"),
        ((*JOBS, "get", "parameters", 0), lambda x: x.update(required=True), "is now required"),
        (EPOCHS[:-1], lambda x: x.pop("epochs"), "epochs is gone"),
        (EPOCHS, lambda x: x.update(maximum=5), "epochs now has the maximum 5"),
        (EPOCHS, lambda x: x.update(type="string"), "epochs no longer takes integer"),
        ((*EPOCHS[:-1], "optimizer", "enum"), lambda x: x.remove("sgd"), "only one of"),
        ((*JOB, "properties"), lambda x: x.pop("owner"), "owner is gone"),
        ((*JOB, "properties", "id"), lambda x: x.update(type="string"), "id may now be string"),
        ((*JOB, "required"), lambda x: x.remove("id"), "id is now optional"),
        (JOBS, lambda x: x.update(patch=x["post"]), None),
        (EPOCHS, lambda x: x.pop("maximum"), None),
        (EPOCHS[:-1], lambda x: x.update(patience={"type": "integer"}), None),
        ((*EPOCHS[:-1], "optimizer", "enum"), lambda x: x.append("lion"), None),
        ((*JOB, "properties"), lambda x: x.update(cost={"type": "number"}), None),
    ],
)
def test_breaking_changes_are_told_from_additions(place, change, complaint):
    old = stored(SAMPLES / "0.1.0", "openapi")
    new = node = copy.deepcopy(old)
    for key in place:
        node = node[key]
    change(node)
    found = breaking_changes(old, new)
    assert any(complaint in line for line in found) if complaint else found == []
