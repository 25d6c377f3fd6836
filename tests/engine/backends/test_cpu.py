"""What the cpu back end promises beyond agreeing with the reference."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from spikepod.errors import InputError, SpecError
from spikepod.spec import Readout, Resources
from spikepod_engine.backends import Training
from spikepod_engine.backends.conformance import (
    find_fault,
    random_batch,
    random_case,
    random_weights,
    start_up_case,
)
from spikepod_engine.backends.cpu import CpuBackend, builds
from spikepod_engine.backends.cpu.settings import Tuning
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.transforms import rounded, twinned
from spikepod_engine.system import machine
from tests.engine.recipes import one_layer, one_sample, weights_of


@pytest.mark.parametrize("seed", range(8))
def test_the_same_seed_and_thread_count_give_the_same_bits(seed):
    case = random_case(seed, Resources(threads=5), largest=300, supports=CpuBackend.supports)

    def train():
        rng, backend = np.random.default_rng(0), CpuBackend(case.setup)
        backend.load(random_weights(case.setup.graph, rng), {})
        for step in range(4):
            backend.step(random_batch(case, 5, rng), Training(0.5, step), lr=1e-3)
        return {name: tensor.tobytes() for name, tensor in backend.weights().items()}

    assert train() == train() == train()


def test_a_deferred_update_outlasts_an_errand_that_fails():
    """Reading the weights does the update at once. Otherwise the next pass does."""
    setup = one_layer({"size": 128}, inputs=30, steps=9, train={"clip": 0.01}, readout=Readout())
    rng = np.random.default_rng(0)
    weights = random_weights(setup.graph, rng)
    batch = Batch.from_dense(rng.random((4, 9, 30)) < 0.3, np.arange(4) % 2)

    def press_ctrl_c():
        raise KeyboardInterrupt

    def interrupt(backend):
        backend.during_next_step(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            backend.step(batch, Training(0.5), lr=1)

    def train(between_steps):
        backend = CpuBackend(setup)
        backend.load(weights, {})
        for _ in range(3):
            backend.step(batch, Training(0.5), lr=1)
            between_steps(backend)
        return backend.weights()["layers.0.weight"].tobytes()

    assert train(interrupt) == train(CpuBackend.weights) != weights["layers.0.weight"].tobytes()


@pytest.mark.parametrize("clip", [None, 0.01])
@pytest.mark.parametrize("precision", ["float32", "mixed16"])
def test_a_deferred_update_leaves_nothing_of_its_gradient(clip, precision):
    """The next pass overwrites it: after quiet and busy batches, of one wave and of several."""
    setup = one_layer(
        {"size": 128},
        inputs=100,
        steps=9,
        train={"clip": clip},
        network={"precision": precision},
        readout=Readout(),
    )
    tuning = replace(Tuning.choose(setup), threads=1, wave_rows=40, block_rows=20, band_rows=8)

    def train(between_steps):
        rng, backend = np.random.default_rng(0), CpuBackend(setup, tuning)
        backend.load(random_weights(setup.graph, rng), {})
        for samples, share, value in 2 * [(8, 0.5, 1), (8, 0.01, 2), (3, 0.3, 1), (8, 0.01, 1)]:
            x = value * (rng.random((samples, 9, 100)) < share)
            backend.step(Batch.from_dense(x, np.arange(samples) % 2), Training(0.5), lr=0.1)
            between_steps(backend)
        return backend.weights()

    np.testing.assert_equal(train(lambda _: None), train(CpuBackend.weights))


@pytest.mark.parametrize("grad_threshold", [None, 0.9, 1, 1.3])
def test_a_pass_does_not_depend_on_how_busy_the_last_one_was(grad_threshold):
    """That chooses how the lists are built, and a resumed run does not know it."""
    setup = one_layer({"size": 150, "dropout": 0.3}, inputs=40, steps=9, readout=Readout())
    rng = np.random.default_rng(0)
    weights = random_weights(setup.graph, rng)
    batch = Batch.from_dense(rng.random((4, 9, 40)) < 0.3, np.arange(4) % 2)

    def after(busy_passes):
        backend = CpuBackend(setup)
        backend.load(weights, {})
        for _ in range(busy_passes):
            backend.forward(batch, Training(None))
        outputs = backend.forward(batch, Training(grad_threshold, seed=5))
        assert outputs.fired[0] > 100
        return outputs.values, outputs.fired, outputs.listed

    np.testing.assert_equal(after(0), after(1))


@pytest.mark.parametrize("seed", range(4))
def test_sixty_four_threads_agree_with_the_reference(seed):
    case = random_case(seed, Resources(threads=64), largest=300, supports=CpuBackend.supports)
    assert find_fault(CpuBackend, case) is None


def test_mixed16_rounds_what_the_reference_rounds():
    """Conformance has to allow for a few cells that round the other way. Most agree closely."""
    setup = one_layer(
        {"size": 90}, inputs=40, steps=9, network={"precision": "mixed16"}, readout=Readout()
    )
    rng = np.random.default_rng(0)
    weights = random_weights(setup.graph, rng)
    batch = Batch.from_dense(rng.random((4, 9, 40)) < 0.3, np.arange(4) % 2)

    def gradient(backend, weights):
        backend.load(weights, {})
        backend.forward(batch, Training(None))
        backend.backward(np.full((4, 2), 0.3))
        return backend.gradient()["layers.0.weight"]

    def gap(other):
        """For the neurons in the low halves of words, and for their twins."""
        each = np.abs(gradient(CpuBackend(setup), weights) / other - 1)
        return [np.median(each[np.arange(90) // 16 % 2 == half]) for half in (0, 1)]

    assert max(gap(gradient(ReferenceBackend(setup), weights))) < 1e-6
    plain = one_layer({"size": 90}, inputs=40, steps=9, readout=Readout())
    copy = {name: rounded(x, 10) if name.endswith("weight") else x for name, x in weights.items()}
    assert min(gap(gradient(ReferenceBackend(plain), copy))) > 1e-4


def test_mixed16_keeps_eight_bits_of_each_gradient_whatever_its_neighbours():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 90)) * 10.0 ** rng.uniform(-30, 30, (200, 90))
    values *= rng.random(values.shape) < 0.7  # which makes zeros of both signs
    np.testing.assert_allclose(twinned(values), values, rtol=2**-8)


@pytest.mark.parametrize("output", [0, 16])
@pytest.mark.parametrize("twin", [-1, 0, 1])
@pytest.mark.parametrize("lost", [np.inf, -np.inf, np.nan])
def test_mixed16_does_not_hide_a_gradient_that_is_not_finite(output, twin, lost):
    network = {"precision": "mixed16", "classes": 17}
    setup = one_layer({"size": 2}, network=network)
    backend = CpuBackend(setup)
    backend.load(weights_of(setup, w=2), {})
    backend.forward(one_sample([1]), Training(None))
    backend.backward(np.where(np.arange(17) == output, lost, twin)[None])
    assert not (np.abs(backend.gradient()["readout.weight"][output]) < 1e38).any()


@pytest.mark.parametrize("size", [20, 64])
@pytest.mark.parametrize("value", [1, 3])
@pytest.mark.parametrize("weight", [-0.5, 0.5])
def test_mixed16_sums_any_number_of_its_largest_weights(size, value, weight):
    layer = {"size": size, "threshold": 1e4}
    setup = one_layer(layer, inputs=2000, network={"precision": "mixed16"})
    backend = CpuBackend(setup)
    backend.load(weights_of(setup, w=weight), {})
    outputs = backend.forward(one_sample(value * (np.arange(2000) < 200)), membranes=True)
    np.testing.assert_allclose(outputs.membranes[0], 200 * value * weight, rtol=1e-6)


def test_mixed16_does_not_hide_a_weight_that_is_not_a_number():
    setup = one_layer({"size": 2}, network={"precision": "mixed16"})
    backend = CpuBackend(setup)
    backend.load(weights_of(setup, w=2, out=[[1, np.nan], [1, 1]]), {})
    np.testing.assert_allclose(backend.forward(one_sample([1])).values, [[np.nan, 2]], rtol=1e-6)


@pytest.mark.parametrize(
    ("layer", "fault"),
    [
        ({"size": 4, "delay": {"max": 3}}, "has delays"),
        ({"conv": {"channels": 2, "kernel": 1}}, "is a convolution"),
    ],
)
def test_mixed16_is_refused_where_it_has_no_kernels(layer, fault):
    with pytest.raises(SpecError, match=f"mixed16 is for dense layers.*layers.0 {fault}"):
        one_layer(layer, steps=5, network={"precision": "mixed16"})


def test_a_small_network_takes_only_the_threads_that_help_it(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 64)

    def threads(size, **resources):
        setup = one_layer({"size": size}, inputs=100, steps=100)
        return Tuning.choose(replace(setup, resources=Resources(**resources))).threads

    assert threads(32) < threads(256) < threads(20_000) == 64
    assert threads(32, threads=40) == 40


def test_the_conformance_suite_notices_a_step_that_is_one_percent_off():
    class Hasty(CpuBackend):
        def step(self, batch, training, lr):
            return super().step(batch, training, 1.01 * lr)

    class Steep(CpuBackend):
        def backward(self, dvalues):
            super().backward(1.01 * dvalues)

    assert "is wrong, where the step" in find_fault(Hasty, start_up_case(None))
    assert "the gradient of" in find_fault(Steep, start_up_case(None))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"channels": np.array([5], np.int32)}, "a channel that the network lacks"),
        ({"channels": np.array([-1], np.int32)}, "a channel that the network lacks"),
        ({"offsets": np.array([0, 2])}, "out of order"),
        ({"offsets": np.array([0])}, "wrong number of steps"),
        ({"lengths": np.array([2], np.int32)}, "more than the batch"),
        ({"lengths": np.array([0], np.int32)}, "no step that counts"),
        ({"values": np.ones(2, np.float32)}, "a value for each channel"),
    ],
)
def test_a_malformed_batch_is_refused(change, fault):
    batch: Batch = replace(one_sample(1), **change)
    with pytest.raises(ValueError, match=fault):
        CpuBackend(one_layer({"size": 2})).forward(batch)


def test_denormals_are_flushed_only_inside_the_kernels():
    CpuBackend(one_layer({"size": 2})).forward(one_sample(1))
    assert np.float32(1e-30) * np.float32(1e-10) > 0


_EVALUATE = """
import re, sys
from pathlib import Path
from spikepod_engine.backends.cpu import CpuBackend
from tests.engine.recipes import one_layer, one_sample, weights_of
steps = int(sys.argv[1])
setup = one_layer({"size": 2000, "recurrent": "self", "learn_dynamics": True}, steps=steps)
backend = CpuBackend(setup)
backend.load(weights_of(setup, w=2), {})
assert backend.forward(one_sample(*[1] * steps)).fired == [2000 * steps]
print(re.findall(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_evaluation_keeps_no_history(pytestconfig):
    short, long = (
        int(
            subprocess.check_output([sys.executable, "-c", _EVALUATE, n], cwd=pytestconfig.rootpath)
        )
        for n in ("100", "10000")
    )
    assert long - short < 30_000  # kB; the spike lists alone would take 80,000


@pytest.mark.parametrize(
    ("groups", "files", "limit"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("4:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_threads_follow_control_group_limits(tmp_path, monkeypatch, groups, files, limit):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    assert machine.cores() == limit


def test_the_instruction_set_can_be_chosen(monkeypatch):
    slowest = builds.instruction_sets()[-1]
    monkeypatch.setenv("SPIKEPOD_ISA", slowest)
    assert CpuBackend(one_layer({"size": 2})).facts()["instruction_set"] == slowest
    monkeypatch.setenv("SPIKEPOD_ISA", "mmx")
    with pytest.raises(InputError, match=f"this processor runs .*{slowest}"):
        CpuBackend(one_layer({"size": 2}))


def run_script(pytestconfig, script):
    """What the script prints, in a process of its own."""
    prelude = """
import os, re, resource, signal, time
from dataclasses import replace
from pathlib import Path
from spikepod.spec import Resources
from spikepod_engine.backends import Training
from spikepod_engine.backends.cpu import CpuBackend
from tests.engine.recipes import one_layer, one_sample
def status(key):
    return 1024 * int(re.findall(key + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[0])
"""
    command = [sys.executable, "-c", prelude + script]
    return subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)


def test_a_forked_child_can_use_and_free_its_parents_back_end(pytestconfig):
    script = """
backend = CpuBackend(one_layer({"size": 200}))
time.sleep(0.2)  # the workers fall asleep
if not os.fork():
    signal.alarm(30)
    backend.forward(one_sample(1))
    del backend
    os._exit(0)
print(os.wait()[1])
"""
    assert run_script(pytestconfig, script) == "0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_threads_that_cannot_start_are_explained(pytestconfig):
    script = """
setup = one_layer({"size": 2})
CpuBackend(setup)
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 2**26, resource.RLIM_INFINITY))
try:
    CpuBackend(replace(setup, resources=Resources(threads=1024)))
except Exception as error:
    print(error)
"""
    assert "lower resources.threads" in run_script(pytestconfig, script)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_memory_estimate_holds_for_a_narrow_layer_on_many_inputs(pytestconfig):
    script = """
setup = one_layer({"size": 2}, inputs=100_000, train={"optimizer": "adam"})
batch, before = one_sample([1] * 100_000), status("VmRSS")
CpuBackend(setup).step(batch, Training(0.9), lr=0)
print(CpuBackend.host_memory(setup) / (status("VmHWM") - before))
"""
    assert 0.7 < float(run_script(pytestconfig, script)) < 1.5
