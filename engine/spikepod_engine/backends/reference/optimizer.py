"""Clipping and the optimisers, as PyTorch defines them."""

import numpy as np

from spikepod_engine.backends.base import Setup
from spikepod_engine.model.network import Tensors
from spikepod_engine.model.neurons import Array, Parameter

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Optimizer:
    """`sgd`, `adam` or `adamw` over a network's trained tensors."""

    def __init__(self, setup: Setup, moments: Tensors, updates: int) -> None:
        self.train, self.updates = setup.train, updates
        self.tensors = {name: x for name, x in setup.network.tensors().items() if x.trained}
        self.moments: dict[str, Array] = {
            key: moments.get(key, np.zeros(info.shape)).astype(np.float64)
            for name, info in self.tensors.items()
            for key in (f"m.{name}", f"v.{name}")
            if self.train.optimizer != "sgd"
        }

    def update(self, weights: dict[str, Array], gradients: dict[str, Array], lr: float) -> float:
        """Change `weights`, and return the gradient's norm before clipping."""
        gradients = {
            name: gradients[name] * _stretch(info.dynamics, weights[name])
            for name, info in self.tensors.items()
        }
        norm = float(np.sqrt(sum((g**2).sum() for g in gradients.values())))
        scale = 1 if self.train.clip is None else min(1, self.train.clip / (norm + 1e-6))
        self.updates += 1
        for name, info in self.tensors.items():
            w, g = weights[name], scale * gradients[name]
            if info.dynamics:
                weights[name] = _move(info.dynamics, w, -lr * self._direction(name, g))
            elif self.train.optimizer == "adamw":
                weights[name] = w - lr * (self.train.weight_decay * w + self._direction(name, g))
            else:
                weights[name] = w - lr * self._direction(name, g + self.train.weight_decay * w)
        return norm

    def _direction(self, name: str, g: Array) -> Array:
        if self.train.optimizer == "sgd":
            return g
        m, v = self.moments[f"m.{name}"], self.moments[f"v.{name}"]
        m += (1 - BETA1) * (g - m)
        v += (1 - BETA2) * (g**2 - v)
        spread = np.sqrt(v / (1 - BETA2**self.updates))
        return np.asarray(m / (1 - BETA1**self.updates) / (spread + EPSILON))


def _stretch(parameter: Parameter | None, x: Array) -> Array | float:
    """dx/dy, where y is the coordinate that the optimiser steps in."""
    if parameter is None:
        return 1
    return x * (1 - x) if parameter.kind == "decay" else parameter.high


def _move(parameter: Parameter, x: Array, dy: Array) -> Array:
    x = x.clip(parameter.low, parameter.high)
    x = x / (x + (1 - x) * np.exp(-dy)) if parameter.kind == "decay" else x + parameter.high * dy
    return x.clip(parameter.low, parameter.high)
