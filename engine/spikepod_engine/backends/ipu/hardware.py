"""`ipu`: real IPUs, through PopTorch. Weights, loss and optimiser all stay on the devices."""

from typing import Any, get_args

import numpy as np

from spikepod.errors import InputError
from spikepod_engine.backends.base import DeviceFacts, Outputs, Setup, pack_step, unpack_step
from spikepod_engine.backends.ipu import packing, partitions
from spikepod_engine.backends.ipu.runner import Runner, find_sdk
from spikepod_engine.backends.ipu.staged import StagedBackend
from spikepod_engine.backends.ipu.stages import Mode
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.network import Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.train.losses import count_targets

_RUNNER_BYTES = 2 * 2**30  # a guess at the least that PopTorch and its compiler take


class IpuBackend(StagedBackend):
    """Each mode compiles on its first use, which takes minutes unless it is in the cache."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        # A worker has already bound this process, and its name need not be a V-IPU partition's.
        self._runner = Runner(self.environment(setup.resources.partition))
        self._runner.call(self._job())

    def load(self, weights: Tensors, moments: Tensors) -> None:
        self._weights = {name: tensor.astype(np.float32) for name, tensor in weights.items()}
        arrays: dict[str, Array] = {"step": np.array(unpack_step(moments))} if moments else {}
        for layer in self.layers:
            name = f"blocks.{layer.index}"
            arrays[name] = packing.pack_parameters(layer, weights)
            arrays[f"dynamics.{name}"] = packing.pack_dynamics(layer, weights)
            for prefix in ("m.", "v.") if moments else ():
                arrays[prefix + name] = packing.pack_parameters(layer, moments, prefix)
        self._runner.call("load", arrays)

    def step(self, batch: Batch, *, lr: float, grad_threshold: float | None, seed: int) -> Outputs:
        inputs = self._inputs(batch, grad_threshold, seed) | {"lr": np.array(lr)}
        tensors = self._runner.call("train", inputs)
        return self._outputs(tensors["logits"][: len(batch)], tensors, raster=False)

    def forward(self, batch: Batch, *, raster: bool = False) -> Outputs:
        tensors = self._runner.call("raster" if raster else "evaluate", self._inputs(batch, 1, 0))
        return self._outputs(tensors["logits"][: len(batch)], tensors, raster=raster)

    def weights(self) -> Tensors:
        untrained = {name: tensor.copy() for name, tensor in self._weights.items()}
        return untrained | self._unpack(self._runner.call("weights"), "")

    def moments(self) -> Tensors:
        if self.setup.train.optimizer == "sgd":
            return {}
        if arrays := self._runner.call("moments"):
            step = next(x for name, x in arrays.items() if name.startswith("step"))
            moments = self._unpack(arrays, "m.") | self._unpack(arrays, "v.")
            return moments | {"step": pack_step(int(step.item()))}
        trained = [(name, x.shape) for name, x in self.setup.network.tensors().items() if x.trained]
        zeros = {
            f"{m}.{name}": np.zeros(shape, np.float32) for m in "mv" for name, shape in trained
        }
        return zeros | {"step": pack_step(0)}

    def facts(self) -> DeviceFacts:
        planned = self.placement.facts()
        return {key: planned[key] for key in ("ipus", "tiles", "neurons_per_tile")}

    def close(self) -> None:
        self._runner.close()

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        return _RUNNER_BYTES + 48 * setup.network.parameters

    @classmethod
    def require_device(cls) -> None:
        find_sdk()

    @classmethod
    def count_devices(cls, partition: str | None, wanted: int | None) -> int:
        present = partitions.count_ipus(partition)
        if wanted and wanted > present:
            raise InputError(f"{wanted} IPUs were asked for, and the partition has {present}")
        return wanted or present

    @classmethod
    def environment(cls, partition: str | None) -> dict[str, str]:
        return partitions.environment(partition)

    def _job(self) -> dict[str, Any]:
        """All that the runner is told about the network and the recipe."""
        network, train = self.setup.network, self.setup.train
        tallies = [layer.prefix + "tallies" for layer in self.layers[:-1]]
        membranes = [layer.prefix + "membranes" for layer in self.layers[:-1]]
        sizes = {"steps": network.steps, "batch": train.batch_size, "classes": network.classes}
        return {
            "parameter_shapes": [(x.tiles, x.rows * x.width) for x in self.layers],
            "stages": {
                mode: [
                    {
                        "description": stage.description(mode),
                        "layers": [layer.index for layer in stage.layers],
                        "outputs": stage.output_shapes(mode),
                        "result": stage.result,
                    }
                    for stage in self.stages
                ]
                for mode in get_args(Mode)
            },
            "returned": {"train": tallies, "evaluate": tallies, "raster": tallies + membranes},
            "readout": network.model.readout.model_dump()
            | sizes
            | {"population": network.population},
            "loss": train.loss,
            "optimizer": {
                "name": train.optimizer,
                "weight_decay": train.weight_decay,
                "clip": train.clip,
            },
        }

    def _inputs(self, batch: Batch, grad_threshold: float | None, seed: int) -> dict[str, Array]:
        """Shapes are fixed, so a short batch is padded with samples of no share in the loss."""
        network, size = self.setup.network, self.setup.train.batch_size
        right = np.zeros((size, network.classes), bool)
        right[: len(batch)] = np.arange(network.classes) == batch.labels[:, None]
        targets, shares = right * 1.0, (np.arange(size) < len(batch)) / len(batch)
        if self.setup.train.loss == "count_mse":
            targets = np.where(right, *count_targets(network))
            shares *= network.population**2 / (network.classes * network.counted_steps)
        return packing.pack_controls(len(batch), grad_threshold, seed) | {
            "lists": packing.pack_batch(self.stages[0], batch),
            "targets": targets.astype(np.float32),
            "shares": shares.astype(np.float32),
        }

    def _unpack(self, arrays: dict[str, Array], prefix: str) -> Tensors:
        tensors: Tensors = {}
        for x in self.layers:
            tensors |= packing.unpack_parameters(x, arrays[f"{prefix}blocks.{x.index}"], prefix)
        return tensors
