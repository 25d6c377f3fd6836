"""Times a training step in PyTorch, and prints the result as JSON.

    peers.py PEER FOLDER DEVICE SECONDS

With `-tf32` after its name, a peer's products may round their factors to TensorFloat-32.
FOLDER holds `network.json` and `arrays.npz`: the weights, and a batch. This imports nothing of
spikepod's, so it can run in an environment of its own. It knows what the two workloads need:
feed-forward `lif` with a zero reset, recurrent `adlif`, and a leaky readout.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Settings = dict[str, Any]
Layer = dict[str, Tensor]
Forward = Callable[[Tensor], Tensor]  # takes (steps, samples, inputs)

_TRAINED = ("weight", "bias", "recurrent")
_FUSED_STEPS = 10  # in one compiled graph; all of them would take minutes to compile


class Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, d: Tensor, exponential: bool, slope: float) -> Tensor:
        ctx.save_for_backward(d)
        ctx.exponential, ctx.slope = exponential, slope
        return (d > 0).to(d.dtype)

    @staticmethod
    def backward(ctx: Any, ds: Tensor) -> tuple[Tensor, None, None]:
        x = ctx.slope * ctx.saved_tensors[0].abs()
        return ds * torch.exp(-x) if ctx.exponential else ds / (x + 1) ** 2, None, None


def neuron_step(model: Settings) -> Callable[..., tuple[Tensor, Tensor, Tensor]]:
    """From (s, u, w) to the next such state, where u is the membrane after its reset."""
    threshold, surrogate = model["layers"][0]["threshold"], model["surrogate"]
    exponential, slope = surrogate["kind"] == "exponential", surrogate["slope"]

    def step(p: Layer, current: Tensor, s: Tensor, u: Tensor, w: Tensor) -> Any:
        if "recurrent" in p:
            current = torch.addmm(current, s, p["recurrent"].T)
        adaptive = "rho" in p
        v = torch.lerp(current - w, u, p["beta"]) if adaptive else p["beta"] * u + current
        s = Spike.apply(v - threshold, exponential, slope)
        u = v * (1 - s.detach())
        return s, u, torch.lerp(p["a"] * u + p["b"] * s, w, p["rho"]) if adaptive else w

    return step


def project(p: Layer, x: Tensor) -> Tensor:
    return functional.linear(x, p["weight"], p["bias"])


def with_snntorch(model: Settings, layers: list[Layer], steps: int) -> Forward:
    """A step at a time, as its tutorials go. It has no `adlif`: its users write that in PyTorch."""
    import snntorch
    from snntorch import surrogate

    first, step = model["layers"][0], neuron_step(model)
    settings = {"beta": first["beta"], "threshold": first["threshold"], "reset_mechanism": "zero"}
    spike = surrogate.fast_sigmoid(model["surrogate"]["slope"])
    cells = [snntorch.Leaky(**settings, spike_grad=spike).to(p["bias"].device) for p in layers]

    def run(x: Tensor) -> Tensor:
        states = [(x.new_zeros(x.shape[1], len(p["bias"])),) * 3 for p in layers]
        spikes = []
        for s in x.unbind():
            for i, p in enumerate(layers):
                if "rho" in p:
                    states[i] = step(p, project(p, s), *states[i])
                else:
                    states[i] = cells[i](project(p, s), states[i][1])
                s = states[i][0]
            spikes.append(s)
        return torch.stack(spikes)

    return run


def with_compile(model: Settings, layers: list[Layer], steps: int) -> Forward:
    """Each layer's product over all steps at once, and its neurons fused by `torch.compile`."""
    step = neuron_step(model)

    @torch.compile(dynamic=False, fullgraph=True)
    def advance(p: Layer, currents: Tensor, state: Any) -> tuple[Tensor, Any]:
        spikes = []
        for current in currents.unbind():
            state = step(p, current, *state)
            spikes.append(state[0])
        return torch.stack(spikes), state

    def run(x: Tensor) -> Tensor:
        for p in layers:
            currents, parts = project(p, x), []
            own = {name: tensor for name, tensor in p.items() if name not in ("weight", "bias")}
            state = tuple(torch.zeros_like(currents[0]) for _ in range(3))
            for part in currents.split(_FUSED_STEPS):
                spikes, state = advance(own, part, state)
                parts.append(spikes)
            x = torch.cat(parts)
        return x

    return run


