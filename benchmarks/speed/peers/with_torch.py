"""Dense BPTT with snnTorch's or SpikingJelly's neurons, each product taken over all steps at once.

That is their fastest form on a CPU: a product for each step, as in snnTorch's tutorials, is slower.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import snntorch
import torch
from snntorch import surrogate
from torch import Tensor
from torch.nn import functional

Neurons = Callable[[Tensor], Tensor]  # from currents to spikes, both (steps, samples, neurons)
_SYNAPSES = ("weight", "bias", "recurrent")


def spike_function(kind: str, slope: float) -> Neurons:
    """snnTorch's own fast sigmoid, or the exponential by its way of defining another."""
    if kind == "fast_sigmoid":
        return surrogate.fast_sigmoid(slope)
    return surrogate.custom_surrogate(lambda d, dspike, _: dspike * torch.exp(-slope * d.abs()))


def snntorch_neurons(layer: dict[str, Any], p: dict[str, Tensor], shape: dict[str, Any]) -> Neurons:
    """snnTorch has no `adlif`: its users write that in PyTorch, with its surrogate."""
    spike = spike_function(**shape)
    common = {"beta": layer["beta"], "threshold": layer["threshold"], "spike_grad": spike}
    common["reset_mechanism"] = layer["reset"]
    cuba = layer["neuron"] == "cuba"
    cell = snntorch.Synaptic(layer["alpha"], **common) if cuba else snntorch.Leaky(**common)

    def run(currents: Tensor) -> Tensor:
        s = u = w = torch.zeros_like(currents[0])
        state, spikes = [u] * (1 + cuba), []
        for current in currents.unbind():
            if "recurrent" in p:
                current = torch.addmm(current, s, p["recurrent"].T)
            if layer["neuron"] == "adlif":
                v = torch.lerp(current - w, u, p["beta"])
                s = spike(v - layer["threshold"])
                u = v * (1 - s.detach())
                w = torch.lerp(p["a"] * u + p["b"] * s, w, p["rho"])
            else:
                s, *state = cell(current, *state)
            spikes.append(s)
        return torch.stack(spikes)

    return run


def spikingjelly_neurons(
    layer: dict[str, Any], p: dict[str, Tensor], shape: dict[str, Any]
) -> Neurons:
    """Feed-forward `lif` with a zero reset, in multi-step mode."""
    from spikingjelly.activation_based import neuron
    from spikingjelly.activation_based.surrogate import SurrogateFunctionBase

    class FastSigmoid(SurrogateFunctionBase):
        def forward(self, d: Tensor) -> Tensor:
            return surrogate.FastSigmoid.apply(d, shape["slope"])

    node = neuron.LIFNode(
        tau=1 / (1 - layer["beta"]),
        decay_input=False,
        v_threshold=layer["threshold"],
        surrogate_function=FastSigmoid(),
        detach_reset=True,
        step_mode="m",
    )

    def run(currents: Tensor) -> Tensor:
        node.reset()
        return node(currents)

    return run


class Trainer:
    """Adam, with spikepod's dropout, clipping and pull on the firing rates where the spec asks."""

    def __init__(self, peer: str, spec: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
        torch.set_flush_denormal(True)
        torch.manual_seed(spec["seed"])
        self.model, self.train = spec["model"], spec["train"]
        learns = any(layer["learn_dynamics"] for layer in self.model["layers"])
        self.w = {
            k: torch.tensor(w, requires_grad=learns or k.endswith(_SYNAPSES))
            for k, w in weights.items()
        }
        self.trained = {k: w for k, w in self.w.items() if w.requires_grad}
        self.optimizer = torch.optim.Adam(self.trained.values(), fused=True)
        make = snntorch_neurons if peer == "snntorch" else spikingjelly_neurons
        shape = self.model["surrogate"]
        self.neurons = [
            make(layer, {k.split(".")[2]: w for k, w in self.w.items() if f".{i}." in k}, shape)
            for i, layer in enumerate(self.model["layers"])
        ]
        self.counters = snntorch_neurons(self.model["readout"] | {"neuron": "lif"}, {}, shape)

    def _run(self, batch: np.ndarray, training: bool) -> tuple[Tensor, Tensor | float]:
        """The logits, and the rate penalty."""
        x, penalty = torch.from_numpy(batch).transpose(0, 1).contiguous(), 0.0
        for i, layer in enumerate(self.model["layers"]):
            weight, bias = self.w[f"layers.{i}.weight"], self.w[f"layers.{i}.bias"]
            x = self.neurons[i](functional.linear(x, weight, bias))
            if training and self.train["rate_penalty"]:
                target = self.train["target_rate"]
                excess = (x.mean((0, 2)) - target).square().mean()
                penalty += self.train["rate_penalty"] * excess / (2 * target)
            x = functional.dropout(x, layer["dropout"], training)
        currents = functional.linear(x, self.w["readout.weight"], self.w["readout.bias"])
        readout = self.model["readout"]
        if readout["kind"] == "spike_count":
            counts = self.counters(currents).sum(0)
            return counts.unflatten(1, (-1, readout["population"])).mean(2), penalty
        if readout["normalize"]:
            currents = currents * (1 - readout["beta"])
        u, membranes = torch.zeros_like(currents[0]), []
        for current in currents.unbind():
            membranes.append(u := readout["beta"] * u + current)
        stacked = torch.stack(membranes)
        if readout["reduce"] == "none":
            return stacked.transpose(0, 1), penalty
        return stacked.mean(0) if readout["reduce"] == "mean" else stacked.amax(0), penalty

    def _backward(self, x: np.ndarray, labels: np.ndarray) -> Tensor:
        self.optimizer.zero_grad()
        logits, penalty = self._run(x, training=True)
        loss = functional.cross_entropy(logits.flatten(0, -2), torch.from_numpy(labels).flatten())
        (loss + penalty).backward()
        return logits.detach()

    def step(self, x: np.ndarray, labels: np.ndarray, lr: float) -> None:
        self._backward(x, labels)
        if self.train["clip"]:
            torch.nn.utils.clip_grad_norm_(self.trained.values(), self.train["clip"])
        self.optimizer.param_groups[0]["lr"] = lr
        self.optimizer.step()

    def gradients(self, x: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        logits = self._backward(x, labels).contiguous().numpy()
        return {k: w.grad.contiguous().numpy() for k, w in self.trained.items()} | {
            "logits": logits
        }

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._run(x, training=False)[0].argmax(1).numpy()
