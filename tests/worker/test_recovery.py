"""A job that is stopped, in any way, goes on to the weights of one that never was."""

import signal

import psutil
import pytest

from spikepod import JobFailed
from spikepod_store.settings import Settings
from spikepod_store.store import Store
from tests.harness.brakes import Brake
from tests.harness.deployment import Deployment, model_digest, reaches, tiny_spec, training_process
from tests.harness.processes import is_gone, until

pytestmark = pytest.mark.slow
EPOCHS = 12


@pytest.fixture(scope="module")
def undisturbed(service):
    return model_digest(service.client.submit(tiny_spec(epochs=EPOCHS)).wait())


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recovery")
    brake = Brake(folder, epochs=6, early=0.02, late=0.42)
    with Deployment(folder, lease_seconds=8, checkpoint_seconds=0.3).serve() as deployment:
        yield deployment, deployment.worker("w", environment=brake.environment), brake


@pytest.fixture
def scene(stage, undisturbed):
    """A job that is under way on the worker `w`, and has a checkpoint."""
    (brake := stage[2].file).touch()

    class Scene:
        deployment, worker = stage[:2]
        job = deployment.client.submit(tiny_spec(epochs=EPOCHS))
        release_brake = staticmethod(lambda: brake.unlink(missing_ok=True))

        def check_ends_as_if_undisturbed(self):
            self.release_brake()
            assert model_digest(self.job.wait()) == undisturbed
            assert [metrics.epoch for metrics in self.job.metrics()] == list(range(1, EPOCHS + 1))
            log = [line.text for line in self.job.logs()]
            assert any(text.startswith("resuming after") for text in log)
            return "\n".join(log)

    reaches(Scene.job, "running", epoch=2)
    until(Scene.job.artifacts)
    yield Scene()
    Scene.release_brake()
    if not Scene.worker.alive:
        Scene.worker.start()


def test_pause_and_resume(scene):
    asked = scene.job.pause().record
    assert (asked.state, asked.stop_request) in [("running", "pause"), ("paused", None)]
    reaches(scene.job, "paused")
    assert training_process(scene.worker) is None
    scene.job.resume()
    scene.check_ends_as_if_undisturbed()


def test_sigterm_checkpoints_and_hands_the_job_back(scene):
    assert scene.worker.stop() == 0
    reached = scene.job.refresh().record.epoch
    assert (scene.job.state, scene.deployment.client.workers()[0].status) == ("queued", "offline")
    scene.worker.start()
    assert f"resuming after {reached} epochs" in scene.check_ends_as_if_undisturbed()


def test_a_killed_workers_job_is_requeued_after_the_lease(scene):
    children = scene.worker.descendants()
    scene.worker.stop(signal.SIGKILL)
    until(lambda: all(map(is_gone, children)), "the training process to follow its worker")
    reaches(scene.job, "queued")
    scene.worker.start()
    assert "the worker w lost its lease" in scene.check_ends_as_if_undisturbed()


def test_a_killed_training_process_is_started_again(scene):
    training_process(scene.worker).kill()
    assert "was killed by SIGKILL" in scene.check_ends_as_if_undisturbed()


def test_an_urgent_job_preempts_by_checkpoint(scene):
    urgent = scene.deployment.client.submit(tiny_spec(epochs=1, priority=1)).wait()
    assert "pre-empted" in scene.check_ends_as_if_undisturbed()
    assert urgent.record.finished_at < scene.job.record.finished_at


def test_a_drained_worker_finishes_its_job_and_takes_no_other(scene):
    assert scene.deployment.client.drain_worker("w").status == "draining"
    behind = scene.deployment.client.submit(tiny_spec())
    scene.release_brake()
    assert scene.job.wait().record.attempt == 1
    assert behind.refresh().record.waiting.endswith("w is drained")
    scene.deployment.client.enable_worker("w")
    behind.wait()


def test_cancel_ends_the_training_process(scene):
    child = training_process(scene.worker)
    with pytest.raises(JobFailed, match="was cancelled"):
        scene.job.cancel().wait()
    assert is_gone(child)


def test_wait_outlasts_a_restart_of_the_api(scene):
    events, epochs = scene.job.events(), []
    for event in events:
        if hasattr(event, "train_loss"):
            epochs.append(event.epoch)
            if len(epochs) == 2:
                scene.deployment.api.stop(signal.SIGKILL)
                scene.deployment.api.start()
                scene.release_brake()
    assert (scene.job.state, epochs) == ("succeeded", list(range(1, EPOCHS + 1)))


def test_a_checkpoint_that_cannot_be_written_spoils_no_earlier_one(scene):
    training_process(scene.worker).rlimit(psutil.RLIMIT_FSIZE, (8192, 8192))
    with pytest.raises(JobFailed, match=r"cannot write .*/(checkpoint|outbox).*File too large"):
        scene.job.wait()
    scene.job.resume()
    scene.check_ends_as_if_undisturbed()


def test_wake_ups_sent_thrice_to_two_workers_make_one_attempt(deployment):
    cancelled = deployment.client.submit(tiny_spec()).cancel()
    names = ["a", "b"]
    for name in names:
        deployment.worker(name)
    job = deployment.client.submit(tiny_spec())
    with Store(Settings(home=deployment.home)) as store:
        for name in names * 3:
            store.waker.send(name)
    assert job.wait().record.attempt == 1
    until(lambda: not list((deployment.home / "queue").glob("*.msg")), "the messages to be read")
    assert (cancelled.refresh().state, cancelled.record.attempt) == ("cancelled", 0)


@pytest.mark.timeout(900)
def test_a_workers_fiftieth_job_finds_it_no_larger_than_its_first(deployment):
    worker = psutil.Process(deployment.worker("w").popen.pid)

    def footprint_after(count):
        for job in [deployment.client.submit(tiny_spec(epochs=1)) for _ in range(count)]:
            job.wait()
        until(lambda: len(worker.children()) == 2)  # the fork server and its watchdog
        return worker.memory_info().rss / 2**20, worker.num_fds(), worker.num_threads()

    (mib, files, threads), after = footprint_after(1), footprint_after(49)
    assert after[0] < mib + 8
    assert after[1] <= files + 10  # the pool may have opened connections; a leak would be 49
    assert after[2] <= threads + 2
