"""Modules that give their spikes, and so can stand anywhere in a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from spikepod.errors import InputError
from spikepod.spec import Model
from spikepod_engine.model.graph import Graph
from spikepod_engine.torch.base import GRAD_THRESHOLD, TARGET_RATE, SparseModule
from spikepod_engine.torch.inputs import Lengths

_OPTIONS = {"grad_threshold", "max_activity", "rate_penalty", "target_rate"}
_SHARED = Model.model_fields.keys() - {"layers"}


class SpikingStack(SparseModule):
    """Hidden layers with no readout. They map (samples, steps, inputs) to the last one's spikes.

        stack = SpikingStack(700, {"layers": [{"size": 256}, {"size": 128}]}).initialise(x)

    `model` is a spec's `model` section, but a layer has no dropout unless it says so. `inputs` and
    the keywords are as in `SpikingNetwork`.
    """

    def __init__(
        self,
        inputs: int | Sequence[int],
        model: Mapping[str, Any],
        *,
        grad_threshold: float | None = GRAD_THRESHOLD,
        max_activity: float | None = None,
        rate_penalty: float = 0,
        target_rate: float = TARGET_RATE,
    ) -> None:
        if not (isinstance(model, Mapping) and isinstance(model.get("layers"), list | tuple)):
            raise InputError('model should list its layers, as in {"layers": [{"size": 128}]}')
        if "readout" in model:
            raise InputError(
                "model.readout: these layers give spikes; SpikingNetwork has a readout"
            )
        layers = [{"dropout": 0, **x} if isinstance(x, Mapping) else x for x in model["layers"]]
        sparsity = {"grad_threshold": grad_threshold, "max_activity": max_activity}
        train = {"rate_penalty": rate_penalty, "target_rate": target_rate}
        super().__init__(inputs, 1, {**model, "layers": layers}, "classification", sparsity, train)

    def forward(
        self,
        x: torch.Tensor,
        lengths: Lengths = None,
        *,
        state: Mapping[str, torch.Tensor] | None = None,
    ) -> Any:
        """Spikes, with gradients: (samples, steps, size), or (samples, steps, channels, y, x).

        They are what a next layer would hear: after any cap, dropout and pool. Steps past a
        sample's `lengths` hold zeros. With a `state`, the result is (spikes, state).
        """
        spikes, after = self._run(x, lengths, state)
        if len(shape := self._graph.hidden[-1].population.sent_shape) > 1:
            spikes = spikes.unflatten(2, shape)
        return spikes if after is None else (spikes, after)

    def extra_repr(self) -> str:
        return f"{self._graph.outline.rpartition('-')[0]}, grad_threshold={self.grad_threshold}"

    def _lower(self) -> Graph:
        return super()._lower().without_readout()


class SpikingLayer(SpikingStack):
    """Weights and their neurons, as `nn.Linear` and `snn.Leaky` over all steps: a stack of one.

        layer = SpikingLayer(700, 256, recurrent="full", reset="subtract").initialise(x)
        layer = SpikingLayer((2, 34, 34), conv={"channels": 16, "kernel": 5}, pool={"size": 2})

    `settings` are the keys of a spec's layer, other keys of `model` such as `surrogate`, and the
    keywords of `SpikingStack`. Its tensors are `layers[0].weight` and so on.
    """

    def __init__(
        self, inputs: int | Sequence[int], size: int | None = None, **settings: Any
    ) -> None:
        options = {key: settings.pop(key) for key in _OPTIONS & settings.keys()}
        shared = {key: settings.pop(key) for key in _SHARED & settings.keys()}
        super().__init__(inputs, {"layers": [{"size": size} | settings]} | shared, **options)
