"""Drives the kernels of `readout.cu`."""

import numpy as np

from spikepod_engine.backends import structs
from spikepod_engine.backends.cuda.device import pitch, threads
from spikepod_engine.backends.cuda.layers import CarriedState, Projection, Workspace
from spikepod_engine.backends.cuda.products import Spikes
from spikepod_engine.model.neurons import Array


class ReadoutLayer:
    """From the last layer's spikes to the graph's output, and back."""

    def __init__(self, space: Workspace) -> None:
        graph = space.setup.graph
        self._space, self._output, self._population = space, graph.output, graph.readout.population
        self.projection = Projection(space, graph.readout.connection)
        self.state = CarriedState(space.buffers, self._population, sends=False)
        self._forward = space.device.kernel("readout.cu", "readout_forward")
        self._backward = space.device.kernel("readout.cu", "readout_backward")
        units = pitch(self._population.size)
        self._threads = 256 if graph.output.reduce in ("softmax_sum", "none") else threads(units)
        self._settings = structs.readout_units(graph), graph.output.size, units

    def forward(self, x: Spikes) -> Array:
        """The output, once the device has it."""
        buffers, rows, each_step = (
            self._space.buffers,
            self._space.buffers.rows,
            self._output.each_step,
        )
        self._history = buffers[f"{self._population.name}.history"]
        answers = rows.count if each_step else rows.samples
        self._values = buffers.shaped("values", answers, self._output.size)
        current = self.projection.forward(x)
        self._forward(
            (rows.samples,),
            self._threads,
            *(self._history, self._values, self.state.after, self.state.before, buffers.starts),
            *(current, self._space.parameters.vectors(self._population), *self._settings),
        )
        values: Array = self._values.get()
        return rows.unpack(values) if each_step else values

    def backward(self, dvalues: Array) -> None:
        """Leave ∂L/∂I for the projection, and fill in the bias's gradient."""
        buffers, parameters = self._space.buffers, self._space.parameters
        packed = buffers.rows.pack(dvalues) if self._output.each_step else dvalues
        self._values.set(np.ascontiguousarray(packed, np.float32))
        self._backward(
            (buffers.rows.samples,),
            self._threads,
            *(self.projection.current, parameters.dvectors(self._population), self._history),
            *(self._values, buffers.starts, *self._settings, parameters.layout.vector_floats),
        )
