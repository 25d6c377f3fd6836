"""What the back end promises besides its numbers: traffic, memory, errors and partitions."""

import gc
import re
from collections import Counter

import numpy as np
import pytest

from spikepod.errors import InputError, SpecError, SpikepodError
from spikepod.spec import JobSpec, Layer, Model, Train
from spikepod_engine import backends
from spikepod_engine.backends import DeviceError, Setup, Training
from spikepod_engine.backends.base import rest_state
from spikepod_engine.backends.conformance import Case, random_batch, random_weights
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network


def loaded(*, steps=6, inputs=64, density=0.02):
    model = Model(layers=[Layer(size=40, recurrent="full"), Layer(size=20)])
    network = Network(model=model, inputs=inputs, classes=3, steps=steps)
    case = Case(Setup.of(network, Train(batch_size=4)), 0.9, 0, input_density=density)
    rng = np.random.default_rng(0)
    backend = CudaBackend(case.setup)
    backend.load(random_weights(case.setup.graph, rng), {})
    return backend, random_batch(case, 4, rng)


def calls_in_a_step(gpu, backend, batch, grad_threshold=0.9):
    gpu.calls.clear()
    backend.step(batch, Training(grad_threshold), 0.01)
    return [name for name, _ in gpu.calls]


def test_a_step_waits_for_the_device_only_for_its_output_and_at_its_end(gpu):
    calls = " ".join(calls_in_a_step(gpu, *loaded())).partition("scatter_input")[2]
    between_copies = calls.split(" readout_forward get get set readout_backward ")
    assert [re.findall(r"\b[gs]et\b", part) for part in between_copies] == [[], ["get"]]
    assert calls.endswith("update get")


def test_launches_do_not_grow_with_the_steps(gpu):
    short, long = (
        [name for name in calls_in_a_step(gpu, *loaded(steps=steps)) if name != "set"]
        for steps in (3, 30)
    )
    assert short == long
    assert Counter(short)["layer_forward"] == Counter(short)["layer_backward"] == 2


def test_batches_travel_compressed(gpu):
    backend, batch = loaded(inputs=1000, density=0.002)
    calls_in_a_step(gpu, backend, batch)
    sent = sum(size for name, size in gpu.calls if name == "set")
    assert sent <= batch.offsets.nbytes + 8 * len(batch.channels) + 4 * (
        5 + 4 * 3
    )  # starts, ∂L/∂values


def test_activity_chooses_between_gathers_and_cublas(gpu):
    backend, batch = loaded()
    assert "gemm" not in calls_in_a_step(gpu, backend, batch)
    assert calls_in_a_step(gpu, backend, batch, grad_threshold=None).count("gemm") == 2
    backend.expect_activity(firing_rate=[0.01, 0.3], listed_rate=[0.02, 0.4])
    calls = Counter(calls_in_a_step(gpu, backend, batch))
    assert (calls["gemm"], calls["gather"], calls["listed_gradient"]) == (3, 5, 1)


def test_the_plan_foresees_the_memory_and_close_returns_it(gpu, monkeypatch):
    gc.collect()
    before = gpu.allocated
    monkeypatch.setattr(gpu, "peak", before)
    backend, _ = loaded(steps=50)
    x = (np.random.default_rng(0).random((4, 50, 64)) < 0.01) * 2
    batch = Batch.from_dense(x, np.zeros(4, int))
    calls_in_a_step(gpu, backend, batch)
    backend.expect_activity([1, 1], [1, 1])
    calls_in_a_step(gpu, backend, batch)
    backend.forward(batch, raster=True, state=rest_state(backend.setup.graph, 4))
    planned = CudaBackend.plan(backend.setup)["gpu_memory_bytes"]
    assert gpu.peak - before == pytest.approx(planned, rel=0.03)
    backend.close()
    assert gpu.allocated == before


