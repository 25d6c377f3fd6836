"""Each job is a fresh fork of the process that its worker keeps ready."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys

import psutil
import pytest

from spikepod import JobFailed
from tests.harness.deployment import Deployment, fork_server, reaches, tiny_spec, training_process
from tests.harness.processes import has_ended, is_gone, until

pytestmark = pytest.mark.slow
LITTER = """
import subprocess
sys.litter = os.environ['LITTER'] = 'x'; open('litter', 'w').close()
print('pids', os.getpid(), subprocess.Popen(['sleep', '600']).pid)
"""
SEARCH = (
    "print('found', hasattr(sys, 'litter'), 'LITTER' in os.environ, os.path.exists('litter'),"
    " os.getpid(), os.getppid())"
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("forks"), checkpoint_seconds=0.2) as deployment:
        yield deployment.serve()


@pytest.fixture(scope="module")
def worker(lab, sabotage):
    return lab.worker("w", environment=sabotage)


def said(lab, code, first_word):
    job = lab.client.submit(tiny_spec(name=code.strip(), partition="w")).wait()
    return next(x.text.split()[1:] for x in job.logs() if x.text.startswith(first_word))


def test_a_job_leaves_nothing_behind_for_the_next(lab, worker):
    pids = [int(pid) for pid in said(lab, LITTER, "pids")]
    server = fork_server(worker)
    held = psutil.Process(server.pid).num_fds()
    *found, pid, parent = said(lab, SEARCH, "found")
    assert found == ["False"] * 3
    assert (int(pid) in pids, int(parent)) == (False, server.pid)
    until(lambda: all(map(has_ended, pids)))
    assert (server.num_fds(), server.children()) == (held, [])
    assert not any("TOKEN" in name for name in server.environ())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_server_that_died_or_froze_costs_the_next_job_nothing(lab, worker, number):
    server = until(lambda: fork_server(worker))
    server.send_signal(number)
    until(lambda: is_gone(server) or server.status() == psutil.STATUS_STOPPED)
    assert lab.client.submit(tiny_spec(partition="w")).wait().record.attempt == 1
    assert is_gone(server)


def test_a_job_whose_server_dies_goes_on_in_another_process(lab, worker):
    job = lab.client.submit(tiny_spec(epochs=100_000, partition="w"))
    epoch = reaches(job, "running", epoch=1).epoch
    child = training_process(worker)
    fork_server(worker).kill()
    reaches(job, "running", attempt=2, epoch=epoch + 1)
    until(lambda: is_gone(child), "the orphan to end", seconds=30)
    reaches(job.cancel(), "cancelled")


def test_sigterm_to_every_process_lets_the_job_save_its_checkpoint(lab, worker):
    job = lab.client.submit(tiny_spec(epochs=100_000, partition="w"))
    reaches(job, "running", epoch=1)
    for process in (fork_server(worker), training_process(worker)):
        process.terminate()
    reaches(job, "running", attempt=2)
    reaches(job.cancel(), "cancelled")
    assert "queued: the training process was told to stop" in [x.text for x in job.logs()]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_idle_worker_takes_its_server_with_it(lab, number):
    worker = lab.worker("idle")
    until(lambda: fork_server(worker))
    children = worker.descendants()
    worker.stop(number)
    until(lambda: all(map(is_gone, children)))


def test_a_server_that_cannot_start_fails_the_job_and_says_why(lab, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif 'spikepod_worker.training' in sys.orig_argv: sys.modules['numpy'] = None\n"
    )
    worker = lab.worker("broken", environment={"PYTHONPATH": str(tmp_path)})
    with pytest.raises(JobFailed, match="exited with status 1 as it started: see the worker's log"):
        lab.client.submit(tiny_spec(partition="broken")).wait()
    assert "import of numpy halted" in worker.output()
    assert worker.stop() == 0


def test_a_server_whose_worker_dies_with_an_answer_unread_ends_quietly():
    program = "import sys, spikepod_worker.forkserver as f; f.serve(int(sys.argv[1]))"
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-c", program, str(theirs.fileno())]
    with theirs:
        server = subprocess.Popen(command, pass_fds=[theirs.fileno()], stderr=subprocess.PIPE)
    with ours, open(os.devnull, "w") as nowhere:  # noqa: PTH123
        socket.send_fds(ours, [struct.pack("i", 0)], [nowhere.fileno()] * 2)
        select.select([ours], [], [], 60)
    assert server.communicate()[1] == b""
