"""The names of the features that a graph or a recipe can ask for, in groups.

A back end or an export declares its support from these. A group never gains a member: a new
feature is named on its own, so that only what implements it can claim it.
"""


def choices(setting: str, *values: str) -> frozenset[str]:
    """The features that are those values of one setting."""
    return frozenset(f"{setting}: {value}" for value in values)


DENSE_LAYERS = (
    choices("connection", "dense")
    | choices("recurrent", "full", "self")
    | choices("layer_delay", "1")
    | choices("precision", "float16")
)
NEURONS = choices("neuron", "lif", "cuba", "adlif") | choices("reset", "zero", "subtract")
READOUTS = (
    choices("reduce", "mean", "max", "last", "softmax_sum")
    | choices("readout", "spike_count")
    | {"normalize", "skip_steps"}
)
# These leave no trace in a trained model.
BACKPROPAGATION = choices(
    "surrogate", "fast_sigmoid", "atan", "exponential", "straight_through"
) | {"dropout"}
RECIPES = choices("loss", "cross_entropy", "count_mse") | choices(
    "optimizer", "adamw", "adam", "sgd"
)
DENSE_CLASSIFIERS = DENSE_LAYERS | NEURONS | READOUTS | BACKPROPAGATION | RECIPES | {"max_activity"}
CONVOLUTIONS = choices("connection", "conv") | choices("pool", "sum", "max")
DELAYS = choices("delay", "sender", "synapse") | {"recurrent_delay"}
PRUNING = frozenset({"density", "fan_in"})
LISTS = choices("storage", "list")
EQUATIONS = choices("neuron", "linear equations", "nonlinear equations")
MORE_SURROGATES = choices("surrogate", "sigmoid", "triangle", "boxcar")
SEQUENCES = frozenset({"reduce: none", "loss: mse", "variable_length", "streams"})
