"""The `model` section. `docs/model.md` has the equations."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from spikepod.spec.section import Section

MAX_LAYERS = 64
MAX_LAYER_SIZE = 65_536


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0.1 <= bounds[0] <= bounds[1] <= 10_000:
        raise ValueError("should be [shortest, longest], from 0.1 to 10000 steps")
    return bounds


TimeConstants = Annotated[tuple[float, float], AfterValidator(_check_range)]
Reset = Literal["zero", "subtract"]


class Layer(Section):
    """A hidden layer. Keys of other neurons are allowed and have no effect."""

    size: int = Field(256, ge=1, le=MAX_LAYER_SIZE)
    """Neurons in the layer."""
    neuron: Literal["lif", "cuba", "adlif"] = "lif"
    """The neuron model."""
    recurrent: Literal["none", "full", "self"] = "none"
    """Feed the last step's spikes back to every neuron of the layer, or each to itself."""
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
