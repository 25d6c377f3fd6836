"""Sparse BPTT on SIMD and threads. The kernels are in `kernels/cpu`."""

import math
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import SpikepodError
from spikepod_engine.backends.base import (
    Backend,
    DeviceFacts,
    Outputs,
    Setup,
    pack_step,
    unpack_step,
)
from spikepod_engine.backends.cpu.settings import Tuning, kernel_settings
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Tensors

_SLAB = 64


class CpuBackend(Backend):
    """The default back end. One thread at a time may call it."""

    def __init__(self, setup: Setup, tuning: Tuning | None = None) -> None:
        super().__init__(setup)
        self.tuning = tuning or Tuning.choose(setup)
        module = import_module(f"{__name__}._{self.tuning.instruction_set}")
        try:
            self._kernels = module.Kernels(kernel_settings(setup, self.tuning))
        except RuntimeError as error:
            raise SpikepodError(
                f"cannot start {self.tuning.threads} threads ({error}): lower resources.threads"
            ) from None
        self._tensors = setup.network.tensors()
        self._trained = [name for name, info in self._tensors.items() if info.trained]

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self.set_weights(weights)
        self._kernels.reset_optimizer()
        self._kernels.updates = unpack_step(moments)
        for key in moments.keys() - {"step"}:
            field, name = key.split(".", 1)
            self._kernels.write(name, field, moments[key])

    def set_weights(self, weights: Tensors) -> None:
        """Replace some tensors, and leave the rest."""
        for name, tensor in weights.items():
            self._kernels.write(name, "value", tensor)

    def step(self, batch: Batch, *, lr: float, grad_threshold: float | None, seed: int) -> Outputs:
        logits = self._new_logits(batch)
        norm = self._kernels.step(
            _arrays(batch), batch.labels, logits, lr, _floor(grad_threshold), seed
        )
        return self._outputs(logits, gradient_norm=norm)

    def forward(self, batch: Batch, *, raster: bool = False) -> Outputs:
        logits, network = self._new_logits(batch), self.setup.network
        layers = network.model.layers if raster else []
        rasters = [np.zeros((len(batch), network.steps, x.size), np.bool_) for x in layers]
        self._kernels.evaluate(_arrays(batch), logits, rasters)
        return self._outputs(logits, raster=rasters or None)

    def record(
        self, batch: Batch, *, grad_threshold: float | None, seed: int, input_gradient: bool = False
    ) -> Outputs:
        """The forward half of `step`, for a loss computed elsewhere. Any other pass undoes it."""
        logits = self._new_logits(batch)
        self._kernels.record(_arrays(batch), logits, _floor(grad_threshold), seed, input_gradient)
        return self._outputs(logits)

    def replay(
        self, dlogits: NDArray[np.float32], dinput: NDArray[np.float32] | None = None
    ) -> Tensors:
        """Each trained tensor's gradient for the recorded pass, which this uses up.

        `dinput`, of the shape (samples, steps, inputs), is filled if `record` prepared for it.
        """
        self._kernels.replay(dlogits, dinput)
        return {name: self._read(name, "gradient") for name in self._trained}

    def weights(self) -> Tensors:
        return {name: self._read(name, "value") for name in self._tensors}

    def moments(self) -> Tensors:
        if self.setup.train.optimizer == "sgd":
            return {}
        moments = {f"{f}.{name}": self._read(name, f) for name in self._trained for f in "mv"}
        return moments | {"step": pack_step(self._kernels.updates)}

    def facts(self) -> DeviceFacts:
        return {"instruction_set": self.tuning.instruction_set, "threads": self.tuning.threads}

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        network, tuning = setup.network, Tuning.choose(setup)
        wave = min(setup.train.batch_size, max(tuning.threads, tuning.wave_rows // network.steps))
        # Bytes for each neuron and step: lists at 10 % activity, and any dense tiles and history.
        width = 4 * network.classes * network.population + sum(
            layer.size
            * (
                2
                + 8 * (layer.recurrent == "full" or network.slots(layer) < layer.size)
                + 8 * layer.learn_dynamics
            )
            for layer in network.model.layers
        )
        rows = wave * (network.steps + 1)
        # Each block of rows has its own index of the inputs.
        total = rows * width + 20 * network.inputs * max(tuning.threads, rows // tuning.block_rows)
        for info in network.tensors().values():
            # Neurons come in whole slabs, and threads that share a slab each have a gradient.
            slabs = math.ceil(info.shape[0] / _SLAB)
            gradients = max(1, min(tuning.threads // slabs, setup.train.batch_size))
            total += (14 + 4 * gradients) * slabs * _SLAB * math.prod(info.shape[1:])
        return total

    def _new_logits(self, batch: Batch) -> NDArray[np.float32]:
        return np.empty((len(batch), self.setup.network.classes), np.float32)

    def _read(self, name: str, field: str) -> NDArray[np.float32]:
        tensor = np.empty(self._tensors[name].shape, np.float32)
        self._kernels.read(name, field, tensor)
        return tensor

    def _outputs(self, logits: NDArray[np.float32], **extra: Any) -> Outputs:
        fired, dropped, listed = map(list, zip(*self._kernels.counts(), strict=True))
        return Outputs(logits, fired, dropped, listed, **extra)


def _arrays(batch: Batch) -> tuple[object, ...]:
    return batch.offsets, batch.channels, batch.values


def _floor(grad_threshold: float | None) -> float:
    return -math.inf if grad_threshold is None else grad_threshold
