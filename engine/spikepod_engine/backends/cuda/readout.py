"""Drives the kernels of `readout.cu`."""

from typing import get_args

import numpy as np

from spikepod.spec import Readout
from spikepod_engine.backends.cuda.device import DeviceArray, pitch, threads
from spikepod_engine.backends.cuda.layers import SURROGATES, Projection, Workspace
from spikepod_engine.backends.cuda.products import Spikes
from spikepod_engine.train.losses import count_targets

_REDUCTIONS = (*get_args(Readout.model_fields["reduce"].annotation), "spike_count")
_INTEGERS = "classes population pitch steps skip_steps reduce zero_reset surrogate count_mse"
_FLOATS = "beta gain threshold slope right_count wrong_count"
_SETTINGS = np.dtype(
    [(name, "i4") for name in (*_INTEGERS.split(), "vector_floats")]
    + [(name, "f4") for name in _FLOATS.split()]
)


class ReadoutLayer:
    """From the last layer's spikes to `logits`, and from the labels back."""

    def __init__(self, space: Workspace, logits: DeviceArray) -> None:
        device, network, train = space.device, space.setup.network, space.setup.train
        readout, surrogate = network.model.readout, network.model.surrogate
        units = pitch(network.classes * network.population)
        self._steps, self._logits = network.steps, logits
        self.projection = Projection(space, "readout.weight")
        self._bias, self._dbias = space.parameters.vectors("readout.")
        self._history = device.empty(train.batch_size * network.steps * units)
        self._dlogits = device.empty(train.batch_size * network.classes)
        self._forward = device.kernel("readout.cu", "readout_forward")
        self._backward = device.kernel("readout.cu", "readout_backward")
        reduce = readout.reduce if readout.kind == "leaky" else readout.kind
        self._threads = 256 if reduce == "softmax_sum" else threads(units)
        settings = (
            *(network.classes, network.population, units, network.steps, readout.skip_steps),
            _REDUCTIONS.index(reduce),
            readout.reset == "zero",
            SURROGATES.index(surrogate.kind),
            train.loss == "count_mse",
            space.parameters.layout.vector_floats,
            readout.beta,
            1 - readout.beta if readout.normalize else 1,
            *(readout.threshold, surrogate.slope, *count_targets(network)),
        )
        self._settings = np.array(settings, _SETTINGS)

    def forward(self, x: Spikes) -> None:
        """Fill in the logits."""
        self._grid = (x.rows // self._steps,)
        current = self.projection.forward(x)
        self._forward(
            self._grid,
            self._threads,
            *(self._history, self._logits),
            *(current, self._bias, self._settings),
        )

    def backward(self, labels: DeviceArray) -> None:
        """Leave ∂L/∂I for the projection, and fill in the bias's gradient."""
        self._backward(
            self._grid,
            self._threads,
            *(self.projection.current, self._dbias, self._dlogits, self._history),
            *(self._logits, labels, self._settings),
        )
