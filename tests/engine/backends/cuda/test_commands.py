"""`spikepod train` on the cuda back end, with the host launcher as its GPU or with none."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file

from spikepod.spec import load_spec
from spikepod_engine.backends import auto
from spikepod_engine.train import trainer

SPEC = """
data: {source: spikes.h5, steps: 8, dt: 0.01, validation: 0}
model:
  layers:
    - {size: 24, recurrent: full, dropout: 0.2}
    - {size: 12}
train: {epochs: 3, batch_size: 4, schedule: constant, lr: 0.02, target_rate: 0.03}
"""
without_cupy = pytest.mark.skipif(find_spec("cupy") is not None, reason="CuPy is installed")


@pytest.fixture
def spec(tmp_path):
    """So little data that no spike is likely to hang on how a back end rounds."""
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "spikes.h5", "w") as file:
        file["labels"] = np.arange(12) % 3
        times = file.create_dataset("spikes/times", (12,), h5py.vlen_dtype(np.float32))
        units = file.create_dataset("spikes/units", (12,), h5py.vlen_dtype(np.uint16))
        for sample in range(12):
            times[sample], units[sample] = rng.uniform(0, 0.08, 30), rng.integers(20, size=30)
    (tmp_path / "spec.yaml").write_text(SPEC)
    return tmp_path / "spec.yaml"


@pytest.fixture
def train(cli, spec, tmp_path):
    def run(out, backend, *more, epochs=1, **options):
        settings = f"--set=resources.backend={backend}", f"--set=train.epochs={epochs}"
        return cli("train", spec, "--out", tmp_path / out, "--json", *settings, *more, **options)

    return run


def words(text):
    return " ".join(text.split())


@without_cupy
def test_without_cupy_it_exits_2_before_any_work(train, tmp_path):
    assert "its `cuda` extra" in words(train("run", "cuda", status=2).stderr)
    assert not (tmp_path / "run").exists()


def test_without_a_gpu_it_exits_2(train, with_gpu):
    result = train("run", "cuda", status=2, env=with_gpu | {"CUDA_VISIBLE_DEVICES": ""})
    assert "finds no NVIDIA GPU" in words(result.stderr)


def test_a_job_too_large_for_the_gpu_fails_with_what_to_shrink(train, with_gpu):
    result = train("run", "cuda", status=1, env=with_gpu | {"SPIKEPOD_TEST_GPU_BYTES": "10000"})
    assert "Shrink train.batch_size, data.steps or model.layers" in words(result.stderr)


@without_cupy
def test_without_cupy_auto_starts_no_check(monkeypatch):
    monkeypatch.setattr(subprocess, "run", pytest.fail)
    assert not auto.gpu_is_sound.__wrapped__()


@pytest.mark.slow
def test_auto_takes_a_gpu_that_passes_the_check(train, with_gpu):
    summary = json.loads(train("run", "auto", env=with_gpu).stdout)
    assert (summary["backend"], summary["device"]["name"]) == ("cuda", "host launcher 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gemm", "reason"),
    [("out.fill(0)", "disagrees with the reference"), ("os._exit(139)", "ended with status 139")],
)
def test_auto_leaves_a_gpu_that_fails_the_check(train, with_gpu, tmp_path, gemm, reason):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, cupy.cublas\ncupy.cublas.gemm = lambda *_, out, alpha: {gemm}"
    )
    path = os.pathsep.join([str(tmp_path), with_gpu["PYTHONPATH"]])
    result = train("run", "auto", env=with_gpu | {"PYTHONPATH": path})
    assert json.loads(result.stdout)["backend"] == "cpu"
    assert reason in words(result.stderr)


@pytest.mark.slow
def test_a_checkpoint_moves_between_cpu_and_cuda(train, with_gpu, tmp_path):
    train("still", "cpu", epochs=3)
    for epochs, backend in enumerate(["cpu", "cuda", "cpu"], 1):
        result = train("moved", backend, "--resume", epochs=epochs, env=with_gpu)
        assert json.loads(result.stdout)["backend"] == backend
        assert (f"resuming after {epochs - 1} epochs" in words(result.stderr)) == (epochs > 1)
    still, moved = (load_file(tmp_path / run / "model.safetensors") for run in ("still", "moved"))
    for name, tensor in still.items():  # one update moves a weight by about 0.02
        np.testing.assert_allclose(moved[name], tensor, atol=1e-3, err_msg=name)


class StopAt(trainer.Observer):
    def __init__(self, batch):
        self.remaining = batch

    def should_stop(self):
        self.remaining -= 1
        return self.remaining == 0


@pytest.mark.slow
def test_a_resumed_run_is_exact_though_its_products_have_changed_kind(gpu, spec, tmp_path):
    job = load_spec(spec, ["resources.backend=cuda", "train.lr=0.1"])
    assert trainer.train(job, tmp_path / "whole", trainer.Observer())
    calls = " ".join(name for name, _ in gpu.calls).split("update")
    assert calls[0].count("gemm") < calls[-2].count("gemm")

    assert trainer.train(job, tmp_path / "cut", StopAt(len(calls) - 2)) is None
    assert trainer.train(job, tmp_path / "cut", trainer.Observer(), resume=True)
    whole, cut = (load_file(tmp_path / run / "model.safetensors") for run in ("whole", "cut"))
    np.testing.assert_equal(cut, whole)


@pytest.mark.slow
def test_the_worked_cases(shared, with_gpu):
    check = [sys.executable, shared / "golden" / "check.py", "--backend", "cuda"]
    result = subprocess.run(check, capture_output=True, text=True, env=os.environ | with_gpu)
    assert result.returncode == 0, result.stdout
