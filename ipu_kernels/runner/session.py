"""A job on its IPUs: an executor for each mode, of which one at a time holds the devices."""

from __future__ import annotations

import contextlib
import ctypes
from pathlib import Path
from typing import Any, Dict

import numpy as np
import poptorch
import toolchain
import torch
from model import Network

Arrays = Dict[str, np.ndarray]

KEPT_EXECUTABLES = 32  # PopTorch never prunes its cache
_OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}
# The prefixes of PopART's names for Adam's state.
_MOMENTS = {"Accl1___": "m", "Accl2___": "v", "Step___": "step"}


class Session:
    """Its public methods are the runner's commands. Layer i's tensors go by the name `blocks.i`."""

    def __init__(self, job: dict[str, Any], cache: Path) -> None:
        folder = toolchain.build(cache)
        ctypes.cdll.LoadLibrary(str(folder / toolchain.LIBRARY))
        attributes = {"codelets": bytes(folder / toolchain.CODELETS).hex(), "source": folder.name}
        self._job, self._executables = job, folder / "executables"
        self._models = {mode: Network(job, mode, attributes) for mode in job["stages"]}
        self._executors: dict[str, Any] = {}
        self._stale: set[str] = set()  # modes whose weights are behind those of training
        self._moments: Arrays = {}  # until training starts
        self._optimizer: Any = None
        self._prune_cache()

    def load(self, arrays: Arrays) -> Arrays:
        """Set the parameters and dynamics, and Adam's state if given."""
        if "train" in self._executors:
            self._executors.pop("train").destroy()
        model = self._models["train"]
        model.load_state_dict({name: torch.from_numpy(arrays[name]) for name in self._names()})
        self._dynamics = tuple(torch.from_numpy(arrays[f"dynamics.{x}"]) for x in self._names())
        self._moments = {k: x for k, x in arrays.items() if k.split(".")[0] in _MOMENTS.values()}
        self._stale = set(self._models)
        return {}

    def train(self, arrays: Arrays) -> Arrays:
        """One update."""
        inputs = self._inputs(arrays)
        executor = self._take("train", inputs)
        self._optimizer.param_groups[0]["lr"] = float(arrays["lr"])
        executor.setOptimizer(self._optimizer)
        self._stale = set(self._models)
        return self._named("train", executor(*inputs))

    def evaluate(self, arrays: Arrays, mode: str = "evaluate") -> Arrays:
        """A forward pass with no history."""
        inputs = self._inputs(arrays)
        weights = self._models["train"].state_dict() if mode in self._stale else None
        executor = self._take(mode, inputs)
        if weights:
            executor.load_state_dict(weights)
            self._stale.remove(mode)
        return self._named(mode, executor(*inputs))

    def raster(self, arrays: Arrays) -> Arrays:
        """A forward pass that also returns the membranes."""
        return self.evaluate(arrays, "raster")

    def weights(self, _: Arrays) -> Arrays:
        """The parameters. Reading them fetches them from the IPUs."""
        return {name: x.numpy() for name, x in self._models["train"].state_dict().items()}

    def moments(self, _: Arrays) -> Arrays:
        """Adam's state, or nothing if it has not been loaded or started."""
        if "train" not in self._executors:
            return self._moments
        state = self._optimizer.state_dict()["ipu_state"]
        return {name: state[key].numpy() for name, key in self._moment_keys(state).items()}

    def _names(self) -> list[str]:
        return [f"blocks.{i}" for i in range(len(self._job["parameter_shapes"]))]

    def _inputs(self, arrays: Arrays) -> tuple[Any, ...]:
        names = ("lists", "near", "draws", "targets", "shares")
        return (*(torch.from_numpy(arrays[name]) for name in names), self._dynamics)

    def _named(self, mode: str, results: tuple[torch.Tensor, ...]) -> Arrays:
        names = ["values", *self._job["returned"][mode]]
        return {name: tensor.numpy() for name, tensor in zip(names, results)}

    def _take(self, mode: str, inputs: tuple[Any, ...]) -> Any:
        """The mode's executor, compiled and attached. The others let go of the IPUs first."""
        for other, executor in self._executors.items():
            if other != mode and executor.isAttachedToDevice():
                executor.detachFromDevice()
        if mode == "train" and mode not in self._executors:
            self._executors[mode] = self._start_training(inputs)
        elif mode not in self._executors:
            executor = poptorch.inferenceModel(self._models[mode].eval(), self._options())
            executor.compile(*inputs)
            self._executors[mode] = executor
        if not self._executors[mode].isAttachedToDevice():
            self._executors[mode].attachToDevice()
        return self._executors[mode]

    def _start_training(self, inputs: tuple[Any, ...]) -> Any:
        """Only a compiled model can tell the form of its optimiser's state, so restoring that takes
        a second compilation, which comes from the cache."""
        executor = self._compile_training(inputs, None)
        if not self._moments:
            return executor
        saved = self._optimizer.state_dict()
        state = saved["ipu_state"]
        for name, key in self._moment_keys(state).items():
            value = self._moments["step" if name.startswith("step") else name]
            state[key] = torch.tensor(value, dtype=state[key].dtype).reshape(state[key].shape)
        executor.destroy()
        return self._compile_training(inputs, saved)

    def _compile_training(self, inputs: tuple[Any, ...], saved: dict[str, Any] | None) -> Any:
        model, settings = self._models["train"], self._job["optimizer"]
        create = getattr(poptorch.optim, _OPTIMIZERS[settings["name"]])
        # The rate is set before each step. Starting from a fixed one keeps the cache's key fixed.
        self._optimizer = create(
            model.parameters(),
            lr=1.0,
            weight_decay=settings["weight_decay"],
            max_grad_norm=settings["clip"],
        )
        if saved:
            self._optimizer.load_state_dict(saved)
        executor = poptorch.trainingModel(model, self._options(), self._optimizer)
        executor.compile(*inputs)
        return executor

    def _moment_keys(self, state: dict[str, Any]) -> dict[str, str]:
        """PopART's name for each of ours. It may put more between its prefix and the parameter."""
        keys = {
            f"{moment}.{name}": key
            for key in state
            for prefix, moment in _MOMENTS.items()
            for name in self._names()
            if key.startswith(prefix) and key.endswith(name)
        }
        if len(keys) != len(_MOMENTS) * len(self._names()):
            raise RuntimeError(f"Adam's state is not in the form expected: {sorted(state)}")
        return keys

    def _options(self) -> Any:
        options = poptorch.Options()
        options.setExecutionStrategy(poptorch.ShardedExecution())
        options.outputMode(poptorch.OutputMode.All)
        options.enableExecutableCaching(str(self._executables))
        options.showCompilationProgressBar(False)
        options.Precision.enableStochasticRounding(False)
        return options

    def _prune_cache(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # another worker is pruning it
            files = sorted(self._executables.glob("*.popef"), key=lambda x: x.stat().st_mtime)
            for file in files[:-KEPT_EXECUTABLES]:
                file.unlink()