def test_running_out_of_memory_says_what_to_shrink(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "memory", 2**20)
    with pytest.raises(SpikepodError, match=r"out of memory.*Shrink train.batch_size") as caught:
        calls_in_a_step(gpu, *loaded(steps=5000))
    assert not isinstance(caught.value, DeviceError)


@pytest.mark.parametrize(
    ("status", "recoverable"),
    [("cudaErrorLaunchFailure", True), ("cudaErrorECCUncorrectable", False)],
)
def test_a_failing_gpu_is_the_device_s_fault(gpu, monkeypatch, status, recoverable):
    backend, batch = loaded()
    monkeypatch.setattr(gpu, "error", f"{status}: details")
    with pytest.raises(DeviceError, match=status) as caught:
        backend.forward(batch)
    assert caught.value.recoverable == recoverable


def test_cublas_running_out_of_memory_is_the_job_s_fault(gpu, monkeypatch):
    backend, batch = loaded()
    monkeypatch.setattr(gpu, "error", "CUBLAS_STATUS_ALLOC_FAILED")
    with pytest.raises(SpikepodError, match="Shrink"):
        backend.forward(batch)


def test_a_batch_that_would_overrun_the_arrays_is_refused(gpu):
    backend, _ = loaded()
    with pytest.raises(ValueError, match="at most 4 samples"):
        backend.forward(Batch.from_dense(np.zeros((5, 6, 64)), np.zeros(5, int)))
    with pytest.raises(ValueError, match="of 6 steps"):
        backend.forward(Batch.from_dense(np.zeros((1, 7, 64)), np.zeros(1, int)), Training(None))
    with pytest.raises(ValueError, match="length from 1 to 6"):
        backend.forward(Batch.from_dense(np.zeros((1, 6, 64)), np.zeros(1, int), lengths=[7]))


def test_a_wrong_answer_fails_the_start_up_check(gpu, monkeypatch):
    monkeypatch.setattr("cupy.cublas.gemm", lambda *_, out, alpha: out.fill(0))
    with pytest.raises(SpikepodError, match="disagrees with the reference"):
        backends.probe("cuda", None, None)


@pytest.mark.parametrize("backend", ["cuda", "auto"])
def test_planning_touches_no_device(gpu, monkeypatch, backend):
    monkeypatch.setattr(backends, "gpu_is_sound", pytest.fail)
    monkeypatch.setattr("cupy.cuda.runtime.getDevice", pytest.fail)
    spec = JobSpec(data={"source": "randman"}, resources={"backend": backend})
    assert backends.plan(spec).backend == {"cuda": "cuda", "auto": "cpu"}[backend]


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"model": {"layers": [{"size": 16_385, "recurrent": "full"}]}}, "model.layers.0.size"),
        ({"train": {"batch_size": 65_536}}, "train.batch_size"),
        ({"resources": {"backend": "cuda", "devices": 2}}, "resources.devices"),
    ],
)
def test_what_cannot_run_is_refused_from_the_spec(settings, field):
    spec = {"data": {"source": "randman", "steps": 40_000}, "resources": {"backend": "cuda"}}
    with pytest.raises(SpecError) as caught:
        backends.plan(JobSpec(**spec | settings))
    assert [problem.field for problem in caught.value.problems] == [field]


@pytest.mark.parametrize(
    ("visible", "partition", "chosen"),
    [(None, "3", "3"), ("4,6", "1", "6"), ("GPU-8f6a", "0", "GPU-8f6a"), ("4,6", None, None)],
)
def test_a_partition_is_one_of_the_visible_gpus(monkeypatch, visible, partition, chosen):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert backends.partition_environment("cuda", partition).get("CUDA_VISIBLE_DEVICES") == chosen


def test_a_gpu_that_is_not_visible_is_refused(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    with pytest.raises(InputError, match="no GPU 2 in CUDA_VISIBLE_DEVICES=4,6"):
        backends.partition_environment("cuda", "2")
