"""Regression through the service: its jobs and sweeps speak of R², and never of accuracy."""

import csv
import io
import re

import numpy as np
import pytest

from spikepod import InputError
from tests.harness.deployment import reaches, tiny_spec
from tests.harness.tracking import GAP, position, tracking_spec

pytestmark = pytest.mark.slow


def page(service, path):
    answer = service.http.get(service.url + path)
    assert answer.status_code == 200, answer.text
    return answer


def test_a_table_of_targets_is_uploaded_and_outlasts_a_pause(service, cli, tmp_path):
    job = service.client.submit(tracking_spec(tmp_path, epochs=1_000_000))
    try:
        reaches(job, "running", epoch=3)
        paused = reaches(job.pause(), "paused")
        for file in tmp_path.glob("*.csv"):
            file.unlink()
        score = f"{paused.latest.val_r2:.3f}"
        shown = cli("show", job.id, env=service.environment).stdout
        assert re.search(f"validation R² +{score}", shown)
        assert f"R² {score}" in cli("jobs", env=service.environment).stdout
        html = page(service, f"/jobs/{job.id}").text
        assert "targets from <bdi>position.csv" in html
        for text in (html, job._repr_html_()):
            assert score in text
            assert "accuracy" not in text.lower()
        resumed = reaches(job.resume(), "running", epoch=paused.epoch + 2, attempt=2)
    finally:
        reaches(job.cancel(), "cancelled")
    epochs = job.metrics()
    assert [each.epoch for each in epochs] == list(range(1, len(epochs) + 1))
    assert {each.train_accuracy for each in epochs} == {None}
    assert resumed.latest.train_r2 > 0.5


def test_pictures_are_in_the_users_units_with_gaps(service, regression_sweep):
    job = regression_sweep.jobs()[0]
    x, y = page(service, f"/jobs/{job.id}/rasters").json()[-1]["values"]["outputs"]
    times = 108 + 0.05 * (np.arange(40) + 0.5)
    assert [value is None for value in x["true"]] == list((GAP[0] < times) & (times < GAP[1]))
    assert y["true"] == pytest.approx(-position(times), abs=1)
    assert np.abs(np.subtract(y["predicted"], y["true"])).mean() < 40
    html = page(service, f"/jobs/{job.id}").text
    assert (html.count('class="points"'), "<b>y</b>" in html) == (2, False)


def test_halving_and_the_table_rank_by_r2(service, cli, regression_sweep):
    sweep, learner = regression_sweep, regression_sweep.jobs()[0].summary
    assert [setting.stopped_at for setting in sweep.record.settings] == [None, 2]
    shown = cli("sweep", "show", sweep.id, env=service.environment).stdout
    assert "validation R²" in shown
    assert re.search(rf"{learner.val_r2:.3f} .* best on", shown)
    row = next(csv.DictReader(io.StringIO(service.http.get(f"/sweeps/{sweep.id}/table.csv").text)))
    assert float(row["val_r2_mean"]) == learner.val_r2
    for text in (str(row), sweep._repr_html_(), page(service, f"/sweeps/{sweep.id}").text):
        assert "accuracy" not in text.lower()
    curves = page(service, f"/sweeps/{sweep.id}/curves").json()
    assert max(curves[0]["val_r2"]) == pytest.approx(learner.val_r2)


def test_jobs_of_both_tasks_are_compared_each_by_its_score(service, regression_sweep):
    numbers, classes = regression_sweep.jobs()[0], service.client.submit(tiny_spec()).wait()
    html = page(service, f"/compare?job={numbers.id}&job={classes.id}").text
    rows = dict(re.findall(r'<th scope="row">(Validation .*?)</th>(.*?)</tr>', html))
    assert {name: re.findall(">([^<]+)</td>", row) for name, row in rows.items()} == {
        "Validation R²": [f"{numbers.summary.val_r2:.3f}", "–"],
        "Validation accuracy": ["–", f"{classes.summary.val_accuracy:.1%}"],
    }
    assert f"R² {numbers.summary.val_r2:.3f}" in page(service, "/?sort=validation").text


def test_a_lone_recording_asks_for_its_targets(service, tmp_path):
    service.client.add_dataset("untracked", tracking_spec(tmp_path)["data"]["source"])
    with pytest.raises(InputError, match=r"data\.targets: .* one recording with no labels"):
        service.client.check({"data": {"source": "dataset:untracked"}})
    service.client.remove_dataset("untracked")


def test_train_on_a_dataset_takes_the_task_from_its_targets(idle_service, tmp_path):
    draw = np.random.default_rng(0).random
    np.savez(tmp_path / "set.npz", x=draw((20, 30, 4)) < 0.3, y=draw((20, 30, 2)))
    idle_service.client.add_dataset("valued", tmp_path / "set.npz")
    shown, form = (
        page(idle_service, path).text for path in ("/datasets/valued", "/new?dataset=valued")
    )
    idle_service.client.remove_dataset("valued")
    assert "Numbers at each step; 2 outputs" in shown
    assert ("task: regression\n" in form, "reduce: none\n" in form) == (True, True)
