"""Finds in a graph the chain with self-loops that spikepod runs, or says which node breaks it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from spikepod.sources.faults import BadData, quoted
from spikepod.spec.model import MAX_LAYERS
from spikepod_engine.nir.importer.nodes import PORT, SPIKING, Node

Route = tuple[Node, ...]  # from a sender, through nodes that do not spike, in the signal's order


@dataclass(frozen=True)
class Stage:
    """Spiking neurons or the Output, and the nodes that lead there."""

    node: Node
    source: Node
    forward: Route
    loop: Route | None  # from the neurons themselves


def stages_of(nodes: list[Node]) -> list[Stage]:
    """From the input up. The last is the Output's. Raises `BadData`."""
    first, last = (_only(nodes, kind) for kind in ("Input", "Output"))
    if first.sources:
        raise first.fault(f"is fed by {first.sources[0]}")
    if follower := next((node for node in nodes if last in node.sources), None):
        raise last.fault(f"feeds {follower}")
    stages = [_stage(last, [])]
    while (node := stages[0].source) is not first:
        stages.insert(0, _stage(node, [stage.node for stage in stages]))
    if len(stages) == 1:
        raise BadData(f"has no spiking neurons ({', '.join(SPIKING)}) between Input and Output")
    if len(stages) > MAX_LAYERS + 2:
        raise BadData(f"has more than the limit of {MAX_LAYERS} layers and a readout")
    used = {first, *(n for s in stages for n in (s.node, *s.forward, *(s.loop or ())))}
    for node in nodes:
        if node not in used and node.kind != PORT:
            raise node.fault("has no way to the Output; remove it")
    return stages


def _only(nodes: list[Node], kind: str) -> Node:
    found = [node for node in nodes if node.kind == kind]
    if len(found) != 1:
        names = ", ".join(quoted(node.name) for node in found[:5])
        raise BadData(
            f"needs one {kind} node, but has {f'{len(found)}: {names}' if found else 'none'}"
        )
    return found[0]


def _stage(node: Node, later: list[Node]) -> Stage:
    routes = list(islice(_routes(node), 3))
    loops = [route[1:] for route in routes if route[0] is node]
    others = [route for route in routes if route[0] is not node]
    for sender, *_ in others:
        if sender in later:
            raise node.fault(
                f"is in a cycle with {sender}, but a layer can only feed back to itself"
            )
    if len(others) > 1:
        raise node.fault(
            f"adds up two branches, from {others[0][0]} and from {others[1][0]}, but layers must "
            "form a chain"
        )
    if len(loops) > 1:
        raise node.fault("feeds back to itself in two ways; merge them into one Linear node")
    if not others:
        raise node.fault("has no way from the Input")
    return Stage(node, others[0][0], others[0][1:], loops[0] if loops else None)


def _routes(target: Node) -> Iterator[Route]:
    """Each way to the target from the Input or from spiking neurons, which are its first node."""
    unfinished: list[Route] = [(target,)]
    while unfinished:
        route = unfinished.pop()
        if not route[0].sources:
            raise route[0].fault("has no way from the Input")
        for source in route[0].sources:
            if source.kind in ("Input", *SPIKING):
                yield source, *route[:-1]
            elif source in route:
                raise source.fault("is in a cycle that passes no spiking neurons")
            else:
                unfinished.append((source, *route))
