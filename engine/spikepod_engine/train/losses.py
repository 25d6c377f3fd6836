"""The losses, sample by sample, from the logits."""

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.model.network import Network
from spikepod_engine.model.neurons import Array


def count_targets(network: Network) -> tuple[float, float]:
    """The logits that `count_mse` pulls to: the right class's, and the others'."""
    most = network.counted_steps * network.population
    return (most * 4 // 5) / network.population, (most // 5) / network.population


def loss_and_gradient(
    kind: str, network: Network, logits: Array, labels: NDArray[np.int32]
) -> tuple[Array, Array]:
    """Each sample's loss, and its gradient with respect to that sample's logits."""
    right = np.arange(network.classes) == labels[:, None]
    logits = logits.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        if kind == "count_mse":
            error = logits - np.where(right, *count_targets(network))
            scale = network.population**2 / (network.classes * network.counted_steps)
            return scale * (error**2).sum(1), 2 * scale * error
        shifted = logits - logits.max(1, keepdims=True)
        log_p = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
        return -log_p[right], np.exp(log_p) - right
