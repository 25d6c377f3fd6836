"""A whole network on the device. A pass queues all its work before it waits for any result."""

from spikepod_engine.backends.base import BlownUp, Outputs, State, Training
from spikepod_engine.backends.cuda.buffers import COUNTS, NEVER, Buffers
from spikepod_engine.backends.cuda.device import Device
from spikepod_engine.backends.cuda.layers import HiddenLayer, Workspace
from spikepod_engine.backends.cuda.layout import Rows
from spikepod_engine.backends.cuda.parameters import Parameters
from spikepod_engine.backends.cuda.products import Input, Products
from spikepod_engine.backends.cuda.readout import ReadoutLayer
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.neurons import Array


class Passes:
    """Owns every array of a job."""

    def __init__(self, device: Device, setup: Setup, crossover: float) -> None:
        self._buffers = buffers = Buffers(device, setup)
        self.parameters = Parameters(device, buffers, setup)
        self._input = Input(device, buffers, setup.graph.inputs)
        products = Products(device, buffers, crossover)
        space = Workspace(device, setup, buffers, self.parameters, products)
        self.layers = [HiddenLayer(space, index) for index in range(len(setup.graph.hidden))]
        self._readout = ReadoutLayer(space)

    def forward(
        self, batch: Batch, training: Training | None, raster: bool, state: State | None
    ) -> Outputs:
        """See `Backend.forward`."""
        self._buffers.begin(Rows(batch))
        carried = [*(layer.state for layer in self.layers), self._readout.state]
        for part in carried:
            part.send(state)
        x = self._input.send(batch)
        counts = self._buffers.shaped("counts", len(self.layers), len(batch), COUNTS)
        counts.fill(0)
        for layer in self.layers:
            x = layer.forward(x, training) if training else layer.evaluate(x, raster=raster)
        values = self._readout.forward(x)
        found = counts.get()
        for index, blown_up in enumerate(found[..., -1].max(1).tolist()):
            if blown_up:
                raise BlownUp(index, NEVER - blown_up)
        fired, dropped, listed = found[..., :-1].sum(1).T.tolist()
        return Outputs(
            values,
            fired,
            dropped,
            listed,
            raster=[layer.raster() for layer in self.layers] if raster else None,
            state={name: end for part in carried for name, end in part.read().items()} or None,
        )

    def backward(self, dvalues: Array) -> None:
        """See `Backend.backward`."""
        self._readout.backward(dvalues)
        above = self._readout.projection
        for layer in reversed(self.layers):
            layer.backward(above.backward(layer.wanted))
            above = layer.projection
        above.backward(None)
        self.parameters.finish_gradient(self._buffers.rows.samples)
