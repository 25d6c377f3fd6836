"""A worker whose connection to Redis breaks at the worst moment."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from tests.harness.deployment import Deployment, tiny_spec
from tests.harness.processes import until


@contextmanager
def hanging_up_at(command, url):
    """Another address of that Redis, which drops any connection that sends the command."""
    server = urlsplit(url)

    def relay(client, *_):
        with socket.create_connection((server.hostname, server.port)) as redis, suppress(OSError):
            while True:
                sender = select.select([client, redis], [], [])[0][0]
                data = sender.recv(2**16)
                if not data or (sender is client and command in data):
                    return
                (redis if sender is client else client).sendall(data)

    with socketserver.ThreadingTCPServer((server.hostname, 0), relay) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield url.replace(f":{server.port}/", f":{front.server_address[1]}/")
        finally:
            front.shutdown()


@pytest.mark.slow
def test_a_wake_up_that_cannot_be_acknowledged_is_only_a_warning(tmp_path, cluster):
    with (
        hanging_up_at(b"ZREM", cluster.redis.url) as url,
        Deployment(tmp_path, cluster).serve() as deployment,
    ):
        worker = deployment.worker("w", environment={"SPIKEPOD_BROKER_URL": url})

        def complaints():
            deployment.client.submit(tiny_spec(partition="nowhere")).cancel()  # wakes the idle
            return [line for line in worker.output().split("\n")[:-1] if "Couldn't ack" in line]

        assert json.loads(until(complaints)[0])["level"] == "warning"
        assert deployment.client.submit(tiny_spec()).wait().state == "succeeded"
        assert "Traceback" not in worker.output()
