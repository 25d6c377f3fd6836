"""Sparse layers in the dashboard: the form, and the job's count of synapses."""

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, submitted


@pytest.mark.slow
def test_from_the_form_to_the_count_of_synapses(service, open_tab):
    page = open_tab(service).page
    page.goto("/new")
    field(page, "data.source").select_option("randman")
    keys = {"model.layers.0.size": 40, "model.layers.1.size": 30, "model.layers.1.density": 0.25}
    for key, value in (keys | {"train.epochs": 1}).items():
        field(page, key).fill(str(value))
    submitted(page)
    expect(page.locator("#state")).to_have_text("succeeded")
    expect(page.locator("#synapses dd")).to_have_text("300 of 1,200 (25%)")
