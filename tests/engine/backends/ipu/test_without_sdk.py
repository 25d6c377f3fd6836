"""What needs no PopTorch: messages for a machine without it, and the reading of partitions."""

import os
import sys

import pytest

from spikepod.errors import SpecError, SpikepodError
from spikepod.spec import JobSpec
from spikepod_engine.backends import partition_environment, plan
from spikepod_engine.backends.conformance import start_up_case
from spikepod_engine.backends.ipu import IpuBackend
from tests.ipu_kernels.poplar_sdk import SDK


@pytest.fixture
def tools(monkeypatch):
    monkeypatch.setenv("PATH", f"{SDK / 'bin'}{os.pathsep}{os.environ['PATH']}")


def test_train_and_worker_say_that_the_sdk_is_missing(cli, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("data: {source: randman, steps: 10}\nresources: {backend: ipu}")
    bare = {"PATH": os.defpath, "SPIKEPOD_HOME": str(tmp_path / "home")}
    trained = cli("train", spec, "--out", tmp_path / "run", status=2, env=bare)
    worked = cli("worker", "--backend", "ipu", "--partition", "pod4", status=2, env=bare)
    for result in (trained, worked):
        assert "needs Graphcore's Poplar SDK" in result.stderr
        assert "ipu-sim" in result.stderr


@pytest.mark.parametrize(
    ("python", "cause"),
    [("python0.1", "there is no python0.1"), (sys.executable, "cannot import poptorch")],
)
def test_the_wrong_python_is_named(tools, monkeypatch, python, cause):
    monkeypatch.setenv("SPIKEPOD_IPU_PYTHON", python)
    with pytest.raises(SpikepodError, match=f"{cause}.*SPIKEPOD_IPU_PYTHON"):
        IpuBackend(start_up_case(None).setup)


def test_adam_with_both_decay_and_clip_is_refused_from_the_spec():
    def planned(backend="ipu", **changes):
        train = {"optimizer": "adam", "weight_decay": 0.1} | changes
        return plan(
            JobSpec(data={"source": "randman"}, train=train, resources={"backend": backend})
        )

    with pytest.raises(SpecError, match=r"train.weight_decay.*before it clips.*adamw"):
        planned()
    for change in (
        {"optimizer": "adamw"},
        {"clip": None},
        {"weight_decay": 0},
        {"backend": "ipu-sim"},
    ):
        assert planned(**change).device["ipus"] == 1


def test_a_partitions_chips_are_counted_once(tools):
    assert [IpuBackend.count_devices(f"pod{n}", None) for n in (1, 4, 16)] == [1, 4, 16]
    assert IpuBackend.count_devices("pod16", 4) == 4
    assert partition_environment("ipu", "pod4") == {"IPUOF_VIPU_API_PARTITION_ID": "pod4"}


@pytest.mark.parametrize(
    ("partition", "wanted", "cause"),
    [
        ("elsewhere", None, "no IPUs in the partition elsewhere.*No devices found"),
        ("resetting", None, "resetting is pending, not active"),
        ("pod4", 8, "8 IPUs were asked for, and the partition has 4"),
    ],
)
def test_an_unusable_partition_is_refused(tools, partition, wanted, cause):
    with pytest.raises(SpikepodError, match=cause):
        IpuBackend.count_devices(partition, wanted)
