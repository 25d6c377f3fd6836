"""The upload dialog and a dataset's reading settings, in Chromium."""

import zipfile
from contextlib import suppress

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, press, submitted, taps
from tests.harness.processes import is_gone, until

pytestmark = pytest.mark.slow


def bare_tables(folder):
    """Events in two classes, with no header: a channel, and a time in ms."""
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(file := folder / "bare.zip", "w") as archive:
        for n in range(20):
            rows = zip(rng.integers(8, size=30), np.sort(rng.integers(200, size=30)), strict=True)
            archive.writestr(f"{'ab'[n % 2]}/{n}.csv", "".join(f"{c},{t}\n" for c, t in rows))
    return file


def upload(page, file=None):
    if file:
        page.locator("[data-action=upload]").first.click()
        page.locator("[name=file]").set_input_files(file)
    page.locator("#upload").get_by_role("button", name="Upload", exact=True).click()


def test_a_refused_upload_is_mended_in_place_and_its_settings_reach_the_job(
    site, open_tab, tmp_path
):
    tab = open_tab(site)
    page, tab.refusals, sent = tab.page, [422], []
    page.on("request", lambda request: request.method == "PUT" and sent.append(request.url))
    page.goto("/datasets")
    upload(page, bare_tables(tmp_path))
    status, columns = page.locator("#upload [role=status]"), page.locator('[name="data.columns"]')
    expect(status).to_contain_text("data.columns")
    expect(columns).to_have_attribute("aria-invalid", "true")
    columns.fill("[channel, tiem]")
    upload(page)
    expect(status).to_contain_text("tiem")
    columns.fill("[channel, time]")
    upload(page)
    page.wait_for_url("**/datasets/bare")
    expect(page.locator("#account")).to_contain_text("channel column 1 time column 2")
    assert len(sent) == 1

    expect(page.get_by_label("Warnings")).to_contain_text("data.time_unit")
    expect(columns).to_have_value('["channel", "time"]')
    page.locator('[name="data.time_unit"]').fill("ms")
    press(page, "Save and read again")
    expect(page.locator(".stats")).to_contain_text("longest 199 ms")

    page.get_by_role("link", name="Train on it").click()
    expect(page.locator("#plan")).to_contain_text("time_unit: ms")
    expect(field(page, "data.time_unit")).to_have_attribute("placeholder", "ms")
    field(page, "train.epochs").fill("1")
    job = site.client.job(submitted(page)).wait()
    data = job.record.spec["data"]
    assert (job.record.state, data["time_unit"], data["dt"]) == ("succeeded", "ms", 0.002)

    site.client.set_dataset_reading("bare", columns=data["columns"], time_zero="first_event")
    page.get_by_role("link", name="Clone and edit").click()
    expect(page.get_by_text("read as that job read it")).to_be_visible()
    assert site.client.job(submitted(page)).wait().record.spec["data"] == data


def reader_of(site):
    """The child that reads an upload, if there is one at this moment."""
    for child in site.api.descendants():
        with suppress(psutil.Error):
            if "spikepod_store.isolation" in child.cmdline():
                return child
    return None


def test_closing_the_dialog_stops_its_upload_and_spares_the_next(site, open_tab, tmp_path):
    def answered():
        return site.api.output().count("POST /new/dataset")

    page, before = open_tab(site).page, answered()
    page.goto("/new")
    upload(page, taps(tmp_path, ("x", "y"), "dropped.zip"))
    reader = until(lambda: reader_of(site), "the reading to start")
    reader.suspend()
    with page.expect_event("requestfailed"):
        page.keyboard.press("Escape")
    page.locator("[data-action=upload]").click()
    page.locator("[name=file]").set_input_files(taps(tmp_path, ("y", "z"), "wanted.zip"))
    until(lambda: is_gone(reader), "the reader to be killed")
    until(lambda: answered() > before, "the reading to end")
    assert site.http.get("/datasets/dropped").status_code == 404
    upload(page)
    expect(field(page, "data.source")).to_have_value("dataset:wanted")
    expect(page.locator("#upload")).to_be_hidden()


def test_closing_the_dialog_while_it_sends_ends_there(site, open_tab, tmp_path):
    page, held = open_tab(site).page, []
    page.route("**/uploads?*", lambda route: held.append(route))
    page.goto("/datasets")
    with page.expect_request("**/uploads?*"):
        upload(page, taps(tmp_path))
    with page.expect_event("requestfailed"):
        press(page, "Stop")
    page.locator("[data-action=upload]").first.click()
    expect(page.locator("#upload [role=status]")).to_be_empty()
    expect(page.locator("#upload [name=send]")).to_be_enabled()
