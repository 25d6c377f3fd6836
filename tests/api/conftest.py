import pytest

from tests.harness.deployment import Deployment


@pytest.fixture(scope="session")
def api(tmp_path_factory, either_cluster):
    """A service with no worker and little patience: embedded, and then on a cluster."""
    folder = tmp_path_factory.mktemp("api")
    with Deployment(folder, either_cluster, client_timeout_seconds=3) as deployment:
        yield deployment.serve()
