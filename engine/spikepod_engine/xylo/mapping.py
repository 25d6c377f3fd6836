"""A model that fits, as Xylo's integers. Hidden layers lie one after another in the one population.

The neuron `xylo` is the chip's own. Its threshold becomes 2¹⁴, so that a membrane saturates just
short of a second spike in the same step.

Other neurons are adapted. The chip decays a current after a spike has added to it, so weights are
divided by α. It decays a membrane after its reset, where they reset after the decay. So a threshold
θ becomes θ / β, whose decayed reset is θ, and a bias lifts the resting membrane by the difference.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikepod_engine.model.graph import Graph, Layer
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.transforms import largest_integer, working_copy
from spikepod_engine.xylo.limits import WEIGHT_BITS, dash, saturates
from spikepod_engine.xylo.simulator import HIGHEST, LOWEST, Parameters

_MOST_SHIFT, _MOST_WEIGHT, _HALF_RANGE = 7, largest_integer(WEIGHT_BITS), 2**14
# Thresholds that an adapted neuron's 16 bits span either way, as a rule and at least. More would
# make the decays' rounding coarser, and fewer would saturate in strong inhibition.
_USUAL_SPAN, _LEAST_SPAN = 16, 4
_BUSIEST = (
    0.25  # the firing rate, of all that excite or inhibit it, at which a leaky unit saturates
)


class _Neurons(NamedTuple):
    """What the chip's neurons would need, in the model's own units."""

    weights: Array  # [to, from], from the inputs and then from every hidden neuron
    dash_syn: Array
    dash_mem: Array
    threshold: Array
    bias: Array
    saturates: Array  # whether it was trained so


@dataclass(frozen=True)
class _Integers:
    neurons: _Neurons
    shift: int
    unit: Array  # what 1 in each neuron's state stands for


def to_integers(graph: Graph, master: dict[str, Array]) -> tuple[Parameters, float]:
    """The chip's parameters, and what 1 in a leaky readout's membrane stands for."""
    weights = working_copy(graph, master)
    layers = [_layer(graph, layer, weights) for layer in graph.layers]
    own = largest_integer(graph.readout.connection.weight.bits or WEIGHT_BITS)
    largest = _MOST_WEIGHT // own * own  # so that fewer bits stay exact
    hidden = _spiking(_Neurons(*map(np.concatenate, zip(*layers[:-1], strict=True))), largest)
    readout = (_spiking if graph.output.spiking else _leaky)(layers[-1], largest)
    inner, outer, sizes = hidden.neurons, readout.neurons, graph.hidden_sizes
    parameters = Parameters(
        weights_in=inner.weights[: sizes[0], : graph.inputs].T,
        weights_rec=inner.weights[:, graph.inputs :].T,
        weights_out=outer.weights[:, -sizes[-1] :].T,
        dash_syn=inner.dash_syn,
        dash_mem=inner.dash_mem,
        threshold=inner.threshold,
        bias=inner.bias,
        dash_syn_out=outer.dash_syn,
        dash_mem_out=outer.dash_mem,
        threshold_out=outer.threshold,
        bias_out=outer.bias,
        weight_shift_in=hidden.shift,
        weight_shift_rec=hidden.shift,
        weight_shift_out=readout.shift,
    )
    return parameters, float(readout.unit[0])


def _layer(graph: Graph, layer: Layer, weights: dict[str, Array]) -> _Neurons:
    population, matrix = layer.population, _from_all_senders(graph, layer, weights)
    if layer is graph.readout:  # it has no synaptic current, so it gets the briefest
        alpha, beta = np.full((2, population.size), [[0.5], [population.neuron.beta]])
    else:
        alpha, beta = (weights[f"{population.name}.{name}"] for name in ("alpha", "beta"))
    threshold, bias = np.full_like(beta, population.neuron.threshold), np.zeros_like(beta)
    own = saturates(population)
    if population.bias:  # the readout's, whose current at α = ½ passes on just what it is given
        matrix, bias = population.gain * matrix, population.gain * weights[population.bias.name]
    elif not own:
        matrix = matrix / alpha[:, None]
    if np.isfinite(population.neuron.threshold) and not own:
        bias, threshold = bias + threshold * (1 - beta) ** 2 / beta, threshold / beta
    return _Neurons(matrix, dash(alpha), dash(beta), threshold, bias, np.full(len(beta), own))


def _from_all_senders(graph: Graph, layer: Layer, weights: dict[str, Array]) -> Array:
    sizes = {"input": graph.inputs} | {x.population.name: x.population.size for x in graph.hidden}
    blocks = {name: np.zeros((layer.population.size, size)) for name, size in sizes.items()}
    for connection in layer.connections:
        weight = weights[connection.weight.name]
        blocks[connection.source] = np.diag(weight) if connection.op == "diagonal" else weight
    return np.hstack(list(blocks.values()))


def _spiking(neurons: _Neurons, largest: int) -> _Integers:
    """An adapted neuron has a scale of its own, which goes into its threshold."""
    scale, fixed_unit = np.abs(neurons.weights).max(1) / largest, neurons.threshold / _HALF_RANGE
    if neurons.saturates.any():
        needed = (scale * largest / _MOST_WEIGHT / fixed_unit)[neurons.saturates].max()
        shift = int(np.ceil(np.log2(np.clip(needed, 1, 2**_MOST_SHIFT))))
    else:
        shift = _shift_for(float(np.median(scale / (_USUAL_SPAN * neurons.threshold))))
    unit = np.maximum(scale / 2**shift, _LEAST_SPAN * neurons.threshold / HIGHEST)
    return _rounded(neurons, shift, np.where(neurons.saturates, fixed_unit, unit))


def _leaky(neurons: _Neurons, largest: int) -> _Integers:
    """Their membranes are compared, so they share a scale."""
    weights, tiny = neurons.weights, np.finfo(np.float32).tiny
    drive = np.maximum(weights.clip(0).sum(1), (-weights).clip(0).sum(1)) * _BUSIEST
    span = max(((drive + np.abs(neurons.bias)) * 2.0**neurons.dash_mem).max(), tiny)
    scale = np.abs(weights).max() / largest
    shift = _shift_for(scale / span)
    return _rounded(neurons, shift, np.full(len(weights), max(scale / 2**shift, span / HIGHEST)))


def _shift_for(share: float) -> int:
    """The largest at which the states still span enough, where a weight of 1 is that share."""
    return int(np.log2(np.clip(share * HIGHEST, 1, 2**_MOST_SHIFT)))


def _rounded(neurons: _Neurons, shift: int, unit: Array) -> _Integers:
    def whole(x: Array, least: int = LOWEST) -> Array:
        return np.asarray(np.rint(x).clip(least, HIGHEST), np.int64)

    weights = whole(neurons.weights / (unit[:, None] * 2**shift))
    if too_large := np.count_nonzero(np.abs(weights) > _MOST_WEIGHT):
        warnings.warn(
            f"{too_large:,} of the weights are cut down to their neuron's threshold, which is the "
            "most that Xylo can hold: raise train.weight_decay, or lower train.lr",
            stacklevel=1,
        )
    integers = neurons._replace(
        weights=weights.clip(-_MOST_WEIGHT, _MOST_WEIGHT),
        threshold=whole(neurons.threshold / unit, least=1),
        bias=whole(neurons.bias / unit),
    )
    return _Integers(integers, shift, unit)
