"""`train.freeze`: marks the tensors of a graph that training leaves as they are."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from spikepod.errors import Problem, SpecError
from spikepod_engine.model.graph import Graph, Param


def frozen(graph: Graph, names: list[str]) -> Graph:
    """`graph` without training these layers and tensors. In a name, `*` stands for any part."""
    chosen = {tensor for name in names for tensor in _tensors_of(graph, name)}
    if chosen >= graph.trained.keys():
        raise SpecError(Problem("train.freeze", "leaves nothing to train"))
    return replace(graph, layers=_freeze(graph.layers, chosen)) if chosen else graph


def _tensors_of(graph: Graph, name: str) -> list[str]:
    wanted = name.split(".")
    found = [
        tensor
        for tensor in graph.params
        if len(parts := tensor.split(".")) >= len(wanted)
        and all(part in ("*", own) for part, own in zip(wanted, parts, strict=False))
    ]
    if not found:
        last = graph.hidden[-1].population.name
        layers = "layers.0" if last == "layers.0" else f"layers.0 to {last}"
        kinds = dict.fromkeys(tensor.rpartition(".")[2] for tensor in graph.params)
        message = (
            f"the model has no '{name}'. It has {layers} and readout, whose tensors end in "
            f"{', '.join(f'.{kind}' for kind in kinds)}"
        )
        raise SpecError(Problem("train.freeze", message))
    return found


def _freeze(part: Any, chosen: set[str]) -> Any:
    """A copy of a part of a graph, however deep its tensors lie."""
    if isinstance(part, Param):
        return replace(part, trained=False, frozen=part.trained) if part.name in chosen else part
    if type(part) is tuple:
        return tuple(_freeze(each, chosen) for each in part)
    if is_dataclass(part) and not isinstance(part, type):
        inner = {f.name: _freeze(getattr(part, f.name), chosen) for f in fields(part) if f.init}
        return replace(part, **inner)
    return part
