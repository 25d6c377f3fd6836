"""PostgreSQL, Redis and SeaweedFS's S3, each a process of our own that can be restarted."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import redis
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.harness.processes import Process, free_port, is_gone, until

BUCKET = "spikepod"
LOOPBACK = "127.0.0.1"


class MissingServer(Exception):
    pass


def program(name):
    """From the PATH, from Debian's place for PostgreSQL, or from where `.ci/setup` installs it."""
    folders = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        Path(__file__).parents[2] / ".ci/tools/servers/bin",
        os.environ["PATH"],
    ]
    if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
        return found
    raise MissingServer(f"{name} is not installed: see .ci/setup/servers.sh")


class Server:
    """`restart` is a crash and a recovery, with the data kept."""

    crash_signal = signal.SIGKILL
    process: Process

    def start(self):
        self.process.start().wait_for(self.answers)
        return self

    def stop(self):
        if self.process.alive:
            children = self.process.descendants()
            self.process.stop(self.crash_signal)
            until(lambda: all(map(is_gone, children)))

    def restart(self):
        self.stop()
        self.start()


class Postgres(Server):
    crash_signal = signal.SIGQUIT  # no checkpoint: the next start recovers from the log

    def __init__(self, folder, host):
        self.host, self.port, data = host, free_port(), folder / "postgres"
        data.mkdir()
        options = {"cwd": data}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            shutil.chown(data, "nobody")
            options["user"] = "nobody"
        initdb = [
            program("initdb"),
            "-D",
            data,
            "-U",
            "spikepod",
            "-A",
            "trust",
            "-N",
            "-E",
            "UTF8",
        ]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **options)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write(f"host all all {host}/24 trust\n" * (host != LOOPBACK))
        command = [program("postgres"), "-D", data, "-p", self.port, "-h", host, "-k", ""]
        self.process = Process(command, folder / "postgres.log", **options)

    def url(self, name):
        return f"postgresql://spikepod@{self.host}:{self.port}/{name}"

    def answers(self):
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


class Redis(Server):
    def __init__(self, folder, host):
        port, password = free_port(), secrets.token_hex(8)
        self.url = f"redis://:{password}@{host}:{port}/0"
        command = [program("redis-server"), "--bind", host, "--port", port, "--save", ""]
        self.process = Process(
            [*command, "--requirepass", password], folder / "redis.log", cwd=folder
        )

    def answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.RedisError:
            return False

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class S3(Server):
    def __init__(self, folder, host):
        data = folder / "s3"
        data.mkdir()
        port = free_port()
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{port}",
            "AWS_ACCESS_KEY_ID": "spikepod",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        command = [program("weed"), "server", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-master.electionTimeout=1s", "-volume.max=0"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=100MiB"]
        command += ["-s3", f"-s3.ip.bind={host}", f"-s3.port={port}"]
        command += ["-s3.port.iceberg=0", *inner_s3_ports()]
        self.process = Process(command, folder / "s3.log", cwd=data, env=self.environment)

    def objects(self, prefix=None):
        return S3Store(
            BUCKET,
            prefix=prefix,
            endpoint=self.environment["AWS_ENDPOINT_URL"],
            access_key_id=self.environment["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.environment["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def answers(self):
        try:
            return bool(self.objects().put("ready", b"1"))
        except BaseError:
            return False


def inner_s3_ports():
    """Flags that move SeaweedFS's other servers off their usual ports."""
    flags = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    return [f"-{flag}={free_port()}" for flag in (*flags, "s3.port.grpc")]


@contextmanager
def running(kind, host=LOOPBACK):
    """A server with a folder of its own, which a user other than ours may need to reach."""
    with tempfile.TemporaryDirectory(prefix="spikepod-server-") as folder:
        Path(folder).chmod(0o711)
        server = kind(Path(folder), host)
        try:
            yield server.start()
        finally:
            server.stop()


class Cluster:
    """All three."""

    def __init__(self, postgres, broker, s3):
        self.postgres, self.redis, self.s3 = postgres, broker, s3

    def environment(self):
        """The settings of a new, empty deployment."""
        return {
            "SPIKEPOD_DATABASE_URL": self.postgres.new_database(),
            "SPIKEPOD_BROKER_URL": self.redis.url,
            "SPIKEPOD_STORAGE_URL": f"s3://{BUCKET}/{secrets.token_hex(4)}",
            **self.s3.environment,
        }


@contextmanager
def cluster(host=LOOPBACK):
    with ExitStack() as stack:
        yield Cluster(*(stack.enter_context(running(kind, host)) for kind in (Postgres, Redis, S3)))
