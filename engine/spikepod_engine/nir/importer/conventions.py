"""What a graph's equations leave open: from the options, from its metadata, or else by a guess."""

import warnings
from typing import Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, Field, Json, ValidationError

from spikepod.sources.faults import BadData, printable
from spikepod.spec.model import Reset
from spikepod_engine.data import Encoding, Scaling
from spikepod_engine.nir.importer.euler import Clock
from spikepod_engine.nir.importer.hdf5 import Group
from spikepod_engine.nir.importer.nodes import SPIKING, Node

Reduce = Literal["mean", "max", "last", "softmax_sum", "none"]
_USUAL_DT = 0.001
_SNNTORCH_DT = 0.0001  # which it writes for every network
_SLOW = 10_000  # steps


class Notes(BaseModel):
    """The metadata that our export writes. Of another tool's, only `dt` and `reset` are taken."""

    dt: float | None = Field(None, ge=1e-9, le=1e6)
    reset: Reset = "zero"
    reduce: Reduce | Literal["spike_count"] = "mean"
    skip_steps: int = 0
    population: int = Field(1, ge=1)
    classes: Json[list[str]] | None = None
    encoding: Json[Encoding] | None = None
    scaling: Json[Scaling] | None = None


def notes_of(graph: Group) -> Notes:
    """Raises `BadData`."""
    stored = graph["metadata"] if isinstance(graph.get("metadata"), dict) else {}
    keys = Notes.model_fields if {"encoding", "reduce"} <= stored.keys() else ("dt", "reset")
    try:
        return Notes.model_validate({key: _plain(stored[key]) for key in keys if key in stored})
    except ValidationError as error:
        found = error.errors()[0]
        raise BadData(f"its metadata is damaged: `{found['loc'][0]}`: {found['msg']}") from None


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def warn(text: str) -> None:
    """Of a guess, or of something that is not run as the file has it."""
    warnings.warn(printable(text), stacklevel=2)


def timing(
    nodes: list[Node], notes: Notes, dt: float | None, graph_dt: float | None
) -> tuple[float, Clock]:
    """The seconds of input in a step, and the step of the graph's equations."""
    own = notes.encoding.dt if notes.encoding else notes.dt
    if own and dt in (None, own, notes.dt):
        dt, graph_dt = own, graph_dt or notes.dt
    elif dt is None:
        dt = (None if graph_dt else _implied_dt(nodes)) or _USUAL_DT
        warn(f"a NIR graph states no dt, so {dt:g} s is assumed. Give the network's own with --dt")
    elif not (own or graph_dt) and _implied_dt(nodes) == _SNNTORCH_DT != dt:
        graph_dt = _SNNTORCH_DT
        warn(
            f"the equations take steps of {graph_dt:g}, as snnTorch writes every network, and --dt "
            f"only bins the input. To have them take steps of {dt:g}, give --graph-dt {dt:g}"
        )
    clock = Clock(graph_dt or dt, frozenset() if graph_dt or notes.dt else _per_step(nodes, dt))
    for node in nodes:
        if node.kind == "Delay" and not clock.are_whole(node.numbers("delay")):
            warn(f"{node}: its delays are rounded to whole steps of {clock.dt:g}")
    taus = [node.numbers(key, finite=False).min() for node in nodes if (key := _tau_key(node))]
    if taus and not graph_dt and max(1, _SLOW * dt / 10) <= min(taus) < np.inf:
        warn(
            f"the shortest time constant is {min(taus):.4g}, which is taken for seconds. If the "
            "tool counts time in steps, as sinabs does, add --graph-dt 1"
        )
    return dt, clock


def _tau_key(node: Node) -> str | None:
    return {"LIF": "tau", "LI": "tau", "CubaLIF": "tau_mem"}.get(node.kind)


def _implied_dt(nodes: list[Node]) -> float | None:
    """snnTorch writes r = tau / dt, and both as infinite for a decay of 1."""
    bounds, has_gain = [], False
    for node in nodes:
        if key := _tau_key(node):
            tau, r = (node.numbers(name, finite=False).ravel() for name in (key, "r"))
            if len(tau) != len(r):
                return None
            if (ratios := (tau / r)[np.isfinite(tau)]).size:
                bounds += [ratios.min(), ratios.max()]
            has_gain |= bool(np.any(r != 1))
    agree = bounds and 1e-6 <= min(bounds) <= 1 and np.allclose(bounds, bounds[0], 1e-3, 0)
    return float(f"{bounds[0]:.3g}") if agree and has_gain else None


def _per_step(nodes: list[Node], dt: float) -> frozenset[Node]:
    """sinabs and others write r = 1 for an `IF` neuron that adds its whole input at each step."""
    found = [n for n in nodes if n.kind in ("IF", "I") and np.all(n.numbers("r") == 1)]
    if dt == 1 or not any(node.kind == "IF" for node in found):
        return frozenset()
    warn(
        "IF nodes with r = 1 add their whole input at each step, as in sinabs. To have them add "
        f"r · dt of it, give --graph-dt {dt:g}"
    )
    return frozenset(found)


def resets(nodes: list[Node], notes: Notes, chosen: Reset | None) -> dict[Node, Reset]:
    """For each spiking node. Where some nodes state theirs, the others do not subtract."""
    spiking = [node for node in nodes if node.kind in SPIKING]
    stated = {node: node.metadata["reset"] for node in spiking if "reset" in node.metadata}
    for node, kind in stated.items():
        if not (chosen or (isinstance(kind, str) and kind in get_args(Reset))):
            raise node.fault("its metadata names an unknown reset; give --reset zero or subtract")
    is_told = chosen or stated or "reset" in notes.model_fields_set
    if not is_told and _implied_dt(nodes) == _SNNTORCH_DT:
        warn(
            "a NIR graph states no kind of reset, so zero is assumed. This one looks like "
            "snnTorch's, whose neurons subtract by default: say which with --reset"
        )
    found = {n: chosen or stated.get(n, "zero" if stated else notes.reset) for n in spiking}
    for node, kind in found.items():
        if kind == "subtract" and node.numbers("v_reset", 0).any():
            warn(f"{node}: its v_reset is not used, since it resets by subtraction")
    return found
