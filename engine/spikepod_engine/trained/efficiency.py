"""The efficiency figures that NeuroBench defines (Yik et al.)."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Connection, Tensors
from spikepod_engine.model.weights import TrainedModel


class SynapticOperations(BaseModel):
    """Means over samples. Effective operations are those whose input and weight are not zero."""

    effective_acs: float  # accumulates: a step's inputs are all 0, 1 or −1
    effective_macs: float  # multiply-accumulates: they are not
    dense: int


class Efficiency(BaseModel):
    """What a model costs to store, and to run on some data."""

    activation_sparsity: float  # the share of neuron-steps without a spike
    synaptic_operations: SynapticOperations
    footprint_bytes: int
    parameters: int
    connection_sparsity: float  # the share of synapses whose weight is zero


class EfficiencyCounter:
    """Sums whole numbers sample by sample, so that the batch size cannot change a figure."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._graph = model, model.graph
        self._fan_outs = {c: _fan_out(c, model.weights) for c in model.graph.connections}
        self._samples = self._steps = self._spikes = self._acs = self._macs = 0

    def add(self, batch: Batch, raster: list[NDArray[np.bool_]]) -> None:
        """Count one batch."""
        lengths = batch.own_lengths
        self._samples += len(batch)
        self._steps += int(lengths.sum())
        self._spikes += sum(int(np.count_nonzero(spikes)) for spikes in raster)
        self._add_input(batch)
        for layer, sent in zip(self._graph.hidden, raster, strict=True):
            if cap := layer.population.cap:
                sent = sent & (sent.cumsum(2, dtype=np.int32) <= cap)
            # What is sent at the last step, to arrive a step later, costs nothing.
            counts, last = sent.sum((0, 1)), sent[np.arange(len(batch)), lengths - 1].sum(0)
            for connection, fan_out in self._fan_outs.items():
                if connection.source == layer.population.name:
                    self._acs += int((counts - connection.lag * last) @ fan_out)

    def _add_input(self, batch: Batch) -> None:
        operations = self._fan_outs[self._graph.layers[0].connection][batch.channels]
        macs = 0
        if batch.values is not None:
            rows = np.repeat(np.arange(len(batch.offsets) - 1), np.diff(batch.offsets))
            macs = int(operations[np.isin(rows, rows[np.abs(batch.values) != 1])].sum())
        self._macs += macs
        self._acs += int(operations.sum()) - macs

    def result(self, readout_spikes: int) -> Efficiency:
        """The figures for the batches so far."""
        graph, spikes = self._graph, self._spikes + readout_spikes
        neurons = sum(graph.hidden_sizes) + graph.output.spiking * graph.readout.population.size
        synapses = sum(connection.weight.size for connection in graph.connections)
        connected = sum(int(fan_out.sum()) for fan_out in self._fan_outs.values())
        return Efficiency(
            activation_sparsity=1 - spikes / (self._steps * neurons),
            synaptic_operations=SynapticOperations(
                effective_acs=self._acs / self._samples,
                effective_macs=self._macs / self._samples,
                dense=synapses * self._steps // self._samples,
            ),
            footprint_bytes=sum(tensor.nbytes for tensor in self._model.weights.values()),
            parameters=graph.parameters,
            connection_sparsity=1 - connected / synapses,
        )


def _fan_out(connection: Connection, weights: Tensors) -> NDArray[np.intp]:
    """How many synapses of each sender have a weight."""
    weight = weights[connection.weight.name]
    match connection.op:
        case "dense":
            return np.asarray(np.count_nonzero(weight, axis=0))
        case "diagonal":
            return np.asarray(weight != 0, np.intp)
