"""A trained model as a graph of the Neuromorphic Intermediate Representation.

NIR's neurons are differential equations, such as tau dv/dt = −v + r I. One Euler step of dt gives
v[t] = (1 − dt/tau) v[t−1] + (r dt/tau) I[t], which is ours when tau = dt / (1 − β), r = tau / dt.
"""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import nir
import numpy as np

from spikepod.errors import InputError
from spikepod_engine.model import features
from spikepod_engine.model.graph import Connection, Graph, Pair, Population, whole_steps
from spikepod_engine.model.neurons import Array, Lif
from spikepod_engine.model.transforms import working_copy
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.nir import rounding

Node = Any  # the nir package has no type annotations
Weights = dict[str, Array]

SUPPORTS = (
    features.DENSE_LAYERS
    | features.PRUNING
    | features.READOUTS
    | features.BACKPROPAGATION
    | features.MORE_SURROGATES
    | {"own_beta", "precision: mixed16"}
    | {"neuron: lif", "neuron: cuba", "reset: zero", "learn_dynamics", "reduce: none"}
    | {"connection: conv", "pool: sum", "delay: sender", "recurrent_delay", "weight_bits"}
)
ON_REQUEST = frozenset({"reset: subtract"})
_INSTEAD = {
    "neuron: adlif": "lif or cuba (NIR has no adaptive neuron)",
    **dict.fromkeys(features.EQUATIONS, "lif or cuba (NIR has no node for equations)"),
    "reset: subtract": "zero (NIR has no reset by subtraction; --allow-subtract exports it anyway)",
    "pool: max": "{kind: sum} (NIR has no max pooling)",
    "delay: synapse": "{per: sender} (NIR has no delay for each synapse)",
    "storage: list": "matrix (NIR has no list of synapses)",
    "max_activity": "null (NIR has no cap on a layer's spikes)",
}


def spiking_node(index: int) -> str:
    """The name of a hidden layer's neurons in the graph."""
    return f"layer{index}.neurons"


def build_graph(model: TrainedModel, dt: float, allow_subtract: bool = False) -> Node:
    """The graph that computes as the model does, when it is run in steps of `dt` seconds."""
    graph = model.graph
    if obstacles := list(_obstacles(graph, model.weights, allow_subtract)):
        lines = "".join(f"\n  {line}" for line in obstacles)
        raise InputError(f"NIR cannot express this model. Train it with these settings:{lines}")
    weights = working_copy(graph, model.weights)
    chain = {"input": nir.Input(np.array(graph.input_shape))}
    loops: dict[str, Node] = {}
    loop_edges: list[tuple[str, str]] = []
    below, sent = "input", graph.input_shape
    for index, layer in enumerate(graph.layers):
        population, connection = layer.population, layer.connection
        name = "readout" if layer is graph.readout else f"layer{index}"
        if connection.op == "dense" and len(sent) > 1:
            chain[f"{below}.flatten"] = nir.Flatten(np.array(sent), start_dim=0)
            sent = (connection.senders,)
        if connection.lag or connection.delay:
            steps = connection.lag + _delays(connection, weights)
            chain[f"{below}.delay"] = nir.Delay(np.full(sent, steps * dt))
        neurons, gain = _neurons(population, weights, dt)
        bias = weights[population.bias.name] if population.bias else None
        chain[f"{name}.synapses"] = _synapses(connection, weights, gain * population.gain, bias)
        chain[f"{name}.neurons"] = neurons
        if population.pool:
            window = np.array(population.pool.size)
            chain[f"{name}.pool"] = nir.SumPool2d(window, window, np.zeros(2, int))
        if layer.recurrence:
            loop = {f"{name}.recurrent": _synapses(layer.recurrence, weights, gain)}
            if layer.recurrence.delay:
                delay = nir.Delay(_delays(layer.recurrence, weights) * dt)
                loop = {f"{name}.recurrent_delay": delay} | loop
            loops |= loop
            loop_edges += pairwise([spiking_node(index), *loop, spiking_node(index)])
        below, sent = name, population.sent_shape
    chain["output"] = nir.Output(np.array([graph.readout.population.size]))
    # Norse follows the edges in order, and returns whatever it reaches last.
    edges, notes = [*loop_edges, *pairwise(chain)], _notes(model, dt)
    return nir.NIRGraph(chain | loops, edges, metadata=notes, type_check=not oblong_kernels(graph))


def oblong_kernels(graph: Graph) -> list[str]:
    """The layers whose size the `nir` package gets wrong, since it takes kernels for square."""
    return [c.target for c in graph.connections if c.op == "conv" and _square_margins(c) is None]


def subtracting(graph: Graph) -> list[str]:
    """The layers that reset by subtraction, which only their nodes' metadata can say."""
    return [x.population.name for x in graph.layers if x.population.neuron.reset == "subtract"]


def _obstacles(graph: Graph, weights: Weights, allow_subtract: bool) -> Iterator[str]:
    for name, key in graph.features:
        if name not in SUPPORTS and not (allow_subtract and name in ON_REQUEST):
            yield f"{key}: {_INSTEAD.get(name, f'another value (the export lacks `{name}`)')}"
    for population in (layer.population for layer in graph.layers):
        ones = {param.name: weights[param.name] == 1 for param in population.dynamics}
        kind = population.neuron.name
        integrates = kind == "lif" and all(map(np.all, ones.values()))
        if f"neuron: {kind}" in SUPPORTS and not integrates:
            for name in sorted(name for name, one in ones.items() if one.any()):
                yield f"model.{name}: below 1 (a decay of 1 has no time constant)"


