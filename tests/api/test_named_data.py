"""The reading settings of the datasets that a spec names."""

from types import SimpleNamespace

import pytest

from spikepod.errors import SpecError
from spikepod.spec import parse_spec
from spikepod_api import named_data


def apply(monkeypatch, reading, **keys):
    table = SimpleNamespace(name="place", reading=reading, report={"kind": "unitless"})
    monkeypatch.setattr(named_data.uploads, "find_dataset", lambda *_: table)
    data = {"source": "spikes.csv", "targets": "dataset:place", **keys}
    return named_data.apply(None, parse_spec({"task": "regression", "data": data}))[0].data


def test_a_table_of_targets_is_not_read_against_its_settings(monkeypatch):
    with pytest.raises(SpecError, match=r"'place' in data\.targets"):
        apply(monkeypatch, {"time_unit": "ms"})
    assert apply(monkeypatch, {"time_unit": "ms"}, time_unit="ms").time_unit == "ms"


def test_a_table_of_targets_needs_no_unit(monkeypatch):
    assert apply(monkeypatch, {}).time_unit is None
