"""`spikepod report`, and a run's metrics in other tools."""

import csv
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import spikepod
from spikepod.spec import load_spec
from spikepod_engine import evaluate
from spikepod_engine.commands.report import report
from spikepod_engine.report import figures, formats, subject
from spikepod_engine.report.tables import tables_of
from spikepod_engine.train import trainer
from tests.engine.recipes import read_metrics, write_job
from tests.engine.train.test_resume import StopAfter
from tests.harness.deployment import tiny_spec

PAGE = Path(__file__).parents[3] / "docs/report.md"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    job = write_job(folder, data={"test": 0.4}, resources={"threads": 1})
    for seed in range(2):
        trainer.train(load_spec(job, [f"seed={seed}"]), folder / str(seed), trainer.Observer())
    return [str(folder / str(seed)) for seed in range(2)]


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_runs_are_averaged_and_their_answers_pooled(runs, tmp_path):
    report(runs, tmp_path, "svg")
    tables = {f"{name}.{kind}" for name in ("table", "classes") for kind in ("tex", "md", "csv")}
    drawn = {"curves.svg", "confusion.svg", "raster.svg"}
    assert {file.name for file in tmp_path.iterdir()} == tables | drawn
    results = list(map(evaluate, runs))
    scores = [result.accuracy for result in results]
    accuracy = rows(tmp_path / "table.csv")[0]
    assert float(accuracy["test_mean"]) == pytest.approx(statistics.mean(scores))
    text = f"{100 * statistics.mean(scores):.1f} $\\pm$ {100 * statistics.stdev(scores):.1f} \\\\"
    assert text in (tmp_path / "table.tex").read_text()
    for row in rows(tmp_path / "classes.csv"):
        right = sum(result.per_class[row["class"]].correct for result in results)
        assert (row["n"], float(row["recall"])) == ("16", right / 16)


def test_the_raster_is_the_models_own_on_a_held_out_sample(runs):
    panels = dict(figures.figures_of(subject.find(runs[:1], None)))["raster"].axes
    model, first = spikepod.load(runs[0]), json.loads(Path(runs[0], "split.json").read_text())
    x = model.encode(Path(runs[0]).with_name("set.h5"))[int(first["test"][0])]
    for axes, spikes in zip(panels, (x, model.run(x[None], ["spikes"]).spikes[0][0]), strict=True):
        assert axes.lines[0].get_ydata().tolist() == spikes.nonzero()[1].tolist() != []


def test_a_run_with_no_answers_gives_the_rest_and_other_folders_nothing(runs, tmp_path, capsys):
    old = shutil.copytree(runs[0], tmp_path / "old", ignore=shutil.ignore_patterns("report.json"))
    report([str(old)], tmp_path / "paper", "pdf")
    assert sorted(file.stem for file in (tmp_path / "paper").iterdir()) == [
        "curves",
        *["table"] * 3,
    ]
    assert b"/Type3" not in (tmp_path / "paper/curves.pdf").read_bytes()
    assert "1 of 1 runs have no report.json" in capsys.readouterr().err
    with pytest.raises(spikepod.InputError, match="is not a finished run's folder"):
        report([str(tmp_path)], tmp_path / "none", "pdf")


def test_runs_that_are_no_repeats_are_pointed_out(runs, tmp_path):
    assert not list(subject.find(runs, None).remarks())
    spec = load_spec(Path(runs[0], "spec.yaml"), ["train.lr=0.0123", "data.split_seed=3"])
    trainer.train(spec, tmp_path, trainer.Observer())
    (remark,) = subject.find([runs[0], str(tmp_path)], None).remarks()
    assert remark.endswith("but differ in train.lr")
    with pytest.raises(spikepod.InputError, match="is named twice"):
        subject.find([*runs, f"{runs[0]}/"], None)


