"""Networks and input held at a known activity, for timing."""

from functools import partial
from pathlib import Path

import numpy as np

from spikepod.spec import Train
from spikepod_engine.backends import Setup, Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.starting_weights import draw_weights, scale_to_rate

HEADLINE_SPEC = Path(__file__).with_name("headline.yaml")
HEADLINE_INPUTS, HEADLINE_CLASSES = 700, 20
# So small that the activity stays where it was set, though every weight is updated.
LEARNING_RATE = 1e-9
# Weights with a mean of zero cannot hold a layer above about this; a bias can.
_MOST_WITHOUT_BIAS = 0.3


def memory_bytes(setup: Setup, activity: float) -> int:
    """About what it takes to draw a few such batches, and to find the weights for one."""
    graph = setup.graph
    width = graph.inputs * (2 + 48 * activity) + sum(graph.hidden_sizes) * (1 + 16 * activity)
    return int(setup.train.batch_size * setup.steps * width)


def random_batch(network: Network, samples: int, activity: float, seed: int) -> Batch:
    """Each input spikes at each step with the probability `activity`."""
    rng = np.random.default_rng([seed, 1])
    shape = (network.steps, network.inputs)
    spikes = np.stack([rng.random(shape, np.float32) < activity for _ in range(samples)])
    return Batch.from_dense(spikes, rng.integers(network.classes, size=samples))


def weights_for(
    network: Network, batch: Batch, activity: float, grad_threshold: float, seed: int = 0
) -> Tensors:
    """Weights under which that share of each layer is above `grad_threshold` on `batch`."""
    graph = network.lower().with_hidden(cap=None)
    weights = draw_weights(graph, seed, {})
    backend = CpuBackend(Setup(graph, batch.steps, Train(batch_size=len(batch))))

    def listed_rate(index: int, changed: Tensors) -> float:
        backend.set_weights(changed)
        listed = backend.forward(batch, Training(grad_threshold)).listed[index]
        return listed / (len(batch) * batch.steps * graph.hidden_sizes[index])

    for index, layer in enumerate(graph.hidden):
        backend.set_weights(weights)
        measure, weight = partial(listed_rate, index), layer.connection.weight.name
        bias = layer.population.bias if activity > _MOST_WITHOUT_BIAS else None
        scale_to_rate(weights, weight, measure, 0.1 if bias else activity, tolerance=0.01)
        if bias:
            backend.set_weights(weights)
            weights[bias.name] = np.full(bias.shape, layer.population.neuron.threshold / 2, "f4")
            scale_to_rate(weights, bias.name, measure, activity, tolerance=0.01)
    return weights
