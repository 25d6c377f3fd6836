"""A draft of a job stays what its author wrote, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import field, press, submitted
from tests.harness.deployment import tiny_spec

pytestmark = pytest.mark.slow
DRAFT = {"name": "mine", "train.epochs": "1", "model.layers.2.size": "8", "data.steps": "5"}
CHOSEN = {"train.optimizer": "sgd", "model.layers.1.neuron": "cuba"}


def write_draft(page):
    page.goto("/new")
    press(page, "Add a layer")
    for key, text in DRAFT.items():
        field(page, key).fill(text)
    for key, text in CHOSEN.items():
        field(page, key).select_option(text)


def expect_draft(page):
    expect(page.locator("#plan")).to_contain_text("1 epoch, 5 steps")
    for key, text in (DRAFT | CHOSEN).items():
        expect(field(page, key)).to_have_value(text)


def yaml_tab(page):
    press(page, "YAML")
    editor = page.get_by_label("The spec as YAML")
    expect(editor).to_be_visible()
    return editor


def sign_in_beside(tab, token):
    other = tab.context.new_page()
    other.goto(f"/?token={token}")
    other.close()


def test_back_and_reload_give_the_whole_draft_and_a_new_visit_does_not(site, open_tab):
    page = open_tab(site).page
    write_draft(page)
    page.get_by_role("link", name="Workers").click()
    page.go_back()
    expect_draft(page)
    page.reload()
    expect_draft(page)
    first = submitted(page)
    page.go_back()
    expect_draft(page)
    second = submitted(page)
    specs = [site.client.job(each).wait().record.spec for each in (first, second)]
    assert (first != second, specs[0]) == (True, specs[1])
    page.get_by_role("link", name="Jobs", exact=True).click()
    page.get_by_role("link", name="New job").click()
    expect(field(page, "name")).to_have_value("quick start")
    expect(field(page, "train.optimizer")).to_have_value("")


def test_unfinished_yaml_and_a_sweep_are_kept_until_discarded(site, open_tab):
    page = open_tab(site).page
    page.goto("/new")
    page.get_by_label("Run as a sweep").check()
    field(page, "grid").fill("train.lr=1,2")
    editor = yaml_tab(page)
    editor.fill(text := "# half done\ndata: {source: ")
    page.reload()
    expect(editor).to_be_visible()
    expect(editor).to_have_value(text)
    expect(field(page, "grid")).to_be_visible()
    expect(field(page, "grid")).to_have_value("train.lr=1,2")
    press(page, "Discard it")
    expect(field(page, "name")).to_be_visible()
    expect(page.locator("#plan")).to_contain_text("15 epochs")
    expect(page.get_by_label("Run as a sweep")).not_to_be_checked()


def test_a_draft_outlasts_its_session(site, open_tab):
    tab = open_tab(site)
    page, tab.refusals = tab.page, [401, 403]
    write_draft(page)
    tab.context.clear_cookies()
    page.reload()
    page.get_by_label("Access token").fill(site.token)
    page.keyboard.press("Enter")
    expect_draft(page)
    tab.context.clear_cookies()
    press(page, "Submit")
    expect(page.get_by_role("link", name="Sign in from a new tab")).to_be_visible()
    sign_in_beside(tab, site.token)
    assert site.client.job(submitted(page)).wait().record.name == "mine"


def test_a_page_says_so_before_it_acts_as_another_user(site, open_tab):
    tab = open_tab(site)
    page, tab.refusals = tab.page, [403]
    page.goto("/tokens")
    sign_in_beside(tab, site.client.create_token("deputy", admin=True).token)
    page.get_by_label("User's name").fill("second-try")
    press(page, "Create token")
    expect(page.locator("#toast")).to_contain_text("signed in as deputy")
    expect(page.locator(".who")).to_have_text("deputy")
    press(page, "Create token")
    expect(page.get_by_role("row").filter(has_text="second-try")).to_have_count(1)


def test_names_like_numbers_stay_as_they_are_spelt(site, open_tab):
    names = ["1e-3", "1.50", "1_000", "None", "no"]
    page = open_tab(site).page
    job = site.client.submit(tiny_spec(name="1e-3", epochs=1) | {"tags": names})
    page.goto(f"/jobs/{job.id}")
    expect(page.locator(".spec")).to_contain_text("name: '1e-3'")
    page.get_by_role("link", name="Clone and edit").click()
    expect(field(page, "name")).to_have_value("1e-3")
    expect(field(page, "tags")).to_have_value(", ".join(names))
    field(page, "name").fill("5e-4")
    editor = yaml_tab(page)
    editor.fill(editor.input_value().replace("'5e-4'", "2e-4"))
    press(page, "Form")
    expect(field(page, "name")).to_have_value("2e-4")
    spec = site.client.job(submitted(page)).wait().record.spec
    assert (spec["name"], spec["tags"]) == ("2e-4", names)


def test_flags_in_words_return_to_the_form_and_what_it_cannot_hold_stays_yaml(site, open_tab):
    page = open_tab(site).page
    page.goto("/new")
    yaml_tab(page).fill(
        "data: {source: randman}\nmodel: {layers: [{learn_dynamics: yes, bias: off}]}"
    )
    press(page, "Form")
    expect(field(page, "model.layers.0.learn_dynamics")).to_have_value("true")
    expect(field(page, "model.layers.0.bias")).to_have_value("false")

    job = site.client.submit(tiny_spec(name="two\nlines", partition="absent"))
    page.goto(f"/new?clone={job.id}")
    job.remove()
    editor = page.get_by_label("The spec as YAML")
    expect(editor).to_be_visible()
    press(page, "Form")
    expect(page.locator("#toast")).to_contain_text("cannot hold")
    expect(editor).to_have_value(re.compile(r"two\\nlines"))
