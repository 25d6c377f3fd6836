"""Each distribution, built from a copy of the tree and installed far from it, as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.compatibility.make_runs import QUADRATIC
from tests.harness.deployment import tiny_spec

ROOT = Path(__file__).resolve().parents[2]
builds = pytest.mark.timeout(1800)


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, (result.stdout + result.stderr)[-5000:]
    return result


class Environment:
    """A new virtual environment, whose commands run in an empty folder."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "venv/bin"
        run(sys.executable, "-m", "venv", folder / "venv")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        # In a third of the time. The other tests run the kernels as a release builds them.
        self.variables["CMAKE_ARGS"] = "-DCMAKE_CXX_FLAGS_RELEASE=-Og"

    def run(self, program, *arguments, status=0, **variables):
        env = self.variables | {"SPIKEPOD_HOME": str(self.folder / "home")} | variables
        return run(self.bin / program, *arguments, status=status, cwd=self.folder, env=env)

    def install_spikepod(self, requirement):
        """Only the dependencies are kept from an earlier test."""
        self.run("pip", "uninstall", "--yes", "spikepod")
        shutil.rmtree(self.folder / "home", ignore_errors=True)
        self.run("pip", "install", "--no-compile", requirement)

    def check_demo(self):
        accuracy = re.search(r"test accuracy +([\d.]+)%", self.run("spikepod", "demo").stdout)
        assert float(accuracy[1]) > 80

    def check_written_neuron(self):
        """It is compiled from the installed headers, with no compiler on the PATH."""
        place = "import spikepod_engine; print(spikepod_engine.__file__)"
        assert Path(self.run("python", "-c", place).stdout.strip()).is_relative_to(self.folder)
        layers = [{"size": 16, "neuron": "quadratic"}]
        model = {"neurons": {"quadratic": QUADRATIC}, "layers": layers}
        (self.folder / "own.json").write_text(json.dumps(tiny_spec(epochs=1) | {"model": model}))
        shutil.rmtree(self.folder / "own", ignore_errors=True)
        self.run("spikepod", "train", "own.json", "--out", "own", PATH="")
        assert list((self.folder / "home/neurons").glob("*.so"))


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A git repository of the files as they are now, without what git ignores."""
    copy = tmp_path_factory.mktemp("tree")
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    settings = ["user.name=test", "user.email=test@localhost", "commit.gpgsign=false"]
    git = ["git", *(part for setting in settings for part in ("-c", setting))]
    for command in (["init"], ["add", "."], ["commit", "--message", "The tree under test"]):
        run(*git, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("full"))


@builds
@pytest.mark.slow
def test_the_source_distribution_builds_a_wheel_that_runs_the_demo(tree, full, tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, tree)
    (sdist,) = tmp_path.glob("*.tar.gz")
    assert sdist.stat().st_size < 5 * 2**20
    # Installing a source distribution is these same two steps.
    full.run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, sdist)
    full.install_spikepod(*tmp_path.glob("*.whl"))
    full.check_demo()

    variables = {"SPIKEPOD_HOME": str(full.folder / "local")}
    spec = tiny_spec(epochs=1)
    spec["model"]["layers"][0]["reset"] = "zero"
    (full.folder / "job.json").write_text(json.dumps(spec))
    full.run("spikepod", "train", "job.json", "--out", "run", **variables)
    full.run("spikepod", "export", "run", "--nir", "m.nir", "--check", "randman", **variables)
    full.check_written_neuron()
    bare = {"PATH": "", "SPIKEPOD_HOME": str(full.folder / "bare")}
    assert "accuracy" in full.run("spikepod", "evaluate", "own", "randman", **bare).stdout
    without_extra = full.run("python", "-c", "import spikepod_engine.torch", status=1)
    assert "install spikepod with its `torch` extra" in without_extra.stderr


@builds
@pytest.mark.slow
def test_a_git_url_installs_and_runs_the_demo(tree, full):
    full.install_spikepod(f"git+{tree.as_uri()}")
    full.check_demo()
    full.check_written_neuron()


@builds
@pytest.mark.slow
def test_the_client_alone_submits_with_no_compiler(tree, service, tmp_path):
    shutil.copytree(tree / "sdk", tmp_path / "sdk")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, tmp_path / "sdk")
    client = Environment(tmp_path)
    client.variables |= {"PATH": str(client.bin), "CC": "/absent", "CXX": "/absent"}
    client.run("pip", "install", "--no-compile", *tmp_path.glob("*.tar.gz"))
    assert "numpy" not in client.run("pip", "list").stdout

    for number in range(8):
        folder = tmp_path / "recordings" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.csv").write_text(f"time_ms,channel\n{number},{number % 2}\n")
    (tmp_path / "job.json").write_text(json.dumps(tiny_spec() | {"data": {"source": "recordings"}}))
    access = {"SPIKEPOD_URL": service.url, "SPIKEPOD_TOKEN": service.token}
    job = client.run("spikepod", "submit", "job.json", "--wait", **access).stdout.split()[0]
    client.run("spikepod", "download", job, "--out", "run", **access)
    assert (tmp_path / "run/model.safetensors").is_file()
    assert client.run("spikepod", "--version").stdout.strip() == project(tree)["version"]
    assert "only the client" in client.run("spikepod", "train", "job.json", status=2).stderr


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_the_two_distributions_agree():
    whole, client = project(ROOT), project(ROOT / "sdk")
    for key in ("version", "requires-python", "scripts", "license"):
        assert client[key] == whole[key]
    assert set(client["dependencies"]) < set(whole["dependencies"])
