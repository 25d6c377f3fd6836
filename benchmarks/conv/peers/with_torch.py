"""Dense BPTT in PyTorch: channels last, and one convolution over all steps at once.

`torch` takes each layer's time loop as one autograd node that works in place. `compiled` also fuses
each of its steps, pooling included, with `torch.compile`. `spikingjelly` has its own neurons.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# From currents (steps · samples, channels, y, x) to pooled spikes, and each sample's spike count.
Neurons = Callable[[Tensor], tuple[Tensor, Tensor]]
LAST = torch.channels_last


def own_neurons(layer: dict[str, Any], steps: int, slope: float, compiled: bool) -> Neurons:
    """`lif` with a zero reset, then a 2 × 2 sum pool. A step is (samples, y, x, channels)."""
    beta, threshold = layer["beta"], layer["threshold"]

    def fire(v: Tensor, before: Tensor, pooled: Tensor, counts: Tensor) -> None:
        v.sub_(functional.threshold(-before, -threshold, 0), alpha=beta)
        s = (v > threshold).float()
        height, width = 2 * pooled.shape[1], 2 * pooled.shape[2]
        corners = [s[:, y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]
        pooled.copy_(corners[0] + corners[1] + corners[2] + corners[3])
        counts += pooled.sum((1, 2, 3)) if v.shape[1:3] == (height, width) else s.sum((1, 2, 3))

    def unfire(v: Tensor, dnext: Tensor, dpooled: Tensor, dcounts: Tensor) -> None:
        samples, height, width, channels = dpooled.shape
        ds = dpooled[:, :, None, :, None].expand(-1, -1, 2, -1, 2, -1)
        ds = ds.reshape(samples, 2 * height, 2 * width, channels)
        if ds.shape != v.shape:
            ds = functional.pad(ds, (0, 0, 0, v.shape[2] % 2, 0, v.shape[1] % 2))
        kept = (v <= threshold).float()
        spread = (v - threshold).abs_().mul_(slope).add_(1).square_()
        v.copy_(
            ds.add_(dcounts[:, None, None, None]).div_(spread).addcmul_(kept, dnext, value=beta)
        )

    if compiled:
        fire, unfire = (torch.compile(step, dynamic=False) for step in (fire, unfire))

    class Loop(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, currents: Tensor) -> tuple[Tensor, Tensor]:
            v = ctx.v = currents.detach().permute(0, 2, 3, 1).unflatten(0, (steps, -1))
            _, samples, height, width, channels = v.shape
            pooled = v.new_empty(steps, samples, height // 2, width // 2, channels)
            counts, before = v.new_zeros(samples), torch.zeros_like(v[0])
            for now, out in zip(v, pooled, strict=True):
                fire(now.data, before, out.data, counts)
                before = now.data
            return pooled.flatten(0, 1).permute(0, 3, 1, 2), counts

        @staticmethod
        def backward(ctx: Any, dpooled: Tensor, dcounts: Tensor) -> Tensor:
            v, ctx.v = ctx.v, None
            dpooled = dpooled.permute(0, 2, 3, 1).contiguous().unflatten(0, (steps, -1))
            dnext = torch.zeros_like(v[0])
            for t in reversed(range(steps)):
                unfire(v[t].data, dnext, dpooled[t].data, dcounts)
                dnext = v[t].data
            return v.flatten(0, 1).permute(0, 3, 1, 2)

    return Loop.apply


def spikingjelly_neurons(layer: dict[str, Any], steps: int, slope: float) -> Neurons:
    """The same with `LIFNode`, in multi-step mode."""
    from snntorch.surrogate import FastSigmoid
    from spikingjelly.activation_based import neuron, surrogate

    class Surrogate(surrogate.SurrogateFunctionBase):
        def forward(self, d: Tensor) -> Tensor:
            return FastSigmoid.apply(d, slope)

    node = neuron.LIFNode(
        tau=1 / (1 - layer["beta"]),
        decay_input=False,
        v_threshold=layer["threshold"],
        surrogate_function=Surrogate(),
        detach_reset=True,
        step_mode="m",
    )

    def run(currents: Tensor) -> tuple[Tensor, Tensor]:
        node.reset()
        s = node(currents.permute(0, 2, 3, 1).unflatten(0, (steps, -1)))
        maps = s.flatten(0, 1).permute(0, 3, 1, 2)
        return functional.avg_pool2d(maps, 2, divisor_override=1), s.sum((0, 2, 3, 4))

    return run


class Trainer:
    """Adam, with spikepod's clipping and pull on the firing rates, and a leaky, mean readout."""

    def __init__(self, peer: str, spec: dict[str, Any], weights: dict[str, np.ndarray]) -> None:
        torch.set_flush_denormal(True)
        torch.compiler.config.recompile_limit = 64
        self.model, self.train, self.steps = spec["model"], spec["train"], spec["data"]["steps"]
        trained = {k: torch.tensor(w) for k, w in weights.items() if k.endswith(("weight", "bias"))}
        self.w = {
            k: (w.contiguous(memory_format=LAST) if w.ndim == 4 else w).requires_grad_()
            for k, w in trained.items()
        }
        self.optimizer = torch.optim.Adam(self.w.values(), fused=True)
        shared = self.steps, self.model["surrogate"]["slope"]
        self.neurons = [
            spikingjelly_neurons(layer, *shared)
            if peer == "spikingjelly"
            else own_neurons(layer, *shared, compiled=peer == "compiled")
            for layer in self.model["layers"]
        ]

    def _run(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        """The logits, and the rate penalty."""
        x = torch.from_numpy(batch).flatten(0, 1).permute(0, 3, 1, 2)
        target, penalty = self.train["target_rate"], torch.zeros(())
        for i, layer in enumerate(self.model["layers"]):
            weight, bias = self.w[f"layers.{i}.weight"], self.w[f"layers.{i}.bias"]
            currents = functional.conv2d(x, weight, bias, padding=layer["conv"]["padding"])
            x, counts = self.neurons[i](currents)
            rates = counts * len(counts) / currents.numel()
            penalty = penalty + (rates - target).square().mean() / (2 * target)
        weight = self.w["readout.weight"].unflatten(1, x.shape[1:]).permute(0, 2, 3, 1).flatten(1)
        currents = functional.linear(
            x.permute(0, 2, 3, 1).flatten(1), weight, self.w["readout.bias"]
        )
        shares = (self.model["readout"]["beta"] ** torch.arange(self.steps)).cumsum(0).flip(0)
        logits = torch.tensordot(shares / self.steps, currents.unflatten(0, (self.steps, -1)), 1)
        return logits, self.train["rate_penalty"] * penalty

    def _backward(self, x: np.ndarray, labels: np.ndarray) -> Tensor:
        self.optimizer.zero_grad()
        logits, penalty = self._run(x)
        (functional.cross_entropy(logits, torch.from_numpy(labels)) + penalty).backward()
        return logits.detach()

    def step(self, x: np.ndarray, labels: np.ndarray, lr: float) -> None:
        self._backward(x, labels)
        torch.nn.utils.clip_grad_norm_(self.w.values(), self.train["clip"])
        self.optimizer.param_groups[0]["lr"] = lr
        self.optimizer.step()

    def gradients(self, x: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        logits = self._backward(x, labels).numpy()
        return {k: w.grad.contiguous().numpy() for k, w in self.w.items()} | {"logits": logits}

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        return self._run(x)[0].argmax(1).numpy()
