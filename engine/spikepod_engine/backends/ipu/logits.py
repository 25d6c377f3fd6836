"""From the readout's trace to the logits, and back. With real IPUs, PopTorch does this."""

from collections.abc import Callable

import numpy as np

from spikepod_engine.backends.reference.formulas import softmax
from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array


def reduce_trace(network: Network, trace: Array) -> tuple[Array, Callable[[Array], Array]]:
    """The logits of a (samples, steps, units) trace, and the way from their gradient to its own."""
    readout, population = network.model.readout, network.population
    kind = "count" if readout.kind == "spike_count" else readout.reduce
    step = np.arange(network.steps)[:, None]
    counted = step >= readout.skip_steps
    # Every reduction is a weighted sum over the steps, of the trace or of its softmax.
    match kind:
        case "mean":
            weight = counted / network.counted_steps
        case "max":
            weight = step == np.where(counted, trace, -np.inf).argmax(1, keepdims=True)
        case "last":
            weight = step == network.steps - 1
        case _:
            weight = counted / population
    terms = softmax(trace.astype(np.float64)) if kind == "softmax_sum" else trace

    def pull_back(dlogits: Array) -> Array:
        dterms: Array = weight * dlogits.repeat(population, axis=1)[:, None]
        if kind == "softmax_sum":
            dterms = terms * (dterms - (terms * dterms).sum(2, keepdims=True))
        return dterms

    logits = (weight * terms).sum(1).reshape(len(trace), network.classes, population).sum(2)
    return logits, pull_back
