"""A training process that makes no progress gives its worker up, and a slow one does not."""

import pytest

from tests.harness.deployment import Deployment, tiny_spec

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lab(tmp_path_factory, either_cluster, sabotage):
    settings = {"lease_seconds": 8, "stall_seconds": 16}
    with Deployment(tmp_path_factory.mktemp("stalls"), either_cluster, **settings) as deployment:
        deployment.serve().worker("w", environment=sabotage)
        yield deployment


def log_of(lab, code):
    """The log of a job that runs this in its first attempt."""
    flag = lab.folder / "first"
    flag.touch()
    name = f"import time\nif os.path.exists(f := {str(flag)!r}):\n os.remove(f)\n {code}"
    return "\n".join(line.text for line in lab.client.submit(tiny_spec(name=name)).wait().logs())


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("os.kill(os.getpid(), 19)", "froze, and did nothing for 8 s"),
        ("time.sleep(999)", "froze, and did nothing for 8 s"),
        ("while 1: pass", "made no progress for 16 s"),
    ],
    ids=["stopped", "asleep", "spinning"],
)
def test_a_frozen_training_process_is_replaced(lab, code, words):
    assert words in log_of(lab, code)


def test_a_batch_may_take_longer_than_the_lease(lab):
    assert "the training process" not in log_of(
        lab, "t = time.time()\n while time.time() < t + 10: 0"
    )
