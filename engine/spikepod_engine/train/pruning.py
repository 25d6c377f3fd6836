"""Gradual pruning by magnitude, on the cubic schedule of Zhu and Gupta (2017)."""

import math

import numpy as np

from spikepod_engine.backends import Backend
from spikepod_engine.model.connectivity import prune
from spikepod_engine.model.graph import Graph, Tensors
from spikepod_engine.train.diagnosis import Finding

FIRST, LAST = 0.1, 0.6  # of a run's updates
ROUNDS = 50

ENDED_EARLY: Finding = (
    "pruning cut short",
    "The run ended before pruning had reached the layers' density and fan_in, so the rest was "
    "pruned at once, with no training after it. Lower train.epochs, and let the run finish.",
)


def rounds_in_all(graph: Graph) -> int:
    """How often a run prunes."""
    return ROUNDS * any(param.pruning for param in graph.params.values())


def rounds_due(graph: Graph, done: float) -> int:
    """How many belong to that first share of a run."""
    return math.floor(rounds_in_all(graph) * min(1, max(0, (done - FIRST) / (LAST - FIRST))))


def is_pruned(graph: Graph, weights: Tensors) -> bool:
    """Whether no round would change these weights."""
    return all(
        np.array_equal(prune(param, weights[name]), weights[name])
        for name, param in graph.params.items()
        if param.pruning
    )


def prune_to_round(backend: Backend, number: int) -> None:
    """Take the back end's weights to where that round leaves them. Rounds count from 1."""
    weights = backend.weights()
    for name, param in backend.setup.graph.params.items():
        if param.pruning:
            weights[name] = prune(param, weights[name], (1 - number / ROUNDS) ** 3)
    backend.load(weights, backend.moments())
