"""Fixtures for tests of the service. A test on PostgreSQL, Redis or S3 is `slow`."""

import pytest

from tests.harness import servers
from tests.harness.deployment import Deployment
from tests.harness.tracking import tracking_spec

BOTH = ["embedded", pytest.param("clustered", marks=pytest.mark.slow)]


def _session_server(kind):
    @pytest.fixture(scope="session")
    def fixture():
        try:
            with servers.running(kind) as server:
                yield server
        except servers.MissingServer as error:
            pytest.skip(str(error))

    return fixture


postgres, redis_server, s3 = map(_session_server, (servers.Postgres, servers.Redis, servers.S3))


@pytest.fixture(scope="session")
def cluster(postgres, redis_server, s3):
    return servers.Cluster(postgres, redis_server, s3)


@pytest.fixture(scope="session", params=BOTH)
def either_cluster(request):
    """None for the embedded set-up, and then a cluster."""
    return request.getfixturevalue("cluster") if request.param == "clustered" else None


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """An embedded service with one worker. Tests share it, so leave no job running."""
    with Deployment(tmp_path_factory.mktemp("service")) as deployment:
        yield deployment.serve(worker=True)


@pytest.fixture(scope="session")
def idle_service(tmp_path_factory):
    """An embedded service with no worker, shared likewise."""
    with Deployment(tmp_path_factory.mktemp("idle"), max_upload="8MiB") as deployment:
        yield deployment.serve()


@pytest.fixture(scope="session")
def regression_sweep(service, tmp_path_factory):
    """A run that learns, and one that cannot and would go on for ever, but for halving."""
    spec = tracking_spec(tmp_path_factory.mktemp("tracking"), epochs=4)
    grid = {"train": [spec["train"], {"lr": 0, "epochs": 1_000_000}]}
    return service.client.submit_sweep(spec, grid=grid, halving=2).wait(timeout=300)
