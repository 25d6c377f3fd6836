"""What a Xylo can run, and the settings that make a model fit.

The sizes are those of Rockpool's "Overview of the Xylo family".
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spikepod.errors import InputError
from spikepod.spec.shipped import SHIPPED
from spikepod_engine.data import Encoding
from spikepod_engine.model import features
from spikepod_engine.model.graph import Connection, Graph, Population
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel

INPUTS, WEIGHT_BITS, _MOST_DASH = 16, 8, 15


class Version(NamedTuple):
    """One chip of the family."""

    name: str
    hidden: int
    outputs: int
    projection: int  # hidden neurons that hear the input, and that the outputs hear
    fan_out: int  # of one hidden neuron
    synapses: int  # among the hidden neurons, on one synaptic current


_ROOMIEST = Version("Xylo Audio 3", 992, 32, 128, 1024, 32 * 992)
VERSIONS = (
    Version("Xylo Audio 2", 1000, 8, 1000, 64, 32 * 1000),
    _ROOMIEST,
    Version("Xylo IMU", 496, 16, 128, 512, 64 * 496),
)
SUPPORTS = (
    features.READOUTS
    | features.BACKPROPAGATION
    | features.MORE_SURROGATES
    | features.choices("recurrent", "full", "self")
    | {"connection: dense", "layer_delay: 1", "reduce: none"}
    | {"weight_bits", "density", "fan_in"}
)
_INSTEAD = {
    "connection: conv": "null (Xylo has no convolution)",
    **dict.fromkeys(features.choices("pool", "sum", "max"), "null (Xylo has no pooling)"),
    **dict.fromkeys(features.DELAYS, "null (Xylo has no delays)"),
    **dict.fromkeys(("learn_dynamics", "own_beta"), "false (Xylo has only decays of 1 − 2⁻ⁿ)"),
    "max_activity": "null (Xylo has no cap on a layer's spikes)",
    "precision: float16": "float32 (train.weight_bits does the rounding)",
    "precision: mixed16": "float32 (train.weight_bits does the rounding)",
    "storage: list": "matrix (the export takes no list of synapses)",
}

Advice = tuple[str, str]  # a key of the spec, and its value with the reason


def fitting_versions(model: TrainedModel) -> list[str]:
    """The chips that can run the model. If none can, raises `InputError` with every reason."""
    names = [version.name for version in VERSIONS if not any(_sizes(model, version))]
    advice = dict(_kinds(model.graph)) | dict(_dynamics(model))
    if not names:
        advice |= dict(_sizes(model, _ROOMIEST))
    if advice:
        lines = "".join(f"\n  {key}: {advice[key]}" for key in sorted(advice))
        raise InputError(f"Xylo cannot run this model. Train it with these settings:{lines}")
    return names


def dash(decay: Array | float) -> Array:
    """The n whose 1 − 2⁻ⁿ is nearest, among those that the chip has."""
    leak = np.maximum(1 - np.asarray(decay, np.float64), 2.0**-_MOST_DASH)
    return np.asarray(np.rint(-np.log2(leak)).clip(1), np.int64)


def saturates(population: Population) -> bool:
    """Whether its neurons are the shipped `xylo`, whose states are bounded as the chip's are."""
    return population.neuron.equations == SHIPPED["xylo"].equations({})


def _kinds(graph: Graph) -> Iterator[Advice]:
    for name, key in graph.features:
        if name not in SUPPORTS and not name.startswith(("neuron: ", "reset: ")):  # see `_dynamics`
            yield key, _INSTEAD.get(name, f"another value (the export lacks `{name}`)")
    if not graph.readout.connection.lag:
        yield "model.layer_delay", "1 (on Xylo, a spike arrives one step later)"
    if not 0 < (graph.readout.connection.weight.bits or 0) <= WEIGHT_BITS:
        yield "train.weight_bits", f"{WEIGHT_BITS} (Xylo's weights have no more)"


