import pytest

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
