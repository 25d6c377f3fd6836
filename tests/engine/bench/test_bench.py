"""`spikepod bench` holds the activity that it reports. Its times are not judged here."""

import json

import pytest

from tests.engine.recipes import write_job


@pytest.mark.parametrize("activity", [0.02, 0.5])
def test_both_modes_run_at_the_asked_activity(cli, activity):
    small = ["--set", "model.layers=[{size: 200}, {size: 100}]", "--set", "train.batch_size=8"]
    result = cli("bench", *small, "--activity", activity, "--seconds", 0, "--json")
    natural, fixed = json.loads(result.stdout)
    assert natural["listed_rate"] == pytest.approx([activity] * 2, rel=0.25)
    assert (fixed["mode"], fixed["listed_rate"]) == ("fixed", [activity] * 2)


def test_a_spec_runs_on_its_own_data_and_a_chosen_back_end(cli, tmp_path):
    job = write_job(tmp_path, sparsity={"max_activity": 0.25})
    table = cli("bench", job, "--backend", "reference", "--seconds", 0).stdout
    assert "network 12-32-2" in table
    assert "back end reference" in table
    assert table.splitlines()[-1].split()[:2] == ["fixed", "25.00%"]


def test_random_input_too_large_for_memory_is_refused(cli):
    large = ["--set", "train.batch_size=65536", "--set", "data.steps=5000"]
    assert "train.batch_size" in cli("bench", *large, status=2).stderr
