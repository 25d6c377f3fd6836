"""The least memory that holds a model's tensors, at its own bits and without its zeros."""

import numpy as np

from spikepod_engine.model.graph import Connection, Graph, Param, Tensors
from spikepod_engine.model.transforms import FIXED_BITS

_FLOAT_BITS = 32


def bits_of(weight: Param) -> int:
    """Of each value that products read."""
    return _integer_bits(weight) or (16 if weight.transform else _FLOAT_BITS)


def _integer_bits(weight: Param) -> int | None:
    return FIXED_BITS if weight.transform == "fixed16" else weight.bits


def packed_bytes(graph: Graph, weights: Tensors) -> int:
    """Each connection's weights in their smallest layout, and all other tensors as float32."""
    others = [x for x in graph.params.values() if x.role in ("bias", "dynamics")]
    bits = [_FLOAT_BITS * param.size for param in others]
    for connection in graph.connections:
        bits.append(
            _packed_bits(connection, int(np.count_nonzero(weights[connection.weight.name])))
        )
    return sum(-(-each // 8) for each in bits)


def _packed_bits(connection: Connection, nonzero: int) -> int:
    weight, local = connection.weight, connection.op in ("conv", "diagonal")
    places = connection.fan_in if local else connection.senders  # that a neuron could hear
    rows, bits, delays = weight.shape[0], bits_of(weight), 0
    if connection.delay and connection.delay.shape == weight.shape:  # they go with their synapses
        bits += _FLOAT_BITS
    elif connection.delay:
        delays = connection.delay.size * _FLOAT_BITS
    whole = rows * places * bits
    with_a_mask = rows * places + nonzero * bits
    with_indices = rows * places.bit_length() + nonzero * (bits + (places - 1).bit_length())
    scales = rows * _FLOAT_BITS if _integer_bits(weight) else 0
    return min(whole, with_a_mask, with_indices) + scales + delays
