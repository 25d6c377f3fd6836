"""The `model` section. `docs/model.md` has the equations."""

from collections.abc import Iterator
from itertools import pairwise
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from spikepod.equations import MAX_PARAMETERS, EquationError
from spikepod.spec.neurons import BUILT_IN, MAX_NEURONS, Name, Neuron, Value
from spikepod.spec.section import Section, conflict, is_none
from spikepod.spec.shipped import SHIPPED

MAX_LAYERS = 64
MAX_LAYER_SIZE = 65_536
MAX_CONV_NEURONS = 2**22
_BUILT_IN_KEYS = ("beta", "alpha", "tau", "tau_adapt", "reset")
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
    """One delay for each sender, which costs little, or for each synapse (not if recurrent)."""
    learn: bool = True
    """Train the delays, at `train.delay_lr`, or keep them as they start."""


class Layer(Section):
    """A hidden layer. `lif`, `cuba` and `adlif` allow each other's keys, which have no effect."""

    conv: Conv | None = Field(None, exclude_if=is_none)
    pool: Pool | None = Field(None, exclude_if=is_none)
    size: int | None = Field(256, ge=1, le=MAX_LAYER_SIZE, exclude_if=is_none)
    """Neurons in a dense layer. A convolution takes none."""
    neuron: Name = "lif"
    """`lif`, `cuba`, `adlif`, `alif`, `rf`, `izhikevich`, `alpha`, `xylo` or in `model.neurons`."""
    parameters: dict[Name, Value] = Field(
        default_factory=dict, max_length=MAX_PARAMETERS, exclude_if=not_
    )
    """Other values for the parameters of a neuron from equations, such as `{beta: 0.8}`."""
    recurrent: Literal["none", "full", "self"] = "none"
    """Feed the last step's spikes back to every neuron of the layer, or each to itself."""
    delay: Delay | None = Field(None, exclude_if=is_none)
    """Delays on the connection into the layer."""
    recurrent_delay: Delay | None = Field(None, exclude_if=is_none)
    """Delays by sender on `recurrent: full`, on top of its one step."""
    density: float | None = Field(None, gt=0, le=1, exclude_if=is_none)
    """The share of W's entries, and of R's, that the trained model keeps."""
    fan_in: int | None = Field(None, ge=1, le=10**9, exclude_if=is_none)
    """The most inputs of one neuron in the trained model, through W and R together."""
    storage: Literal["auto", "matrix", "list"] = Field("auto", exclude_if=lambda x: x == "auto")
    """A pruned matrix, or a fixed list of synapses. `auto` lists large and very sparse layers."""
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

    @property
    def unused_keys(self) -> tuple[str, ...]:
        """Those that its neuron does not take, and that its dump leaves out."""
        return () if self.neuron in BUILT_IN else _BUILT_IN_KEYS

    @model_serializer(mode="wrap")
    def _leave_out_other_keys(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """With a return type, Pydantic would describe the layer by that in a schema."""
        return {key: value for key, value in dump(self).items() if key not in self.unused_keys}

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

    @field_validator("fan_in")
    @classmethod
    def _leave_room_for_recurrence(cls, fan_in: int | None, info: ValidationInfo) -> int | None:
        if fan_in == 1 and info.data.get("recurrent", "none") != "none":
            raise ValueError(
                "a recurrent layer needs 2 or more: one from below, and one of its own"
            )
        return fan_in

    @field_validator("storage")
    @classmethod
    def _check_list(cls, storage: str, info: ValidationInfo) -> str:
        keys = info.data
        if storage != "list":
            return storage
        if other := next(filter(keys.get, ("conv", "delay", "recurrent_delay")), None):
            raise ValueError(f"a layer with `{other}` cannot be a list: set `storage: matrix`")
        if not (keys.get("density", True) or keys.get("fan_in", True)):
            raise ValueError("a list needs the layer's `density` or `fan_in`")
        return storage


class Readout(Section):
    """Turns the last hidden layer's spikes into logits, or into a regression's values."""

    kind: Literal["leaky", "spike_count"] = "leaky"
    """Leaky integrators that never spike, or `lif` neurons whose spikes are counted."""
    beta: float = Field(0.95, ge=0, le=1)
    """The membrane's decay a step."""
    own_beta: bool = Field(False, exclude_if=not_)
    """Give each unit a fixed decay of its own, which `train.init` can set as `readout.beta`."""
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

    kind: Literal[
        "fast_sigmoid", "atan", "exponential", "straight_through", "sigmoid", "triangle", "boxcar"
    ] = "fast_sigmoid"
    """The shape of the surrogate."""
    slope: float = Field(5.0, gt=0, le=1e6)
    """Larger is narrower."""


class Model(Section):
    """The network."""

    neurons: dict[Name, Neuron] = Field(
        default_factory=dict, max_length=MAX_NEURONS, exclude_if=not_
    )
    """Neurons of your own, by name. One may take the name of a shipped neuron, such as `alif`."""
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

    def definition(self, name: str) -> Neuron:
        """The neuron from equations that a layer means by that name."""
        return self.neurons.get(name) or SHIPPED[name]

    @model_validator(mode="after")
    def _check_neurons(self) -> Self:
        for name, neuron in self.neurons.items():
            if name in BUILT_IN:
                raise conflict(f"model.neurons.{name}", "is built in: give yours another name")
            try:
                neuron.equations({})
            except EquationError as error:
                raise conflict(f"model.neurons.{name}.{error.key}", str(error)) from None
        for index, layer in enumerate(self.layers):
            for key, message in self._faults(layer):
                raise conflict(f"model.layers.{index}.{key}", message)
        return self

    @model_validator(mode="after")
    def _limit_compilations(self) -> Self:
        seen = set()
        for index, layer in enumerate(self.layers):
            if layer.neuron not in BUILT_IN:
                neuron = self.definition(layer.neuron)
                values = neuron.values(layer.parameters).items()
                constants = (x for name, x in values if not neuron.parameters[name].range)
                seen.add((layer.neuron, layer.conv is None, *constants))
            if len(seen) > MAX_NEURONS:
                raise conflict(
                    f"model.layers.{index}",
                    f"takes the model past the limit of {MAX_NEURONS} neurons to compile. Each "
                    "other value of a constant counts as one: give that parameter a `range`",
                )
        return self

    def _faults(self, layer: Layer) -> Iterator[tuple[str, str]]:
        """The keys of a layer that do not suit its neuron, and why."""
        name, names = layer.neuron, dict.fromkeys([*BUILT_IN, *SHIPPED, *self.neurons])
        if name not in names:
            yield "neuron", f"should be {', '.join(names)}, or one of model.neurons (got {name!r})"
        elif name not in BUILT_IN:
            yield from _faults_with(self.definition(name), layer)
        elif layer.parameters:
            yield "parameters", f"is for neurons from equations; {name} takes keys such as `beta`"


def _faults_with(neuron: Neuron, layer: Layer) -> Iterator[tuple[str, str]]:
    name, parameters = layer.neuron, neuron.parameters
    own = f"its parameters are {', '.join(parameters) or 'none'}"
    for key in (key for key in layer.unused_keys if key in layer.model_fields_set):
        advice = f"write `parameters: {{{key}: …}}`" if key in parameters else own
        yield key, f"is for lif, cuba and adlif, and {name} would ignore it; {advice}"
    for key, value in layer.parameters.items():
        if key not in parameters:
            yield f"parameters.{key}", f"{name} has no such parameter; {own}"
        elif fault := parameters[key].fault(value):
            yield f"parameters.{key}", fault
        elif not neuron.mentions(key):
            yield f"parameters.{key}", f"would have no effect: no statement of {name} reads it"
    if layer.learn_dynamics and not any(each.range for each in parameters.values()):
        yield "learn_dynamics", f"{name} has no parameter with a `range`, so none can be learned"
    try:
        if layer.parameters:
            neuron.equations(layer.parameters)
    except EquationError as error:
        yield "parameters", f"with these values, {error}"
