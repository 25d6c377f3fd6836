"""Each release's own client, taken from the history, against today's service."""

import io
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.compatibility.make_samples import SAMPLES
from tests.compatibility.releases import RELEASES, git
from tests.harness.deployment import tiny_spec

pytestmark = pytest.mark.slow


@pytest.fixture(params=RELEASES)
def sample(request):
    """Only of the versions whose commit is known."""
    return SAMPLES / request.param


@pytest.mark.parametrize("part", ["methods", "commands"])
def test_the_old_client_works(sample, service, part, tmp_path):
    run_released(sample, service, tmp_path, "use_client.py", sample / "dataset.zip", part)


def test_the_old_client_follows_a_regression(sample, service, regression_sweep, tmp_path):
    shown = run_released(sample, service, tmp_path, "follow_sweep.py", str(regression_sweep.id))
    assert "stopped early, ranked at epoch 2" in shown


def test_the_old_client_lists_a_job_with_replicas(sample, idle_service, tmp_path):
    job = idle_service.client.submit(tiny_spec(replicas=2, name="shared-out"))
    try:
        shown = run_released(sample, idle_service, tmp_path, "show_job.py", str(job.id))
    finally:
        job.cancel()
    assert shown.count("shared-out") >= 2


def run_released(sample, service, tmp_path, name, *arguments):
    archive = git("archive", "--format=zip", RELEASES[sample.name], "sdk")
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    sdk, program = tmp_path / "sdk", Path(__file__).with_name(name)
    assert f'version = "{sample.name}"' in (sdk / "pyproject.toml").read_text()
    # -S leaves out the installed packages; these links bring back all but today's spikepod.
    (libraries := tmp_path / "libraries").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "spikepod" not in entry.name:
            (libraries / entry.name).symlink_to(entry)
    path = os.pathsep.join(map(str, (sdk, libraries)))
    access = {"SPIKEPOD_URL": service.url, "SPIKEPOD_TOKEN": service.token}
    result = subprocess.run(
        [sys.executable, "-S", "-P", program, sdk, *arguments],
        env=os.environ | access | {"PYTHONPATH": path, "COLUMNS": "200"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout
