"""Sweeps and notebooks, through the command line and the SDK."""

import csv
import io
import re
import statistics

import numpy as np
import pandas as pd
import pytest
import yaml

import spikepod
from spikepod.sweeps.search import parse_axes, parse_sweep
from tests.harness.deployment import Deployment, tiny_spec
from tests.harness.models import DT, random_counts, write_recordings
from tests.harness.processes import until


@pytest.fixture
def spec_file(tmp_path):
    path = tmp_path / "tiny.yaml"
    path.write_text(yaml.safe_dump(tiny_spec(epochs=3) | {"model": {"layers": [{"size": 8}] * 2}}))
    return path


def test_a_grid_prints_its_table_and_its_failures(service, cli, spec_file):
    grid = ["--grid", "model.layers.*.size=12", "--grid", "data.group_by=null,=1+1"]
    command = ["sweep", "run", spec_file, *grid, "--seeds", 2, "--wait"]
    result = cli(*command, env=service.environment, status=1)
    number, _, good, bad, *rest = result.stdout.splitlines()
    jobs = service.client.sweep(number).jobs()
    assert [job.record.spec["seed"] for job in jobs] == [0, 1, 0, 1]
    assert [layer["size"] for layer in jobs[0].record.spec["model"]["layers"]] == [12, 12]
    tests = [job.summary.test_accuracy for job in jobs[:2]]
    assert f"{50 * sum(tests):.1f} ± {100 * statistics.stdev(tests):.1f}  2" in good
    assert bad.split() == ["12", "=1+1", "-", "-", "0", "2", "failed"]
    assert rest[-1].startswith(f"jobs {jobs[2].id}, {jobs[3].id} failed: data.group_by")

    text = cli("sweep", "show", number, "--csv", env=service.environment).stdout
    assert text == service.http.get(f"/sweeps/{number}/table.csv").text
    first, second = csv.DictReader(io.StringIO(text))
    assert float(first["test_accuracy_sd"]) == pytest.approx(statistics.stdev(tests))
    assert (second["data.group_by"], second["failed"], second["seconds_mean"]) == ("'=1+1", "2", "")


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ({"grid": {"train.lrr": [1]}}, "did you mean 'lr'"),
        ({"grid": {"train.lr": [0.1, -1]}}, r"train.lr: .*\[with train.lr=-1\]"),
        ({"grid": {"train.lr": [0.1, 0.1]}}, "lists a value twice"),
        ({"grid": {"train.lr": []}}, "at least 1 item"),
        ({"grid": {"model.layers.3.size": [1]}}, "position from 0 to 0"),
        ({"grid": {"model.layers.*.size": [1], "model.layers.0.size": [2]}}, "overlaps"),
        ({"grid": {"resources.backend": ["cpu", "cuda"]}}, "one kind of back end"),
        ({"grid": {"seed": [1, 2]}}, "several seeds"),
        ({"grid": {"task": ["classification", "regression"]}}, "a sweep for each task"),
        ({"grid": {"train.epochs": range(1, 1000)}, "seeds": 1000}, "999,000 runs"),
        ({"random": {"train.lr": {"low": 0, "high": 1, "log": True}}}, "start above 0"),
        ({"random": {"train.lr": "small"}}, "a list of values"),
        ({"samples": 3}, "no key is random"),
        ({"folds": 1}, "a group such as speaker, or from 2"),
        ({"folds": 600, "seeds": 2}, "1,200 runs"),
        ({"folds": 2, "grid": {"data.test": [0.1]}}, "the folds are the test sets"),
        ({"halving": 2}, "less than train.epochs"),
        ({"halving": 1, "grid": {"data.validation": [0]}}, "set data.validation"),
    ],
)
def test_a_bad_sweep_is_refused_whole(idle_service, search, words):
    before = [job.id for job in idle_service.client.jobs(limit=1)]
    with pytest.raises(spikepod.InputError, match=words):
        idle_service.client.submit_sweep(tiny_spec(), **search)
    assert [job.id for job in idle_service.client.jobs(limit=1)] == before


def test_random_draws_are_repeatable_and_fill_their_ranges():
    lines = ["train.lr=log:1e-4..1", "train.epochs=1..3", "train.optimizer=adam,sgd"]
    lines.append("model.layers.*.beta=0.999..0.9999")
    request = {"spec": tiny_spec(), "random": parse_axes(lines, "random"), "samples": 400}
    settings = parse_sweep(request).settings()
    assert settings == parse_sweep(request).settings()
    frame = pd.DataFrame(settings)
    assert frame["train.lr"].between(1e-4, 1).all()
    assert 0.4 < (frame["train.lr"] < 1e-2).mean() < 0.6
    assert (set(frame["train.epochs"]), set(frame["train.optimizer"])) == (
        {1, 2, 3},
        {"adam", "sgd"},
    )
    assert frame["model.layers.*.beta"].nunique() > 100


