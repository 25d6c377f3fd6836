"""Neurons that any layer can name. Weights files hold only these names, so none may change."""

from spikepod.spec.neurons import Neuron

_DEFINITIONS = {
    "alif": {
        "states": ["v", "a"],
        "parameters": {
            "beta": {"value": 0.95, "range": [0, 1]},
            "rho": {"value": [0.95, 0.99], "range": [0, 1]},
            "gain": 1.8,
        },
        "update": ["a = rho * a + (1 - rho) * s", "v = beta * v + I - threshold * detach(s)"],
        "potential": "v - gain * a",
    },
    "rf": {
        "states": ["v", "u"],
        "parameters": {
            "decay": {"value": 0.9, "range": [0, 0.999]},
            "omega": {"value": [0, 0.3], "range": [0, 3.14]},
        },
        "update": [
            "kept = v * (1 - detach(s))",
            "v = decay * cos(omega) * kept - decay * sin(omega) * u + I",
            "u = decay * sin(omega) * kept + decay * cos(omega) * u",
        ],
    },
    "izhikevich": {
        "states": ["v", "u"],
        "parameters": {
            "a": {"value": 0.02, "range": [0, 0.2]},
            "b": {"value": 0.2, "range": [0, 0.3]},
            "c": {"value": 0.33, "range": [0, 0.9]},
            "d": {"value": 0.13, "range": [0, 0.6]},
            "dt": 0.05,
        },
        "update": [
            "v = max(v, -4) * (1 - detach(s)) + c * detach(s)",
            "u = u + dt * a * (b * v - u) + d * detach(s)",
            "v = v + dt * (0.6 * v * (v - 1) - u) + I",
        ],
    },
    "alpha": {
        "states": ["v", "exc", "inh"],
        "parameters": {
            "alpha": {"value": 0.95, "range": [0.75, 0.999]},
            "beta": {"value": 0.5, "range": [0.001, 0.7]},
        },
        "update": [
            "exc = (alpha * exc + I) * (1 - detach(s))",
            "inh = (beta * inh - I) * (1 - detach(s))",
            "v = (log(alpha) / (log(beta) - log(alpha)) + 1) * (exc + inh)",
        ],
    },
    "xylo": {
        "states": ["v", "i"],
        "parameters": {
            "alpha": {"value": 0.5, "range": [0, 1]},
            "beta": {"value": 0.9375, "range": [0, 1]},
        },
        "update": [
            "top = 2 * threshold",
            "i = alpha * min(max(i + I, -top), top)",
            "v = min(max(beta * (v - threshold * detach(s)) + i, -top), top)",
        ],
    },
}
SHIPPED = {name: Neuron.model_validate(keys) for name, keys in _DEFINITIONS.items()}
SOURCES = {
    "lif": "Leaky integrate-and-fire, as snnTorch's Leaky (Eshraghian et al. 2023)",
    "cuba": "Current-based lif, as snnTorch's Synaptic (Eshraghian et al. 2023)",
    "adlif": "SE-adLIF (Baronig et al. 2025, arXiv 2408.07517)",
    "alif": "An adaptive threshold (Bellec et al. 2018, arXiv 1803.09574)",
    "rf": "Resonate-and-fire (Izhikevich 2001, Neural Networks 14); omega is in radians a step",
    "izhikevich": "Izhikevich 2003 (IEEE Trans. Neural Networks 14); v is (V + 70 mV) / 15 mV",
    "alpha": "snnTorch's Alpha, with its reset to zero (Eshraghian et al. 2023)",
    "xylo": "SynSense's Xylo chip, with a threshold of half the range at which its states saturate",
}
