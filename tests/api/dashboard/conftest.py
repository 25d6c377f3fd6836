import httpx
import pytest
from playwright.sync_api import expect

from tests.harness.browser import PATIENCE_MS, Tab, chromium, find_chromium
from tests.harness.deployment import Deployment


# Playwright runs an event loop in this thread, which other packages' tests must not find there.
@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not installed: see .ci/setup/browser.sh")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as started:
        yield started


@pytest.fixture(scope="package")
def site(either_cluster, request, tmp_path_factory):
    """The shared service; and then one on PostgreSQL, Redis and S3, with two workers."""
    if either_cluster is None:
        yield request.getfixturevalue("service")
        return
    with Deployment(tmp_path_factory.mktemp("site"), either_cluster).serve() as deployment:
        for name in ("one", "two"):
            deployment.worker(name)
        yield deployment


@pytest.fixture
def open_tab(browser):
    """Opens tabs. The test fails if one has logged an error or asked another host for anything."""
    tabs = []

    def open_(service, *, signed_in=True, **options):
        tabs.append(tab := Tab(browser, service.url, **options))
        if signed_in:
            tab.page.goto(f"/?token={service.token}")
        return tab

    yield open_
    found = [(tab.unexpected_errors(), tab.strangers[:]) for tab in tabs]
    for tab in tabs:
        tab.context.close()
    assert found == [([], [])] * len(tabs)


@pytest.fixture
def visitor(service):
    """An HTTP client that keeps cookies, as a browser does."""
    with httpx.Client(base_url=service.url, trust_env=False, timeout=120) as http:
        yield http
