"""The `sparsity` and `train` sections."""

from typing import Literal

from pydantic import Field

from spikepod.spec.section import Section


class Sparsity(Section):
    """How short the spike lists are kept."""

    grad_threshold: float | None = Field(0.9, ge=-1e6, le=1)
    """Only neurons above this share of their threshold get a gradient. `null` is exact BPTT."""
    grad_warmup: int = Field(0, ge=0, le=10**9)
    """Ease from exact BPTT to `grad_threshold` over this many batches."""
    max_activity: float | None = Field(None, gt=0, le=1)
    """The share of a layer that fits in its spike list. Spikes beyond it are dropped."""
    max_inputs: int | None = Field(None, ge=1, le=10**9)
    """The most inputs that are active in one step. A busier step is thinned evenly."""


class Train(Section):
    """The training recipe."""

    epochs: int = Field(20, ge=1, le=1_000_000)
    """Passes over the training set."""
    batch_size: int = Field(48, ge=1, le=65_536)
    """Samples an update."""
    shuffle: bool = True
    """Draw a new order each epoch."""
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """PyTorch's optimiser of that name, with its default settings."""
    lr: float = Field(0.002, ge=0, le=1e30)
    """The learning rate at the start."""
    weight_decay: float = Field(0.0, ge=0, le=1e6)
    """Decay of weights and biases; neuron parameters have none."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """How the learning rate changes, batch by batch."""
    clip: float | None = Field(1.5, gt=0, le=1e30)
    """A bound on the norm of the whole gradient."""
    loss: Literal["cross_entropy", "count_mse", "mse"] = "cross_entropy"
    """`count_mse` needs a `spike_count` readout. Regression takes `mse`, its default."""
    rate_penalty: float = Field(1.0, ge=0, le=1e6)
    """The weight of the pull of each layer's firing rate towards `target_rate`."""
    target_rate: float = Field(0.02, ge=1e-6, le=1)
    """The firing rate that the penalty pulls to, and that the starting weights are scaled for."""
    precision: Literal["float32", "float16"] = "float32"
    """The type of the weights in the kernels. Sums and the master copy stay float32."""
    init: str | None = Field(None, min_length=1, max_length=4096)
    """Start from a weights file, or from `job:<id>`."""
