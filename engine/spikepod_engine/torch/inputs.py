"""Checks what a caller hands to the module, and makes it what the kernels take."""

import numpy as np
import torch

from spikepod.errors import InputError
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.graph import Graph


def batch_of(graph: Graph, x: torch.Tensor) -> Batch:
    """The rows of a tensor of the shape (samples, steps, inputs)."""
    inputs, least_steps = graph.inputs, graph.output.skip_steps + 1
    if not isinstance(x, torch.Tensor):
        raise InputError(f"the input should be a tensor, not {type(x).__name__}")
    if x.ndim != 3 or len(x) == 0 or x.shape[1] < least_steps or x.shape[2] != inputs:
        raise InputError(
            f"the input should have the shape (samples, steps, {inputs}), with at least one "
            f"sample and {least_steps} step{'s' * (least_steps > 1)}, not {tuple(x.shape)}"
        )
    require_cpu("the input", x)
    dense = x.detach().to_dense()
    dense = dense.float() if dense.dtype == torch.bfloat16 else dense
    batch = Batch.from_dense(dense.numpy(), np.full(len(x), -1))
    if batch.values is not None and not np.isfinite(batch.values).all():
        raise InputError("the input holds values that are not finite")
    return batch


def require_cpu(name: str, tensor: torch.Tensor) -> None:
    """Refuse a tensor that lies on another device."""
    if not tensor.is_cpu:
        raise InputError(f"{name} is on {tensor.device}, but this module runs on the CPU only")
