"""Worked cases from an independent implementation, and accuracy on real recordings."""

import statistics
import subprocess
import sys

import pytest

from spikepod.spec import parse_spec
from spikepod_engine.train import trainer


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_the_worked_cases(shared, backend):
    groups = (
        shared / "golden",
        shared / "golden/sequence",
        shared / "golden/conv",
        shared / "golden/delay",
        shared / "golden/equations",
    )
    command = [sys.executable, shared / "golden/check.py", "--backend", backend, *groups]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.slow
def test_the_defaults_are_accurate_and_sparse_on_spoken_digits(shared, tmp_path):
    data = {
        "source": f"{shared}/data/spoken-digits/train.h5",
        "test": f"{shared}/data/spoken-digits/test.h5",
    }
    summaries = [
        trainer.train(
            parse_spec({"seed": seed, "data": data}), tmp_path / str(seed), trainer.Observer()
        )
        for seed in range(5)
    ]
    assert statistics.mean(summary.test_accuracy for summary in summaries) >= 0.975
    assert max(max(summary.firing_rate) for summary in summaries) <= 0.05
