"""`ipu`: real IPUs, through PopTorch. Weights, loss and optimiser all stay on the devices."""

from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from spikepod.errors import InputError, Problem, SpecError
from spikepod.spec import Train
from spikepod_engine.backends.base import (
    DeviceFacts,
    Outputs,
    State,
    Training,
    pack_step,
    unpack_step,
)
from spikepod_engine.backends.ipu import packing, partitions
from spikepod_engine.backends.ipu.runner import Runner, find_sdk
from spikepod_engine.backends.ipu.staged import StagedBackend
from spikepod_engine.backends.ipu.stages import Mode
from spikepod_engine.backends.setup import Setup
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.train.objectives import CountMse, CrossEntropy, Goal, Objective

_RUNNER_BYTES = 2 * 2**30  # a guess at the least that PopTorch and its compiler take
_WHOLE_STEPS = "PopTorch cannot split a step: train through `step`"


def loss_terms(objective: Objective, goal: Goal) -> tuple[Array, Array]:
    """For each value, its target and its share in the loss of `ipu_kernels/runner/model.py`."""
    weight = 1 / max(1, goal.count)
    if isinstance(objective, CrossEntropy):
        right = np.arange(objective.output.size) == goal.targets[..., None]
        return right, weight * objective.factors(goal)[..., None]
    if isinstance(objective, CountMse):
        counts, scale = objective.pull(goal)
        return counts, weight * scale
    return np.where(goal.counted, goal.targets, 0), weight * goal.counted


class IpuBackend(StagedBackend):
    """Each mode compiles on its first use, which takes minutes unless it is in the cache."""

    name = "ipu"
    splits_step = False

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
            arrays[f"dynamics.{name}"] = packing.pack_dynamics(layer, weights, self.setup.steps)
            for prefix in ("m.", "v.") if moments else ():
                arrays[prefix + name] = packing.pack_parameters(layer, moments, prefix)
        self._runner.call("load", arrays)

    def step(self, batch: Batch, training: Training, lr: float) -> Outputs:
        objective, goal = self.setup.objective, self.setup.objective.goal(batch)
        mode = self._mode(batch, training, False, None)
        outputs = self._call(mode, batch, training, *loss_terms(objective, goal), lr=np.array(lr))
        return replace(outputs, loss=objective.loss(outputs.values, goal)[0])

    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        if training:
            raise NotImplementedError(_WHOLE_STEPS)
        unused = np.zeros(self.setup.graph.output.shape(0, self.setup.steps))
        return self._call(self._mode(batch, None, raster, state), batch, None, unused, unused)

    def backward(self, dvalues: Array) -> None:
        raise NotImplementedError(_WHOLE_STEPS)

    def gradient(self) -> Tensors:
        raise NotImplementedError(_WHOLE_STEPS)

    def update(self, lr: float) -> float:
        raise NotImplementedError(_WHOLE_STEPS)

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
        trained = self.setup.graph.trained.values()
        zeros = {f"{m}.{x.name}": np.zeros(x.shape, np.float32) for m in "mv" for x in trained}
        return zeros | {"step": pack_step(0)}

    def facts(self) -> DeviceFacts:
        planned = self.placement.facts()
        return {key: planned[key] for key in ("ipus", "tiles", "neurons_per_tile")}

    def close(self) -> None:
        self._runner.close()

    @classmethod
    def check(cls, setup: Setup) -> None:
        super().check(setup)
        if cls.clips_decay(setup.train):
            message = (
                "on ipu, `adam` adds its decay to the gradient before it clips, and so would train "
                "another model: use `optimizer: adamw`, or `clip: null`"
            )
            raise SpecError(Problem("train.weight_decay", message))

    @classmethod
    def clips_decay(cls, train: Train) -> bool:
        """Whether PopART would clip the weight decay along with the gradient."""
        return train.optimizer == "adam" and train.weight_decay > 0 and train.clip is not None

    @classmethod
    def host_memory(cls, setup: Setup) -> int:
        return _RUNNER_BYTES + 48 * setup.graph.parameters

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
        train = self.setup.train
        tallies = [layer.prefix + "tallies" for layer in self.layers[:-1]]
        membranes = [layer.prefix + "membranes" for layer in self.layers[:-1]]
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
            "steps": self.setup.steps,
            "batch": train.batch_size,
            "output": asdict(self.setup.graph.output),
            "loss": train.loss,
            "optimizer": {
                "name": train.optimizer,
                "weight_decay": train.weight_decay,
                "clip": train.clip,
            },
        }

    def _call(
        self,
        mode: Mode,
        batch: Batch,
        training: Training | None,
        targets: Array,
        shares: Array,
        **more: Array,
    ) -> Outputs:
        """Shapes are fixed, so a short batch is padded with samples of no share in the loss."""
        inputs = packing.pack_controls(len(batch), training) | more
        inputs["lists"] = packing.pack_batch(self.stages[0], batch)
        shape = self.setup.graph.output.shape(self.setup.train.batch_size, self.setup.steps)
        for name, terms in (("targets", targets), ("shares", shares)):
            inputs[name] = np.zeros(shape, np.float32)
            inputs[name][: len(terms)] = terms
        tensors = self._runner.call(mode, inputs)
        return self._outputs(tensors["values"][: len(batch)], tensors, mode)

    def _unpack(self, arrays: dict[str, Array], prefix: str) -> Tensors:
        tensors: Tensors = {}
        for x in self.layers:
            tensors |= packing.unpack_parameters(x, arrays[f"{prefix}blocks.{x.index}"], prefix)
        return tensors
