"""The dashboard as people use it: in Chromium, against the real service."""

import hashlib
import re

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, press, submitted, taps
from tests.harness.deployment import Deployment, model_digest, reaches, tiny_spec

pytestmark = pytest.mark.slow
HTML = '<img src=x onerror="alert(1)"><b id=owned>'
LAST_EPOCH = "() => document.querySelector('.plot').data?.[0].x.at(-1) ?? 0"
RASTER = "() => [...document.querySelectorAll('#raster canvas')].map((c) => c.toDataURL())"


def curve_passes(page, epoch):
    page.wait_for_function(f"() => ({LAST_EPOCH})() > {epoch}")
    return page.evaluate(LAST_EPOCH)


def test_from_signing_in_to_a_downloaded_model(site, tmp_path, open_tab):
    tab = open_tab(site, signed_in=False)
    page = tab.page
    page.goto("/datasets")
    page.get_by_label("Access token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The token is unknown")).to_be_visible()
    page.get_by_label("Access token").fill(site.client.create_token("ada").token)
    page.keyboard.press("Enter")

    press(page, "Upload a dataset")
    page.locator("[name=file]").set_input_files(taps(tmp_path))
    page.locator("#upload").get_by_role("button", name="Upload", exact=True).click()
    page.wait_for_url("**/datasets/My-taps")
    expect(page.locator("sample-preview canvas")).to_have_count(2)

    page.get_by_role("link", name="Train on it").click()
    field(page, "train.epochs").fill("many")
    expect(page.locator('label:has([name="train.epochs"]) .error')).to_contain_text("integer")
    for key, text in {"train.epochs": "1000000", "model.layers.0.size": "24"}.items():
        field(page, key).fill(text)
    page.get_by_role("button", name="Remove this layer").last.click()
    expect(page.locator("#plan")).to_contain_text("12-24-2")
    job = site.client.job(submitted(page))
    assert (job.record.owner, len(job.record.spec["model"]["layers"])) == ("ada", 1)

    loads = tab.loads
    seen = curve_passes(page, 0)
    caption = page.locator("#raster output")
    expect(caption).to_contain_text("Epoch")
    shown = caption.inner_text()
    curve_passes(page, seen)
    expect(caption).not_to_have_text(shown)

    press(page, "Pause")
    expect(page.locator("#state")).to_have_text("paused")
    paused_at = job.refresh().record.epoch
    assert curve_passes(page, paused_at - 1) == paused_at
    trained_input, trained_layer = page.evaluate(RASTER)
    page.get_by_label("Epoch of the raster").press("Home")
    expect(caption).to_have_text("Untrained")
    untrained_input, untrained_layer = page.evaluate(RASTER)
    assert (untrained_input == trained_input, untrained_layer == trained_layer) == (True, False)
    press(page, "Resume")
    curve_passes(page, paused_at)
    expect(caption).to_have_text("Untrained")  # the user's choice outlasts new epochs
    press(page, "Cancel")
    press(page, "Cancel the job")
    expect(page.locator("#state")).to_have_text("cancelled")
    assert tab.loads == loads

    page.get_by_role("link", name="Clone and edit").click()
    press(page, "YAML")
    editor = page.get_by_label("The spec as YAML")
    expect(editor).to_be_visible()
    assert "source: dataset:My-taps" in editor.input_value()
    editor.fill(editor.input_value().replace("epochs: 1000000", "epochs: 3"))
    clone = site.client.job(submitted(page))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download model").click()
    content = download.value.path().read_bytes()
    assert hashlib.sha256(content).hexdigest() == model_digest(clone)
    expect(page.locator("#confusion tbody th")).to_have_text(["left", "right"])

    page.get_by_role("link", name="Jobs", exact=True).click()
    page.wait_for_load_state()
    for each in (job, clone):
        page.get_by_label(f"Compare job {each.id}").check()
    press(page, "Compare 2")
    expect(page.locator(".keys tr")).to_have_text([re.compile(r"train.epochs\s*1000000\s*3")])
    expect(page.locator("[data-metric=train_loss] .scatterlayer .trace")).to_have_count(2)
    page.locator("[data-metric=train_loss] .plot").hover()
    expect(page.locator("[data-metric=train_loss] .tip")).to_contain_text(f"#{job.id}")

    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_page_catches_up_after_the_api_restarts(tmp_path, open_tab):
    with Deployment(tmp_path).serve() as service:
        service.worker("w")
        job = service.client.submit(tiny_spec(epochs=1_000_000))
        tab = open_tab(service)
        tab.page.goto(f"/jobs/{job.id}")
        curve_passes(tab.page, 0)
        loads = tab.loads
        service.api.kill_all()
        expect(tab.page.locator("#offline")).to_be_visible()
        service.serve()
        curve_passes(tab.page, job.refresh().record.epoch)
        expect(tab.page.locator("#offline")).to_be_hidden()
        press(tab.page, "Pause")
        reaches(job, "paused")
        assert tab.loads == loads
        tab.page.close()
        # Chromium itself logs each connection that fails.
        tab.errors[:] = [error for error in tab.errors if "net::ERR_" not in error]


