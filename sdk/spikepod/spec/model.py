"""The `model` section. `docs/model.md` has the equations."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from spikepod.spec.section import Section, conflict, is_none

MAX_LAYERS = 64
MAX_LAYER_SIZE = 65_536
MAX_CONV_NEURONS = 2**22
_MAX_EXTENT = 1024


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0.1 <= bounds[0] <= bounds[1] <= 10_000:
        raise ValueError("should be [shortest, longest], from 0.1 to 10000 steps")
    return bounds


TimeConstants = Annotated[tuple[float, float], AfterValidator(_check_range)]
Reset = Literal["zero", "subtract"]


def _both_ways(least: int) -> BeforeValidator:
    """Reads one number as the height and the width."""
    number = Annotated[int, Field(ge=least, le=_MAX_EXTENT)]

    def read(value: Any) -> Any:
        pair = value if isinstance(value, list | tuple) else (value, value)
        if len(pair) != 2 or not all(type(x) is int and least <= x <= _MAX_EXTENT for x in pair):
            raise ValueError(
                f"should be a whole number from {least} to {_MAX_EXTENT}, or two: [height, width]"
            )
        return pair

    return BeforeValidator(read, json_schema_input_type=number | tuple[int, int])


Extent = Annotated[tuple[int, int], _both_ways(1)]
Margin = Annotated[tuple[int, int], _both_ways(0)]


class Conv(Section):
    """Makes the layer a convolution, as `torch.nn.Conv2d`, of the input or of one before it."""

    channels: int = Field(16, ge=1, le=4096)
    """Maps of neurons. Each has one kernel, one bias and one value of each neuron parameter."""
    kernel: Extent = (3, 3)
    """What a neuron sees: a number, or [height, width]. Along one axis, write [1, 5]."""
    stride: Extent = (1, 1)
    """How far apart neighbouring neurons look."""
    padding: Margin = (0, 0)
    """Zeros on each side of the input."""


class Pool(Section):
    """Merges a convolution's spikes, in windows that do not overlap."""

    size: Extent = (2, 2)
    """The window: a number, or [height, width]. A remainder is cut off."""
    kind: Literal["sum", "max"] = "sum"
    """Hand on a window's number of spikes, or whether it has any."""


class Delay(Section):
    """Makes spikes take from 0 to `max` steps through a dense connection."""

    max: int = Field(24, ge=1, le=1000)
    """The longest delay, in steps. Delays start uniform from 0 to this."""
    per: Literal["sender", "synapse"] = "sender"
    """One delay for each sender, which costs little, or one for each synapse."""
    learn: bool = True
    """Train the delays, at `train.delay_lr`, or keep them as they start."""


