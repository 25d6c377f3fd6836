"""Joins the `cpu` kernels' passes to autograd."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from spikepod_engine.backends import Outputs, Setup, State, Training
from spikepod_engine.backends.cpu import CpuBackend
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Tensors


@dataclass(frozen=True, eq=False)
class Pass:
    """All but the weights that it takes to repeat a forward pass exactly."""

    batch: Batch
    training: Training | None
    state: State | None
    input_gradient: bool
    input_is_listed: bool  # its gradient is wanted only at the batch's entries


class _Backend(CpuBackend):
    """It also runs `Graph.without_readout`, which no spec can ask for."""

    supports = CpuBackend.supports | {"connection: identity"}


class Kernels:
    """A back end that remembers which pass it has recorded. It can hold only one."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self._backend = setup, _Backend(setup)
        self._lock = threading.Lock()
        self._recorded: Pass | None = None

    def forward(self, call: Pass, weights: Tensors) -> Outputs:
        """Run a pass, and record it if it trains."""
        with self._lock:
            return self._forward(call, weights)

    def backward(
        self,
        call: Pass,
        weights: Tensors,
        dvalues: NDArray[np.float32],
        dinput: NDArray[np.float32] | None,
    ) -> Tensors:
        """A pass's gradients. If its record has been used or replaced, it is run again."""
        with self._lock:
            if self._recorded is not call:
                self._forward(call, weights)
            self._recorded = None
            self._backend.backward(dvalues, dinput)
            return self._backend.gradient()

    def _forward(self, call: Pass, weights: Tensors) -> Outputs:
        self._recorded = None
        self._backend.set_weights(weights)
        outputs = self._backend.forward(
            call.batch,
            call.training,
            state=call.state,
            input_gradient=call.input_gradient,
            input_is_listed=call.input_is_listed,
        )
        self._recorded = call if call.training else None
        return outputs


class SparsePass(torch.autograd.Function):
    """The output, and all else that the pass gave, from the input and the graph's tensors."""

    @staticmethod
    def forward(
        ctx: Any, kernels: Kernels, call: Pass, x: torch.Tensor, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, Outputs]:
        ctx.kernels, ctx.call, ctx.input_shape = kernels, call, x.shape
        ctx.save_for_backward(*tensors)
        outputs = kernels.forward(call, _named(kernels, tensors))
        if call.training and kernels.setup.graph.readout.connection.op == "identity":
            ctx.near_neurons = np.signbit(outputs.values)  # see outlet.hpp
            np.abs(outputs.values, out=outputs.values)
        return torch.from_numpy(outputs.values), outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dvalues: torch.Tensor, _: None) -> tuple[torch.Tensor | None, ...]:
        weights = _named(ctx.kernels, ctx.saved_tensors)
        dinput = np.zeros(ctx.input_shape, np.float32) if ctx.call.input_gradient else None
        flat = None if dinput is None else dinput.reshape(*dinput.shape[:2], -1)
        found = ctx.kernels.backward(ctx.call, weights, dvalues.numpy(), flat)
        gradients = [None, None, dinput, *map(found.get, weights)]
        return tuple(None if g is None else torch.from_numpy(g) for g in gradients)


def near_neurons(x: torch.Tensor) -> NDArray[np.bool_] | None:
    """If `x` is a layer's spikes, unchanged: the zeros in it whose gradient that layer reads."""
    return getattr(getattr(x, "grad_fn", None), "near_neurons", None)


def _named(kernels: Kernels, tensors: tuple[torch.Tensor, ...]) -> Tensors:
    names = kernels.setup.graph.params
    return {name: x.detach().contiguous().numpy() for name, x in zip(names, tensors, strict=True)}