def test_a_count_of_steps_says_so(tmp_path):
    x = np.random.default_rng(0).random((10, 12, 6)) < 0.3
    model = {"layers": [{"size": 8}], "readout": {"reduce": "none"}}
    spec = {"model": model, "train": {"epochs": 1}, "resources": {"threads": 1}}
    spikepod.train(spec, (x, x[..., 0].astype(int)), test=0.2, out=tmp_path, progress=False)
    table = dict(tables_of(subject.find([str(tmp_path)], None)))["classes"]
    assert table.caption == "Each class (steps of the test set)."
    assert sum(int(row[1]) for row in table.rows) == 2 * 12


def test_users_text_stays_text():
    names = [r"\input{/a} 5% $x_1$ & #", "[a](b) | <i>*\nc"]
    table = formats.Table("a\n\\b", ["h"], [[name] for name in names], range(0), "")
    assert formats.latex(table).splitlines()[::5][:2] == [
        r"% a \b",
        r"\textbackslash{}input\{/a\} 5\% \$x\_1\$ \& \# \\",
    ]
    assert r"{[}a](b) \textbar{} \textless{}i\textgreater{}{*} c \\" in formats.latex(table)
    assert r"| \[a\](b) \| \<i\>\* c |" in formats.markdown(table)
    assert formats.to_csv([["=1+1", -1, None]]) == "'=1+1,-1,\n"


@pytest.mark.slow
def test_sweeps_and_jobs_are_reported(service, regression_sweep, cli, tmp_path):
    search = {"grid": {"name": ["$\\oops$"], "train.lr": [0, 0.01]}, "folds": 2}
    sweep = service.client.submit_sweep(tiny_spec(), **search).wait()
    cli("report", f"sweep:{sweep.id}", "--out", tmp_path, env=service.environment)
    drawn = {file.stem for file in tmp_path.glob("*.pdf")}
    assert drawn == {"curves", "folds", "confusion", "raster"}
    scores = [job.summary.test_accuracy for job in sweep.jobs()]
    folds = rows(tmp_path / "folds.csv")
    assert [float(row[fold]) for row in folds for fold in ("1/2", "2/2")] == scores
    assert sum(int(row["n"]) for row in rows(tmp_path / "classes.csv")) == 3000
    assert "lr = 0.01: test set, 2 runs pooled" in (tmp_path / "classes.md").read_text()

    job = f"job:{regression_sweep.jobs()[0].id}"
    written = cli("report", job, "--out", tmp_path / "job", env=service.environment).stdout
    assert "predictions.pdf" in written
    assert "| R² |" in (tmp_path / "job/table.md").read_text()


def test_tensorboard_reads_each_epoch_once_after_a_resume(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    job = write_job(tmp_path, train={"epochs": 3, "tensorboard": True}, resources={"threads": 1})
    run, spec = tmp_path / "run", load_spec(job)
    trainer.train(spec, run, StopAfter(7))
    early = (run / "checkpoint.safetensors").read_bytes()
    trainer.train(spec, run, StopAfter(5), resume=True)
    (run / "checkpoint.safetensors").write_bytes(early)  # as after a crash
    trainer.train(spec, run, trainer.Observer(), resume=True)
    events = reader.EventAccumulator(str(run)).Reload()
    assert [(event.step, event.value) for event in events.Scalars("loss/validation")] == [
        (line["epoch"], pytest.approx(line["val_loss"])) for line in read_metrics(run)
    ]
    assert {"accuracy/training", "firing_rate/layers.0"} <= set(events.Tags()["scalars"])


@pytest.mark.slow
def test_the_mlflow_recipe_logs_a_run(tmp_path):
    recipe = re.search(r"```python\n(import mlflow.*?)```", PAGE.read_text(), re.DOTALL)[1]
    check = """
client, run = mlflow.MlflowClient(), mlflow.last_active_run().info.run_id
logged = [(point.step, point.value) for point in client.get_metric_history(run, "val_loss")]
assert logged == [(epoch.epoch, epoch.val_loss) for epoch in model.metrics], logged
assert [file.path for file in client.list_artifacts(run)] == ["model.safetensors"]
"""
    local = {
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",  # a new database takes long to migrate
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    command = [sys.executable, "-c", recipe + check]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | local, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
