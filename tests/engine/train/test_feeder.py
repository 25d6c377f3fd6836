"""The next batch is built early, where there is room for two."""

import pytest

from spikepod.spec import load_spec
from spikepod_engine.train import feeder, trainer
from spikepod_engine.train.schedule import Schedule
from tests.engine.recipes import write_job


@pytest.mark.parametrize(("most_bytes", "is_early"), [(2**20, True), (100, False)])
def test_only_a_small_batch_is_built_early(tmp_path, monkeypatch, most_bytes, is_early):
    spec = load_spec(write_job(tmp_path))
    sets = trainer.sets_for(spec, lambda *_: None)
    built, build = [], sets.train.batch
    monkeypatch.setattr(sets.train, "batch", lambda x: built.append(build(x)) or built[-1])
    monkeypatch.setattr(feeder, "_MOST_EARLY_BYTES", most_bytes)
    batches = feeder.Feeder(spec, sets, Schedule(spec, len(sets.train)), None)
    batches.take(0)
    batches.prepare(1)
    assert len(built) == 1 + is_early
    assert batches.take(1) is built[1]
    assert len(built) == 2
