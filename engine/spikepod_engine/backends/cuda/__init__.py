"""The back end for NVIDIA GPUs. Importing it or planning with it needs neither CuPy nor a GPU."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from spikepod.errors import InputError, Problem, SpecError
from spikepod_engine.backends.base import Backend, DeviceFacts, Outputs, State, Training
from spikepod_engine.backends.cuda.buffers import device_memory
from spikepod_engine.backends.cuda.device import Device
from spikepod_engine.backends.cuda.layers import WIDEST_RECURRENT
from spikepod_engine.backends.cuda.layout import Layout, recurrent
from spikepod_engine.backends.cuda.passes import Passes
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model import features
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array

_MOST_ROWS = 2**31 - 1  # blocks in a grid
_LIBRARY_BYTES = 2**30  # an allowance for the driver, NVRTC and cuBLAS


class CudaBackend(Backend):
    """One GPU, through CuPy."""

    name = "cuda"
    supports = (
        features.DENSE_CLASSIFIERS
        | features.SEQUENCES
        | {"learn_dynamics"}
        | features.EQUATIONS
        | features.MORE_SURROGATES
        | {"replicas"}
    )
    # The density above which cuBLAS takes over from the gathers. An estimate, from the ratio of L2
    # bandwidth to float32 arithmetic on recent cards; benchmarks/gpu times both sides of it.
    crossover = 0.05

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.plan(setup)
        self._device, self._needed_bytes = Device(), device_memory(setup)
        with self._explaining_errors():
            self._passes = Passes(self._device, setup, self.crossover)

    def _explaining_errors(self) -> AbstractContextManager[None]:
        return self._device.explaining_errors(self._needed_bytes)

    def load(self, weights: Tensors, moments: Tensors) -> None:
        with self._explaining_errors():
            self._passes.parameters.load(weights, moments)

    def expect_activity(self, firing_rate: list[float], listed_rate: list[float]) -> None:
        for layer, firing, listed in zip(
            self._passes.layers, firing_rate, listed_rate, strict=True
        ):
            layer.firing_rate, layer.listed_rate = firing, listed

    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        self._check_fits(batch, self.setup.steps if training else _MOST_ROWS // len(batch))
        with self._explaining_errors():
            return self._passes.forward(batch, training, raster, state)

    def _check_fits(self, batch: Batch, steps: int) -> None:
        """The kernels check no bounds."""
        samples, lengths = self.setup.train.batch_size, batch.own_lengths
        if len(batch) > samples or batch.steps > steps:
            raise ValueError(f"a batch must have at most {samples} samples, of {steps} steps")
        if lengths.shape != (len(batch),) or lengths.min() < 1 or lengths.max() > batch.steps:
            raise ValueError(f"each sample must have a length from 1 to {batch.steps}")

    def backward(self, dvalues: Array) -> None:
        with self._explaining_errors():
            self._passes.backward(dvalues)

    def gradient(self) -> Tensors:
        with self._explaining_errors():
            return self._passes.parameters.read_gradient()

    def change_gradient(self, change: Callable[[Any], None]) -> None:
        with self._explaining_errors():
            self._passes.parameters.change_gradient(change)

    def update(self, lr: float) -> float:
        with self._explaining_errors():
            return self._passes.parameters.update(lr)

    def weights(self) -> Tensors:
        with self._explaining_errors():
            return self._passes.parameters.read_weights()

    def moments(self) -> Tensors:
        with self._explaining_errors():
            return self._passes.parameters.read_moments()

    def facts(self) -> DeviceFacts:
        return self._device.facts()

    def close(self) -> None:
        vars(self).pop("_passes", None)
        with self._explaining_errors():
            self._device.release()

    @classmethod
    def plan(cls, setup: Setup) -> DeviceFacts:
        super().plan(setup)
        problems = [
            Problem(
                f"model.{layer.population.name}.size",
                f"on cuda, a layer with `recurrent: full` has at most {WIDEST_RECURRENT:,} neurons",
            )
            for layer in setup.graph.hidden
            if recurrent(layer, "dense") and layer.population.size > WIDEST_RECURRENT
        ]
        if setup.train.batch_size * setup.steps > _MOST_ROWS:
            message = f"on cuda, this times data.steps is at most {_MOST_ROWS:,}"
            problems.append(Problem("train.batch_size", message))
        if problems:
            raise SpecError(*problems)
        return {"gpu_memory_bytes": device_memory(setup)}

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        return _LIBRARY_BYTES + 8 * Layout(setup.graph).floats

    @classmethod
    def require_device(cls) -> None:
        Device()

    @classmethod
    def count_devices(cls, partition: str | None, wanted: int | None) -> int:
        if wanted not in (None, 1):
            raise InputError("a cuda partition is one GPU: start a worker for each")
        cls.require_device()
        return 1

    @classmethod
    def environment(cls, partition: str | None) -> dict[str, str]:
        """A partition is a GPU's number among those that this process may see."""
        if partition is None:
            return {}
        number, visible = int(partition), os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            # CUDA counts from the fastest card unless told to count as nvidia-smi does.
            order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
            return {"CUDA_VISIBLE_DEVICES": str(number), "CUDA_DEVICE_ORDER": order}
        names = visible.replace(",", " ").split()
        if number >= len(names):
            raise InputError(f"there is no GPU {number} in CUDA_VISIBLE_DEVICES={visible}")
        return {"CUDA_VISIBLE_DEVICES": names[number]}
