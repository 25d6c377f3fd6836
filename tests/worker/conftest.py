import textwrap

import pytest

from tests.harness.deployment import Deployment


@pytest.fixture
def deployment(tmp_path):
    """An API with short leases and frequent checkpoints, and no worker yet."""
    with Deployment(tmp_path, lease_seconds=8, checkpoint_seconds=0.3) as opened:
        yield opened.serve()


@pytest.fixture(scope="session")
def sabotage(tmp_path_factory):
    """A worker's variables under which a job, in its epoch 2, runs its own name as Python."""
    folder = tmp_path_factory.mktemp("sabotage")
    script = """
        import os, sys

        if "spikepod_worker.training" in sys.orig_argv:
            from spikepod_engine.train import trainer
            from spikepod_engine.backends import DeviceError

            update = trainer._Run._update

            def sabotaged(run, *arguments):
                if len(run.state.history) == 1 and run.state.batch == 3 and run.spec.name:
                    exec(run.spec.name)
                update(run, *arguments)

            trainer._Run._update = sabotaged
    """
    (folder / "sitecustomize.py").write_text(textwrap.dedent(script))
    return {"PYTHONPATH": str(folder)}
