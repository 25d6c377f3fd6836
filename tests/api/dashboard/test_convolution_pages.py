"""Convolutions in the service: admission, the form, and the raster's maps."""

import numpy as np
import pytest
from playwright.sync_api import expect

from spikepod.errors import SpecError
from tests.api.dashboard.actions import field, press, submitted


@pytest.fixture(scope="module")
def bars(service):
    """A camera's view of an upright bar or a level one."""
    rng, samples = np.random.default_rng(0), []
    for n in range(40):
        along, across = rng.integers(16, size=200), rng.integers(6, 10, size=200)
        x, y = (along, across) if n % 2 else (across, along)
        events = {"time_us": np.sort(rng.integers(20_000, size=200)), "x": x, "y": y}
        samples.append(
            (events | {"polarity": rng.integers(2, size=200)}, ("upright", "level")[n % 2])
        )
    service.client.add_dataset("bars", samples)
    return "dataset:bars"


@pytest.mark.parametrize(
    ("data", "conv", "message"),
    [
        ({}, {"kernel": 17}, r"\[17, 17\] is larger than its input: \[2, 16, 16\]"),
        ({"shape": [2, 8, 8]}, {}, r"is 128 inputs, but the data has 512, as \[2, 16, 16\]"),
    ],
)
def test_shapes_that_a_dataset_rules_out_never_join_the_queue(service, bars, data, conv, message):
    spec = {"data": {"source": bars} | data, "model": {"layers": [{"conv": conv}]}}
    with pytest.raises(SpecError, match=message):
        service.client.submit(spec)


@pytest.mark.slow
def test_from_the_form_to_the_maps_and_back(service, bars, open_tab):
    page = open_tab(service).page
    page.goto("/new?dataset=bars")
    field(page, "model.layers.0.size").fill("64")
    page.get_by_role("button", name="Convolution").first.click()
    expect(field(page, "model.layers.0.size")).to_be_hidden()
    keys = {"model.layers.0.pool.size": 2, "model.layers.1.size": 12, "data.steps": 20}
    for key, value in (keys | {"data.dt": 0.001, "train.epochs": 3}).items():
        field(page, key).fill(str(value))
    expect(page.locator("#plan")).to_contain_text("2×16×16-16×14×14-12-2")
    job = service.client.job(submitted(page))
    expect(page.locator("#state")).to_have_text("succeeded")
    assert job.refresh().record.spec["resources"]["backend"] == "cpu"
    expect(page.locator("#raster figcaption").nth(1)).to_contain_text("16 × 14 × 14")
    expect(page.locator("#raster .maps canvas")).to_have_count(2 + 8)

    page.get_by_role("link", name="Clone and edit").click()
    expect(field(page, "model.layers.0.pool.size")).to_have_value("[2, 2]")
    expect(field(page, "model.layers.1.conv.kernel")).to_be_hidden()
    press(page, "YAML")
    expect(page.get_by_label("The spec as YAML")).to_be_visible()
    assert "conv:" in page.get_by_label("The spec as YAML").input_value()
