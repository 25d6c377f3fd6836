"""The versions that have been released, and what their tests share."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from spikepod_engine import predict
from tests.compatibility.make_busy_service import DATABASE
from tests.compatibility.make_samples import SAMPLES

# Each with its commit.
RELEASES = {"0.1.0": "d1fdf01a760fad62a9777700f421cdda2d9fa56d"}
# The releases, and today's version once its samples are made.
SAMPLED = sorted(folder.name for folder in SAMPLES.iterdir())
ROOT = Path(__file__).resolve().parents[2]


def git(*arguments):
    """The output of a git command. Skips the test unless the history holds every release."""
    command = ["git", "-C", ROOT]
    try:
        subprocess.check_output([*command, "show", "--no-patch", *RELEASES.values()])
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("the releases' commits are not here: it takes a clone with the whole history")
    return subprocess.check_output([*command, *arguments])


def restore(service, script, *statements):
    """Give a service that has not yet started the database that a sample holds."""
    service.home.mkdir(exist_ok=True)
    with closing(sqlite3.connect(service.home / DATABASE)) as database:
        database.executescript(";".join([script.read_text(), *statements]))


def cut_to(new, old):
    """`new` without the keys that `old` lacks."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: cut_to(value, old[key]) for key, value in new.items() if key in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(cut_to, new, old))
    return new


def assert_same_predictions(model, source, expected, tolerance=1e-4):
    found = predict(model, source)
    assert [(p.sample, p.label) for p in found] == [(p["sample"], p["label"]) for p in expected]
    key = "logits" if expected[0]["logits"] else "values"
    # A row for each sample, or for each step of each, since their lengths may differ.
    outputs = np.vstack([p[key] for p in expected])
    assert np.ptp(outputs, axis=0).min() > 0.01
    assert np.vstack([getattr(p, key) for p in found]) == pytest.approx(outputs, abs=tolerance)