def _delays(connection: Connection, weights: Weights) -> Array | int:
    """Each sender's, in whole steps."""
    return whole_steps(weights[connection.delay.name]) if connection.delay else 0


def _synapses(
    connection: Connection, weights: Weights, gain: Array, bias: Array | None = None
) -> Node:
    weight = weights[connection.weight.name]
    if connection.op == "conv":
        bias = np.zeros_like(gain) if bias is None else bias
        return _convolution(connection, gain[:, None, None, None] * weight, gain * bias)
    matrix = np.diag(weight) if connection.op == "diagonal" else weight
    if bias is None:
        return nir.Linear(**rounding.fields_of(weight=gain[:, None] * matrix))
    return nir.Affine(**rounding.fields_of(weight=gain[:, None] * matrix, bias=gain * bias))


def _convolution(connection: Connection, weight: Array, bias: Array) -> Node:
    margins = _square_margins(connection) or [(0, 0), (0, 0)]
    return nir.Conv2d(
        input_shape=connection.source_shape[1:],
        stride=connection.stride,
        padding=tuple(
            p + before for p, (before, _) in zip(connection.padding, margins, strict=True)
        ),
        dilation=(1, 1),
        groups=1,
        **rounding.fields_of(weight=np.pad(weight, [(0, 0), (0, 0), *margins]), bias=bias),
    )


def _square_margins(connection: Connection) -> list[Pair] | None:
    """Zeros before and after the kernel's rows and columns that make it square, if any can.

    The padding grows by those before it, and the layer must keep its size.
    """
    margins = []
    for axis, kernel in enumerate(connection.kernel):
        room = connection.source_shape[1 + axis] + 2 * connection.padding[axis] - kernel
        lack, stride = max(connection.kernel) - kernel, connection.stride[axis]
        fitting = [n for n in range(lack + 1) if (room + 2 * n - lack) // stride == room // stride]
        if not fitting:
            return None
        margins.append((fitting[0], lack - fitting[0]))
    return margins


def _neurons(population: Population, weights: Weights, dt: float) -> tuple[Node, Array]:
    """The neurons, and the gain that the synapses of each, or of each channel, need."""
    shape = population.shape
    values = [weights[param.name] for param in population.dynamics]
    spread = [np.broadcast_to(x, shape[::-1]).T.copy() for x in values]
    node, gain = _node(population.neuron, spread or [np.full(shape, population.neuron.beta)], dt)
    if population.neuron.reset == "subtract":
        node.metadata["reset"] = "subtract"
    return node, gain.reshape(shape[0], -1)[:, 0]


def _node(neuron: Lif, dynamics: list[Array], dt: float) -> tuple[Node, Array]:
    beta, *rest = dynamics
    ones = np.ones_like(beta)
    if neuron.name == "cuba":
        return _cuba(rest[0], beta, neuron.threshold, dt), ones
    if np.isfinite(neuron.threshold):
        return _lif(beta, neuron.threshold, dt)
    if np.all(beta == 1):
        return nir.I(r=ones / dt), ones
    return nir.LI(tau=_steps_of(beta) * dt, r=_steps_of(beta), v_leak=np.zeros_like(beta)), ones


def _steps_of(decay: Array) -> Array:
    """tau / dt. The decay is read as the shortest decimal of its float32: 0.95 gives 20."""
    distinct, places = np.unique(decay.astype(np.float32), return_inverse=True)
    return np.asarray(np.round(1 / (1 - distinct.astype(str).astype(float)), 9)[places])


def _lif(beta: Array, threshold: float, dt: float) -> tuple[Node, Array]:
    """Norse takes a `LIF` node's r for 1 whatever it is, so r is 1 and the gain is tau / dt."""
    ones, zeros = np.ones_like(beta), np.zeros_like(beta)
    if np.all(beta == 1):
        return nir.IF(r=ones / dt, v_threshold=ones * threshold, v_reset=zeros), ones
    steps = _steps_of(beta)
    node = nir.LIF(
        tau=steps * dt, r=ones, v_leak=zeros, v_threshold=ones * threshold, v_reset=zeros
    )
    return node, steps


def _cuba(alpha: Array, beta: Array, threshold: float, dt: float) -> Node:
    return nir.CubaLIF(
        tau_syn=_steps_of(alpha) * dt,
        tau_mem=_steps_of(beta) * dt,
        w_in=_steps_of(alpha),
        r=_steps_of(beta),
        v_leak=np.zeros_like(beta),
        v_threshold=np.full_like(beta, threshold),
        v_reset=np.zeros_like(beta),
    )


def _notes(model: TrainedModel, dt: float) -> dict[str, Any]:
    """What a graph cannot say: how to feed it, and how its output becomes the answer."""
    output, scaling = model.graph.output, model.scaling
    return ({"scaling": scaling.model_dump_json()} if scaling else {}) | {
        "dt": dt,
        "reset": "subtract" if subtracting(model.graph) else "zero",
        "steps": model.encoding.steps,
        "reduce": "spike_count" if output.spiking else output.reduce,
        "skip_steps": output.skip_steps,
        "population": output.group,
        "classes": json.dumps(model.classes),
        "encoding": model.encoding.model_dump_json(),
    }
