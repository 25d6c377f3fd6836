"""From a recording and a table of targets to the prediction beside the raster, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, submitted
from tests.harness.tracking import tracking_spec

pytestmark = pytest.mark.slow


def test_a_regression_is_set_up_in_the_form_and_drawn(service, tmp_path, open_tab):
    data = tracking_spec(tmp_path)["data"]
    service.client.add_dataset("tracked", data["source"])
    page = open_tab(service).page
    page.goto("/new?dataset=tracked")
    expect(page.locator("#targets .error")).to_contain_text("one recording with no labels")
    page.get_by_label("Table of targets").set_input_files(data["targets"])
    expect(page.locator("#targets")).to_contain_text("Uploaded position.csv")
    page.locator('details:has([name="train.loss"]) summary').click()
    field(page, "train.loss").select_option("count_mse")
    field(page, "task").select_option("regression")
    expect(field(page, "train.loss").locator(":checked")).to_have_text("mse")
    field(page, "train.epochs").fill("2")
    expect(page.locator("#plan")).to_contain_text("numbers at each step")
    job = service.client.job(submitted(page))

    expect(page.locator("#state")).to_have_text("succeeded")
    expect(page.locator("#stats")).to_contain_text(f"{job.wait().summary.val_r2:.3f}")
    expect(page.locator("[data-metric=r2] .plot .scatterlayer .trace")).to_have_count(2)
    expect(page.locator("#raster .trace b")).to_have_text(["x", "<b>y</b>"])
    runs = [path.get_attribute("d").count("M") for path in page.locator("path.target").all()]
    assert runs == [2, 1]  # x has a gap
    expect(page.locator("#scatter svg")).to_have_count(2)
    service.client.remove_dataset("tracked")
