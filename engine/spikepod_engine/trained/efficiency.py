"""The efficiency figures that NeuroBench defines (Yik et al.)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from spikepod_engine.data.batch import Batch
from spikepod_engine.model.connectivity import entries_if_dense
from spikepod_engine.model.graph import Connection, Population, Tensors, whole_steps
from spikepod_engine.model.neurons import Array
from spikepod_engine.model.weights import TrainedModel
from spikepod_engine.trained import footprint
from spikepod_engine.trained.energy import Energy, estimate


class SynapticOperations(BaseModel):
    """Means over samples. Effective operations are those whose input and weight are not zero."""

    effective_acs: float  # accumulates: a step's inputs are all 0, 1 or −1
    effective_macs: float  # multiply-accumulates: they are not
    dense: int


class Efficiency(BaseModel):
    """What a model costs to store, and to run on some data."""

    activation_sparsity: float  # the share of neuron-steps without a spike
    synaptic_operations: SynapticOperations
    footprint_bytes: int  # of every tensor as float32
    packed_bytes: int  # with the weights at `weight_bits`, and without their zeros
    weight_bits: int
    parameters: int
    connection_sparsity: float  # the share of synapses whose weight is zero
    # Steps that each sender's spikes must be held for, summed over the senders.
    delay_slots: int = Field(0, exclude_if=lambda slots: not slots)
    energy: Energy | None = Field(None, exclude_if=lambda energy: energy is None)


class EfficiencyCounter:
    """Sums whole numbers sample by sample, so that the batch size cannot change a figure."""

    def __init__(self, model: TrainedModel) -> None:
        self._model, self._graph = model, model.graph
        self._reach = {each: _reach(each, model.weights) for each in model.graph.connections}
        self._samples = self._steps = self._spikes = self._acs = self._macs = 0

    def add(
        self, batch: Batch, raster: list[NDArray[np.bool_]], remaining: NDArray[np.int64]
    ) -> None:
        """Count one batch. Its samples last for `remaining` steps, which may go on in the next."""
        self._samples += 0 if batch.elapsed else len(batch)
        self._steps += int(batch.own_lengths.sum())
        self._spikes += sum(int(np.count_nonzero(spikes)) for spikes in raster)
        self._add_input(batch, remaining)
        for layer, sent in zip(self._graph.hidden, raster, strict=True):
            if cap := layer.population.cap:
                sent = sent & (sent.cumsum(2, dtype=np.int32) <= cap)
            if layer.population.pool:
                sent = _pooled(layer.population, sent)
            multiplies = sent.max(2) > 1
            for connection, reach in self._reach.items():
                if connection.source != layer.population.name:
                    continue
                left = self._steps_left(connection, batch, remaining)
                for steps in np.unique(left):
                    now, fan_out = left == steps, reach[steps]
                    self._acs += int(np.count_nonzero(sent[now & ~multiplies], 0) @ fan_out)
                    self._macs += int(np.count_nonzero(sent[now & multiplies], 0) @ fan_out)

    def _steps_left(self, connection: Connection, batch: Batch, remaining: Array) -> Array:
        """For each sample and step, the row of its reach. What arrives too late costs nothing."""
        left = remaining[:, None] - connection.lag - np.arange(batch.steps)
        return np.asarray(left.clip(0, len(self._reach[connection]) - 1))

    def _add_input(self, batch: Batch, remaining: Array) -> None:
        connection = self._graph.layers[0].connection
        rows = np.repeat(np.arange(len(batch.offsets) - 1), np.diff(batch.offsets))
        left = self._steps_left(connection, batch, remaining).ravel()[rows]
        operations, macs = self._reach[connection][left, batch.channels], 0
        if batch.values is not None:
            macs = int(operations[np.isin(rows, rows[np.abs(batch.values) != 1])].sum())
        self._macs += macs
        self._acs += int(operations.sum()) - macs

    def result(self, readout_spikes: int, costs_pj: Mapping[str, float] | None) -> Efficiency:
        """The figures for the batches so far."""
        graph, spikes = self._graph, self._spikes + readout_spikes
        neurons = sum(graph.hidden_sizes) + graph.output.spiking * graph.readout.population.size
        weights = [self._model.weights[connection.weight.name] for connection in graph.connections]
        connected = sum(map(np.count_nonzero, weights)) / sum(
            map(entries_if_dense, graph.connections)
        )
        updates = self._steps * sum(layer.population.size for layer in graph.layers)
        totals = {"ac": self._acs, "mac": self._macs, "neuron": updates, "spike": spikes}
        counts = {operation: total / self._samples for operation, total in totals.items()}
        synapses = sum(_dense_synapses(each, self._model.weights) for each in graph.connections)
        return Efficiency(
            activation_sparsity=1 - spikes / (self._steps * neurons),
            synaptic_operations=SynapticOperations(
                effective_acs=self._acs / self._samples,
                effective_macs=self._macs / self._samples,
                dense=synapses * self._steps // self._samples,
            ),
            footprint_bytes=sum(tensor.nbytes for tensor in self._model.weights.values()),
            packed_bytes=footprint.packed_bytes(graph, self._model.weights),
            weight_bits=footprint.bits_of(graph.readout.connection.weight),
            energy=estimate(counts, costs_pj) if costs_pj else None,
            parameters=graph.parameters,
            connection_sparsity=1 - connected,
            delay_slots=sum(int(np.sum(reach[1:] < reach[-1])) for reach in self._reach.values()),
        )


def _pooled(population: Population, spikes: NDArray[np.bool_]) -> Array:
    """What the next layer receives, as (samples, steps, senders)."""
    assert population.pool
    (down, across), (_, rows, columns) = population.pool.size, population.sent_shape
    maps = spikes.reshape(*spikes.shape[:2], *population.shape)
    counts = np.zeros((*maps.shape[:3], rows, columns), np.min_scalar_type(down * across))
    for y, x in np.ndindex(down, across):
        counts += maps[..., y : rows * down : down, x : columns * across : across]
    sent = counts > 0 if population.pool.kind == "max" else counts
    return sent.reshape(*spikes.shape[:2], -1)


def _reach(connection: Connection, weights: Tensors) -> NDArray[np.intp]:
    """Row n has the nonzero synapses that each sender reaches with a delay of less than n steps."""
    present, delay = weights[connection.weight.name] != 0, connection.delay
    if delay is None:
        fan_out = _fan_out(connection, present, weights)
        return np.stack([np.zeros_like(fan_out), fan_out])
    rows, senders = delay.longest + 2, connection.senders
    cells = (whole_steps(weights[delay.name]) + 1) * senders + np.arange(senders)
    cells = np.broadcast_to(cells, present.shape)[present]
    reach = np.bincount(cells, minlength=rows * senders).reshape(rows, senders)
    return np.cumsum(reach, axis=0, out=reach)


def _dense_synapses(connection: Connection, weights: Tensors) -> int:
    if connection.op == "list":
        return entries_if_dense(connection)
    return int(_fan_out(connection, np.broadcast_to(True, connection.weight.shape), weights).sum())


def _fan_out(
    connection: Connection, present: NDArray[np.bool_], weights: Tensors
) -> NDArray[np.intp]:
    """How many of the synapses that are `present` each sender reaches."""
    match connection.op:
        case "dense":
            return np.asarray(np.count_nonzero(present, axis=0))
        case "diagonal" | "identity":
            return np.asarray(present, np.intp)
        case "list":
            assert connection.list_senders
            senders = weights[connection.list_senders.name][present].astype(np.intp)
            return np.bincount(senders, minlength=connection.senders)
        case "conv":
            rows, columns = _seen(connection, 0), _seen(connection, 1)
            return np.asarray(rows.T @ present.sum(0) @ columns).ravel()


def _seen(connection: Connection, axis: int) -> NDArray[np.intp]:
    """Along one axis, 1 where some neuron sees that sender through that place of its kernel."""
    side, kernel = connection.source_shape[1 + axis], connection.kernel[axis]
    margin, stride = connection.padding[axis], connection.stride[axis]
    start = np.arange(side) + margin - np.arange(kernel)[:, None]
    seen = (start >= 0) & (start + kernel <= side + 2 * margin) & (start % stride == 0)
    return np.asarray(seen, np.intp)
