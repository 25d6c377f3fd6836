"""`ipu-sim`: the IPU's op, graph and codelets on simulated tiles.

The host does what PopTorch does around the op on real IPUs: the reduction, loss and optimiser.
"""

import ctypes
from functools import cache

import numpy as np

from spikepod_engine.backends.base import DeviceFacts, Outputs, State, Training
from spikepod_engine.backends.ipu import packing
from spikepod_engine.backends.ipu.affine import on_tile
from spikepod_engine.backends.ipu.placement import place
from spikepod_engine.backends.ipu.simulator import Session, TensorSpec, load_library
from spikepod_engine.backends.ipu.staged import StagedBackend, native_folder
from spikepod_engine.backends.ipu.stages import Mode, Stage
from spikepod_engine.backends.reference.optimizer import Optimizer
from spikepod_engine.backends.reference.reductions import Reduction
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array

_FIRST_LAYER_INPUT = 3  # after the lists and the two controls; parameters and dynamics alternate


@cache
def _library() -> ctypes.CDLL:
    library = load_library(str(native_folder() / "libipu_sim.so"))
    ctypes.CDLL(str(native_folder() / "libipu_op.so"))
    return library


def open_session(stage: Stage, mode: Mode) -> Session:
    """Build a stage's graph on a simulated IPU."""
    moments = 2 * (mode == "train" and stage.setup.train.optimizer != "sgd")
    inputs = [TensorSpec(False, *stage.input_shape, not stage.first)]
    inputs += [TensorSpec(False, 1, 1), TensorSpec(True, 1, 2)]
    for layer in stage.layers:
        dynamics = on_tile(layer.population.neuron).parameters
        inputs.append(TensorSpec(False, layer.tiles, layer.width * layer.rows, False, moments))
        inputs.append(TensorSpec(False, layer.tiles, layer.width * dynamics))
    codelets = bytes(native_folder() / "codelets.gp").hex()
    attributes = {"stage": stage.description(mode), "codelets": codelets, "source": "simulator"}
    op = ("ai.spikepod", "Stage")
    return Session(_library(), op, attributes, inputs, training=mode == "train")


class SimulatedIpuBackend(StagedBackend):
    """Slow, and strict: it is there to check the IPU kernels and to count what they move."""

    name = "ipu-sim"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._sessions: dict[Mode, list[Session]] = {}

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self._optimizer = Optimizer(self.setup, weights, moments)

    @np.errstate(all="ignore")  # the trainer reports a result that is not finite
    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        mode = self._mode(batch, training, raster, state)
        tensors = self._run(mode, batch, training)
        record = tensors[self.stages[-1].result]
        trace = packing.unpack_history(self.layers[-1], record, batch.steps, len(batch))
        output = self.setup.graph.output
        self._reduction = Reduction(output, trace.astype(np.float64), batch.own_lengths)
        return self._outputs(self._reduction.values(), tensors, mode)

    @np.errstate(all="ignore")
    def backward(self, dvalues: Array) -> None:
        self._gradient: Tensors = {}
        dtrace = self._reduction.backward(dvalues)
        dresult: Array | None
        dresult = packing.pack_trace(self.layers[-1], dtrace, self.setup.train.batch_size)
        for stage, session in zip(self.stages[::-1], self._opened("train")[::-1], strict=True):
            (wanted,) = session.output_gradients.values()
            wanted[:] = dresult
            session.backward()
            for position, layer in enumerate(stage.layers):
                blocks = session.input_gradients[_FIRST_LAYER_INPUT + 2 * position]
                self._gradient |= packing.unpack_parameters(layer, blocks)
            dresult = session.input_gradients.get(0)

    def gradient(self) -> Tensors:
        return {name: self._gradient[name].copy() for name in self.setup.graph.trained}

    def update(self, lr: float) -> float:
        return self._optimizer.update(self._gradient, lr)

    def weights(self) -> Tensors:
        return {name: tensor.copy() for name, tensor in self._optimizer.weights.items()}

    def moments(self) -> Tensors:
        return self._optimizer.moments()

    def facts(self) -> DeviceFacts:
        """The simulator's own counts. `exchanged_bytes` covers every run in this process."""
        training = self._opened("train")
        everything = [session for sessions in self._sessions.values() for session in sessions]
        return {
            "ipus": len(training),
            "tiles": sum(int(np.count_nonzero(x.count("vertices"))) for x in training),
            "tile_bytes": max(int(x.count("memory").max()) for x in training),
            "exchanged_bytes_per_step": sum(
                int(x.count("exchange_per_step").sum()) for x in training
            ),
            "exchanged_bytes": sum(int(x.count("exchanged").sum()) for x in everything),
        }

    def close(self) -> None:
        self._sessions.clear()

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        tiles = sum(int(counts.memory.sum()) for counts in place(setup).ipus)
        return 2 * tiles + 48 * setup.graph.parameters

    @classmethod
    def count_devices(cls, partition: str | None, wanted: int | None) -> int:
        return wanted or 1

    def _opened(self, mode: Mode) -> list[Session]:
        if mode not in self._sessions:
            self._sessions[mode] = [open_session(stage, mode) for stage in self.stages]
        return self._sessions[mode]

    def _run(self, mode: Mode, batch: Batch, training: Training | None) -> dict[str, Array]:
        """Every stage's outputs, by name."""
        controls = packing.pack_controls(len(batch), training).values()
        lists: Array = packing.pack_batch(self.stages[0], batch)
        tensors: dict[str, Array] = {}
        for stage, session in zip(self.stages, self._opened(mode), strict=True):
            inputs = [lists, *controls]
            for layer in stage.layers:
                inputs.append(packing.pack_parameters(layer, self._optimizer.weights))
                inputs.append(
                    packing.pack_dynamics(layer, self._optimizer.weights, self.setup.steps)
                )
            for index, tensor in enumerate(inputs):
                session.inputs[index][:] = tensor
            session.forward()
            tensors.update(zip(stage.output_shapes(mode), session.outputs.values(), strict=True))
            lists = tensors[stage.result]
        return tensors