class Layer(Section):
    """A hidden layer. Keys of other neurons are allowed and have no effect."""

    conv: Conv | None = Field(None, exclude_if=is_none)
    pool: Pool | None = Field(None, exclude_if=is_none)
    size: int | None = Field(256, ge=1, le=MAX_LAYER_SIZE, exclude_if=is_none)
    """Neurons in a dense layer. A convolution takes none."""
    neuron: Literal["lif", "cuba", "adlif"] = "lif"
    """The neuron model."""
    recurrent: Literal["none", "full", "self"] = "none"
    """Feed the last step's spikes back to every neuron of the layer, or each to itself."""
    delay: Delay | None = Field(None, exclude_if=is_none)
    """Delays on the connection into the layer."""
    recurrent_delay: Delay | None = Field(None, exclude_if=is_none)
    """Delays by sender on `recurrent: full`, on top of its one step."""
    beta: float = Field(0.95, ge=0, le=1)
    """The membrane's decay a step (`lif`, `cuba`)."""
    alpha: float = Field(0.8, ge=0, le=1)
    """The synaptic current's decay a step (`cuba`)."""
    tau: TimeConstants = (5.0, 25.0)
    """The range of membrane time constants, in steps (`adlif`)."""
    tau_adapt: TimeConstants = (60.0, 300.0)
    """The range of adaptation time constants, in steps (`adlif`)."""
    threshold: float = Field(1.0, ge=1e-6, le=1e6)
    """A neuron spikes when its membrane is above this."""
    reset: Reset = "zero"
    """What a spike does to the membrane (`lif`, `cuba`)."""
    bias: bool = True
    """Give each neuron a learned constant input."""
    learn_dynamics: bool = False
    """Train each neuron's decays and adaptation too."""
    dropout: float = Field(0.15, ge=0, lt=1)
    """In training, the share of spikes hidden from the next layer."""

    @model_validator(mode="before")
    @classmethod
    def _leave_convolutions_unsized(cls, keys: Any) -> Any:
        convolves = isinstance(keys, dict) and keys.get("conv") is not None
        return {"size": None} | keys if convolves else keys

    @field_validator("pool", "size", "recurrent", "delay")
    @classmethod
    def _check_against_conv(cls, value: Any, info: ValidationInfo) -> Any:
        if "conv" not in info.data:  # it has a fault of its own
            return value
        match info.field_name, info.data["conv"], value:
            case "pool", None, Pool():
                raise ValueError("only a layer with `conv` can pool")
            case "size", None, None:
                raise ValueError("should be the number of neurons")
            case "size", Conv(), int():
                raise ValueError(
                    "a convolution takes no size: its neurons follow from conv.channels and its "
                    "input. To size only the dense layers, name them by position"
                )
            case "recurrent", Conv(), "full" | "self":
                raise ValueError("a convolution cannot be recurrent; a dense layer after it can")
            case "delay", Conv(), Delay():
                raise ValueError("a convolution takes no delay; a dense layer after it can")
        return value

    @field_validator("recurrent_delay")
    @classmethod
    def _check_against_recurrence(cls, delay: Delay | None, info: ValidationInfo) -> Delay | None:
        if delay and info.data.get("recurrent", "full") != "full":
            raise ValueError("needs `recurrent: full`")
        if delay and delay.per != "sender":
            raise ValueError("recurrent delays are by sender only: set `per: sender`")
        return delay


class Readout(Section):
    """Turns the last hidden layer's spikes into logits, or into a regression's values."""

    kind: Literal["leaky", "spike_count"] = "leaky"
    """Leaky integrators that never spike, or `lif` neurons whose spikes are counted."""
    beta: float = Field(0.95, ge=0, le=1)
    """The membrane's decay a step."""
    reduce: Literal["mean", "max", "last", "softmax_sum", "none"] = "mean"
    """How the membranes over time become the output (`leaky`). `none` answers at every step."""
    normalize: bool = False
    """Scale the readout's input by 1 − `beta`."""
    skip_steps: int = Field(0, ge=0)
    """Leave the first steps out of the output; with `reduce: none`, out of loss and score."""
    population: int = Field(1, ge=1, le=1024)
    """Neurons for each class (`spike_count`)."""
    threshold: float = Field(1.0, ge=1e-6, le=1e6)
    """The neurons' threshold (`spike_count`)."""
    reset: Reset = "subtract"
    """The neurons' reset (`spike_count`)."""
    delay: Delay | None = Field(None, exclude_if=is_none)
    """Delays on the connection into the readout."""


class Surrogate(Section):
    """What stands in for the derivative of a spike."""

    kind: Literal["fast_sigmoid", "atan", "exponential", "straight_through"] = "fast_sigmoid"
    """The shape of the surrogate."""
    slope: float = Field(5.0, gt=0, le=1e6)
    """Larger is narrower."""


class Model(Section):
    """The network."""

    layers: list[Layer] = Field(
        default_factory=lambda: [Layer(), Layer()], min_length=1, max_length=MAX_LAYERS
    )
    """The hidden layers, from the input up. Default: two, each with the defaults below."""
    readout: Readout = Readout()
    """The output layer."""
    surrogate: Surrogate = Surrogate()
    """The surrogate gradient."""
    layer_delay: Literal[0, 1] = 0
    """With 1, every layer but the first, and the readout, sees the step before."""

    @property
    def learns_delays(self) -> bool:
        """Whether any connection has delays that are trained."""
        delays = [d for layer in self.layers for d in (layer.delay, layer.recurrent_delay)]
        return any(delay and delay.learn for delay in (*delays, self.readout.delay))

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for index, (below, layer) in enumerate(pairwise(self.layers)):
            if layer.conv and not below.conv:
                raise conflict(
                    f"model.layers.{index + 1}.conv",
                    f"a convolution needs [channels, height, width], but model.layers.{index} is "
                    f"dense and sends [{below.size}]. Put convolutions before the dense layers",
                )
        return self
