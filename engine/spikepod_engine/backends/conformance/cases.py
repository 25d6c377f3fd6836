"""Networks, recipes, weights and batches to compare back ends on."""

import math
from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from spikepod.spec import Layer, Model, Readout, Resources, Surrogate, Train
from spikepod.spec.neurons import BUILT_IN, Neuron
from spikepod.spec.section import Section
from spikepod_engine.backends.base import State, pack_step, rest_state
from spikepod_engine.backends.conformance.connectivity import with_random_connectivity
from spikepod_engine.backends.conformance.convolutions import random_stack
from spikepod_engine.backends.conformance.delays import with_random_delays
from spikepod_engine.backends.conformance.rounding import with_random_rounding
from spikepod_engine.backends.reference import ReferenceBackend
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.connectivity import draw_senders, prune
from spikepod_engine.model.freezing import frozen
from spikepod_engine.model.graph import Graph, Param, Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array


@dataclass(frozen=True)
class Case:
    """A graph and recipe; weights and batches are drawn from `seed`."""

    setup: Setup
    grad_threshold: float | None
    seed: int
    input_density: float = 0.2
    lr: float = 0.05
    network: Network | None = None  # that a random graph began as


def random_case(
    seed: int,
    resources: Resources,
    *,
    largest: int = 24,
    supports: Set[str] = ReferenceBackend.supports,
    neuron: Neuron | None = None,
) -> Case:
    """A random combination of the features in `supports`, in layers of up to `largest` neurons.

    A convolution has up to that many channels. With `neuron`, every layer has that one.
    """
    rng = np.random.default_rng(seed)

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    def choices_of(section: type[Section], key: str, feature: str | None = None) -> Any:
        values = get_args(section.model_fields[key].annotation)
        return pick(*(x for x in values if x == "none" or f"{feature or key}: {x}" in supports))

    def maybe(feature: str) -> bool:
        return bool(pick(False, False, True) and feature in supports)

    def layer(**keys: Any) -> Layer:
        drawn = dict(
            neuron=pick(*(name for name in BUILT_IN if f"neuron: {name}" in supports)),
            **{key: choices_of(Layer, key) for key in ("recurrent", "reset")},
            size=int(rng.integers(1, largest + 1)),
            threshold=pick(0.5, 1, 2),
            bias=pick(True, True, False),
            learn_dynamics=maybe("learn_dynamics"),
            dropout=0.3 * maybe("dropout"),
        )
        if neuron:
            del drawn["reset"]
            drawn["neuron"] = "drawn"
        return Layer(**drawn | keys)

    steps = pick(1, 2, 7, 12, 19)
    layers = [layer() for _ in range(max(pick(1, 2, 3), resources.devices))]
    if stack := random_stack(seed, largest, supports):
        convolutions = [layer(**keys, size=None, recurrent="none") for keys in stack.layers]
        layers, steps = convolutions + layers[: pick(0, 0, 1, 2)], min(steps, stack.most_steps)
    readout = Readout(
        kind="spike_count" if maybe("readout: spike_count") else "leaky",
        reduce=pick("mean", "max", "last", "softmax_sum"),
        reset=choices_of(Readout, "reset"),
        beta=pick(0.5, 0.9),
        normalize=pick(False, True),
        skip_steps=pick(0, steps // 3),
        population=pick(1, 3),
        threshold=pick(0.5, 1),
        own_beta="own_beta" in supports and seed % 5 == 4,  # which draws nothing from `rng`
    )
    surrogate = Surrogate(kind=choices_of(Surrogate, "kind", "surrogate"), slope=pick(2, 10))
    neurons = {"drawn": neuron} if neuron else {}
    model = Model(
        neurons=neurons, layers=layers, readout=readout, surrogate=surrogate, layer_delay=pick(0, 1)
    )
    network = Network(
        model=with_random_connectivity(with_random_delays(model, seed, supports), seed, supports),
        inputs=int(rng.integers(1, 2 * largest)),
        classes=pick(2, 3, 5, largest // 2 + 1),
        steps=steps,
        max_activity=pick(None, None, 0.1, 0.4),
        precision=pick("float32", "float32", "float16"),
    )
    if stack:
        maps = {"shape": stack.shape, "inputs": math.prod(stack.shape), "max_activity": None}
        network = network.model_copy(update=maps)
    network = with_random_rounding(network, seed, supports)
    graph = network.lower()
    if maybe("reduce: none"):
        graph = graph.with_output(reduce="none")
    counts = graph.output.reduce == "sum" and pick(False, True)
    train = Train(
        optimizer=choices_of(Train, "optimizer"),
        batch_size=pick(1, 2, 5),
        weight_decay=pick(0, 0.01),
        clip=pick(None, 0.05, 100),
        rate_penalty=pick(0, 0.5),
        target_rate=pick(0.02, 0.9),
        precision=network.precision,
        loss="count_mse" if counts else "mse" if maybe("loss: mse") else "cross_entropy",
    )
    setup = Setup(_partly_frozen(graph, seed, supports), steps, train, resources)
    setup = replace(setup, own_lengths=maybe("variable_length"), carries_state=maybe("streams"))
    return Case(setup, pick(None, 0.9, 0.5, -0.25), seed, pick(0.02, 0.2, 0.7), network=network)


def _partly_frozen(graph: Graph, seed: int, supports: Set[str]) -> Graph:
    """For some seeds. It has a random stream of its own, so it moves no other seed's case."""
    rng = np.random.default_rng([seed, *b"freeze"])
    if "freeze" not in supports or rng.random() >= 0.15:
        return graph
    lowest = [layer.population.name for layer in graph.layers[: rng.integers(len(graph.layers))]]
    others = [name for name in list(graph.trained)[:-1] if rng.random() < 0.3]
    return frozen(graph, lowest + others)


def start_up_case(partition: str | None) -> Case:
    """The case that a worker runs on its device before it takes jobs."""
    layers = [Layer(size=20, recurrent="full", dropout=0.2), Layer(size=13, neuron="adlif")]
    network = Network(model=Model(layers=layers), inputs=24, classes=3, steps=12)
    return Case(Setup.of(network, Train(batch_size=4), Resources(partition=partition)), 0.5, seed=0)


def random_weights(graph: Graph, rng: np.random.Generator) -> Tensors:
    """Weights under which most layers fire, and most neurons have dynamics of their own."""
    weights: dict[str, Array] = {}
    for layer in graph.layers:
        neuron, hidden = layer.population.neuron, layer is not graph.readout
        weights |= {
            each.list_senders.name: draw_senders(each, rng)
            for each in layer.connections
            if each.list_senders
        }
        for param in (param for param in layer.params if param.role != "senders"):
            if dynamics := param.dynamics:
                low = max(dynamics.low, 0.4) if dynamics.kind == "decay" else dynamics.low
                value = rng.uniform(low, dynamics.high, param.shape)
            elif param.role == "delay":
                value = rng.uniform(0, param.longest, param.shape)
            elif param is layer.connection.weight:
                gain = neuron.threshold * (8 if neuron.name == "adlif" else 1) if hidden else 1
                value = gain * rng.normal(0, 2 / np.sqrt(layer.connection.fan_in), param.shape)
            else:
                spread = 0.15 if len(param.shape) == 1 else param.shape[1] ** -0.5
                value = rng.normal(0, spread, param.shape)
            value = prune(param, value) if param.pruning else value
            weights[param.name] = value.astype(np.float32)
        if layer.connection.op == "conv" and neuron.name == "lif":
            _share_leak(weights, layer.population.dynamics[0], rng.spawn(1)[0])
    return weights


def _share_leak(weights: Tensors, beta: Param, rng: np.random.Generator) -> None:
    """Mostly, all channels share a β that is not learned, and kernels then take short cuts."""
    if not (beta.trained or beta.frozen) and rng.random() < 0.7:
        weights[beta.name][:] = rng.choice([0, 0.01, 0.8, 1])


def random_moments(setup: Setup, rng: np.random.Generator) -> Tensors:
    """Adam in mid-run. Its first step is the gradient's sign, which rounding could flip."""
    if setup.train.optimizer == "sgd":
        return {}
    moments = {"step": pack_step(7)}
    for name, param in setup.graph.trained.items():
        moments[f"m.{name}"] = rng.normal(0, 1e-4, param.shape).astype(np.float32)
        moments[f"v.{name}"] = rng.uniform(1e-5, 2e-5, param.shape).astype(np.float32)
    return moments


def random_batch(case: Case, samples: int, rng: np.random.Generator) -> Batch:
    """Binary or real-valued input, at times with an empty sample. Padding holds input too."""
    setup, steps = case.setup, case.setup.steps
    lengths = None
    if setup.own_lengths:
        steps = (
            int(rng.integers(setup.graph.output.skip_steps, steps)) + 1 if samples == 3 else steps
        )
        lengths = rng.integers(setup.graph.output.skip_steps, steps, samples) + 1
    shape = (samples, steps, setup.graph.inputs)
    x = (rng.random(shape) < case.input_density) * 1.0
    if rng.random() < 0.5:
        x *= rng.choice([1, 2, 3, -0.5, 0.25], shape)
    if samples > 1 and rng.random() < 0.3:
        x[rng.integers(samples)] = 0
    return Batch.from_dense(x, _random_targets(setup, samples, steps, rng), lengths)


def _random_targets(setup: Setup, samples: int, steps: int, rng: np.random.Generator) -> Array:
    output = setup.graph.output
    shape = output.shape(samples, steps)
    if setup.objective.metric == "r2":
        return np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))
    return rng.integers(-output.each_step, output.size, size=shape[:-1])


def random_state(graph: Graph, samples: int, rng: np.random.Generator) -> State:
    """A state that a pass could end in, with about a third of the neurons spiking."""
    state = rest_state(graph, samples)
    for population in (layer.population for layer in graph.layers):
        variables, threshold = state[f"{population.name}.state"], population.neuron.threshold
        variables[:] = rng.uniform(0, 1.5, variables.shape) * min(threshold, 2)
        if (sent := state.get(f"{population.name}.sent")) is not None:
            fired = variables[:, 0] > threshold
            sent[:] = fired & (fired.cumsum(1) <= population.slots)
    for connection in graph.connections:
        if connection.delay:
            line, recurrent = state[connection.line], connection.source == connection.target
            line[:] = (rng.random(line.shape) < 0.2) * (1 if recurrent else rng.choice([1, 0.75]))
    return state
