"""Networks and input held at a known activity, for timing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from spikepod.spec import Resources, Train
from spikepod_engine.backends import Setup
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.initialise import draw_weights, scale_to_rate
from spikepod_engine.model.network import Network, Tensors

HEADLINE_SPEC = Path(__file__).with_name("headline.yaml")
HEADLINE_INPUTS, HEADLINE_CLASSES = 700, 20
# So small that the activity stays where it was set, though every weight is updated.
LEARNING_RATE = 1e-9
# Weights with a mean of zero cannot hold a layer above about this; a bias can.
_MOST_WITHOUT_BIAS = 0.3


def memory_bytes(network: Network, samples: int, activity: float) -> int:
    """About what it takes to draw a few such batches, and to find the weights for one."""
    neurons = sum(layer.size for layer in network.model.layers)
    width = network.inputs * (2 + 48 * activity) + neurons * (1 + 16 * activity)
    return int(samples * network.steps * width)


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
    weights = draw_weights(network, seed, {})
    uncapped = network.model_copy(update={"max_activity": None})
    backend = CpuBackend(Setup(uncapped, Train(batch_size=len(batch)), Resources()))

    def listed_rate(index: int) -> Callable[[Tensors], float]:
        def measure(tensors: Tensors) -> float:
            backend.set_weights(tensors)
            listed = backend.record(batch, grad_threshold=grad_threshold, seed=0).listed[index]
            return listed / (len(batch) * network.steps * network.model.layers[index].size)

        return measure

    for index, layer in enumerate(network.model.layers):
        measure, weight, bias = listed_rate(index), f"layers.{index}.weight", f"layers.{index}.bias"
        lifted = layer.bias and activity > _MOST_WITHOUT_BIAS
        scale_to_rate(weights, weight, measure, 0.1 if lifted else activity, tolerance=0.01)
        if lifted:
            weights[bias] = np.full_like(weights[bias], layer.threshold / 2)
            scale_to_rate(weights, bias, measure, activity, tolerance=0.01)
    return weights
