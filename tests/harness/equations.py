"""Neurons from equations: random ones for conformance, and some that do one thing."""

import numpy as np

from spikepod.spec import Resources
from spikepod.spec.neurons import Neuron
from spikepod_engine.backends.conformance import random_case

# Each is defined and smooth but for kinks, wherever its arguments lie.
FORMS = (
    *("({} + {})", "({} - {})", "({} * {})", "({} / (2 + sin({})))", "-{}", "{} ** 2", "{} ** 3"),
    *("(1 + abs({})) ** -2", "(0.5 + abs({})) ** q", "max({}, 0) ** 1.5", "exp(-abs({}))"),
    *("log(1 + {} ** 2)", "sqrt(0.1 + abs({}))", "tanh({})", "sigmoid({})", "sin({})", "cos({})"),
    *("min({}, {})", "max({}, {})", "detach({})", "({} * (1 - detach(s)))", "({} / q)"),
)
# It passes 2¹²⁸ at step 31, whatever its input.
RUNAWAY = {"states": ["v"], "update": ["v = 16 * v + 32 + 0.001 * I"]}


def random_neuron(seed):
    """Leaky states, each with a bounded random drive. Some are linear, and some read no `I`."""
    rng = np.random.default_rng([seed, 2])
    states = ["v", "w", "z"][: rng.integers(1, 4)]
    names = [*states, *states, "I", "s", "threshold", "p", "q", "k", "0.7"]

    def expression(depth):
        if depth == 0 or rng.random() < 0.15:
            return str(rng.choice(names))
        form = str(rng.choice(FORMS))
        return form.format(*(f"({expression(depth - 1)})" for _ in range(form.count("{}"))))

    update = [f"t = tanh({expression(2)})"]
    names.append("t")
    for state in rng.permutation(states):
        kept = rng.choice(["{0}", "{0} * (1 - detach(s))", "({0} - s)", "{0} * (1 - s)"])
        drive = rng.choice(["0.3 * tanh({})", "0.3 * sin({})", "0.2 * t", "p * s"])
        heard = rng.choice(["I", "(1 - leak) * (I - t)"]) if state == "v" else "0.1 * v"
        update.append(
            f"{state} = leak * {kept.format(state)} + {heard}"
            + (f" + {drive.format(expression(3))}" if rng.random() < 0.8 else "")
        )
    parameters = {
        "leak": {"value": 0.5, "range": [0.2, 0.8]},
        "p": {"value": 0, "range": [-0.5, 0.4]},
        "q": {"value": 1, "range": [0.5, 2]},
        "k": -1.25,
    }
    potential = rng.choice(["v", "v", f"v - 0.3 * {states[-1]}", "v + 0.2 * t * q"])
    return Neuron(states=states, parameters=parameters, update=update, potential=str(potential))


def equation_case(seed, supports, neuron=None, largest=24):
    """A random case whose layers all have that neuron, or else a random one."""
    neuron = neuron or random_neuron(seed)
    return random_case(seed, Resources(), largest=largest, supports=supports, neuron=neuron)
