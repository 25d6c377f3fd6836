"""Fixtures for every test. With SPIKEPOD_TEST_STRICT set, as in CI, a skipped test fails."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.harness.fixtures"]

SHARED = Path(__file__).resolve().parents[2] / "shared"
NO_SHARED = "there is no ../shared folder with recordings and worked cases"
# Skips for these reasons stay skips in CI: installing something could not mend them.
ALLOWED_SKIPS = (NO_SHARED, "this processor lacks", "this kernel forbids")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files with a longer time limit go first, or one of them would keep a run going at its end."""
    limits = defaultdict(int)
    for item in items:
        if mark := item.get_closest_marker("timeout"):
            limits[item.path] = max(limits[item.path], *mark.args)
    items.sort(key=lambda item: -limits[item.path])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("SPIKEPOD_TEST_STRICT"):
        reason = str(report.longrepr)
        if not any(allowed in reason for allowed in ALLOWED_SKIPS):
            report.outcome, report.longrepr = "failed", f"skipped in CI: {reason}"
    return report


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(NO_SHARED)
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Keep the tests away from the user's own settings, service and cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SPIKEPOD_") and not name.startswith("SPIKEPOD_TEST_"):
                patch.delenv(name)
        patch.setenv("SPIKEPOD_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def spikepod_command():
    return str(Path(sys.executable).with_name("spikepod"))


@pytest.fixture(scope="session")
def cli(spikepod_command):
    """Run `spikepod`, checking its exit status and that it prints no traceback."""

    def run(*args, status=0, env=None, cwd=None):
        result = subprocess.run(
            [spikepod_command, *map(str, args)],
            capture_output=True,
            text=True,
            cwd=cwd,
            env={**os.environ, **(env or {})},
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
