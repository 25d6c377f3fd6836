"""`train.weight_bits`: what the products read, and what a run saves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors.numpy import load_file

from spikepod.errors import SpecError
from spikepod.spec import Resources, load_spec
from spikepod_engine import backends, evaluate, export_nir
from spikepod_engine.backends import Training
from spikepod_engine.backends.conformance import random_case
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.transforms import rounded, scales
from spikepod_engine.train import trainer
from tests.engine.recipes import one_layer, one_sample, weights_of, write_job
from tests.engine.train.test_resume import StopAfter, outcome

MATRICES = arrays(np.float32, (2, 5), elements=st.floats(-(2.0**40), 2.0**40, width=32))
RECURRENT = {
    "model": {"layers": [{"size": 70, "recurrent": "full"}, {"size": 9, "recurrent": "self"}]},
    "train": {"epochs": 3, "weight_bits": 3},
}


def test_each_row_is_rounded_to_its_own_scale_with_ties_to_even():
    weights = np.float32([[3, -1.4, 0.5, 1.5, 0], [-6, 1.1, 5, -0.9, 0], [0, 0, 0, 0, 0]])
    assert rounded(weights, 3).tolist() == [[3, -1, 0, 2, 0], [-6, 2, 4, 0, 0], [0, 0, 0, 0, 0]]
    assert scales(weights, 3)[:2].tolist() == [1, 2]


@given(MATRICES, st.integers(2, 16))
def test_rounding_twice_changes_nothing(weights, bits):
    once = rounded(weights, bits)
    assert rounded(once, bits).tobytes() == once.tobytes()
    assert not once[weights == 0].any()


@pytest.mark.parametrize("bits", [2, 4, 16])
def test_the_kernels_round_to_the_same_bits_as_the_file(bits):
    setup = one_layer({"size": 200}, inputs=200, network={"weight_bits": bits})
    out = np.random.default_rng(bits).normal(size=(2, 200)).astype(np.float32)
    backend = CpuBackend(setup)
    backend.load(weights_of(setup, w=2 * np.eye(200), out=out), {})
    one_neuron_each = Batch.from_dense(np.eye(200)[:, None], np.zeros(200, int))
    assert np.array_equal(backend.forward(one_neuron_each).values.T, rounded(out, bits))


@pytest.mark.parametrize("create", [CpuBackend, ReferenceBackend])
def test_small_steps_add_up_in_the_master_copy_until_a_weight_moves(create):
    setup = one_layer({"size": 2}, network={"weight_bits": 2})
    backend = create(setup)
    backend.load(weights_of(setup, w=[[2], [0]], out=[[0.4, 1], [0, 1]]), {})
    seen = []
    for _ in range(3):
        outputs = backend.step(one_sample(1), Training(1), lr=0.15)
        seen.append(outputs.values[0, 0] - backend.weights()["readout.bias"][0])
    assert np.round(seen).tolist() == [0, 0, 1]
    assert backend.weights()["readout.weight"][0, 0] == pytest.approx(0.58, abs=0.02)


def test_conformance_draws_it_only_where_it_is_supported():
    def drawn(supports):
        cases = (random_case(seed, Resources(), supports=supports) for seed in range(120))
        return {case.setup.graph.readout.connection.weight.bits for case in cases}

    assert drawn(CpuBackend.supports) == {None, 2, 3, 4, 8, 16}
    assert drawn(CpuBackend.supports - {"weight_bits"}) == {None}


def test_a_run_saves_integers_times_scales_and_scores_as_its_summary_says(tmp_path):
    job = write_job(tmp_path, **RECURRENT, data={"test": 0.3})
    summary = trainer.train(load_spec(job), run := tmp_path / "run", trainer.Observer())
    saved = load_file(run / "model.safetensors")
    matrices = ["layers.0.weight", "layers.0.recurrent", "layers.1.weight", "readout.weight"]
    assert {name for name in saved if "scale" in name} == {f"{name}.scale" for name in matrices}
    for name in matrices:
        scale = saved[f"{name}.scale"][:, None]
        integers = np.rint(saved[name] / scale)
        assert np.array_equal(integers * scale, saved[name])
        assert np.all(np.abs(integers).max(1) == 3)
    assert evaluate(run).accuracy == summary.test_accuracy
    assert export_nir(run, tmp_path / "m.nir", check=tmp_path / "set.h5").same_class == 40

    tuned = load_spec(job, [f"train.init={run}/model.safetensors", "train.lr=0"])
    trainer.train(tuned, tmp_path / "tuned", trainer.Observer())
    again = load_file(tmp_path / "tuned/model.safetensors")
    assert all(np.array_equal(again[name], saved[name]) for name in saved)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_resumed_run_is_exact(tmp_path, backend):
    spec = load_spec(write_job(tmp_path, **RECURRENT, resources={"backend": backend}))
    trainer.train(spec, tmp_path / "whole", trainer.Observer())
    assert trainer.train(spec, tmp_path / "parts", StopAfter(7)) is None
    trainer.train(spec, tmp_path / "parts", trainer.Observer(), resume=True)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


@pytest.mark.parametrize(
    "setting",
    [
        "train.weight_bits=1",
        "train.weight_bits=17",
        "train.precision=float16",
        "resources.backend=cuda",
        "resources.backend=ipu-sim",
    ],
)
def test_what_cannot_be_done_is_refused_by_name(tmp_path, setting):
    with pytest.raises(SpecError, match=r"train\.weight_bits"):
        backends.plan(load_spec(write_job(tmp_path, **RECURRENT), [setting]))
