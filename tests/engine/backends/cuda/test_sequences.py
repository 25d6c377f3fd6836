"""What conformance does not draw: evaluation past `steps`, streams in pieces, and skipped work."""

from itertools import pairwise

import numpy as np
import pytest

from spikepod.spec import Layer
from spikepod_engine.backends import Training
from spikepod_engine.backends.base import rest_state
from spikepod_engine.backends.conformance import random_weights
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.data.batch import Batch
from tests.harness.cuda_cases import case_of, streamed

SETUP = streamed(case_of(Layer(size=40, recurrent="full"), Layer(size=20), steps=5)).setup
X = np.random.default_rng(0).random((2, 90, 10)) < 0.3


def loaded(kind):
    backend = kind(SETUP)
    backend.load(random_weights(SETUP.graph, np.random.default_rng(0)), {})
    return backend


def batch_of(x, lengths=None):
    return Batch.from_dense(x, np.zeros(x.shape[:2], int), lengths)


def test_evaluation_takes_more_steps_than_training_and_training_goes_on(gpu):
    results = []
    for backend in (loaded(CudaBackend), loaded(ReferenceBackend)):
        backend.step(batch_of(X[:, :5]), Training(None), 0)
        values = backend.forward(batch_of(X, [90, 61])).values
        results.append((values, backend.step(batch_of(X[:, :4]), Training(None), 0).gradient_norm))
    (values, norm), (expected_values, expected_norm) = results
    np.testing.assert_allclose(values, expected_values, atol=1e-4)
    assert norm == pytest.approx(expected_norm, rel=1e-3)


def test_a_stream_in_pieces_equals_one_pass(gpu, monkeypatch):
    monkeypatch.setattr(CudaBackend, "crossover", 1)
    backend, state, pieces = loaded(CudaBackend), rest_state(SETUP.graph, 2), []
    whole = backend.forward(batch_of(X[:, :30]), state=state)
    for start, end in pairwise([0, 1, 2, 9, 30]):
        outputs = backend.forward(batch_of(X[:, start:end]), state=state)
        state = outputs.state
        pieces.append(outputs.values)
    assert all(whole.fired)
    np.testing.assert_equal((np.concatenate(pieces, 1), state), (whole.values, whole.state))


def test_steps_past_a_sample_s_length_reach_no_product(gpu, monkeypatch):
    import cupy.cublas

    def gemm(transa, transb, a, *arguments, **options):
        rows.add(a.shape[0])
        sound(transa, transb, a, *arguments, **options)

    rows, sound = set(), cupy.cublas.gemm
    monkeypatch.setattr(cupy.cublas, "gemm", gemm)
    monkeypatch.setattr(CudaBackend, "crossover", -1)
    loaded(CudaBackend).step(batch_of(X[:, :5], [1, 2]), Training(None), 0)
    assert rows == {3}
