"""The command for a machine with a GPU, at a tiny size, through the host launcher."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def benchmark(environment, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--seconds=0", *arguments],
        cwd=Path(__file__).resolve().parents[4],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("name", "peers"),
    [("headline-5", ["snntorch", "compiled-tf32"]), ("adlif", ["snntorch-tf32", "compiled"])],
)
def test_the_peers_train_the_same_model(with_gpu, tmp_path, name, peers):
    pytest.importorskip("snntorch")
    eager = with_gpu | {"TORCHDYNAMO_DISABLE": "1"}  # compiling takes minutes
    chosen = (f"--peer={peer}" for peer in peers)
    run = benchmark(eager, f"--only={name}", *chosen, f"--json={tmp_path / 'results.json'}")
    assert run.returncode == 0, run.stdout + run.stderr
    results = json.loads((tmp_path / "results.json").read_text())["workloads"][name]
    for peer in peers:
        assert results[peer]["tf32"] == peer.endswith("-tf32")
        for key in ("loss", "gradient_norm"):
            assert results[peer][key] == pytest.approx(results["spikepod"][key], rel=1e-3)


def test_nothing_is_timed_on_a_gpu_that_answers_wrongly(with_gpu, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import cupy.cublas\ncupy.cublas.gemm = lambda *_, out, alpha: out.fill(0)"
    )
    run = benchmark({"PYTHONPATH": os.pathsep.join([str(tmp_path), with_gpu["PYTHONPATH"]])})
    assert run.returncode == 1
    assert "2 of 4 conformance cases pass" in run.stdout
    assert "ms a step" not in run.stdout
