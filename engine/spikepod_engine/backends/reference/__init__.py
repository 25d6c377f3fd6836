"""Dense NumPy in float64: slow, short, and the definition that other back ends are held to."""

from typing import Any

import numpy as np

from spikepod_engine.backends.base import Backend, Outputs, Setup, pack_step, unpack_step
from spikepod_engine.backends.reference.layers import HiddenLayer, ReadoutLayer
from spikepod_engine.backends.reference.optimizer import Optimizer
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.train.losses import loss_and_gradient


class ReferenceBackend(Backend):
    """After a pass, `margin` tells how near it came to a decision that rounding could flip."""

    margin = np.inf

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self._weights = {name: tensor.astype(np.float64) for name, tensor in weights.items()}
        self._optimizer = Optimizer(self.setup, moments, unpack_step(moments))

    def step(self, batch: Batch, *, lr: float, grad_threshold: float | None, seed: int) -> Outputs:
        with np.errstate(all="ignore"):  # the trainer reports a result that is not finite
            layers, readout, logits = self._run(batch, grad_threshold, seed)
            _, dlogits = loss_and_gradient(
                self.setup.train.loss, self.setup.network, logits, batch.labels
            )
            gradients: dict[str, Array] = {}
            dx = readout.backward(dlogits / len(batch), gradients)
            for layer in reversed(layers):
                dx = layer.backward(dx, gradients)
            norm = self._optimizer.update(self._weights, gradients, lr)
            return _outputs(layers, logits, gradient_norm=norm)

    def forward(self, batch: Batch, *, raster: bool = False) -> Outputs:
        with np.errstate(all="ignore"):
            layers, _, logits = self._run(batch, grad_threshold=1, seed=None)
            return _outputs(layers, logits, raster=[x.fired for x in layers] if raster else None)

    def weights(self) -> Tensors:
        return {name: tensor.astype(np.float32) for name, tensor in self._weights.items()}

    def moments(self) -> Tensors:
        moments = {name: x.astype(np.float32) for name, x in self._optimizer.moments.items()}
        return moments | {"step": pack_step(self._optimizer.updates)} if moments else {}

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        network = setup.network
        width = network.inputs + 8 * sum(layer.size for layer in network.model.layers)
        return 8 * (setup.train.batch_size * network.steps * width + 6 * network.parameters)

    def _run(
        self, batch: Batch, grad_threshold: float | None, seed: int | None
    ) -> tuple[list[HiddenLayer], ReadoutLayer, Array]:
        network, weights = self.setup.network, self._weights
        if network.precision == "float16":
            weights = {name: _halve(w) if w.ndim == 2 else w for name, w in weights.items()}
        layers = [HiddenLayer(self.setup, i, weights) for i in range(len(network.model.layers))]
        readout = ReadoutLayer(network, weights)
        x = batch.dense(network.inputs)
        for layer in layers:
            x = layer.forward(x, grad_threshold, seed)
        logits = readout.forward(x)
        self.margin = min(readout.margin, *(layer.margin for layer in layers))
        return layers, readout, logits


def _halve(matrix: Array) -> Array:
    return matrix.astype(np.float32).astype(np.float16).astype(np.float64)


def _outputs(layers: list[HiddenLayer], logits: Array, **extra: Any) -> Outputs:
    return Outputs(
        logits=logits.astype(np.float32),
        fired=[int(layer.fired.sum()) for layer in layers],
        dropped=[int((layer.fired & ~layer.sent).sum()) for layer in layers],
        listed=[int(layer.listed.sum()) for layer in layers],
        **extra,
    )
