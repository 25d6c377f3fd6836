import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import spikepod
from spikepod import InputError
from spikepod_engine import evaluate, predict
from tests.engine.data.making import hdf5, write, write_folder, write_zip
from tests.harness.deployment import tiny_spec
from tests.harness.models import make_model, model_section, random_counts, saved, write_recordings

COPIES = {"layers.0.weight": 2 * np.eye(3), "readout.weight": np.eye(3)}
COPIES |= {"layers.0.bias": 0, "readout.bias": 0}


def one_hot(channels, steps=4):
    """Samples whose one event is on the given channel, at the first step."""
    counts = np.zeros((len(channels), steps, 3), int)
    counts[np.arange(len(channels)), 0, channels] = 1
    return counts


def copier(folder, classes="012"):
    """A model whose class is the channel that spikes."""
    model = make_model(one_hot([0]), model_section({"size": 3}), classes=classes, weights=COPIES)
    model.save(folder / "model.safetensors")
    return folder


def write_tables(folder, channels):
    for name, channel in channels.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"time_ms,channel\n0.5,{channel}\n")
    return folder


def test_scores_by_class_and_group(tmp_path, cli):
    speakers = np.array([10, 10, 2, 2, 2])
    path = tmp_path / "set.h5"
    write_recordings(path, one_hot([0, 0, 1, 2, 1]), [0, 0, 0, 1, 1], speaker=speakers)
    result = json.loads(cli("evaluate", copier(tmp_path), path, "--json").stdout)
    assert (result["accuracy"], result["samples"]) == (0.6, 5)
    assert result["confusion"] == [[2, 1, 0], [0, 1, 1], [0, 0, 0]]
    assert [score["accuracy"] for score in result["per_class"].values()] == [2 / 3, 0.5, None]
    by_speaker = result["per_group"]["speaker"]
    assert [(k, score["accuracy"]) for k, score in by_speaker.items()] == [("2", 1 / 3), ("10", 1)]
    rows = [line.split() for line in cli("evaluate", tmp_path, path).stdout.splitlines()]
    assert rows[0][:2] == ["accuracy", "60.0%"]
    assert ["0", "2", "1", "."] in rows


def test_a_matrix_too_wide_to_read_becomes_a_list_of_mistakes(tmp_path, cli):
    names = [letter * 70 for letter in "abc"]
    folder = write_tables(tmp_path / "set", {f"{names[0]}/x.csv": 2, f"{names[1]}/y.csv": 1})
    output = cli("evaluate", copier(tmp_path, names), folder).stdout
    assert output.splitlines()[-1].split() == [names[0], "taken", "for", names[2], "1"]


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_synaptic_operations_do_not_depend_on_batch_size(tmp_path, batch_size):
    counts = np.zeros((3, 6, 1), int)
    counts[0, :1] = counts[1, :2] = counts[2, :6] = 1
    silent = {"layers.0.weight": -1, "layers.0.bias": 0}
    files = saved(tmp_path, counts, model_section({"size": 4}), weights=silent)
    efficiency = evaluate(*files, batch_size=batch_size).efficiency
    assert dict(efficiency.synaptic_operations) == {
        "effective_acs": 12,
        "effective_macs": 0,
        "dense": 6 * (4 + 12),
    }
    assert efficiency.activation_sparsity == 1
    assert efficiency.footprint_bytes == 4 * (4 + 4 + 4 + 12 + 3)


def test_no_figure_depends_on_batch_size(tmp_path):
    model = model_section({"recurrent": "full"}, {"neuron": "adlif"})
    files = saved(tmp_path, random_counts(rate=0.2), model, max_activity=0.25)
    first, *others = (evaluate(*files, batch_size=size) for size in (1, 5, 64))
    assert first.efficiency.synaptic_operations.effective_macs > 0
    assert others == [first, first]


def test_a_dropped_spike_is_activity_but_costs_no_operation(tmp_path):
    counts = np.array([[[1], [0]]])
    weights = {"layers.0.weight": 2, "layers.0.bias": 0, "readout.weight": 1}
    files = saved(tmp_path, counts, model_section({"size": 8}), weights=weights, max_activity=0.25)
    efficiency = evaluate(*files).efficiency
    assert efficiency.activation_sparsity == 0.5
    assert efficiency.synaptic_operations.effective_acs == 8 + 2 * 3


def test_memory_does_not_grow_with_the_steps(tmp_path):
    def peak(steps):
        counts = np.zeros((64, steps, 1), int)
        counts[:, 0] = 1
        files = saved(tmp_path, counts[:1], model_section({"size": 1024}), weights=weights)
        write_recordings(files[1], counts)
        evaluate(*files, batch_size=64)  # fills the cache
        tracemalloc.start()
        evaluate(*files, batch_size=64)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    weights = {"layers.0.weight": 2}
    assert peak(2_000) < 3 * peak(100)


