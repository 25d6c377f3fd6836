"""A whole network on the device. A pass queues all its work, then waits once for the results."""

import numpy as np

from spikepod_engine.backends.base import Outputs, Setup
from spikepod_engine.backends.cuda.device import Device, Scratch, pitch
from spikepod_engine.backends.cuda.layers import HiddenLayer, Workspace, kept_states
from spikepod_engine.backends.cuda.parameters import Layout, Parameters
from spikepod_engine.backends.cuda.products import Input, Products
from spikepod_engine.backends.cuda.readout import ReadoutLayer
from spikepod_engine.data.batch import Batch

_COUNTS = 3  # fired, dropped and listed, as in layer.cuh


class Passes:
    """Owns every array of a job."""

    def __init__(self, device: Device, setup: Setup, crossover: float) -> None:
        network, samples = setup.network, setup.train.batch_size
        rows, sizes = samples * network.steps, [layer.size for layer in network.model.layers]
        self._classes = network.classes
        self.parameters = Parameters(device, setup)
        self._input, self._labels = Input(device, network.inputs, rows), Scratch(device, np.int32)
        widest = max(*sizes, network.classes * network.population)
        current = Scratch(device, size=rows * pitch(widest))
        dspike = Scratch(device, size=rows * pitch(max(sizes)))
        products = Products(device, crossover)
        space = Workspace(device, setup, self.parameters, products, current, dspike)

        # One array, so that one copy brings the results home: the norm, the counts, the logits.
        each = samples * _COUNTS
        self._logits_start = 1 + len(sizes) * each
        words = self._logits_start + (samples * network.classes + 1) // 2
        self._results = device.empty(words, np.uint64)
        self._norm = self._results[:1].view(np.float64)
        self.layers = [
            HiddenLayer(space, i, self._results[1 + i * each :]) for i in range(len(sizes))
        ]
        self._readout = ReadoutLayer(space, self._results[self._logits_start :].view(np.float32))

    def step(self, batch: Batch, lr: float, grad_threshold: float | None, seed: int) -> Outputs:
        """See `Backend.step`."""
        labels = self._labels.send(batch.labels)
        x = self._input.send(batch)
        self._results.fill(0)
        for layer in self.layers:
            x = layer.forward(x, grad_threshold, seed)
        self._readout.forward(x)
        self._readout.backward(labels)
        above = self._readout.projection
        for layer in reversed(self.layers):
            layer.backward(above.backward(layer.wanted))
            above = layer.projection
        above.backward(None)
        self.parameters.update(len(batch), lr, self._norm)
        return self._collect(len(batch), stepped=True, raster=False)

    def forward(self, batch: Batch, raster: bool) -> Outputs:
        """See `Backend.forward`."""
        x = self._input.send(batch)
        self._results.fill(0)
        for layer in self.layers:
            x = layer.evaluate(x, raster=raster)
        self._readout.forward(x)
        return self._collect(len(batch), stepped=False, raster=raster)

    def _collect(self, samples: int, *, stepped: bool, raster: bool) -> Outputs:
        results = self._results.get()
        counts = results[1 : self._logits_start].reshape(len(self.layers), -1, _COUNTS)
        fired, dropped, listed = counts.sum(1).T.tolist()
        logits = results[self._logits_start :].view(np.float32)[: samples * self._classes]
        return Outputs(
            logits=logits.reshape(samples, self._classes),
            fired=fired,
            dropped=dropped,
            listed=listed,
            gradient_norm=float(results[:1].view(np.float64)[0]) if stepped else None,
            raster=[layer.raster() for layer in self.layers] if raster else None,
        )


def device_memory(setup: Setup) -> int:
    """The most bytes that a job's arrays take, apart from the compressed batch."""
    network, train = setup.network, setup.train
    layout, layers = Layout(network), network.model.layers
    inputs, units = pitch(network.inputs), pitch(network.classes * network.population)
    hidden = [pitch(layer.size) for layer in layers]
    copies = 2 + 2 * (train.optimizer != "sgd") + (network.precision == "float16")
    weights = copies * layout.floats + (train.batch_size + 3) * layout.vector_floats
    history = units + sum(pitch(layer.size) * kept_states(layer) for layer in layers)
    scratch = inputs + max(inputs, *hidden) + max(units, *hidden) + max(hidden)
    mask_bits = inputs + max(inputs, *hidden) + 5 * sum(hidden)
    return 4 * weights + train.batch_size * network.steps * (
        4 * (history + scratch) + mask_bits // 8
    )