def with_spikingjelly(model: Settings, layers: list[Layer], steps: int) -> Forward:
    """Its fused multi-step `lif`. That needs one of its own surrogates, so this takes `ATan`."""
    from spikingjelly.activation_based import functional as jelly
    from spikingjelly.activation_based.surrogate import ATan

    first, spike = model["layers"][0], ATan()
    tau = 1 / (1 - first["beta"])

    def run(x: Tensor) -> Tensor:
        for p in layers:
            currents = project(p, x)
            rest = torch.zeros_like(currents[0])
            x, *_ = jelly.lif_multi_step(
                currents, rest, tau, False, first["threshold"], 0.0, spike, True
            )
        return x

    return run


def readout(settings: Settings, p: Layer, steps: int) -> Forward:
    """Leaky integration as one product over time, which every peer gets to use."""
    age = torch.arange(steps)[:, None] - torch.arange(steps)
    gain = 1 - settings["beta"] if settings["normalize"] else 1
    kernel = (gain * settings["beta"] ** age.clamp(min=0) * (age >= 0))[settings["skip_steps"] :]
    kernel = kernel.to(p["bias"])

    def run(x: Tensor) -> Tensor:
        u = torch.tensordot(kernel, project(p, x), 1)
        return u.mean(0) if settings["reduce"] == "mean" else u.softmax(2).sum(0)

    return run


def as_cuda_graph(step: Callable[[], Any]) -> Callable[[], Any]:
    """The whole step as one launch. PyTorch asks for a warm-up on a side stream first."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def median_seconds(step: Callable[[], Any], wait: Callable[[], Any], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < seconds:
        started = time.perf_counter()
        step()
        wait()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def main(peer: str, folder: str, device: str, seconds: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = peer.endswith("-tf32")
    peer = peer.removesuffix("-tf32")
    network = json.loads(Path(folder, "network.json").read_text())
    model, steps, on_gpu = network["model"], network["steps"], device == "cuda"
    arrays = {
        name: torch.tensor(array, device=device, requires_grad=name.endswith(_TRAINED))
        for name, array in np.load(Path(folder, "arrays.npz")).items()
    }

    def under(prefix: str) -> Layer:
        return {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)}

    layers = [under(f"layers.{i}.") for i in range(len(model["layers"]))]
    make = {"snntorch": with_snntorch, "compiled": with_compile, "spikingjelly": with_spikingjelly}
    hidden = make[peer](model, layers, steps)
    logits_of = readout(model["readout"], under("readout."), steps)
    trained = [tensor for tensor in arrays.values() if tensor.requires_grad]
    graphed = on_gpu and peer != "snntorch"
    optimizer = torch.optim.Adam(trained, lr=1e-9, fused=True, capturable=graphed)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(logits_of(hidden(arrays["x"])), arrays["labels"])
        loss.backward()
        optimizer.step()
        return loss.detach()

    loss = step().item()
    norm = torch.nn.utils.get_total_norm([tensor.grad for tensor in trained]).item()
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    result = {"loss": loss, "gradient_norm": norm, "torch": torch.__version__}
    result["tf32"] = torch.backends.cuda.matmul.allow_tf32
    result["seconds"] = median_seconds(step, wait, float(seconds))
    print(json.dumps(result), flush=True)
    if graphed:  # a second line, so that a failed capture still leaves the first
        replayed = median_seconds(as_cuda_graph(step), wait, float(seconds))
        print(json.dumps(result | {"seconds": min(replayed, result["seconds"]), "graph": True}))


if __name__ == "__main__":
    main(*sys.argv[1:])
