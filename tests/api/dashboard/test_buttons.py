"""One gesture does one thing, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.api.dashboard.actions import press
from tests.harness.deployment import tiny_spec
from tests.harness.processes import until

pytestmark = pytest.mark.slow


def double_click(page, button, between):
    """With the page's answer to the first click in before the second, as on a quick service."""
    button.hover()
    page.mouse.down()
    page.mouse.up()
    between()
    changes = []
    page.on("request", lambda request: request.method != "GET" and changes.append(request.url))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.evaluate("() => fetch('/healthz').then(() => null)")  # behind whatever the click sent
    assert changes == []


def test_a_double_click_resumes_and_a_paused_job_can_be_deleted(site, open_tab):
    job = site.client.submit(tiny_spec(partition="absent"))
    job.pause()
    tab = open_tab(site)
    page, tab.refusals = tab.page, [404]  # a refresh may have left before the click
    page.goto(f"/jobs/{job.id}")
    hold = page.locator("#hold")
    double_click(page, hold, lambda: expect(hold).to_have_text("Pause"))
    assert job.refresh().record.state == "queued"
    hold.focus()
    page.keyboard.down("Enter")
    expect(hold).to_have_text("Resume")
    page.keyboard.down("Enter")  # still held
    page.keyboard.up("Enter")
    press(page, "Delete")
    assert job.refresh().record.state == "paused"
    press(page, "Delete the job")
    page.wait_for_url(f"{site.url}/")
    assert site.http.get(f"/jobs/{job.id}").status_code == 404


def test_a_page_does_not_reload_while_its_job_is_being_deleted(site, open_tab):
    job, tab, held = site.client.submit(tiny_spec(partition="absent")).pause(), open_tab(site), []
    page, tab.refusals = tab.page, [404]
    page.goto(f"/jobs/{job.id}")
    page.route(f"**/api/v1/jobs/{job.id}", lambda route: held.append((route, route.fetch())))
    loads = tab.loads
    press(page, "Delete")
    press(page, "Delete the job")
    until(lambda: page.wait_for_timeout(20) or held)
    page.wait_for_timeout(2000)  # two refreshes
    assert tab.loads == loads
    [(route, answer)] = held
    route.fulfill(response=answer)
    page.wait_for_url(f"{site.url}/")


def test_a_double_click_drains_and_another_enables(site, open_tab):
    page = open_tab(site).page
    page.goto("/workers")
    button = page.locator(".worker button").first
    try:
        double_click(page, button, lambda: expect(button).to_have_text("Enable"))
        double_click(page, button, lambda: expect(button).to_have_text("Drain"))
    finally:
        for worker in site.client.workers():
            site.http.post(f"/workers/{worker.name}/enable")


def test_a_double_click_or_enter_twice_makes_one_token(site, open_tab):
    page = open_tab(site).page
    page.goto("/tokens")
    held = []
    page.route("**/api/v1/tokens", lambda route: held.append(route))
    page.get_by_label("User's name").fill("only-once")
    page.get_by_role("button", name="Create token").dblclick()
    page.get_by_label("User's name").press("Enter")
    page.evaluate("() => fetch('/healthz').then(() => null)")
    [route] = held
    route.continue_()
    expect(page.get_by_role("row").filter(has_text="only-once")).to_have_count(1)


def test_a_double_click_removes_one_layer(site, open_tab):
    page = open_tab(site).page
    page.goto("/new")
    press(page, "Add a layer")
    page.get_by_role("button", name="Remove this layer").first.dblclick()
    expect(page.locator("#layers > li")).to_have_count(2)
