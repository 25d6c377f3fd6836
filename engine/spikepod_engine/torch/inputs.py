"""Checks what a caller hands to the module, and makes it what the kernels take."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod_engine.backends.base import State, rest_state
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Graph
from spikepod_engine.torch.time_first import ADVICE

Lengths: TypeAlias = torch.Tensor | Sequence[int] | None


def batch_of(
    graph: Graph, x: torch.Tensor, lengths: Lengths = None, kept: NDArray[np.bool_] | None = None
) -> Batch:
    """The rows of a tensor of the shape (samples, steps, inputs), or with maps for inputs."""
    inputs, least_steps = graph.inputs, 1 if graph.output.each_step else graph.output.skip_steps + 1
    if not isinstance(x, torch.Tensor):
        raise InputError(f"the input should be a tensor, not {type(x).__name__}")
    shapes = dict.fromkeys([graph.input_shape, (inputs,)])
    if x.shape[2:] not in shapes or len(x) == 0 or x.shape[1] < least_steps:
        known = " or ".join(f"(samples, steps, {', '.join(map(str, shape))})" for shape in shapes)
        raise InputError(
            f"the input should have the shape {known}, with at least one "
            f"sample and {least_steps} step{'s' * (least_steps > 1)}, not {tuple(x.shape)}"
        )
    require_cpu("the input", x)
    dense = x.detach().to_dense().flatten(2)
    dense = dense.float() if dense.dtype == torch.bfloat16 else dense
    own = None if lengths is None else np.asarray(lengths)
    if own is not None:
        fits = own.shape == (len(x),) and own.dtype.kind in "iu"
        if not (fits and least_steps <= own.min() and own.max() <= x.shape[1]):
            raise InputError(
                f"lengths should be {len(x)} whole numbers from {least_steps} to {x.shape[1]}"
                + f". {ADVICE}" * (own.shape == (x.shape[1],) != (len(x),))
            )
        dense = dense.clone()  # padding may hold anything, NaN included
        dense[torch.from_numpy(np.arange(x.shape[1]) >= own[:, None])] = 0
    batch = Batch.from_dense(dense.numpy(), np.full(len(x), -1), own, kept)
    if batch.values is not None and not np.isfinite(batch.values).all():
        raise InputError("the input holds values that are not finite")
    return batch


def state_of(graph: Graph, samples: int, given: Mapping[str, torch.Tensor]) -> State:
    """A copy of a state that fits this many samples."""
    state = rest_state(graph, samples)
    for name, array in state.items():
        if name not in given or given[name].shape != array.shape:
            raise InputError(
                f"the state should hold {name} with the shape {array.shape}: start from "
                "rest_state(samples), and hand each call the state that the last one gave"
            )
        require_cpu(name, given[name])
        array[:] = given[name].detach().float().numpy()
    return state


def require_cpu(name: str, tensor: torch.Tensor) -> None:
    """Refuse a tensor that lies on another device."""
    if not tensor.is_cpu:
        raise InputError(f"{name} is on {tensor.device}, but this module runs on the CPU only")