def test_the_test_split_is_the_default(tmp_path):
    channels = {"train/0/a.csv": 1, "train/1/b.csv": 0, "train/1/c.csv": 0, "test/1/d.csv": 1}
    model, folder = copier(tmp_path), write_tables(tmp_path / "set", channels)
    results = [evaluate(model, folder, split=split) for split in (None, "train", "all")]
    assert [(r.split, r.accuracy) for r in results] == [("test", 1), ("train", 0), ("all", 0.25)]
    with pytest.raises(InputError, match="no validation split, only: test, train"):
        evaluate(model, folder, split="validation")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": 0}, "has no label"),
        ({"0/a.csv": 0, "cat/b.csv": 1}, "class 'cat', which the model does not know"),
    ],
)
def test_evaluate_needs_known_labels_and_predict_does_not(tmp_path, files, message):
    model, folder = copier(tmp_path), write_tables(tmp_path / "set", files)
    with pytest.raises(InputError, match=message):
        evaluate(model, folder)
    assert [p.label for p in predict(model, folder)] == [str(c) for c in files.values()]


def test_users_text_stays_text(tmp_path, cli):
    odd = "[red]\x1b[2J"
    model = copier(tmp_path, [odd, "two\nlines", "c"])
    folder = write_tables(tmp_path / "set", {"c/\x1b]0;x\x07.csv": 0, "c/b.csv": 1})
    for command in ("predict", "evaluate"):
        output = cli(command, model, folder).stdout
        assert "\x1b" not in output
        assert "[red]\\x1b[2J" in output
        assert "two lines" in output
    assert odd in {
        row["class"] for row in json.loads(cli("predict", model, folder, "--json").stdout)
    }


def test_events_that_come_too_late_are_reported(tmp_path, cli):
    (tmp_path / "long.csv").write_text("time_ms,channel\n1,0\n900,1\n")
    result = cli("predict", copier(tmp_path), tmp_path / "long.csv")
    assert "warning: 1 of 2 events come after the model's 4 steps of 0.001 s" in result.stderr
    assert result.stdout.split()[-1] == "0"


def test_predict_and_evaluate_can_be_told_how_to_read(tmp_path, cli):
    model, folder = copier(tmp_path), write_folder(tmp_path / "set", {"1/a.csv": "t,zelle\n0,1\n"})
    settings = "--set", "data.time_unit=ms", "--set", "data.roles={zelle: channel}"
    assert cli("predict", model, folder, *settings).stdout.split()[-1] == "1"
    assert evaluate(model, folder, time_unit="ms", columns=["time", "channel"]).correct == 1
    assert "data.time_unit" in cli("evaluate", model, folder, "--set", "data.dt=1", status=2).stderr
    with pytest.raises(InputError, match="time_unit: should be s, ms"):
        evaluate(model, folder, time_unit="weeks")


def test_another_tools_model_is_called_what_it_is(tmp_path):
    write(tmp_path / "a.nir", hdf5({"node/type": "NIRGraph"}))
    write_zip(tmp_path / "a.pt", {"a/data.pkl": ""})
    for name, cause in (("a.nir", "a NIR graph"), ("a.pt", "a PyTorch file")):
        with pytest.raises(InputError, match=cause):
            evaluate(tmp_path / name, tmp_path)


def test_empty_recordings_and_files_left_out_are_reported(tmp_path):
    head = "time_ms,channel\n"
    files = {"0/a.csv": head + "1,0\n", "1/b.csv": head, "loose.csv": head + "1,2\n"}
    with pytest.warns(UserWarning, match="loose.csv|1/b.csv") as caught:
        assert evaluate(copier(tmp_path), write_folder(tmp_path / "set", files)).samples == 2
    left_out, empty = (str(warning.message) for warning in caught)
    assert "'loose.csv' is in no class's folder" in left_out
    assert "no events in 1 of the samples, such as 1/b.csv" in empty


def test_a_threshold_survives_saving(tmp_path):
    weights = {"layers.0.weight": 0.75, "layers.0.bias": 0}
    model = model_section({"size": 1, "threshold": 0.5})
    files = saved(tmp_path, np.array([[[1], [0], [0], [0]]]), model, weights=weights)
    code = "import sys, spikepod_engine as e; print(e.evaluate(*sys.argv[1:]).model_dump_json())"
    result = json.loads(subprocess.check_output([sys.executable, "-c", code, *files]))
    assert result["efficiency"]["activation_sparsity"] == 0.75


@pytest.mark.parametrize(
    ("model", "source", "message"),
    [
        ("missing", "set.h5", "missing: no such file"),
        ("set.h5", "set.h5", "is an HDF5 file"),
        ("model.safetensors", "missing", "missing"),
        ("model.safetensors", "dataset:x", "lives in the service"),
        ("model.safetensors", "wide.h5", "channel"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, model, source, message):
    saved(tmp_path, random_counts(), model_section({}))
    write_recordings(tmp_path / "wide.h5", random_counts(inputs=30))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        evaluate(model, source)


def test_a_job_is_a_model(service, cli, tmp_path, monkeypatch):
    job = service.client.submit(tiny_spec()).wait()
    name, env = f"job:{job.id}", service.environment
    result = json.loads(cli("evaluate", name, "randman", "--json", env=env).stdout)
    assert result["accuracy"] == job.summary.test_accuracy
    rows = json.loads(cli("predict", name, "randman", "--json", env=env).stdout)
    local = predict(job.download(tmp_path), "randman")
    assert rows == [{"sample": p.sample, "class": p.label, "logits": p.logits} for p in local]
    assert "999999" in cli("predict", "job:999999", "randman", env=env, status=2).stderr
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    model = spikepod.load(name)
    assert (model.summary, model.metrics) == (job.summary, job.metrics())
    assert model.run("randman").output.tolist() == [row["logits"] for row in rows]
