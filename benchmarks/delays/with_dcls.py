"""Times training steps of the dense form: a `dcls` convolution over time, and snnTorch's neurons.

    with_dcls.py TENSORS SPEC_JSON STEPS

The file holds `x`, `labels`, spikepod's `logits` and the weights, with whole delays by synapse. It
prints the median milliseconds a step. This runs in the peers' own environment.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import snntorch
import torch
from DCLS.construct.modules import Dcls1d
from safetensors.torch import load_file
from snntorch import surrogate
from torch import Tensor
from torch.nn import functional

# A few of millions of membranes lie within rounding of the threshold, and flip a spike.
_AGREEMENT = 0.02


def convolution(tensors: dict[str, Tensor], name: str, longest: int) -> Dcls1d:
    """With linear interpolation between taps, which costs less than the published Gaussians."""
    weight = tensors[f"{name}.weight"]
    taps = Dcls1d(*weight.T.shape, kernel_count=1, dilated_kernel_size=longest + 1, version="v1")
    with torch.no_grad():
        taps.weight.copy_(weight[:, :, None])
        taps.bias.copy_(tensors[f"{name}.bias"])
        taps.P.copy_((longest - (longest + 1) // 2 - tensors[f"{name}.delay"])[None, :, :, None])
    return taps


def main(file: str, spec_file: str, steps: str) -> None:
    torch.set_flush_denormal(True)
    tensors, model = load_file(file), json.loads(Path(spec_file).read_text())["model"]
    longest, spike = (
        model["readout"]["delay"]["max"],
        surrogate.fast_sigmoid(model["surrogate"]["slope"]),
    )
    names = [*(f"layers.{i}" for i in range(len(model["layers"]))), "readout"]
    connections = torch.nn.ModuleList(convolution(tensors, name, longest) for name in names)
    cells = [
        snntorch.Leaky(layer["beta"], spike_grad=spike, reset_mechanism=layer["reset"])
        for layer in model["layers"]
    ]
    optimizer = torch.optim.Adam(connections.parameters(), 1e-9, fused=True)

    def currents(connection: torch.nn.Module, x: Tensor) -> tuple[Tensor, ...]:
        """Each step's, from (steps, samples, senders)."""
        out = connection(functional.pad(x.permute(1, 2, 0), (longest, 0)))
        return out.permute(2, 0, 1).contiguous().unbind()

    def step() -> Tensor:
        x = tensors["x"].transpose(0, 1)
        for connection, cell in zip(connections, cells, strict=False):
            inputs, spikes = currents(connection, x), []
            v = torch.zeros_like(inputs[0])
            for current in inputs:
                s, v = cell(current, v)
                spikes.append(s)
            x = torch.stack(spikes)
        u, beta = 0, model["readout"]["beta"]
        logits = torch.stack([u := beta * u + i for i in currents(connections[-1], x)]).mean(0)
        optimizer.zero_grad()
        functional.cross_entropy(logits, tensors["labels"]).backward()
        optimizer.step()
        return logits.detach()

    if not (step() - tensors["logits"]).norm() < _AGREEMENT * tensors["logits"].norm():
        raise SystemExit("dcls computes something else")
    seconds = []
    for _ in range(int(steps)):
        started = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - started)
    print(1000 * statistics.median(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