def _dynamics(model: TrainedModel) -> Iterator[Advice]:
    for population in (layer.population for layer in model.graph.hidden):
        key, own = f"model.{population.name}", saturates(population)
        if population.bias:
            yield f"{key}.bias", "false (Xylo has no bias that passes through the synaptic current)"
        if not (own or population.neuron.kernel == "cuba-subtract"):
            yield f"{key}.neuron", "xylo (the chip's own, which takes no beta, alpha or reset key)"
            continue
        for name in ("alpha", "beta"):
            if not _is_shift(decay := model.weights[f"{population.name}.{name}"]):
                yield f"{key}.{'parameters.' * own}{name}", _nearest(decay)
    readout = model.graph.readout.population.neuron
    if model.graph.output.spiking and readout.reset != "subtract":
        yield "model.readout.reset", "subtract (Xylo has no other reset)"
    if not _is_shift(beta := np.array(readout.beta)):
        yield "model.readout.beta", _nearest(beta)


def _is_shift(decay: Array) -> bool:
    return bool(np.allclose((1 - decay.astype(np.float64)) * 2.0 ** dash(decay), 1, rtol=0.01))


def _nearest(decay: Array) -> str:
    return f"{1 - 2.0 ** -int(dash(decay.mean()))} (Xylo has only decays of 1 − 2⁻ⁿ)"


def _sizes(model: TrainedModel, chip: Version) -> Iterator[Advice]:
    graph, sizes = model.graph, model.graph.hidden_sizes
    if graph.inputs > INPUTS:
        key, value = _fewer_inputs(model.encoding)
        yield key, f"{value} (Xylo has {INPUTS} inputs, not {graph.inputs:,})"
    if (outputs := graph.readout.population.size) > chip.outputs:
        reason = f"({chip.name} has {chip.outputs} output neurons, not {outputs:,})"
        if group := chip.outputs // graph.output.size:
            yield "model.readout.population", f"{group} {reason}"
        else:
            yield "data.source", f"one with fewer classes or outputs {reason}"
    for index, role in ((0, "input reaches"), (len(sizes) - 1, "outputs hear")):
        if sizes[index] > chip.projection:
            reason = f"({chip.name}'s {role} no more neurons)"
            yield f"model.layers.{index}.size", f"{chip.projection} {reason}"
    if sum(sizes) > chip.hidden:
        reason = f"({chip.name} has no more hidden neurons; these are {sum(sizes):,})"
        yield "model.layers", f"sizes that add up to {chip.hidden} {reason}"
    yield from _synapses(model, chip)


def _synapses(model: TrainedModel, chip: Version) -> Iterator[Advice]:
    graph = model.graph
    counted = [
        c for c in graph.connections if c.op in ("dense", "diagonal") and c.source != "input"
    ]
    fan_outs = {each: _fan_out(each, model.weights[each.weight.name]) for each in counted}
    inner = [each for each in counted if each is not graph.readout.connection]
    if (total := sum(int(fan_outs[each].sum()) for each in inner)) > chip.synapses:
        matrices = [each for each in inner if each.op == "dense"]
        room = chip.synapses - sum(each.weight.size for each in inner if each not in matrices)
        density = _round_down(max(room, 1) / max(1, sum(each.weight.size for each in matrices)))
        reason = f"({chip.name} has {chip.synapses:,} hidden synapses, not {total:,})"
        for each in matrices:
            yield f"model.{each.target}.density", f"{density:g} {reason}"
    for source in (layer.population for layer in graph.hidden):
        reached = [x for each, x in fan_outs.items() if each.source == source.name]
        if (most := max(map(sum, zip(*reached, strict=False)), default=0)) > chip.fan_out:
            reason = f"(a neuron of {chip.name} reaches {chip.fan_out:,} others, not {most:,})"
            yield f"model.{source.name}", f"fewer neurons that hear it {reason}"


def _fan_out(connection: Connection, weight: Array) -> Array:
    return np.asarray(np.count_nonzero(weight.reshape(-1, connection.senders), axis=0))


def _round_down(share: float) -> float:
    """To two digits."""
    place = 10.0 ** (math.floor(math.log10(share)) - 1)
    return math.floor(share / place) * place


def _fewer_inputs(encoding: Encoding) -> Advice:
    if encoding.kind == "audio":
        return "data.audio", f"{{bands: {INPUTS}, levels: 1}}"
    planes, *sides = encoding.shape
    if encoding.kind == "features" or planes > INPUTS:
        return "data.source", "one with fewer channels"
    pools = range(1, max(sides) + 1)
    fits = (pool for pool in pools if encoding.model_copy(update={"pool": pool}).inputs <= INPUTS)
    return "data.pool", str(next(fits))
