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
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel

Node = Any  # the nir package has no type annotations


def spiking_node(index: int) -> str:
    """The name of a hidden layer's neurons in the graph."""
    return f"layer{index}.neurons"


def build_graph(model: TrainedModel, dt: float) -> Node:
    """The graph that computes as the model does, when it is run in steps of `dt` seconds."""
    if obstacles := list(_obstacles(model)):
        lines = "".join(f"\n  {line}" for line in obstacles)
        raise InputError(f"NIR cannot express this model. Train it with these settings:{lines}")
    network, delay = model.network, model.network.model.layer_delay
    chain = {"input": nir.Input(np.array([network.inputs]))}
    loops, loop_edges = {}, []
    for index, layer in enumerate(network.model.layers):
        name, tensors = f"layer{index}", _tensors_of(model, f"layers.{index}.")
        if layer.neuron == "cuba":
            neurons, gain = _cuba(tensors["alpha"], tensors["beta"], layer.threshold, dt)
        else:
            neurons, gain = _lif(tensors["beta"], layer.threshold, dt)
        chain[f"{name}.synapses"] = _synapses(gain, tensors["weight"], tensors.get("bias"))
        chain[spiking_node(index)] = neurons
        if (recurrent := tensors.get("recurrent")) is not None:
            loop = f"{name}.recurrent"
            loops[loop] = _synapses(gain, recurrent if recurrent.ndim == 2 else np.diag(recurrent))
            loop_edges += [(spiking_node(index), loop), (loop, spiking_node(index))]
        if delay:
            chain[f"{name}.delay"] = nir.Delay(np.full(layer.size, dt))
    chain |= _readout(model, dt)
    # Norse follows the edges in order, and returns whatever it reaches last.
    return nir.NIRGraph(chain | loops, [*loop_edges, *pairwise(chain)], metadata=_notes(model, dt))


def _obstacles(model: TrainedModel) -> Iterator[str]:
    network, readout = model.network, model.network.model.readout
    for index, layer in enumerate(network.model.layers):
        key, tensors = f"model.layers.{index}", _tensors_of(model, f"layers.{index}.")
        if layer.neuron == "adlif":
            yield f"{key}.neuron: lif or cuba (NIR has no adaptive neuron)"
            continue
        if layer.reset == "subtract":
            yield f"{key}.reset: zero (NIR has no reset by subtraction)"
        integrates = layer.neuron == "lif" and np.all(tensors["beta"] == 1)
        for decay in ("alpha", "beta"):
            if not integrates and np.any(tensors.get(decay, 0) == 1):
                yield f"{key}.{decay}: below 1 (a decay of 1 has no time constant)"
    if readout.kind == "spike_count" and readout.reset == "subtract":
        yield "model.readout.reset: zero (NIR has no reset by subtraction)"
    if any(network.slots(layer) < layer.size for layer in network.model.layers):
        yield "sparsity.max_activity: null (NIR has no cap on a layer's spikes)"


def _tensors_of(model: TrainedModel, prefix: str) -> dict[str, Array]:
    """One layer's tensors, with the values that the kernels compute with."""
    half = model.network.precision == "float16"
    return {
        name.removeprefix(prefix): (x.astype(np.float16) if half and x.ndim == 2 else x).astype(
            float
        )
        for name, x in model.weights.items()
        if name.startswith(prefix)
    }


def _synapses(gain: Array, weight: Array, bias: Array | None = None) -> Node:
    scaled = (gain[:, None] * weight).astype(np.float32)
    if bias is None:
        return nir.Linear(scaled)
    return nir.Affine(scaled, (gain * bias).astype(np.float32))


def _steps_of(decay: Array) -> Array:
    """tau / dt. The decay is read as the shortest decimal of its float32: 0.95 gives 20."""
    return np.asarray(np.round(1 / (1 - decay.astype(np.float32).astype(str).astype(float)), 9))


def _lif(beta: Array, threshold: float, dt: float) -> tuple[Node, Array]:
    """The neurons, and the gain that their synapses need.

    Norse takes a `LIF` node's r for 1 whatever it is, so r is 1 and the weights carry tau / dt.
    """
    ones, zeros = np.ones_like(beta), np.zeros_like(beta)
    if np.all(beta == 1):
        return nir.IF(r=ones / dt, v_threshold=ones * threshold, v_reset=zeros), ones
    steps = _steps_of(beta)
    node = nir.LIF(
        tau=steps * dt, r=ones, v_leak=zeros, v_threshold=ones * threshold, v_reset=zeros
    )
    return node, steps


def _cuba(alpha: Array, beta: Array, threshold: float, dt: float) -> tuple[Node, Array]:
    node = nir.CubaLIF(
        tau_syn=_steps_of(alpha) * dt,
        tau_mem=_steps_of(beta) * dt,
        w_in=_steps_of(alpha),
        r=_steps_of(beta),
        v_leak=np.zeros_like(beta),
        v_threshold=np.full_like(beta, threshold),
        v_reset=np.zeros_like(beta),
    )
    return node, np.ones_like(beta)


def _readout(model: TrainedModel, dt: float) -> dict[str, Node]:
    readout, tensors = model.network.model.readout, _tensors_of(model, "readout.")
    beta, gain = np.full_like(tensors["bias"], readout.beta), np.ones_like(tensors["bias"])
    if readout.kind == "spike_count":
        neurons, gain = _lif(beta, readout.threshold, dt)
    elif readout.beta == 1:
        neurons = nir.I(r=gain / dt)
    else:
        neurons = nir.LI(tau=_steps_of(beta) * dt, r=_steps_of(beta), v_leak=np.zeros_like(beta))
    if readout.normalize:
        gain = gain * (1 - beta)
    return {
        "readout.synapses": _synapses(gain, tensors["weight"], tensors["bias"]),
        "readout.neurons": neurons,
        "output": nir.Output(np.array([len(beta)])),
    }


def _notes(model: TrainedModel, dt: float) -> dict[str, Any]:
    """What a graph cannot say: how to feed it, and how its output becomes logits."""
    network, readout = model.network, model.network.model.readout
    return {
        "dt": dt,
        "steps": network.steps,
        "reduce": "spike_count" if readout.kind == "spike_count" else readout.reduce,
        "skip_steps": readout.skip_steps,
        "population": network.population,
        "classes": json.dumps(model.classes),
        "encoding": model.encoding.model_dump_json(),
    }
