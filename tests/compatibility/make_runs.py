"""Stores local runs and packed uploads, for every later version to be tested on.

`runs.zip` holds a folder for each case, with its made-up `inputs`, the `run` that
`spikepod train` wrote, and the run's `predictions.json`. Those named `stopped…` also hold the run
as it was when a signal stopped it in the middle of an epoch. `make_samples` calls this.
"""

import json
import shutil
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image
from safetensors import safe_open

from spikepod.packing import packed
from spikepod_engine import predict
from tests.harness.deployment import SPIKEPOD
from tests.harness.processes import Process, until


def _table(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))


def _sound(path, rng, kind):
    tone = np.sin(np.arange(480) * (0.3 + kind + rng.random() / 3))
    soundfile.write(path.with_suffix(".wav"), tone / 2, 8000, "PCM_U8")


def _image(path, rng, kind):
    pixels = rng.integers(120, size=(3, 4, 3), dtype=np.uint8)
    pixels[:, 2 * kind : 2 * kind + 2] += 130
    Image.fromarray(pixels).save(path.with_suffix(".png"))


def _camera(path, rng, kind):
    events = rng.integers([12_000, 6, 6, 2], size=(60, 4)) + np.array([0, 2 * kind, 0, 0])
    _table(path.with_suffix(".csv"), "time_us,x,y,polarity", sorted(events.tolist()))


def _log(path, rng, kind):
    values = (rng.random((12, 3)) + np.eye(3)[kind]).round(2)
    _table(path.with_suffix(".csv"), "time_ms,x,y,z", [[t, *row] for t, row in enumerate(values)])


def _events(path, rng, kind):
    """These state no unit, so the weights file has to remember it."""
    events = rng.integers([12, 6], size=(30, 2)) + np.array([0, 2 * kind])
    _table(path.with_suffix(".csv"), "time,channel", sorted(events.tolist()))


def _class_folders(write):
    def make(folder, rng):
        for number in range(8):
            path = folder / ("left", "rechts ü")[number % 2] / str(number)
            path.parent.mkdir(exist_ok=True)
            write(path, rng, number % 2)

    return make


def _manifest(folder, rng):
    for number in range(4):
        _sound(folder / str(number), rng, number % 2)
    rows = [
        [f"{n}.wav", ("low", "high")[n % 2], f"voice{n // 2}", start, start + 0.04]
        for n in range(4)
        for start in (0, 0.02)
    ]
    _table(folder / "manifest.csv", "path,label,speaker,start,end", rows)


def _features(folder, rng):
    rows = [[*(rng.random(3) * [1, 10, 100] + n % 2).round(2), "ab"[n % 2]] for n in range(8)]
    _table(folder / "rows.csv", "mass,length,price,kind", rows)


def _arrays(folder, rng):
    """Samples of their own lengths, with a label at each step."""
    x = rng.random((8, 12, 4)) < 0.5
    np.savez(folder / "steps.npz", x=x, y=x[..., 0].astype(int), lengths=rng.integers(8, 13, 8))


def _track(folder, rng):
    """One long log, with two targets on each row."""
    values = rng.random((96, 3)).round(2)
    rows = [[t, *row, 10 * row[0], row[1] - 5] for t, row in enumerate(values)]
    _table(folder / "track.csv", "time_ms,a,b,c,vx,vy", rows)


def _events_case(*layers, readout=None, **train):
    model = {"layers": [{"size": 8} | layer for layer in layers], "readout": readout or {}}
    return _class_folders(_events), {"data": EVENTS, "model": model, "train": train}


