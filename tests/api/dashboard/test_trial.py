"""The box on a job's page that tries a recording, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.engine.data.making import tone, wav, write, write_zip
from tests.harness.tones import tones_spec

pytestmark = pytest.mark.slow
REFRESH = """() => new Promise((resolve) => {
  document.addEventListener("refreshed", () => resolve());
  document.dispatchEvent(new Event("visibilitychange"));
})"""


def test_a_recording_a_set_and_a_bad_file_on_a_phone(service, tmp_path, open_tab):
    job = service.client.submit(tones_spec(tmp_path))
    tab = open_tab(service, viewport={"width": 390, "height": 800})
    page, tab.refusals = tab.page, [422]
    page.goto(f"/jobs/{job.id}")
    chooser, answer = page.get_by_label("Recording to try"), page.locator("#trial [role=status]")

    chooser.set_input_files(high := write(tmp_path / "high.wav", wav(tone(2100))))
    expect(answer.locator(".verdict")).to_have_text("high")
    expect(answer.locator(".bars [title]")).to_have_text(["high", "low"])
    page.evaluate(REFRESH)
    with page.expect_download() as saving:
        answer.get_by_role("link").click()
    assert json.loads(saving.value.path().read_text()) == job.predict(high)

    names = ["<b>" + "a" * 150 + ".wav", "b.wav"]
    files = dict(zip(names, (wav(tone(300)), wav(tone(2000))), strict=True))
    chooser.set_input_files(write_zip(tmp_path / "set.zip", files))
    expect(answer.locator("dt")).to_have_text(names)
    expect(answer.locator("dd")).to_have_text(["low", "high"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    chooser.set_input_files(write(tmp_path / "cut.wav", wav(tone(300))[:30]))
    expect(answer.locator(".error")).to_contain_text("cut.wav: ")
