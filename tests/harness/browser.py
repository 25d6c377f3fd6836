"""Chromium, for the dashboard's tests and its benchmark."""

import os
import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

PATIENCE_MS = 120_000
_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_FLAGS += ["--disable-gpu"]  # or it emulates one on the cores that the service needs


def find_chromium():
    names = (os.environ.get("SPIKEPOD_TEST_CHROMIUM", ""), "chromium", "chromium-browser")
    return next(filter(None, map(shutil.which, (*names, "google-chrome"))), None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_FLAGS)
        with closing(browser):
            yield browser


class Tab:
    """A page in a profile of its own, which notes errors, other hosts and whole-page loads."""

    def __init__(self, browser, url, **options):
        self.url, self.errors, self.strangers, self.loads = url, [], [], 0
        self.refusals = []  # statuses that the test provokes, which Chromium itself logs
        self.context = browser.new_context(base_url=url, **options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("request", self._requested)

    def unexpected_errors(self):
        expected = [f"responded with a status of {status} " for status in self.refusals]
        return [error for error in self.errors if not any(text in error for text in expected)]

    def _logged(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _requested(self, request):
        self.loads += request.is_navigation_request()
        if not request.url.startswith((f"{self.url}/", "data:", "blob:")):
            self.strangers.append(request.url)
