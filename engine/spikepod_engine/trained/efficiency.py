"""The efficiency figures that NeuroBench defines (Yik et al.)."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from spikepod_engine.data.batch import Batch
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
        self._model, self._network = model, model.network
        synapses = {k: w for k, w in model.weights.items() if k.endswith((".weight", ".recurrent"))}
        self._synapses = sum(weight.size for weight in synapses.values())
        self._fan_outs = {
            k: np.count_nonzero(np.atleast_2d(w), axis=0) for k, w in synapses.items()
        }
        self._samples = self._spikes = self._acs = self._macs = 0

    def add(self, batch: Batch, raster: list[NDArray[np.bool_]]) -> None:
        """Count one batch."""
        self._samples += len(batch)
        self._spikes += sum(int(np.count_nonzero(spikes)) for spikes in raster)
        self._add_input(batch)
        model, steps = self._network.model, self._network.steps
        for index, (layer, sent) in enumerate(zip(model.layers, raster, strict=True)):
            if (slots := self._network.slots(layer)) < layer.size:
                sent = sent & (sent.cumsum(2, dtype=np.int32) <= slots)
            above = f"layers.{index + 1}" if index + 1 < len(raster) else "readout"
            # What is sent at the last step, to arrive a step later, costs nothing.
            self._add_spikes(f"{above}.weight", sent[:, : steps - model.layer_delay])
            if layer.recurrent != "none":
                self._add_spikes(f"layers.{index}.recurrent", sent[:, :-1])

    def _add_input(self, batch: Batch) -> None:
        operations = self._fan_outs["layers.0.weight"][batch.channels]
        macs = 0
        if batch.values is not None:
            rows = np.repeat(np.arange(len(batch.offsets) - 1), np.diff(batch.offsets))
            macs = int(operations[np.isin(rows, rows[np.abs(batch.values) != 1])].sum())
        self._macs += macs
        self._acs += int(operations.sum()) - macs

    def _add_spikes(self, tensor: str, spikes: NDArray[np.bool_]) -> None:
        self._acs += int(spikes.sum((0, 1)) @ self._fan_outs[tensor])

    def result(self, readout_spikes: int) -> Efficiency:
        """The figures for the batches so far."""
        network, spikes = self._network, self._spikes + readout_spikes
        neurons = sum(layer.size for layer in network.model.layers)
        if network.model.readout.kind == "spike_count":
            neurons += network.classes * network.population
        connected = sum(int(fan_out.sum()) for fan_out in self._fan_outs.values())
        return Efficiency(
            activation_sparsity=1 - spikes / (self._samples * network.steps * neurons),
            synaptic_operations=SynapticOperations(
                effective_acs=self._acs / self._samples,
                effective_macs=self._macs / self._samples,
                dense=self._synapses * network.steps,
            ),
            footprint_bytes=sum(tensor.nbytes for tensor in self._model.weights.values()),
            parameters=network.parameters,
            connection_sparsity=1 - connected / self._synapses,
        )
