"""`train.init`: starts a run from another model's tensors, matching what they mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikepod.errors import InputError
from spikepod_engine.backends import Setup
from spikepod_engine.data import Encoding, Legend
from spikepod_engine.data.batch import Batch
from spikepod_engine.data.names import some
from spikepod_engine.model.graph import Graph, Layer, Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.starting_weights import initial_weights
from spikepod_engine.model.weights import Metadata, check_tensors, read_weights
from spikepod_engine.train.diagnosis import Finding

_ORIGIN = "train.init"
_SAME_SCALE = 0.25  # of a deviation
# What decides the meaning of a model's input, by its path in an `Encoding` and its key in a spec.
_ENCODING_KEYS = {
    "max_inputs": "sparsity.max_inputs",
    "dt": "data.dt",
    "kind": "the kind of data",
    "input_shape": "the input's shape",
    "crop": "data.crop",
    "pool": "data.pool",
    "binary": "data.binary",
    "coding": "data.coding",
    "features": "the inputs' names",
}


@dataclass(frozen=True)
class Start:
    """A run's first weights, and what the user should know of them."""

    weights: Tensors
    warnings: list[Finding]


def start_weights(
    setup: Setup, seed: int, batch: Batch, encoding: Encoding, legend: Legend
) -> Start:
    """The tensors that `train.init` holds, if it is set, and the others drawn afresh."""
    graph, classes = setup.graph, legend.names
    if not setup.train.init:
        return Start(initial_weights(setup, seed, batch, {}), [])
    tensors, source = read_weights(Path(setup.train.init))
    resized = list(_drop_resized(graph, source.network.lower(), tensors)) if source else []
    # A file that names no classes can only be taken by position.
    other_task = source is not None and (source.scaling is None) != (legend.scaling is None)
    moved = source is not None and (source.classes != classes or other_task)
    by_class = [p for p in graph.readout.params if p.role != "delay" or len(p.shape) == 2]
    names = [param.name for param in by_class if moved and param.name in tensors]
    readout = {name: tensors.pop(name) for name in names}
    given = _within_limits(graph, check_tensors(tensors, graph, _ORIGIN))
    weights, warnings = initial_weights(setup, seed, batch, given), list(_overruled(graph, given))
    keeps_rows = source and not other_task and set(source.classes) & set(classes)
    warnings += _drawn_delays(graph, {*given, *(readout if keeps_rows else ())})
    if source and other_task:
        warnings.append(_other_task(source))
    elif source:
        for name, tensor in readout.items():
            weights[name] = _match_rows(graph, name, tensor, source.classes, weights[name], classes)
        warnings += _new_classes(source.classes, legend) if readout else []
        warnings += _other_scaling(source, legend)
    if source:
        warnings += _other_encoding(source, encoding)
        warnings += [*resized, *_other_geometry(graph, source.network.lower(), given)]
    return Start(weights, warnings)


def _drop_resized(graph: Graph, theirs: Graph, tensors: dict[str, Array]) -> Iterator[Finding]:
    """Kernels suit maps of any size, but the dense weights that read the last maps do not."""
    (was, old), (now, new) = _flattening(theirs), _flattening(graph)
    if len(was) > 1 and len(now) > 1 and was != now and old == new and new in tensors:
        del tensors[new]
        tensors.pop(f"{new.removesuffix('.weight')}.delay", None)
        tensors.pop(f"{new}.senders", None)
        yield (
            "other maps",
            f"The convolutions of train.init sent {list(was)}, and these send {list(now)}, so "
            f"{new} starts afresh.",
        )


def _flattening(graph: Graph) -> tuple[tuple[int, ...], str]:
    """What the first dense connection receives, and the name of its weights."""
    depth = sum(layer.connection.op == "conv" for layer in graph.layers)
    sent = graph.layers[depth - 1].population.sent_shape if depth else graph.input_shape
    return sent, graph.layers[depth].connection.weight.name


def _other_geometry(graph: Graph, theirs: Graph, given: Tensors) -> Iterator[Finding]:
    """What changes a kernel's meaning, and not its shape."""

    def settings(layer: Layer) -> dict[str, str]:
        connection, pool = layer.connection, layer.population.pool
        return {
            "conv.stride": str(list(connection.stride)),
            "conv.padding": str(list(connection.padding)),
            "pool": f"{pool.kind} over {list(pool.size)}" if pool else "none",
        }

    changes = [
        f"model.{new.population.name}.{key} was {was} and is now {now}"
        for old, new in zip(theirs.layers, graph.layers, strict=False)
        if new.connection.op == "conv" and new.connection.weight.name in given
        for key, was in settings(old).items()
        if (now := settings(new)[key]) != was
    ]
    if changes:
        yield (
            "other geometry",
            f"The kernels of train.init were trained with other settings: {'; '.join(changes)}.",
        )