def test_html_stays_text_and_every_page_fits_a_phone(site, open_tab, tmp_path):
    digest = site.client.add_dataset("marked-up", taps(tmp_path, (HTML, "plain"))).sha256
    # By its digest, or the run that is to fail would be refused at once.
    spec = tiny_spec(name=HTML) | {"tags": [HTML], "data": {"source": f"sha256:{digest}"}}
    sweep = site.client.submit_sweep(spec, grid={"data.group_by": [None, HTML]}).wait()
    good, failed = (job.id for job in sweep.jobs())
    page = open_tab(site, viewport={"width": 360, "height": 700}).page
    places = {
        f"/?sweep={sweep.id}": [".name", ".tag", ".why"],
        f"/jobs/{good}": ["h1", ".tag", "#confusion th", ".verdict", ".spec"],
        f"/jobs/{failed}": [".notice", "#log"],
        f"/compare?job={good}&job={failed}": ["#key"],
        "/sweeps": [".name"],
        f"/sweeps/{sweep.id}": ["h1", "td.key", ".notice"],
        "/datasets/marked-up": [".previews", ".bars"],
        **{path: [] for path in (f"/new?clone={good}&sweep=1", "/datasets", "/workers", "/tokens")},
    }
    for path, selectors in places.items():
        page.goto(path)
        for selector in selectors:
            expect(page.locator(selector).filter(has_text="<img src=x").first).to_be_attached()
        if page.locator("job-curves").count() and path != f"/jobs/{failed}":
            expect(page.locator(".scatterlayer .trace").first).to_be_attached()
        if "clone" in path:
            expect(field(page, "tags")).to_have_value(HTML)
            expect(page.locator("#plan")).to_contain_text("2 settings")
        assert page.locator("#owned, main img").count() == 0, path
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, path


def test_the_list_is_live_and_keeps_ticks_and_focus(site, open_tab):
    def submit(name):
        return site.client.submit(tiny_spec(name=f"listed {name}", partition="absent"))

    first, second = submit("b"), submit("a")
    page = open_tab(site).page
    page.keyboard.press("/")
    page.keyboard.type("listed")
    page.wait_for_url("**/?q=listed")
    expect(page.locator(f"#job-{first.id} .why")).to_contain_text("absent")
    page.get_by_label(f"Compare job {first.id}").check()
    third = submit("c")
    names = page.locator(".name bdi")
    expect(names).to_have_text(["listed c", "listed a", "listed b"])
    expect(page.get_by_label(f"Compare job {first.id}")).to_be_focused()
    page.get_by_role("link", name="Job", exact=True).click()
    expect(names).to_have_text(["listed a", "listed b", "listed c"])
    second.pause()
    page.get_by_role("link", name=re.compile("^Paused")).click()
    expect(names).to_have_text(["listed a"])
    page.go_back()
    expect(page.get_by_label(f"Compare job {first.id}")).to_be_checked()
    for job in (first, second, third):
        job.remove()
    expect(page.get_by_text("No jobs match")).to_be_visible()


def test_a_sweep_from_the_form_to_its_csv(site, open_tab):
    page = open_tab(site).page
    page.goto("/new?sweep=1")
    field(page, "grid").fill("model.layers.*.sise=8")
    expect(page.locator("#problems")).to_contain_text("did you mean 'size'")
    texts = {"grid": "model.layers.*.size=8,16", "seeds": "1", "train.epochs": "2"}
    for key, text in texts.items():
        field(page, key).fill(text)
    field(page, "folds").fill("3")
    expect(page.locator("#plan")).to_contain_text("2 settings × 3 folds × 1 seed")
    field(page, "folds").fill("")
    expect(page.locator("#plan")).to_contain_text("2 settings × 1 seed")
    submitted(page, "sweeps")
    expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("td.key")).to_have_text(["8", "16"])
    expect(page.locator("[data-metric=val_loss] .scatterlayer .trace")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().startswith("model.layers.*.size,n,val_accuracy_mean")


def test_an_admin_makes_and_revokes_a_token_and_the_theme_is_kept(site, open_tab):
    page = open_tab(site, color_scheme="light").page
    page.get_by_role("link", name="Tokens").click()
    page.wait_for_load_state()
    page.get_by_label("User's name").fill("grace")
    page.keyboard.press("Enter")
    expect(page.get_by_label("New token")).to_have_value(re.compile("^spk_"))
    headers = {"Authorization": f"Bearer {page.get_by_label('New token').input_value()}"}
    assert site.http.get("/jobs", headers=headers).status_code == 200
    row = page.get_by_role("row").filter(has_text="grace")
    row.get_by_role("button", name="Revoke").click()
    press(page, "Revoke the token")
    expect(row).to_contain_text("revoked")
    assert site.http.get("/jobs", headers=headers).status_code == 401
    press(page, "Switch between light and dark")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
