import errno
from pathlib import Path

import pytest

from spikepod_store.db.paging import Window
from spikepod_store.outages import DiskFull
from spikepod_store.queue import partitions
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from spikepod_worker import binding
from tests.harness.deployment import reaches, tiny_spec
from tests.harness.processes import until


@pytest.mark.slow
def test_a_partition_takes_one_worker(service, cli):
    name = until(service.client.workers)[0].name
    result = cli("worker", "--partition", name, env=service.environment, status=2)
    assert f"the partition '{name}' already has a worker" in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--partition", "../elsewhere"], "--partition should be"),
        (["--backend", "cpu", "--device", "1"], "goes with --backend cuda"),
        (["--devices", "2"], "goes with --backend ipu"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, options, words):
    assert words in cli("worker", *options, status=2).stderr


@pytest.mark.slow
def test_a_device_that_computes_wrongly_gets_no_jobs(deployment, tmp_path, cli):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if 'spikepod_store.isolation' in sys.orig_argv:\n"
        "    from spikepod_engine.backends.cpu import CpuBackend as B\n"
        "    step = B.step\n"
        "    B.step = lambda self, batch, training, lr: step(self, batch, training, 2 * lr)\n"
    )
    result = cli("worker", env=deployment.environment | {"PYTHONPATH": str(tmp_path)}, status=1)
    assert "the cpu back end disagrees with the reference" in result.stderr
    assert deployment.client.workers() == []


@pytest.mark.slow
def test_unnamed_workers_on_one_machine_get_names_of_their_own(deployment):
    for number in range(2):
        deployment.process(f"unnamed{number}", "worker").start()
    until(lambda: len(deployment.client.workers()) == 2)
    first, second = deployment.client.workers()
    assert second.name == f"{first.name}-2"
    job = deployment.client.submit(tiny_spec(partition=second.name))
    assert reaches(job, "succeeded").worker == second.name


def test_a_worker_that_starts_on_a_full_disk_waits_for_room(tmp_path, monkeypatch):
    def failing_once(call, error):
        errors = [error]

        def instead(*arguments, **options):
            if errors:
                raise errors.pop()
            return call(*arguments, **options)

        return instead

    no_space, full = OSError(errno.ENOSPC, "No space left"), DiskFull("database or disk is full")
    with Store(Settings(home=tmp_path)) as store:
        monkeypatch.setattr(binding, "_examine", lambda *_: {"devices": 1, "environment": {}})
        monkeypatch.setattr(Path, "mkdir", failing_once(Path.mkdir, no_space))
        monkeypatch.setattr(partitions, "register", failing_once(partitions.register, full))
        with binding.bound(store, binding.Request("cpu", "w")):
            assert [w.status for w in partitions.list_workers(store, Window()).items] == ["idle"]
