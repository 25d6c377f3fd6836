"""Delays in the dashboard: the form, and the job's histograms."""

import pytest
from playwright.sync_api import expect

from spikepod.spec import parse_spec
from spikepod_api.dashboard import form
from tests.api.dashboard.actions import field, submitted


def test_the_form_keeps_delays_that_have_only_defaults():
    layer = {"delay": {}, "recurrent": "full", "recurrent_delay": {}}
    document = {
        "data": {"source": "randman"},
        "model": {"layers": [layer], "readout": {"delay": {}}},
    }
    assert parse_spec(form.to_document(*form.to_texts(document))) == parse_spec(document)


@pytest.mark.slow
def test_from_the_form_to_the_histograms(service, open_tab):
    page = open_tab(service).page
    page.goto("/new")
    field(page, "data.source").select_option("randman")
    keys = {"model.layers.0.size": 40, "model.layers.0.delay.max": 8, "model.layers.1.size": 30}
    for key, value in (keys | {"model.layers.1.delay.max": 24, "train.epochs": 1}).items():
        field(page, key).fill(str(value))
    job = service.client.job(submitted(page))
    expect(page.locator("#state")).to_have_text("succeeded")
    counts = job.refresh().summary.delays["layers.1.delay"]
    figure = page.locator("#delays figure").nth(1)
    expect(figure).to_contain_text("layers.1.delay40 delays")
    expect(figure.locator("rect")).to_have_count(sum(map(bool, counts)))
    page.get_by_role("link", name="Clone and edit").click()
    expect(field(page, "model.layers.0.delay.max")).to_have_value("8")
