"""A file's nodes and edges, with nested graphs laid out flat."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikepod.sources.faults import BadData, quoted
from spikepod_engine.model.graph import Pair
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir import rounding
from spikepod_engine.nir.importer.hdf5 import MAX_NESTING, MAX_NODES, Group

Shape = tuple[int, ...]

SPIKING = ("IF", "LIF", "CubaLIF")
POOLS = ("SumPool2d", "AvgPool2d")
KINDS = ("Affine", "Linear", "Conv2d", *POOLS, "Flatten", "Delay", *SPIKING, "LI", "I")
PORT = "port"  # the kind of a nested graph's Input or Output, which only hands on
_MAX_EXTENT = 1024


@dataclass(frozen=True, eq=False)
class Node:
    """Its fields are checked as they are asked for. A nested one is named `graph.node`."""

    name: str
    kind: str
    fields: Group
    sources: list["Node"] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return f"node {quoted(self.name)} ({self.kind})"

    def fault(self, cause: str) -> BadData:
        """The error for what is wrong with this node."""
        return BadData(f"{self}: {cause}")

    @property
    def metadata(self) -> Group:
        """What the tool that wrote it has added."""
        found = self.fields.get("metadata")
        return found if isinstance(found, dict) else {}

    def numbers(self, key: str, default: float | None = None, *, finite: bool = True) -> Array:
        """A field, as float64."""
        stored = self.fields.get(key, None if default is None else np.array(default))
        if not (isinstance(stored, np.ndarray) and stored.dtype.kind in "biuf" and stored.size):
            raise self.fault(
                f"`{key}` should hold numbers" if key in self.fields else f"lacks `{key}`"
            )
        values = rounding.restore(stored, self.metadata.get(rounding.key_for(key)))
        if np.isnan(values).any() or (finite and np.isinf(values).any()):
            raise self.fault(f"`{key}` holds values that are not finite")
        return values

    def each(
        self, key: str, shape: Shape, default: float | None = None, *, finite: bool = True
    ) -> Array:
        """A field's value for each neuron, in a row. It may state one for all, or one a channel."""
        values = self.numbers(key, default, finite=finite)
        if values.size == math.prod(shape):
            return values.ravel()
        if values.size == 1 or values.shape == shape[:1]:
            return values.ravel().repeat(math.prod(shape) // values.size)
        try:
            return np.broadcast_to(values, shape).ravel()
        except ValueError:
            raise self.fault(
                f"`{key}` has the shape {list(values.shape)}, but the node receives {list(shape)}"
            ) from None

    def shape(self, key: str) -> Shape:
        """A field that lists sizes."""
        sizes = self.numbers(key).ravel()
        if len(sizes) > 8 or np.any((sizes < 1) | (sizes % 1 != 0)):
            raise self.fault(f"`{key}` should be a few whole numbers above 0")
        return tuple(map(int, sizes))

    def pair(self, key: str, least: int, default: int | None = None) -> Pair:
        """A field with a height and a width, or one number for both."""
        x = self.numbers(key, default).ravel()
        if len(x) > 2 or np.any((x < least) | (x > _MAX_EXTENT) | (x % 1 != 0)):
            raise self.fault(
                f"`{key}` should be one or two whole numbers from {least} to {_MAX_EXTENT}"
            )
        return int(x[0]), int(x[-1])


def nodes_of(graph: Group) -> list[Node]:
    """Every node, joined to its sources. Raises `BadData`."""
    if _kind(graph) != "NIRGraph":
        raise BadData("holds no NIRGraph, with an Input and an Output node")
    nodes: dict[str, Node] = {}
    _add(graph, "", nodes)
    if unknown := [n for n in nodes.values() if n.kind not in (*KINDS, PORT, "Input", "Output")]:
        named = ", ".join(f"node {quoted(n.name)} ({n.kind:.40})" for n in unknown[:5])
        more = f" and {len(unknown) - 5} more" * (len(unknown) > 5)
        raise BadData(f"cannot run {named}{more}. The kinds that can be run: {', '.join(KINDS)}")
    for _ in range(MAX_NESTING):  # edges may pass by a nested graph's Input
        unfed = {node for node in nodes.values() if node.kind == PORT and not node.sources}
        for node in nodes.values():
            node.sources[:] = [x for x in dict.fromkeys(node.sources) if x not in unfed]
    return list(nodes.values())


def _kind(fields: Any) -> str | None:
    kind = fields.get("type") if isinstance(fields, dict) else None
    return kind if isinstance(kind, str) else None


def _add(graph: Group, prefix: str, nodes: dict[str, Node]) -> None:
    title = f"the nested graph {quoted(prefix[:-1])}" if prefix else "the graph"
    members, edges = graph.get("nodes"), graph.get("edges")
    if not (isinstance(members, dict) and isinstance(edges, np.ndarray)):
        raise BadData(f"is damaged: {title} lacks its nodes or its edges")
    for key, fields in members.items():
        name = prefix + key
        if not (kind := _kind(fields)):
            raise BadData(f"is damaged: node {quoted(name)} has no type")
        if name in nodes:
            raise BadData(f"has two nodes named {quoted(name)}")
        if kind == "NIRGraph":
            _add(fields, f"{name}.", nodes)
        else:
            nodes[name] = Node(
                name, PORT if prefix and kind in ("Input", "Output") else kind, fields
            )
        if len(nodes) > MAX_NODES:
            raise BadData(f"has more than the limit of {MAX_NODES:,} nodes")
    if edges.size and (edges.dtype != object or edges.shape[1:] != (2,)):
        raise BadData(f"is damaged: the edges of {title} are not pairs of names")
    edges = _mended(edges, members, title) if prefix else edges

    def end(name: str, port: str) -> Node:
        """An edge names a node, a nested graph, or as `graph.node` something in one."""
        if _kind(members.get(name)) == "NIRGraph":
            ports = [key for key, fields in members[name]["nodes"].items() if _kind(fields) == port]
            if len(ports) != 1:
                raise BadData(f"the nested graph {quoted(prefix + name)} needs one {port} node")
            name = f"{name}.{ports[0]}"
        if prefix + name not in nodes:
            raise BadData(f"an edge of {title} names {quoted(name)}, which is no node")
        return nodes[prefix + name]

    for source, target in edges if edges.size else ():
        end(target, "Input").sources.append(end(source, "Output"))


def _mended(edges: Array, members: Group, title: str) -> Array:
    """Some of snnTorch's files call the neurons of a nested graph by another name in its edges."""
    named = set(edges.ravel())
    unknown, unused = named - members.keys(), members.keys() - named
    if len(unknown) != 1 or len(unused) != 1 or _kind(members[min(unused)]) not in SPIKING:
        return edges
    (wrong,), (right,) = unknown, unused
    warnings.warn(
        f"the edges of {title} name {quoted(wrong)}, which is no node. It is taken for "
        f"{quoted(right)}, the only node that no edge names",
        stacklevel=2,
    )
    return np.where(edges == wrong, right, edges)
