"""The structs of `kernels/common`, as bytes that any device's kernels can read."""

import math
from typing import get_args

import numpy as np

from spikepod.equations import Equations
from spikepod.spec import Surrogate, Train
from spikepod_engine.equations.source import generate
from spikepod_engine.model.graph import Graph, Reduce
from spikepod_engine.model.neurons import Array

# In the order of the enums in `surrogates.hpp` and `update.hpp`.
SURROGATES = get_args(Surrogate.model_fields["kind"].annotation)
DYNAMICS = (None, "decay", "gain")


def _struct(**fields: int | float) -> Array:
    """A C struct of `int`s and `float`s."""
    kinds = [(name, "i4" if isinstance(x, int) else "f4") for name, x in fields.items()]
    return np.array(tuple(fields.values()), kinds)


def readout_units(graph: Graph) -> Array:
    """A `ReadoutUnits`."""
    output, population = graph.output, graph.readout.population
    return _struct(
        reduce=get_args(Reduce).index(output.reduce),
        group=output.group,
        skip_steps=output.skip_steps,
        spiking=output.spiking,
        subtract=population.neuron.reset == "subtract",
        beta=float(population.neuron.beta),
        gain=float(population.gain),
        threshold=float(population.neuron.threshold),
        surrogate=SURROGATES.index(graph.surrogate.kind),
        slope=float(graph.surrogate.slope),
    )


def neuron_sizes(equations: Equations) -> Array:
    """A `NeuronSizes` of the CPU kernels."""
    source = generate(equations)
    return _struct(
        states=len(equations.variables),
        values=source.values,
        kept=len(source.kept),
        kept_to_learn=len(source.kept_to_learn),
        keeps_input=len(equations.variables) in source.kept_to_learn,
        spike_feeds_back=source.spike_feeds_back,
    )


def update(train: Train, lr: float, number: int) -> Array:
    """An `Update`. They are numbered from 1."""
    decoupled = train.optimizer == "adamw"
    return _struct(
        adam=train.optimizer != "sgd",
        lr=float(lr),
        shrink=float(lr * train.weight_decay * decoupled),
        pull=float(train.weight_decay * (not decoupled)),
        clip=float(train.clip or math.inf),
        mean_correction=1 / (1 - 0.9**number),
        spread_correction=1 / math.sqrt(1 - 0.999**number),
        scale=1.0,
    )
