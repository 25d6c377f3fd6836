"""Clipping and the optimisers, as PyTorch defines them."""

import numpy as np

from spikepod_engine.backends.base import pack_step, unpack_step
from spikepod_engine.backends.setup import Setup
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array, Dynamics

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Optimizer:
    """`sgd`, `adam` or `adamw`. It computes in float64, and keeps its state in float32."""

    def __init__(self, setup: Setup, weights: Tensors, moments: Tensors) -> None:
        self._train, self._trained = setup.train, setup.graph.trained
        self._updates = unpack_step(moments)
        self.weights = {
            name: x.astype(setup.graph.params[name].dtype) for name, x in weights.items()
        }
        self._moments = {
            key: moments.get(key, np.zeros(param.shape)).astype(np.float32)
            for name, param in self._trained.items()
            for key in (f"m.{name}", f"v.{name}")
            if self._train.optimizer != "sgd"
        }

    def moments(self) -> Tensors:
        """See `Backend.moments`."""
        moments = {key: moment.copy() for key, moment in self._moments.items()}
        return moments | {"step": pack_step(self._updates)} if moments else {}

    @np.errstate(all="ignore")  # the trainer reports a result that is not finite
    def update(self, gradients: dict[str, Array], lr: float) -> float:
        """Change `weights`, and return the gradient's norm before clipping."""
        train = self._train
        weights = {name: self.weights[name].astype(np.float64) for name in self._trained}
        gradients = {
            name: gradients[name].astype(np.float64) * _stretch(param.dynamics, weights[name])
            for name, param in self._trained.items()
        }
        absent = {name: weights[name] == 0 for name, p in self._trained.items() if p.pruning}
        for name, zero in absent.items():  # with no gradient and no momentum, they stay zero
            gradients[name][zero] = 0
            if train.optimizer != "sgd":
                self._moments[f"m.{name}"][zero] = 0
        norm = float(np.sqrt(sum((g**2).sum() for g in gradients.values())))
        scale = 1 if train.clip is None else min(1, train.clip / (norm + 1e-6))
        if train.clip is not None and not np.isfinite(norm):  # it has no direction left
            gradients, scale = {name: np.zeros_like(g) for name, g in gradients.items()}, 0
        self._updates += 1
        for name, param in self._trained.items():
            w, g = weights[name], scale * gradients[name]
            if param.role == "delay":
                step = lr * train.delay_pace * self._direction(name, g)
                w = (w - step).clip(0, param.longest)
            elif param.dynamics:
                w = _move(param.dynamics, w, -lr * self._direction(name, g))
            elif train.optimizer == "adamw":
                w = w - lr * (train.weight_decay * w + self._direction(name, g))
            else:
                w = w - lr * self._direction(name, g + train.weight_decay * w)
            self.weights[name] = w.astype(np.float32)
        return norm

    def _direction(self, name: str, g: Array) -> Array:
        if self._train.optimizer == "sgd":
            return g
        m, v = self._moments[f"m.{name}"], self._moments[f"v.{name}"]
        mean, square = m + (1 - BETA1) * (g - m), v + (1 - BETA2) * (g**2 - v)
        m[...], v[...] = mean, square
        spread = np.sqrt(square / (1 - BETA2**self._updates))
        return np.asarray(mean / (1 - BETA1**self._updates) / (spread + EPSILON))


def _stretch(dynamics: Dynamics | None, x: Array) -> Array | float:
    """dx/dy, where y is the coordinate that the optimiser steps in."""
    if dynamics is None:
        return 1
    return x * (1 - x) if dynamics.kind == "decay" else dynamics.high - dynamics.low


def _move(dynamics: Dynamics, x: Array, dy: Array) -> Array:
    x = x.clip(dynamics.low, dynamics.high)
    width = dynamics.high - dynamics.low
    x = x / (x + (1 - x) * np.exp(-dy)) if dynamics.kind == "decay" else x + width * dy
    return x.clip(dynamics.low, dynamics.high)