def _drawn_delays(graph: Graph, given: set[str]) -> Iterator[Finding]:
    """Random delays undo the timing that given weights have learned."""
    if drawn := [
        each.delay.name
        for each in graph.connections
        if each.delay and each.weight.name in given and each.delay.name not in given
    ]:
        yield (
            "drawn delays",
            f"train.init lacks {', '.join(drawn)}, so those delays are drawn at random, which "
            "disturbs weights that were trained without them. To start from the model as it is, "
            "add them to the file as zeros.",
        )


def _within_limits(graph: Graph, given: Tensors) -> Tensors:
    trained = {name: param.dynamics for name, param in graph.trained.items()}
    return {
        name: tensor.clip(*dynamics.limits) if (dynamics := trained.get(name)) else tensor
        for name, tensor in given.items()
    }


def _match_rows(
    graph: Graph, name: str, tensor: Array, theirs: list[str], fresh: Array, ours: list[str]
) -> Array:
    """`fresh`, with the rows of each class that the file knows replaced by the file's."""
    if not (shared := set(theirs) & set(ours)):
        return fresh
    group = graph.output.group
    if tensor.shape != (len(theirs) * group, *fresh.shape[1:]):
        raise InputError(
            f"{_ORIGIN}: {name} has the shape {list(tensor.shape)}, but its {len(theirs)} classes "
            f"need {[len(theirs) * group, *fresh.shape[1:]]} in this model"
        )
    rows, stored = fresh.reshape(len(ours), -1).copy(), tensor.reshape(len(theirs), -1)
    places = {label: index for index, label in enumerate(theirs)}
    for index, label in enumerate(ours):
        if label in shared:
            rows[index] = stored[places[label]]
    return check_tensors({name: rows.reshape(fresh.shape)}, graph, _ORIGIN)[name]


def _other_task(source: Metadata) -> Finding:
    was, now = ("classification", "regression")[:: -1 if source.scaling else 1]
    return (
        "other task",
        f"The model of train.init was trained for {was}, and this is {now}: its hidden layers are "
        "kept, and the readout starts afresh.",
    )


def _other_scaling(source: Metadata, legend: Legend) -> Iterator[Finding]:
    """The readout answers in deviations from the mean, which other targets may have moved."""
    if not (source.scaling and legend.scaling):
        return
    old = zip(source.scaling.mean, source.scaling.deviation, strict=True)
    theirs = dict(zip(source.classes, old, strict=True))
    for name, *now in zip(legend.names, legend.scaling.mean, legend.scaling.deviation, strict=True):
        was = theirs.get(name, now)
        if max(abs(was[0] - now[0]), abs(was[1] - now[1])) > _SAME_SCALE * min(was[1], now[1]):
            yield (
                "other scaling",
                f"The model of train.init scaled {name} by a mean of {was[0]:.4g} and a deviation "
                f"of {was[1]:.4g}, and this run does by {now[0]:.4g} and {now[1]:.4g}. Its readout "
                "is kept, so its first answers are shifted and stretched to the new targets.",
            )


def _new_classes(theirs: list[str], legend: Legend) -> Iterator[Finding]:
    known, ours, noun = set(theirs), legend.names, "outputs" if legend.scaling else "classes"
    if new := [label for label in ours if label not in known]:
        yield (
            "new classes",
            f"The model of train.init lacks {len(new)} of the {len(ours)} {noun} ({some(new)}), "
            f"so the readout starts afresh for those. Its own are {some(theirs)}.",
        )


def _other_encoding(source: Metadata, encoding: Encoding) -> Iterator[Finding]:
    pairs = {
        key: (getattr(source.encoding, field), getattr(encoding, field))
        for field, key in _ENCODING_KEYS.items()
    }
    for key, was in source.encoding.reading.audio:
        pairs[f"data.audio.{key}"] = (was, getattr(encoding.reading.audio, key))
    changes = [
        f"{key} was {was!s:.80} and is now {now!s:.80}"
        for key, (was, now) in pairs.items()
        if was != now
    ]
    if changes:
        yield (
            "other encoding",
            f"The model of train.init was trained on input that was encoded differently: "
            f"{'; '.join(changes)}. Its weights may not suit this input.",
        )


def _overruled(graph: Graph, given: Tensors) -> Iterator[Finding]:
    """Values that take the place of the spec's."""
    for name, values in given.items():
        dynamics = graph.params[name].dynamics
        if dynamics is None or dynamics.value is None or np.ptp(values) > 0:
            continue
        if abs((stored := float(values[0])) - dynamics.value) > 1e-6:
            yield (
                name,
                f"train.init sets {name} to {stored:.4g}, so the spec's {dynamics.value:.4g} "
                "is not used. Remove that tensor from the file to use the spec's value.",
            )
