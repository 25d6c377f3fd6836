"""Dense NumPy in float64: slow, short, and the definition that other back ends are held to."""

from collections.abc import Callable
from typing import Any

import numpy as np

from spikepod_engine.backends.base import (
    Backend,
    Outputs,
    State,
    Training,
    rest_state,
)
from spikepod_engine.backends.reference.connections import connect
from spikepod_engine.backends.reference.optimizer import Optimizer
from spikepod_engine.backends.reference.populations import Readout, SpikingNeurons
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model import features
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.transforms import working_copy


class ReferenceBackend(Backend):
    """After a pass, `margin` tells how near it came to a decision that rounding could flip.

    Between steps it keeps float32, as a checkpoint does, so that a resumed run is exact.
    """

    name = "reference"
    supports = (
        features.DENSE_CLASSIFIERS
        | features.SEQUENCES
        | {"own_beta"}
        | features.CONVOLUTIONS
        | features.EQUATIONS
        | features.MORE_SURROGATES
        | {"learn_dynamics", "freeze", "weight_bits"}
        | features.DELAYS
        | features.PRUNING
        | features.LISTS
        | {"replicas", "precision: mixed16"}
    )
    margin = np.inf

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self._optimizer = Optimizer(self.setup, weights, moments)
        self._gradients: dict[str, Array] = {}

    @np.errstate(all="ignore")  # the trainer reports a result that is not finite
    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        graph, lengths = self.setup.graph, batch.own_lengths
        weights = working_copy(graph, self._optimizer.weights)
        start = state or rest_state(graph, len(batch))
        self._connections = [connect(layer.connection, weights) for layer in graph.layers]
        self._hidden = [SpikingNeurons(self.setup, i, weights) for i in range(len(graph.hidden))]
        self._readout = Readout(graph, weights)
        for connection in self._connections:
            connection.begin(start, lengths)
        x = batch.dense(graph.inputs)
        x = np.concatenate([np.zeros_like(x[:, :1]), x], axis=1)
        for connection, neurons in zip(self._connections, self._hidden, strict=False):
            x = neurons.forward(connection.forward(x), start, lengths, training)
        values = self._readout.forward(self._connections[-1].forward(x), start, lengths)
        hidden = self._hidden
        self.margin = min(self._readout.margin, *(neurons.margin for neurons in hidden))
        ends = [part.end_state() for part in (self._readout, *hidden)]
        ends += [connection.end_state() for connection in self._connections]
        return Outputs(
            values=values,
            fired=[int(x.fired.sum()) for x in hidden],
            dropped=[int((x.fired & ~x.sent).sum()) for x in hidden],
            listed=[int(x.listed.sum()) for x in hidden],
            raster=[x.fired for x in hidden] if raster else None,
            state=state and {k: np.float32(x) for end in ends for k, x in end.items()},  # type: ignore[misc]
        )

    @np.errstate(all="ignore")
    def backward(self, dvalues: Array) -> None:
        self._gradients = {}
        populations: list[SpikingNeurons | Readout] = [*self._hidden, self._readout]
        dx = dvalues
        for connection, neurons in zip(self._connections[::-1], populations[::-1], strict=True):
            dx = connection.backward(neurons.backward(dx, self._gradients), self._gradients)

    @np.errstate(all="ignore")
    def gradient(self) -> Tensors:
        return {name: self._gradients[name].astype(np.float32) for name in self.setup.graph.trained}

    @np.errstate(all="ignore")
    def change_gradient(self, change: Callable[[Any], None]) -> None:
        trained = self.setup.graph.trained
        parts = [self._gradients.get(name, np.zeros(p.shape)) for name, p in trained.items()]
        flat = np.concatenate(parts, axis=None, dtype=np.float32)
        change(flat)
        changed = np.split(flat, np.cumsum([part.size for part in parts[:-1]], dtype=int))
        for (name, param), values in zip(trained.items(), changed, strict=True):
            self._gradients[name] = values.reshape(param.shape)

    def update(self, lr: float) -> float:
        return self._optimizer.update(self._gradients, lr)

    def weights(self) -> Tensors:
        return {name: tensor.copy() for name, tensor in self._optimizer.weights.items()}

    def moments(self) -> Tensors:
        return self._optimizer.moments()

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        graph = setup.graph
        width = 3 * graph.inputs + 12 * sum(layer.population.size for layer in graph.layers)
        return 8 * (setup.train.batch_size * setup.steps * width + 6 * graph.parameters)
