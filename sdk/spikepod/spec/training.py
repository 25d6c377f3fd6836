"""The `sparsity` and `train` sections."""

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from spikepod.spec.section import Section, is_none

Weights = Annotated[
    dict[
        Annotated[str, Field(max_length=200, coerce_numbers_to_str=True)],
        Annotated[float, Field(ge=1e-6, le=1e6)],
    ],
    Field(min_length=1, max_length=10_000),
]
TensorNames = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=1000)]
_WEIGHTS = TypeAdapter[dict[str, float]](Weights)

_DELAY_LR = 0.1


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
    patience: int | None = Field(None, ge=1, le=1_000_000, exclude_if=is_none)
    """Stop after this many epochs with no better validation score."""
    select: Literal["accuracy", "balanced_accuracy", "macro_f1", "r2", "loss"] | None = Field(
        None, exclude_if=is_none
    )
    """The validation score that picks the best epoch. Default: accuracy, or in regression r2."""
    batch_size: int = Field(48, ge=1, le=65_536)
    """Samples an update."""
    shuffle: bool = True
    """Draw a new order each epoch."""
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """PyTorch's optimiser of that name, with its default settings."""
    lr: float = Field(0.002, ge=0, le=1e30)
    """The learning rate at the start."""
    delay_lr: float = Field(_DELAY_LR, ge=0, le=1e6, exclude_if=lambda lr: lr == _DELAY_LR)
    """That of learned delays, in steps. It follows the same schedule."""
    weight_decay: float = Field(0.0, ge=0, le=1e6)
    """Decay of weights and biases; neuron parameters and delays have none."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """How the learning rate changes, batch by batch."""
    clip: float | None = Field(1.5, gt=0, le=1e30)
    """A bound on the norm of the whole gradient."""
    loss: Literal["cross_entropy", "count_mse", "mse"] = "cross_entropy"
    """`count_mse` needs a `spike_count` readout. Regression takes `mse`, its default."""
    class_weights: Literal["balanced"] | Weights | None = Field(None, exclude_if=is_none)
    """How much each class counts in the loss: balanced, or by name, as in {yes: 10}. A class
    that is not named has 1."""
    rate_penalty: float = Field(1.0, ge=0, le=1e6)
    """The weight of the pull of each layer's firing rate towards `target_rate`."""
    target_rate: float = Field(0.02, ge=1e-6, le=1)
    """The firing rate that the penalty pulls to, and that the starting weights are scaled for."""
    precision: Literal["float32", "float16", "mixed16"] = "float32"
    """The type of the weights in the kernels. `mixed16` gives 16-bit rows to them and to the
    gradients that the backward products read. States and the master copy stay float32."""
    weight_bits: int | None = Field(None, ge=2, le=16, exclude_if=is_none)
    """Train through weights that are rounded to this many bits, and save them rounded."""
    init: str | None = Field(None, min_length=1, max_length=4096)
    """Start from a weights file, or from `job:<id>`."""
    freeze: TensorNames | None = Field(None, exclude_if=is_none)
    """Layers or tensors that do not train, as in [layers.0, layers.*.recurrent, readout.bias]."""
    tensorboard: bool = Field(False, exclude_if=lambda wanted: not wanted)
    """Write a TensorBoard event file among the run's files."""

    @field_validator("class_weights", mode="before")
    @classmethod
    def _check_weights(cls, weights: Any) -> Any:
        """Left to the union, one wrong weight would be reported twice over."""
        try:
            return weights if weights in (None, "balanced") else _WEIGHTS.validate_python(weights)
        except ValidationError:
            raise ValueError(
                "should be balanced, or weights from 1e-6 to 1e6 by class, as in {yes: 10}"
            ) from None

    @field_validator("freeze", mode="before")
    @classmethod
    def _take_one_name_as_a_list(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @property
    def delay_pace(self) -> float:
        """The delays' learning rate over the weights', at every point of the schedule."""
        return min(self.delay_lr / self.lr, 1e30) if self.lr else 0
