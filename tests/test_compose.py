"""docker-compose.yml: Compose must accept it, and its commands must work against real servers.

No container is started. The commands run here, with the servers' names turned to loopback ports.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

import spikepod
from tests.harness import servers
from tests.harness.deployment import tiny_spec
from tests.harness.processes import Process, free_port

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def program(name):
    try:
        return servers.program(name)
    except servers.MissingServer as error:
        pytest.skip(str(error))


def config(env_file):
    command = [program("docker-compose"), "--env-file", env_file, "--profile", "*", "config"]
    return subprocess.run(
        [*command, "--format", "json"], cwd=ROOT, env={}, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    env_file = tmp_path_factory.mktemp("compose") / "env"
    subprocess.run([ROOT / "docker/make-env", env_file], check=True)
    assert env_file.stat().st_mode & 0o777 == 0o600
    assert subprocess.run([ROOT / "docker/make-env", env_file], capture_output=True).returncode
    result = config(env_file)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_there_are_no_default_secrets():
    result = config(os.devnull)
    assert result.returncode != 0
    assert "run docker/make-env" in result.stderr


def test_every_service_is_checked_unprivileged_and_on_loopback(services):
    for name, service in services.items():
        assert service["user"] not in ("root", "0"), name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        assert ("SPIKEPOD_ADMIN_TOKEN" in service["environment"]) == (name == "api")
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()


def test_replicas_are_one_switch(services, tmp_path):
    subprocess.run([ROOT / "docker/make-env", env_file := tmp_path / "env"], check=True)
    env_file.write_text(env_file.read_text() + "REPLICAS=1\n")
    switched = json.loads(config(env_file).stdout)["services"]
    for name in ("worker", "worker-gpu"):
        before, after = services[name], switched[name]
        assert after["build"]["args"]["EXTRAS"] == before["build"]["args"]["EXTRAS"] + ",replicas"
        addresses = [each["environment"]["SPIKEPOD_REPLICA_ADDRESS"] for each in (before, after)]
        assert addresses == ["", "eth0"]
        assert "ports" not in after


class Containers:
    """Runs each service's command and health check, in a folder of its own."""

    def __init__(self, services, postgres, folder, stack):
        self.services, self.folder, self.stack = services, folder, stack
        self.ports = {port: free_port() for port in ("8470", "6379", "8333")}
        self.ports["5432"] = postgres.port
        self.database = postgres.new_database().rpartition("/")[2]
        self.flags = {"broker": ["--bind", "127.0.0.1"], "storage": servers.inner_s3_ports()}
        (folder / "objects").mkdir()
        # SeaweedFS's image has this file, which names a folder that our user cannot write.
        (folder / ".seaweedfs").mkdir()
        (folder / ".seaweedfs/filer.toml").write_text(
            f'[leveldb2]\nenabled = true\ndir = "{os.devnull}/filerldb2"\n'
        )

    def here(self, text):
        text = re.sub(r"\b(database|broker|storage)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = text.replace("5432/spikepod", f"5432/{self.database}").replace("$$", "$")
        text = re.sub(r"\b(8470|6379|8333|5432)\b", lambda port: str(self.ports[port[1]]), text)
        return text.replace("/objects", str(self.folder / "objects"))

    def environment(self, name):
        folders = [Path(x).parent for x in (sys.executable, program("weed"), program("pg_isready"))]
        return {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "HOME": str(self.folder),
            "SPIKEPOD_HOME": str(self.folder / name),
            "CUDA_VISIBLE_DEVICES": "",
            **{key: self.here(value) for key, value in self.services[name]["environment"].items()},
        }

    def healthy(self, name):
        kind, *words = map(self.here, self.services[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        check = subprocess.run(command, env=self.environment(name), capture_output=True)
        return check.returncode == 0

    def start(self, name):
        (self.folder / name).mkdir()
        assert not self.healthy(name)
        command = [*map(self.here, self.services[name]["command"]), *self.flags.get(name, ())]
        options = {"env": self.environment(name), "cwd": self.folder / name}
        process = Process(command, self.folder / f"{name}.log", **options).start()
        self.stack.callback(process.kill_all)
        return process

    def up(self, name):
        process = self.start(name)
        process.wait_for(lambda: self.healthy(name))
        return process


@pytest.fixture
def containers(services, postgres, tmp_path):
    with ExitStack() as stack:
        yield Containers(services, postgres, tmp_path, stack)


def test_its_commands_and_health_checks_train_a_job(services, containers, tmp_path):
    assert containers.healthy("database")
    running = {name: containers.up(name) for name in ("broker", "storage", "api", "worker")}
    token = services["api"]["environment"]["SPIKEPOD_ADMIN_TOKEN"]
    job = spikepod.Client(f"127.0.0.1:{containers.ports['8470']}", token).submit(tiny_spec()).wait()
    stranger = httpx.get(f"http://127.0.0.1:{containers.ports['8333']}/spikepod", trust_env=False)
    assert stranger.status_code == 403
    assert (job.download(tmp_path / "run") / "model.safetensors").is_file()
    assert running["worker"].stop() == 0
    # The index of the files must lie in the volume, as they do, to outlive the container.
    assert [volume["target"] for volume in services["storage"]["volumes"]] == ["/objects"]
    assert any((tmp_path / "objects/filerldb2").rglob("CURRENT"))


def test_a_worker_is_not_healthy_before_its_device_has_passed(containers):
    worker = containers.start("worker-gpu")
    assert worker.popen.wait(120) != 0
    assert re.search("cuda|GPU", worker.output())
    assert not containers.healthy("worker-gpu")
