"""Lists and tables show what is so, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import PHONE, press, taps
from tests.harness.deployment import reaches, tiny_spec

pytestmark = pytest.mark.slow


@pytest.fixture
def waiting(site):
    """Submits jobs that no worker takes, and deletes them afterwards."""
    jobs = []

    def submit(name, tags=()):
        jobs.append(site.client.submit(tiny_spec(name=name, partition="absent") | {"tags": tags}))
        return jobs[-1]

    yield submit
    for job in jobs:
        site.http.delete(f"/jobs/{job.id}")


def test_a_shared_search_survives_signing_in_and_ignores_case(site, open_tab, waiting):
    waiting("ÜBUNG", ["Größe", "b"])
    page = open_tab(site, signed_in=False).page
    page.goto("/?state=queued&q=übung")
    page.get_by_label("Access token").fill(site.token)
    page.keyboard.press("Enter")
    search, names = page.get_by_role("searchbox"), page.locator(".name bdi")
    expect(search).to_have_value("übung")
    expect(page.locator("#queued")).to_have_attribute("aria-current", "true")
    expect(names).to_have_text(["ÜBUNG"])
    page.wait_for_load_state()
    search.fill("ÜBUNG ,")
    expect(page.get_by_text("No jobs match")).to_be_visible()
    search.fill("GRÖSSE")
    expect(names).to_have_text(["ÜBUNG"])


def test_a_paused_jobs_time_stands_still(site, open_tab):
    job = site.client.submit(tiny_spec(epochs=1_000_000))
    reaches(job, "running", epoch=1)
    job.pause()
    reaches(job, "paused")
    page = open_tab(site).page
    time = page.locator(f"#job-{job.id} td").nth(-2)
    before = time.inner_text()
    page.evaluate(
        "() => new Promise((done) => document.addEventListener('refreshed', () => done()))"
    )
    after = time.inner_text()
    job.remove()
    assert before == after != "–"


def test_ticks_outlast_back_and_go_with_their_job(site, open_tab, waiting):
    jobs = [waiting(f"ticked {letter}") for letter in "abcd"]
    page = open_tab(site).page
    page.goto("/?q=ticked")
    for job in jobs[:3]:
        page.get_by_label(f"Compare job {job.id}").check()
    press(page, "Compare 3")
    page.wait_for_url("**/compare?*")
    waiting("ticked e")
    page.go_back()
    compare, checked = page.locator("#compare"), page.locator("tr:has(:checked) bdi")
    expect(compare).to_have_text("Compare 3")
    expect(checked).to_have_text(["ticked c", "ticked b", "ticked a"])
    page.get_by_role("searchbox").fill(f"ticked #{jobs[0].id}")
    expect(checked).to_have_text(["ticked a"])
    jobs[1].remove()
    expect(compare).to_have_text("Compare 2")
    press(page, "Compare 2")
    expect(page.locator("#key bdi")).to_have_text(["ticked a", "ticked c"])
    jobs[0].remove()
    expect(page.get_by_text("1 chosen job no longer exists")).to_be_visible()
    page.go_back()
    expect(compare).to_have_text("Compare 1")
    press(page, "Clear ticks")
    expect(compare).to_have_text("Compare")


def test_a_dataset_says_how_many_classes_its_samples_show(site, open_tab, tmp_path):
    site.client.add_dataset("many", taps(tmp_path, [f"c{n}" for n in range(35)]))
    page = open_tab(site).page
    page.goto("/datasets/many")
    expect(page.locator("sample-preview canvas")).to_have_count(12)
    expect(page.get_by_text("12 of the 35 classes")).to_be_visible()
    train = page.get_by_role("link", name="Train on it").get_attribute("href")
    press(page, "Delete")
    press(page, "Delete the dataset")
    page.wait_for_url("**/datasets")
    tab = open_tab(site)
    tab.refusals = [404]
    for path, words in {train: "no dataset 'many'", "/nowhere": "no page"}.items():
        tab.page.goto(path)
        expect(tab.page.get_by_role("heading")).to_contain_text(words)
        expect(tab.page.get_by_role("link", name="Sweeps")).to_be_visible()


def test_a_sweep_over_files_names_them(site, open_tab, tmp_path):
    files = [taps(tmp_path, (name, "z"), f"{name}.zip") for name in ("monday", "tuesday")]
    sweep = site.client.submit_sweep(tiny_spec(), grid={"data.source": map(str, files)}).wait()
    page = open_tab(site).page
    page.goto(f"/sweeps/{sweep.id}")
    expect(page.locator("td.key")).to_have_text(["monday.zip", "tuesday.zip"])
    expect(page.locator("[data-metric=val_loss] .scatterlayer .trace")).to_have_count(2)
    page.locator("[data-metric=val_loss] .plot").hover()
    expect(page.locator("[data-metric=val_loss] .tip")).to_contain_text("monday.zip")
    assert "sha256" not in page.locator("main").inner_html()
    page.get_by_role("link", name="Its jobs").click()
    names = [f"source={day}.zip seed=0" for day in ("tuesday", "monday")]
    expect(page.locator(".name bdi")).to_have_text(names)


def test_a_failed_sweep_is_red_and_a_phone_reaches_its_notes_and_every_filter(
    site, open_tab, waiting
):
    sweep = site.client.submit_sweep(tiny_spec(), grid={"data.group_by": ["nothing"]}).wait()
    page = open_tab(site, viewport=PHONE).page
    for path, badge in {"/sweeps": f"#sweep-{sweep.id}", f"/sweeps/{sweep.id}": "#state"}.items():
        page.goto(path)
        expect(page.locator(f"{badge} .badge")).to_have_class("badge failed")
    note = page.locator("#table").get_by_text("1 failed").filter(visible=True)
    note.scroll_into_view_if_needed()
    expect(note).to_be_in_viewport(ratio=1)

    waiting("queued"), waiting("paused").pause(), waiting("cancelled").cancel()
    page.goto("/?state=succeeded")
    filters = page.locator("#toolbar .tabs a").all()
    assert len(filters) >= 6
    for each in filters:
        expect(each).to_be_in_viewport(ratio=1)
