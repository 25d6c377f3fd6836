"""Runs a case on a back end and on the reference, and says where they first differ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spikepod_engine.backends.base import Backend, Outputs, State, Training
from spikepod_engine.backends.conformance import cases
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array

# A batch is redrawn if a membrane comes this near to a threshold: float32 could flip the spike.
MARGIN = 3e-5
# Of a tensor's largest gradient, or of the largest change that the step makes to it.
TOLERANCE = 2e-3
# Under mixed16, float32's own rounding can tip a cell of ∂L/∂I to its next value, 0.8 % away.
MIXED_TOLERANCE = 8e-3
# A step with a larger gradient is checked, then undone: the next would overflow float32.
EXPLODED = 1e4


@dataclass(frozen=True)
class _Trial:
    """One batch, through evaluation, then the parts of a step, then a whole step."""

    batch: Batch
    training: Training
    state: State | None
    lr: float

    def evaluate(self, backend: Backend) -> Outputs:
        return backend.forward(self.batch, raster=True, state=self.state)

    def differentiate(self, backend: Backend) -> Outputs:
        objective = backend.setup.objective
        outputs = backend.forward(self.batch, self.training, state=self.state)
        backend.backward(objective.loss(outputs.values, objective.goal(self.batch))[1])
        return outputs

    def step(self, backend: Backend) -> Outputs:
        return backend.step(self.batch, self.training, self.lr)


def find_fault(create: Callable[[Setup], Backend], case: cases.Case) -> str | None:
    """How the back end differs from the reference over two steps, the second one short."""
    setup, rng = case.setup, np.random.default_rng(case.seed)
    reference = ReferenceBackend(setup)
    weights, moments = cases.random_weights(setup.graph, rng), cases.random_moments(setup, rng)
    tolerance = MIXED_TOLERANCE if setup.train.precision == "mixed16" else TOLERANCE
    with create(setup) as backend:
        backend.load(weights, moments)
        if fault := _compare_changes(backend.weights(), weights, weights, tolerance):
            return f"after load, {fault}"
        for samples in (setup.train.batch_size, max(1, setup.train.batch_size - 2)):
            reference.load(weights, moments)
            trial = _clear_trial(case, samples, reference, rng)
            fault = _compare_outputs("forward", trial.evaluate(backend), trial.evaluate(reference))
            if not fault and backend.splits_step:
                fault = _compare_parts(trial, backend, reference, weights, tolerance)
                for each in (backend, reference):
                    each.load(weights, moments)
            stepped = trial.step(reference)
            fault = (
                fault
                or _compare_outputs("step", trial.step(backend), stepped)
                or _compare_changes(backend.weights(), reference.weights(), weights, tolerance)
                or _compare_changes(backend.moments(), reference.moments(), moments, tolerance)
            )
            if fault:
                return fault
            if (stepped.gradient_norm or 0) < EXPLODED:
                weights, moments = backend.weights(), backend.moments()
            else:
                backend.load(weights, moments)
    return None


def _clear_trial(
    case: cases.Case, samples: int, reference: ReferenceBackend, rng: np.random.Generator
) -> _Trial:
    """One in which no decision hangs on rounding."""
    setup, training = case.setup, Training(case.grad_threshold, int(rng.integers(2**32)))
    for _ in range(200):
        batch = cases.random_batch(case, samples, rng)
        state = cases.random_state(setup.graph, samples, rng) if setup.carries_state else None
        margins = []
        for mode, start in [(None, state), (training, state), *[(training, None)] * bool(state)]:
            reference.forward(batch, mode, state=start)
            margins.append(reference.margin)
        if min(margins) > MARGIN:
            break
    return _Trial(batch, training, state, case.lr)


def _compare_parts(
    trial: _Trial, backend: Backend, reference: ReferenceBackend, before: Tensors, tolerance: float
) -> str | None:
    got, want = trial.differentiate(backend), trial.differentiate(reference)
    if fault := _compare_outputs("training", got, want):
        return fault
    gradient, expected = backend.gradient(), reference.gradient()
    if gradient.keys() != expected.keys():
        return f"the gradients {sorted(gradient.keys() ^ expected.keys())} are missing or unknown"
    # Sums that cancel leave the rounding of their terms, which the whole gradient's size bounds.
    noise = 1e-6 * max(1, *(np.abs(tensor).max() for tensor in expected.values()))
    for name, tensor in expected.items():
        if not _close(gradient[name], tensor, tolerance * np.abs(tensor).max() + noise):
            return f"the gradient of {name} is wrong"
    fault = _compare_norms(backend.update(trial.lr), reference.update(trial.lr))
    return fault or _compare_changes(backend.weights(), reference.weights(), before, tolerance)


def _compare_outputs(call: str, got: Outputs, want: Outputs) -> str | None:
    for count in ("fired", "dropped") if call == "forward" else ("fired", "dropped", "listed"):
        if getattr(got, count) != getattr(want, count):
            return f"{call}: {count} is {getattr(got, count)}, not {getattr(want, count)}"
    for layer, spikes in enumerate(want.raster or []):
        if got.raster is None or not np.array_equal(got.raster[layer], spikes):
            return f"{call}: layer {layer} has another raster"
    if not _near(got.values, want.values):
        return f"{call}: the output is {got.values.tolist()}, not {want.values.tolist()}"
    for name, variables in (want.state or {}).items():
        if not (got.state and _near(got.state[name], variables)):
            return f"{call}: {name} ends wrong"
    if want.loss is not None and not _near(np.array(got.loss, float), np.array(want.loss), 10):
        return f"{call}: the loss is {got.loss}, not {want.loss}"
    return _compare_norms(got.gradient_norm, want.gradient_norm or 0)


def _compare_norms(norm: float | None, expected: float) -> str | None:
    if norm is None or abs(norm - expected) <= TOLERANCE * expected + 1e-5:
        return None
    return f"the gradient's norm is {norm}, not {expected}"


def _compare_changes(got: Tensors, want: Tensors, before: Tensors, tolerance: float) -> str | None:
    if got.keys() != want.keys():
        return f"the tensors {sorted(got.keys() ^ want.keys())} are missing or unknown"
    for name, tensor in want.items():
        change = np.abs(tensor - before[name]).max()
        if not _close(got[name], tensor, tolerance * change + 1e-6 * np.abs(tensor).max()):
            return f"{name} is wrong, where the step moves it by {change:.3g}"
    return None


def _near(got: Array, want: Array, times: float = 1) -> bool:
    return _close(got, want, times * 2e-4 * (1 + np.abs(want).max()))


def _close(got: Array, want: Array, slack: float) -> bool:
    return got.shape == want.shape and bool(np.all(np.abs(got - want) <= slack))
