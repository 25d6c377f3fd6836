"""The manual's commands and code, run as a reader would: in order, in one folder.

`sh` and `python` blocks are run, each by itself, unless the line before is `<!-- not run: why -->`.
A `yaml` block that starts with `# name.yaml` is saved under that name.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from docs import make_api, make_features, make_spec
from tests.harness.processes import Process, free_port

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)


class Reader(ExitStack):
    """Someone at a terminal. A service that they start gets a free port, and ends with them."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "SPIKEPOD_HOME": str(folder / "home"),
            "SPIKEPOD_URL": self.url,
        }

    def follow(self, text):
        """Do what a page says, and give the number of blocks that ran."""
        ran = 0
        for skipped, language, code in BLOCK.findall(text):
            if language == "yaml" and (name := re.match(r"# ([\w-]+\.yaml)\n", code)):
                (self.folder / name[1]).write_text(code)
            elif language in ("sh", "python") and not skipped:
                self.type_in(code) if language == "sh" else self.run(sys.executable, "-c", code)
                ran += 1
        return ran

    def type_in(self, script):
        before, *rest = re.split(
            r"^(spikepod serve.*?) +&(?: +#.*)?$", script, maxsplit=1, flags=re.M
        )
        self.run("bash", "-euo", "pipefail", "-c", before)
        if rest:
            command, log = [*shlex.split(rest[0]), "--port", self.port], self.folder / "serve.log"
            service = Process(command, log, cwd=self.folder, env=self.environment).start()
            self.callback(service.kill_all)
            service.wait_for(self.is_served)
            self.type_in(rest[1])

    def is_served(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/readyz", trust_env=False).is_success
        return False

    def run(self, *command):
        result = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stdout}{result.stderr}"
        print(result.stderr + result.stdout)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "pages",
    [
        ["README.md", "docs/python.md", "docs/neurons.md"],
        ["docs/tutorial.md", "docs/export.md", "docs/import.md", "docs/snntorch.md"],
    ],
    ids=["readme", "tutorial"],
)
def test_the_pages_run(tmp_path, pages):
    pytest.importorskip("norse")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with Reader(tmp_path) as reader:
        for page in pages:
            assert reader.follow((ROOT / page).read_text()), f"{page} has nothing to run"


def test_a_failing_command_fails_the_page_unless_it_is_marked(tmp_path):
    block = "```sh\nfalse\ntrue\n```\n"
    assert Reader(tmp_path).follow(f"<!-- not run: it fails -->\n{block}") == 0
    with pytest.raises(AssertionError, match="false"):
        Reader(tmp_path).follow(block)


def test_the_spec_page_is_current():
    assert make_spec.PAGE.read_text() == make_spec.page(), "run `python -m docs.make_spec`"


def test_the_api_page_is_current():
    assert make_api.PAGE.read_text() == make_api.page(), "run `python -m docs.make_api`"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_table_of_features_is_what_the_back_ends_declare():
    assert make_features.PAGE.read_text() == make_features.page(), "run docs.make_features"
