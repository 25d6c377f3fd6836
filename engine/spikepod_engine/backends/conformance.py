"""Holds a back end to the reference: random cases for the tests, and one for a worker's start."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from spikepod.spec import Layer, Model, Readout, Resources, Surrogate, Train
from spikepod.spec.section import Section
from spikepod_engine.backends.base import Backend, Outputs, Setup, pack_step
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Network, Tensors
from spikepod_engine.model.neurons import Array

# A case is redrawn if a membrane comes this near to a threshold: float32 could flip the spike.
MARGIN = 3e-5
# Of the largest change that the step makes to the tensor.
TOLERANCE = 2e-3
# A step with a larger gradient is checked, then undone: the next would overflow float32.
EXPLODED = 1e4


@dataclass(frozen=True)
class Case:
    """A network and recipe; weights and batches are drawn from `seed`."""

    setup: Setup
    grad_threshold: float | None
    seed: int
    input_density: float = 0.2
    lr: float = 0.05


def random_case(
    seed: int, resources: Resources, *, largest: int = 24, learn_dynamics: bool = True
) -> Case:
    """A random combination of every option, with layers of up to `largest` neurons."""
    rng = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def choices_of(section: type[Section], *keys: str) -> dict[str, Any]:
        return {key: pick(*get_args(section.model_fields[key].annotation)) for key in keys}

    steps = pick(1, 2, 7, 12, 19)
    layers = [
        Layer(
            **choices_of(Layer, "neuron", "recurrent", "reset"),
            size=int(rng.integers(1, largest + 1)),
            threshold=pick(0.5, 1, 2),
            bias=pick(True, True, False),
            learn_dynamics=pick(False, learn_dynamics),
            dropout=pick(0, 0, 0.3),
        )
        for _ in range(max(pick(1, 2, 3), resources.devices))
    ]
    readout = Readout(
        **choices_of(Readout, "reduce", "reset"),
        kind=pick("leaky", "leaky", "spike_count"),
        beta=pick(0.5, 0.9),
        normalize=pick(False, True),
        skip_steps=pick(0, steps // 3),
        population=pick(1, 3),
        threshold=pick(0.5, 1),
    )
    surrogate = Surrogate(**choices_of(Surrogate, "kind"), slope=pick(2, 10))
    network = Network(
        model=Model(layers=layers, readout=readout, surrogate=surrogate, layer_delay=pick(0, 1)),
        inputs=int(rng.integers(1, 2 * largest)),
        classes=pick(2, 3, 5, largest // 2 + 1),
        steps=steps,
        max_activity=pick(None, None, 0.1, 0.4),
        precision=pick("float32", "float32", "float16"),
    )
    train = Train(
        **choices_of(Train, "optimizer"),
        batch_size=pick(1, 2, 5),
        weight_decay=pick(0, 0.01),
        clip=pick(None, 0.05, 100),
        loss=pick("cross_entropy", "count_mse")
        if readout.kind == "spike_count"
        else "cross_entropy",
        rate_penalty=pick(0, 0.5),
        target_rate=pick(0.02, 0.9),
        precision=network.precision,
    )
    setup = Setup(network, train, resources)
    return Case(setup, pick(None, 0.9, 0.5, -0.25), seed, input_density=pick(0.02, 0.2, 0.7))


def start_up_case(partition: str | None) -> Case:
    """The case that a worker runs on its device before it takes jobs."""
    layers = [Layer(size=20, recurrent="full", dropout=0.2), Layer(size=13, neuron="adlif")]
    network = Network(model=Model(layers=layers), inputs=24, classes=3, steps=12)
    return Case(Setup(network, Train(batch_size=4), Resources(partition=partition)), 0.5, seed=0)


def random_weights(network: Network, rng: np.random.Generator) -> Tensors:
    """Weights under which most layers fire, with different dynamics for each neuron."""
    weights = {}
    for name, info in network.tensors().items():
        if info.dynamics:
            low = max(info.dynamics.low, 0.4) if info.dynamics.kind == "decay" else 0
            value = rng.uniform(low, info.dynamics.high, info.shape)
        elif name.endswith("weight"):
            value = rng.normal(0, 2 / np.sqrt(info.shape[1]), info.shape)
        else:
            value = rng.normal(
                0, 0.15 if len(info.shape) == 1 else info.shape[0] ** -0.5, info.shape
            )
        weights[name] = value.astype(np.float32)
    for index, layer in enumerate(network.model.layers):
        weights[f"layers.{index}.weight"] *= layer.threshold * (8 if layer.neuron == "adlif" else 1)
    return weights


def random_batch(case: Case, samples: int, rng: np.random.Generator) -> Batch:
    """Binary or real-valued input, at times with an empty sample."""
    network = case.setup.network
    shape = (samples, network.steps, network.inputs)
    x = (rng.random(shape) < case.input_density) * 1.0
    if rng.random() < 0.5:
        x *= rng.choice([1, 2, 3, -0.5, 0.25], shape)
    if samples > 1 and rng.random() < 0.3:
        x[rng.integers(samples)] = 0
    return Batch.from_dense(x, rng.integers(network.classes, size=samples))


def find_fault(create: Callable[[Setup], Backend], case: Case) -> str | None:
    """How the back end differs from the reference over two steps, the second one short."""
    rng = np.random.default_rng(case.seed)
    reference = ReferenceBackend(case.setup)
    weights, moments = random_weights(case.setup.network, rng), _random_moments(case.setup, rng)
    batch_size = case.setup.train.batch_size
    with create(case.setup) as backend:
        backend.load(weights, moments)
        if fault := _compare(backend.weights(), weights, weights):
            return f"after load, {fault}"
        for samples in (batch_size, max(1, batch_size - 2)):
            settings: dict[str, Any] = {
                "lr": case.lr,
                "grad_threshold": case.grad_threshold,
                "seed": int(rng.integers(2**32)),
            }
            for _ in range(200):
                batch = random_batch(case, samples, rng)
                reference.load(weights, moments)
                evaluated = reference.forward(batch, raster=True)
                margin = reference.margin
                stepped = reference.step(batch, **settings)
                if min(margin, reference.margin) > MARGIN:
                    break
            fault = (
                _compare_outputs("forward", backend.forward(batch, raster=True), evaluated)
                or _compare_outputs("step", backend.step(batch, **settings), stepped)
                or _compare(backend.weights(), reference.weights(), weights)
                or _compare(backend.moments(), reference.moments(), moments)
            )
            if fault:
                return fault
            if (stepped.gradient_norm or 0) < EXPLODED:
                weights, moments = backend.weights(), backend.moments()
            else:
                backend.load(weights, moments)
    return None


def _random_moments(setup: Setup, rng: np.random.Generator) -> Tensors:
    """Adam in mid-run. Its first step is the gradient's sign, which rounding could flip."""
    if setup.train.optimizer == "sgd":
        return {}
    moments = {"step": pack_step(7)}
    for name, info in setup.network.tensors().items():
        if info.trained:
            moments[f"m.{name}"] = rng.normal(0, 1e-4, info.shape).astype(np.float32)
            moments[f"v.{name}"] = rng.uniform(1e-5, 2e-5, info.shape).astype(np.float32)
    return moments


