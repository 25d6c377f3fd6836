"""The service on a small file system of its own, which then fills up."""

import hashlib
import random
import shutil
import zipfile

import pytest

from spikepod import JobFailed, SpikepodError
from spikepod.errors import TooLarge
from tests.harness.deployment import Deployment, reaches, tiny_spec
from tests.harness.disks import NoPrivateMounts, small_disk
from tests.harness.processes import until

pytestmark = pytest.mark.slow
MIB = 2**20


@pytest.fixture(scope="module")
def cramped(tmp_path_factory, either_cluster):
    """48 MiB, of which 12 are the reserve."""
    folder = tmp_path_factory.mktemp("cramped")
    try:
        with (
            small_disk(folder / "disk", 48) as disk,
            Deployment(folder, either_cluster, disk, checkpoint_seconds=0.2, lease_seconds=8) as d,
        ):
            d.serve().worker("w")
            yield d
    except NoPrivateMounts as error:
        pytest.skip(str(error))


def under_way(deployment):
    job = deployment.client.submit(tiny_spec(epochs=100_000))
    reaches(job, "running", epoch=3)
    until(job.artifacts)
    return job


def test_a_full_disk_fails_one_job_and_still_lets_users_make_room(cramped, tmp_path):
    client, job = cramped.client, under_way(cramped)
    behind, spare = client.submit(tiny_spec()), client.submit(tiny_spec())

    def failed_though_whatever_is_freed_is_taken():
        cramped.disk.fill()
        return job.refresh().state == "failed"

    until(failed_though_whatever_is_freed_is_taken)
    with pytest.raises(JobFailed, match=r"No space left on device|disk is full"):
        job.wait()
    until(lambda: "disk is full" in (client.workers()[0].fault or ""))
    cramped.disk.fill()
    spare.remove()
    assert (behind.refresh().state, behind.record.attempt) == ("queued", 0)
    saved = job.download(tmp_path / "saved")  # which checks each file's digest
    epochs = len((saved / "metrics.jsonl").read_text().splitlines())

    cramped.disk.clear()
    behind.wait()
    reaches(job.resume(), "running", attempt=2, epoch=job.record.epoch + 3)
    assert any(line.text.startswith(f"resuming after {epochs} epochs") for line in job.logs())
    reaches(job.cancel(), "cancelled")


def test_nothing_that_is_uploaded_takes_the_room_of_a_running_job(cramped, tmp_path):
    job, free = under_way(cramped), shutil.disk_usage(cramped.disk.reach(cramped.disk.path)).free
    content = random.Random(0).randbytes(free - 4 * MIB)  # it fits, but only into the reserve
    (tmp_path / "large").write_bytes(content)
    with pytest.raises(TooLarge, match="disk is nearly full"):
        cramped.client.add_dataset("large", tmp_path / "large")
    path = f"/blobs/{hashlib.sha256(content).hexdigest()}"
    for body in (content, (content[n : n + MIB] for n in range(0, len(content), MIB))):
        assert cramped.http.put(path, content=body).status_code == 413

    with zipfile.ZipFile(tmp_path / "swells.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for n in range(14):  # each is over 1 MiB, and so is unpacked to the disk
            archive.writestr(f"{n % 2}/{n}.bin", bytes([30, 30, 127, 255, n]) * 215_000)
    with pytest.raises(SpikepodError, match="converting the data would leave less"):
        cramped.client_for("bob", patience=0).add_dataset("swells", tmp_path / "swells.zip")

    reaches(job, "running", epoch=job.refresh().record.epoch + 20)
    assert job.record.attempt == 1
    reaches(job.cancel(), "cancelled")
