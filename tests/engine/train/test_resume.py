"""A run that is stopped and resumed ends as an undisturbed one does."""

import os
import signal
import subprocess

import pytest
from safetensors.numpy import load_file

from spikepod.errors import InputError
from spikepod.spec import load_spec
from spikepod_engine.system import machine
from spikepod_engine.train import trainer
from tests.engine.recipes import read_metrics, write_job, write_set

EVERYTHING = {
    "data": {"augment": {"time_shift": 2, "channel_shift": 1, "drop": 0.1}},
    "model": {
        "layers": [
            {"size": 70, "recurrent": "full", "dropout": 0.2},
            {"size": 20, "neuron": "adlif", "learn_dynamics": True},
        ]
    },
    "sparsity": {"grad_warmup": 9},
    "train": {"epochs": 3, "precision": "float16", "rate_penalty": 0.1},
}


class StopAfter(trainer.Observer):
    def __init__(self, batches):
        self.left, self.checkpoints = batches, 0

    def should_stop(self):
        self.left -= 1
        return self.left < 0

    def checkpoint(self, path, epoch):
        self.checkpoints += 1


def outcome(run):
    weights = {name: x.tobytes() for name, x in load_file(run / "checkpoint.safetensors").items()}
    metrics = [line | {"seconds": 0, "samples_per_s": 0} for line in read_metrics(run)]
    return weights, metrics, (run / "model.safetensors").read_bytes()


@pytest.mark.parametrize("batches", [0, 5, 7])
def test_a_new_process_goes_on_bit_for_bit(cli, tmp_path, batches):
    job = write_job(tmp_path, **EVERYTHING)
    trainer.train(load_spec(job), tmp_path / "whole", trainer.Observer())
    assert trainer.train(load_spec(job), tmp_path / "parts", StopAfter(batches)) is None
    cli("train", job, "--out", tmp_path / "parts", "--resume")
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_machine_with_another_cache_goes_on_bit_for_bit(tmp_path, monkeypatch, backend):
    spec = load_spec(write_job(tmp_path, **EVERYTHING, resources={"backend": backend}))

    def train(folder, l2_bytes, observer):
        monkeypatch.setattr(machine, "l2_bytes", lambda: l2_bytes)
        trainer.train(spec, tmp_path / folder, observer, resume=True)

    train("whole", 2**13, trainer.Observer())
    train("parts", 2**13, StopAfter(7))
    train("parts", 2**21, trainer.Observer())
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    train("other", 2**21, trainer.Observer())
    assert (outcome(tmp_path / "other") == outcome(tmp_path / "whole")) == (backend == "reference")


@pytest.mark.parametrize(("number", "every"), [(signal.SIGTERM, "60"), (signal.SIGKILL, "0.02")])
def test_a_signal_loses_nothing(cli, spikepod_command, tmp_path, number, every):
    job = write_job(tmp_path, train={"epochs": 900})  # more lines than a pipe holds unread
    with subprocess.Popen(
        [spikepod_command, "train", job, "--out", tmp_path / "parts"],
        stderr=subprocess.PIPE,
        pipesize=4096,
        text=True,
        env=os.environ | {"SPIKEPOD_CHECKPOINT_SECONDS": every},
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 100/"))
        process.send_signal(number)
        assert ("add --resume" in process.stderr.read()) == (number == signal.SIGTERM)
    assert "resuming after" in cli("train", job, "--out", tmp_path / "parts", "--resume").stderr
    trainer.train(load_spec(job), tmp_path / "whole", trainer.Observer())
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_short_epochs_are_not_each_checkpointed(tmp_path):
    observer = StopAfter(1000)
    trainer.train(load_spec(write_job(tmp_path, train={"epochs": 10})), tmp_path / "run", observer)
    assert observer.checkpoints == 1


def test_another_recipe_or_other_data_is_refused(tmp_path):
    job = write_job(tmp_path)
    trainer.train(load_spec(job), tmp_path / "run", StopAfter(3))

    def resume(*overrides):
        trainer.train(load_spec(job, overrides), tmp_path / "run", trainer.Observer(), resume=True)

    with pytest.raises(InputError, match=r"train\.lr was"):
        resume("train.lr=0.5")
    write_set(tmp_path / "set.h5", seed=1)
    with pytest.raises(InputError, match="the data has changed"):
        resume()