EVENTS = {"time_unit": "ms", "dt": 0.001}
QUADRATIC = {
    "states": ["v"],
    "parameters": {"leak": {"value": [0.05, 0.1], "range": [0, 0.5]}, "critical": 0.75},
    "update": [
        "kept = max(v, -1) * (1 - detach(s))",
        "v = kept + leak * kept * (kept - critical) + I",
    ],
}
# Its steps are many, so that a signal comes within the first few epochs.
ENDLESS = {
    "data": EVENTS | {"steps": 20_000},
    "model": {"readout": {"reduce": "max"}},
    "train": {"epochs": 10_000, "batch_size": 1, "schedule": "constant"},
}
# For each case: what makes its inputs, and what it adds to the spec.
CASES = {
    "sound": (_manifest, {"data": {"audio": {"bands": 6, "levels": 2}, "dt": 0.004}}),
    "images": (_class_folders(_image), {"data": {"coding": "latency"}}),
    "features": (_features, {"data": {"label_column": "kind"}}),
    "cropped-camera": (
        _class_folders(_camera),
        {"data": {"crop": {"width": 6, "height": 4, "x": 1}, "pool": 2, "binary": True}},
    ),
    "sensor-log": (_class_folders(_log), {}),
    "float16": (_class_folders(_events), {"data": EVENTS, "train": {"precision": "float16"}}),
    "cap": (_class_folders(_events), {"data": EVENTS, "sparsity": {"max_activity": 0.25}}),
    "spike-count": (
        _class_folders(_events),
        {
            "data": EVENTS,
            "model": {"readout": {"kind": "spike_count", "population": 3, "threshold": 0.3}},
            "train": {"loss": "count_mse"},
        },
    ),
    "stopped": (_class_folders(_events), ENDLESS),
    "each-step": (
        _arrays,
        {"data": {"variable_length": True}, "model": {"readout": {"reduce": "none"}}},
    ),
    "regression": (
        _track,
        {
            "task": "regression",
            "data": {"roles": {"vx": "target", "vy": "target"}},
            "model": {"readout": {"reduce": "none", "skip_steps": 2}},
        },
    ),
    "convolution": (
        _class_folders(_camera),
        {"model": {"layers": [{"conv": {"channels": 3, "padding": 1}, "pool": {}}, {"size": 8}]}},
    ),
    "delays": _events_case(
        {"delay": {"max": 2}, "recurrent": "full", "recurrent_delay": {"max": 2}},
        readout={"delay": {"max": 2, "per": "synapse"}},
    ),
    "written-neuron": (
        _class_folders(_events),
        {
            "data": EVENTS,
            "model": {
                "neurons": {"quadratic": QUADRATIC},
                "layers": [
                    {"size": 8, "neuron": "quadratic", "learn_dynamics": True},
                    {"size": 8, "neuron": "alif", "parameters": {"gain": 1}},
                ],
            },
        },
    ),
    "pruned": _events_case({"density": 0.5}, {"recurrent": "full", "fan_in": 8}, epochs=4),
    "weight-bits": _events_case({"recurrent": "full"}, weight_bits=4),
    "synapse-lists": _events_case({"recurrent": "full", "fan_in": 8, "storage": "list"}),
    "mixed16": _events_case({"recurrent": "full"}, precision="mixed16"),
    # Its checkpoint holds weights that are not yet rounded, delays, senders and a weighted tally.
    "stopped-sparse": (
        _class_folders(_events),
        {
            "seed": 2,  # under which both outputs follow the input
            "data": ENDLESS["data"],
            "model": ENDLESS["model"]
            | {
                "layers": [
                    {"size": 16, "fan_in": 4, "storage": "list"},
                    {"size": 16, "delay": {"max": 2}},
                ]
            },
            "train": ENDLESS["train"] | {"weight_bits": 8, "class_weights": {"left": 2}},
        },
    ),
}
PACKED = {"sound": "inputs/manifest.csv", "images": "inputs"}


def _spec(changes):
    spec = {
        "data": {"source": "inputs", "steps": 12, "validation": 0.25},
        "model": {"layers": [{"size": 8}]},
        "train": {"epochs": 2, "batch_size": 4, "target_rate": 0.3},
        "resources": {"backend": "cpu", "threads": 1},
    }
    return changes | {key: section | changes.get(key, {}) for key, section in spec.items()}


def _state(run):
    with safe_open(run / "checkpoint.safetensors", "np") as file:
        return json.loads(*file.metadata().values())


def _stop_within_an_epoch(command, case):
    """Gives the arguments with which the run goes on to the end of that epoch."""
    run, metrics = case / "run", case / "run" / "metrics.jsonl"
    while not (run.exists() and _state(run)["batch"]):
        shutil.rmtree(run, ignore_errors=True)
        process = Process(command, case.parent.with_name("train.log")).start()
        until(lambda: metrics.exists() and metrics.read_text(), "an epoch")
        process.stop()
    shutil.copytree(run, case / "stopped")
    return ["--resume", "--set", f"train.epochs={len(_state(run)['history']) + 1}"]


def _make(case, make_inputs, changes):
    (case / "inputs").mkdir(parents=True)
    make_inputs(case / "inputs", np.random.default_rng(0))
    (case / "job.json").write_text(json.dumps(_spec(changes)))
    command = [SPIKEPOD, "train", case / "job.json", "--out", case / "run"]
    if case.name.startswith("stopped"):
        command += _stop_within_an_epoch(command, case)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    predictions = predict(case / "run", case / "inputs")
    (case / "predictions.json").write_text(json.dumps(list(map(asdict, predictions))))
    if case.name in PACKED:
        with packed(case / PACKED[case.name]) as file:
            shutil.copy(file, case / "packed.zip")


def make(folder):
    with tempfile.TemporaryDirectory() as scratch:
        cases = Path(scratch) / "cases"
        for name, recipe in CASES.items():
            _make(cases / name, *recipe)
        shutil.make_archive(folder / "runs", "zip", cases)
