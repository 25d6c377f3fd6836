"""Runs a NIR graph by Euler steps, knowing nothing but what its file says."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import nir
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spikepod_engine.backends.reference.reductions import Reduction
from spikepod_engine.model.graph import Output, Reduce
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.graph import Node


def replay(
    graph: Node, inputs: Iterable[Array], dt: float, follow: Mapping[str, Array] | None = None
) -> Iterator[dict[str, Array]]:
    """Every node's output, (samples, *shape), for each step's input. A cycle takes one step.

    `follow` gives some nodes' spikes, (samples, steps, *shape). Those nodes report their own
    spikes, but reset on and pass on the given ones, so that one difference does not breed more.
    """
    order = _order(graph)
    sources = {name: [a for a, b in graph.edges if b == name] for name in order}
    states: dict[str, dict[str, Any]] = {name: {"v": 0.0, "i": 0.0} for name in order}
    # Before the first step all is at rest, and a cycle carries only its bias.
    passed = {name: getattr(node, "bias", 0) for name, node in graph.nodes.items()}
    for step, x in enumerate(inputs):
        outputs = {}
        for name in order:
            node, state = graph.nodes[name], states[name]
            arriving = [passed[source] for source in sources[name]] or [x]
            outputs[name] = _step(node, state, sum(arriving), dt)
            passed[name] = follow[name][:, step] if follow and name in follow else outputs[name]
            if node.metadata.get("reset") == "subtract":
                state["owed"] = node.v_threshold * passed[name]
            elif hasattr(node, "v_reset"):
                state["v"] = np.where(passed[name], node.v_reset, state["v"])
        yield outputs


def _order(graph: Node) -> list[str]:
    """From the input up; a node that closes a cycle comes after the one that it feeds."""
    order = [name for name, node in graph.nodes.items() if isinstance(node, nir.Input)]
    for name in order:
        order += [b for a, b in graph.edges if a == name and b not in order]
    return order


def _step(node: Node, state: dict[str, Any], x: Any, dt: float) -> Array:
    match node:
        case nir.Input():
            return np.reshape(x, (len(x), *node.input_type["input"]))
        case nir.Output():
            return np.asarray(x)
        case nir.Flatten():
            return np.reshape(x, (len(x), *node.output_type["output"]))
        case nir.SumPool2d():
            return np.asarray(_windows(x, node.kernel_size, node).sum((-2, -1)))
        case nir.AvgPool2d():
            return np.asarray(_windows(x, node.kernel_size, node).mean((-2, -1)))
        case nir.Conv2d() if node.groups == 1 and np.all(np.equal(node.dilation, 1)):
            return _convolved(x, node)
        case nir.Linear() | nir.Affine():
            return np.asarray(np.asarray(x, np.float64) @ node.weight.T + getattr(node, "bias", 0))
        case nir.Delay():
            steps = np.rint(node.delay / dt).astype(int)
            line = state.setdefault("line", [np.zeros_like(x)] * (steps.max() + 1))
            line[:] = [x, *line[:-1]]
            return np.asarray(sum(line[k] * (steps == k) for k in np.unique(steps)))
        case nir.I() | nir.IF():
            state["v"] = state["v"] + dt * node.r * x
        case nir.LI() | nir.LIF():
            state["v"] = state["v"] + dt / node.tau * (node.v_leak - state["v"] + node.r * x)
        case nir.CubaLIF():
            i = state["i"] = state["i"] + dt / node.tau_syn * (node.w_in * x - state["i"])
            state["v"] = state["v"] + dt / node.tau_mem * (node.v_leak - state["v"] + node.r * i)
        case _:
            raise TypeError(f"cannot replay a {type(node).__name__} node")
    state["v"] = state["v"] - state.get("owed", 0)  # after the leak, as in snnTorch
    return np.asarray(state["v"] > node.v_threshold if hasattr(node, "v_threshold") else state["v"])


def _convolved(x: Array, node: Node) -> Array:
    """A row of the kernel at a time: along one axis, all but one are zeros that make it square."""
    windows = _windows(x, node.weight.shape[2:], node)
    maps = np.zeros((len(x), *windows.shape[2:4], len(node.weight))) + node.bias
    for row in np.flatnonzero(node.weight.any((0, 1, 3))):
        maps += np.tensordot(windows[..., row, :], node.weight[:, :, row], ((1, 4), (1, 2)))
    return np.asarray(np.moveaxis(maps, -1, 1))


def _windows(x: Array, size: Any, node: Node) -> Array:
    """As (samples, channels, y, x, height, width), by the node's stride and padding."""
    size, (down, across), margins = (
        np.broadcast_to(p, 2) for p in (size, node.stride, node.padding)
    )
    padded = np.pad(np.asarray(x, np.float64), [(0, 0), (0, 0), *((m, m) for m in margins)])
    return sliding_window_view(padded, tuple(size), (2, 3))[:, :, ::down, ::across]


def logits_of(output: Array, metadata: Mapping[str, Any], lengths: Array) -> Array:
    """Reduce a graph's output, (samples, steps, units), as its metadata says."""
    counts, group = metadata["reduce"] == "spike_count", int(metadata["population"])
    reduce: Reduce = "sum" if counts else metadata["reduce"]
    described = Output(output.shape[2] // group, reduce, counts, group, metadata["skip_steps"])
    return Reduction(described, output, lengths).values()