def test_a_waiting_sweep_is_listed_cancelled_and_removed(idle_service, cli, tmp_path):
    def run(*arguments, **options):
        return cli("sweep", *arguments, env=idle_service.environment, **options)

    (file := tmp_path / "rows.csv").write_text("a,label\n1,x\n2,y\n")
    grid = {"train.lr": np.linspace(0.1, 0.2, 2), "data.source": ["randman", file]}
    sweep = idle_service.client.submit_sweep(tiny_spec(name="idle"), grid=grid)
    assert sweep.jobs()[1].record.spec["data"]["source"].startswith("sha256:")
    with pytest.raises(TimeoutError):
        sweep.wait(timeout=0)
    assert "waiting: no CPU worker is running" in run("show", sweep.id).stdout
    for shown in (run("show", sweep.id).stdout, run("show", sweep.id, "--csv").stdout):
        assert ("rows.csv" in shown, "sha256:" in shown) == (True, False)
    run("cancel", sweep.id)
    assert re.search(r"idle +admin +cancelled .* 4 cancelled", run("list").stdout)
    run("rm", sweep.id)
    assert "there is no sweep" in run("show", sweep.id, status=2).stderr


def test_a_notebook_shows_tables_and_takes_metrics_as_a_frame(service):
    sweep = service.client.submit_sweep(tiny_spec(name="<b>x</b>")).wait()
    (job,) = sweep.jobs()
    for html in (job._repr_html_(), sweep._repr_html_()):
        assert "&lt;b&gt;x&lt;/b&gt;" in html
        assert f"<td>{100 * job.summary.test_accuracy:.1f}" in html
    frame = pd.DataFrame(job.metrics()).set_index("epoch")
    assert frame.val_accuracy[job.summary.best_epoch] == job.summary.val_accuracy
    assert pd.DataFrame(sweep.table()).test_accuracy_mean[0] == job.summary.test_accuracy


@pytest.mark.slow
def test_halving_stops_a_run_that_does_not_learn(tmp_path):
    with Deployment(tmp_path).serve() as service:
        for name in ("one", "two"):
            service.worker(name)
        grid = {"train.lr": [0.01, 0]}
        sweep = service.client.submit_sweep(tiny_spec(epochs=100_000), grid=grid, halving=10)
        until(lambda: sweep.refresh().record.runs["cancelled"], "a run to be stopped")
        assert [(s.stopped_at, s.runs[0].state) for s in sweep.record.settings] == [
            (None, "running"),
            (10, "cancelled"),
        ]


@pytest.mark.slow
def test_one_command_sweeps_the_spoken_digits_over_two_workers_and_a_restart(shared, tmp_path):
    digits = shared / "data" / "spoken-digits"
    data = {"source": str(digits / "train.h5"), "test": str(digits / "test.h5"), "dt": 0.01}
    spec = {"data": data, "train": {"epochs": 3}, "resources": {"threads": 1}}
    (tmp_path / "digits.yaml").write_text(yaml.safe_dump(spec))
    with Deployment(tmp_path, lease_seconds=10).serve() as service:
        workers = [service.worker(name) for name in ("one", "two")]
        grid = ["--grid", "model.layers.*.size=16,64", "--seeds", "5"]
        command = service.process(
            "sweep", "sweep", "run", tmp_path / "digits.yaml", *grid, "--wait"
        )
        command.start().wait_for(service.client.sweeps)
        last = service.client.sweep(1).jobs()[-1].pause()  # so that the sweep outlasts the restart
        command.wait_for(lambda: "succeeded" in command.output())
        for process in (service.api, *workers):
            process.stop()
        assert command.alive
        service.serve()
        for name in ("one", "two"):
            service.worker(name)
        last.resume()
        assert command.popen.wait(240) == 0, command.output()
        rows = re.findall(
            r"^(16|64) +[\d.]+ ± [\d.]+ +([\d.]+) ± [\d.]+ +5", command.output(), re.M
        )
        assert [size for size, _ in rows] == ["16", "64"], command.output()
        assert 20 < float(rows[0][1]) < float(rows[1][1])
        assert {job.record.worker for job in service.client.sweep(1).jobs()} == {"one", "two"}


@pytest.fixture
def spoken(tmp_path):
    """A spec whose data has three speakers."""
    source = write_recordings(
        tmp_path / "set.h5", random_counts(), speaker=np.arange(len(random_counts())) // 3 % 3
    )
    return tiny_spec() | {"data": {"source": str(source), "steps": 20, "dt": DT, "validation": 0.3}}


@pytest.mark.slow
def test_folds_test_on_each_speaker(service, cli, spoken, tmp_path):
    (path := tmp_path / "spoken.yaml").write_text(yaml.safe_dump(spoken))
    result = cli("sweep", "run", path, "--folds", "Speaker", "--wait", env=service.environment)
    number, *_, headings, scores, _, last = result.stdout.splitlines()
    summaries = [job.summary for job in service.client.sweep(number).jobs()]
    assert [s.held_out["test"] for s in summaries] == [{"speaker": [name]} for name in "012"]
    assert headings.split() == ["0", "1", "2"]
    assert scores.split() == [f"{100 * s.test_accuracy:.1f}" for s in summaries]
    assert last.endswith("over n runs: 3 folds by Speaker × 1 seed.")
    page = service.http.get(f"{service.url}/sweeps/{number}").text
    assert "Test % on each Speaker" in page

    spoken["data"]["validation"] = {"speaker": [0, 1]}
    with pytest.raises(spikepod.InputError, match="takes two values of speaker"):
        service.client.submit_sweep(spoken, folds="speaker")
    with pytest.raises(spikepod.InputError, match="has no 'person'; it has speaker"):
        service.client.submit_sweep(spoken, folds="person")