def _compare_outputs(call: str, got: Outputs, want: Outputs) -> str | None:
    for count in ("fired", "dropped", "listed") if call == "step" else ("fired", "dropped"):
        if getattr(got, count) != getattr(want, count):
            return f"{call}: {count} is {getattr(got, count)}, not {getattr(want, count)}"
    for layer, spikes in enumerate(want.raster or []):
        if got.raster is None or not np.array_equal(got.raster[layer], spikes):
            return f"{call}: layer {layer} has another raster"
    if not _close(got.logits, want.logits, 2e-4 * (1 + np.abs(want.logits).max())):
        return f"{call}: the logits are {got.logits.tolist()}, not {want.logits.tolist()}"
    norm, expected = got.gradient_norm, want.gradient_norm or 0
    if norm is not None and not abs(norm - expected) <= TOLERANCE * expected + 1e-5:
        return f"{call}: the gradient's norm is {norm}, not {expected}"
    return None


def _compare(got: Tensors, want: Tensors, before: Tensors) -> str | None:
    if got.keys() != want.keys():
        return f"the tensors {sorted(got.keys() ^ want.keys())} are missing or unknown"
    for name, tensor in want.items():
        change = np.abs(tensor - before[name]).max()
        if not _close(got[name], tensor, TOLERANCE * change + 1e-6 * np.abs(tensor).max()):
            return f"{name} is wrong, where the step moves it by {change:.3g}"
    return None


def _close(got: Array, want: Array, slack: float) -> bool:
    return got.shape == want.shape and bool(np.all(np.abs(got - want) <= slack))
