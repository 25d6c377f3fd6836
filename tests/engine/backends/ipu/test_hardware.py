"""The `ipu` back end: the runner under Python 3.8, a double of PopTorch, and the real op."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from spikepod.errors import SpikepodError
from spikepod.spec import Resources, Train
from spikepod_engine.backends import DeviceError, Training
from spikepod_engine.backends.conformance import (
    find_fault,
    random_batch,
    random_weights,
    start_up_case,
)
from spikepod_engine.backends.ipu import IpuBackend
from spikepod_engine.backends.ipu.__main__ import check, drawn
from spikepod_engine.backends.ipu.staged import native_folder
from tests.ipu_kernels.poplar_sdk import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sdk")]

CASE = start_up_case("pod1")


def step(backend, lr=0.01):
    batch = random_batch(CASE, 4, np.random.default_rng(0))
    backend.step(batch, Training(None), lr)


def loaded(setup=CASE.setup):
    backend = IpuBackend(setup)
    backend.load(random_weights(setup.graph, np.random.default_rng(0)), {})
    return backend


def choices(setup):
    """The settings that the runner itself acts on."""
    output, train = setup.graph.output, setup.train
    loss = train.loss, output.each_step
    return {output.reduce, loss, train.optimizer, train.clip, ("skips", output.skip_steps > 0)}


def test_every_choice_that_the_runner_makes_agrees_with_the_reference():
    seen = set()
    for seed in range(200):
        devices = 2 ** (len(seen) % 3)
        resources = Resources(devices=devices, partition=f"pod{devices}")
        case = drawn(seed, resources)
        if case.setup.steps > 2 and not choices(case.setup) <= seen:
            seen |= choices(case.setup)
            assert find_fault(IpuBackend, case) is None, seed
    assert len(seen) == 6 + 5 + 3 + 3 + 2


def test_adam_with_decay_and_no_clip_agrees_with_the_reference():
    train = Train(batch_size=4, optimizer="adam", weight_decay=0.1, clip=None)
    assert find_fault(IpuBackend, replace(CASE, setup=replace(CASE.setup, train=train))) is None


def test_the_command_for_a_pods_owner():
    command = [sys.executable, "-m", "spikepod_engine.backends.ipu", "--partition", "pod4"]
    result = subprocess.run([*command, "--cases", "1"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "devices 4: ok" in result.stdout
    assert "all 3 cases agree" in result.stdout
    assert "adam with weight_decay and clip: refused, as it must be" in result.stdout


def test_that_command_also_checks_the_executable_that_validates(monkeypatch):
    def wrong_without_rasters(self, batch, training=None, *, raster=False, state=None):
        outputs = sound(self, batch, raster=raster)
        return outputs if raster else replace(outputs, values=outputs.values + 100)

    sound = IpuBackend.forward
    monkeypatch.setattr(IpuBackend, "forward", wrong_without_rasters)
    monkeypatch.setenv("IPUOF_VIPU_API_PARTITION_ID", "pod1")
    with pytest.raises(SpikepodError, match="1 of 1 cases disagree"):
        check("pod1", cases=1)


def test_training_gives_the_references_weights(cli, tmp_path):
    """Training and validation take turns on the one IPU, and the learning rate changes."""
    spec = tmp_path / "spec.yaml"
    spec.write_text(
        "data: {source: randman, steps: 10}\nmodel: {layers: [{size: 8}]}\n"
        "sparsity: {grad_threshold: null}\n"
        "train: {epochs: 2, batch_size: 512, optimizer: sgd, lr: 0.01, schedule: cosine}"
    )
    for backend in ("ipu", "reference"):
        cli("train", spec, "--out", tmp_path / backend, "--set", f"resources.backend={backend}")
    got, want = (load_file(tmp_path / name / "model.safetensors") for name in ("ipu", "reference"))
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=1e-5)
    summaries = [
        json.loads((tmp_path / x / "summary.json").read_text()) for x in ("ipu", "reference")
    ]
    assert summaries[0]["test_loss"] == pytest.approx(summaries[1]["test_loss"], rel=1e-3)


def test_a_checkpoint_restores_adam_bit_for_bit():
    with loaded() as straight, loaded() as restored:
        assert not any(moment.any() for moment in straight.moments().values())
        step(straight)
        step(restored, lr=0.5)
        restored.load(straight.weights(), straight.moments())
        np.testing.assert_equal(restored.moments(), straight.moments())
        step(straight)
        step(restored)
        np.testing.assert_equal(restored.weights(), straight.weights())
        assert restored.moments()["step"].tolist() == [0, 2]


def test_the_cache_is_keyed_on_the_kernels_and_the_settings(sdk, tmp_path, monkeypatch):
    def executables(setup):
        with loaded(setup) as backend:
            step(backend)
        return {path.name: path for path in Path(sdk["SPIKEPOD_IPU_CACHE"]).rglob("*.popef")}

    def source_hash(root):
        code = "import toolchain; print(toolchain.source_hash(), end='')"
        runner = root / "ipu_kernels" / "runner"
        return subprocess.check_output(
            [sdk["SPIKEPOD_IPU_PYTHON"], "-c", code], cwd=runner, text=True
        )

    before = executables(CASE.setup)
    assert executables(CASE.setup) == before
    penalised = replace(CASE.setup, train=CASE.setup.train.model_copy(update={"rate_penalty": 7}))
    (added,) = (path for name, path in executables(penalised).items() if name not in before)
    copy = shutil.copytree(native_folder(), tmp_path / "native")
    hashes = [source_hash(copy)]
    assert f"source: {hashes[0]}" in added.read_text()
    for file in (
        "kernels/common/neurons.hpp",
        "ipu_kernels/codelets/hubs.hpp",
        "ipu_kernels/op/op.cpp",
    ):
        (copy / file).write_text((copy / file).read_text() + "\n")
        hashes.append(source_hash(copy))
    monkeypatch.setenv("POPLAR_DOUBLE_VERSION", "3.3.0")
    assert len({*hashes, source_hash(copy)}) == 5


@pytest.mark.parametrize(
    ("fault", "recoverable", "words"),
    [
        ("IPU_RESET", True, "needs IPU_RESET: the link went down"),
        ("FULL_RESET", False, "needs FULL_RESET"),
        ("unrecoverable", False, "parity error"),
        ("crash", None, "ended with status=-9"),
    ],
)
def test_a_failure_is_told_apart_and_ends_the_runner(monkeypatch, fault, recoverable, words):
    monkeypatch.setenv("POPTORCH_DOUBLE_FAULT", f"2:{fault}")
    children = set(psutil.Process().children())
    backend = loaded()
    step(backend)
    with pytest.raises(SpikepodError, match=words) as failure:
        step(backend)
    assert getattr(failure.value, "recoverable", None) is recoverable
    assert set(psutil.Process().children()) <= children


def test_ipus_that_are_not_free_are_a_recoverable_error():
    setup = replace(CASE.setup, resources=Resources(devices=2, partition="pod1"))
    with pytest.raises(DeviceError, match="Failed to acquire 2 IPU") as failure:
        step(loaded(setup))
    assert failure.value.recoverable


def test_the_images_build_step_makes_the_kernels_that_jobs_use(sdk):
    with loaded() as backend:
        step(backend)
    (used,) = Path(sdk["SPIKEPOD_IPU_CACHE"]).iterdir()
    (script,) = re.findall(r"\S+/toolchain\.py", (ROOT / "ipu_kernels/Dockerfile").read_text())
    script = Path(sysconfig.get_path("platlib"), script)
    command = [
        ROOT / "ipu_kernels" / "with-poplar",
        sdk["SPIKEPOD_IPU_PYTHON"],
        script,
        used.parent,
    ]
    assert subprocess.check_output(command, text=True) == f"{used}\n"


def test_the_oldest_executables_are_pruned(sdk):
    with loaded() as backend:
        step(backend)
    (folder,) = Path(sdk["SPIKEPOD_IPU_CACHE"]).glob("*/executables")
    recent = set(folder.iterdir())
    for age in range(40):
        (folder / f"{age}.popef").touch()
        os.utime(folder / f"{age}.popef", (age, age))
    loaded().close()
    assert len(left := set(folder.iterdir())) == 32
    assert recent <= left


def test_a_failed_build_shows_the_compilers_words(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKEPOD_IPU_CACHE", str(tmp_path))
    monkeypatch.delenv("CPATH")
    with pytest.raises(SpikepodError, match=r"(?s)popc failed on the IPU kernels.*poplar/"):
        loaded()
    assert not list(tmp_path.rglob("*.*"))
