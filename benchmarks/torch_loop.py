"""Times a plain PyTorch training loop with our modules against the same loop with snnTorch.

    python -m benchmarks.torch_loop [--activity 0.05 ...] [--rounds 5] [--write]

It needs the `torch` extra and snnTorch. Both sides get the headline workload as dense tensors, the
same weights and threads, and fused Adam. snnTorch takes a layer's product over all steps at once.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from benchmarks.manual import put_table
from benchmarks.speed.peers.with_torch import Trainer
from spikepod.spec import JobSpec, load_spec
from spikepod_engine.bench import workload
from spikepod_engine.model.network import Network
from spikepod_engine.torch import SpikingLayer, SpikingNetwork

Step = Callable[[np.ndarray, np.ndarray], None]
_SECONDS = 1.0  # that each side runs for in a round


class Layered(torch.nn.Module):
    """The same network from a `SpikingLayer` for each layer, and a readout in plain PyTorch."""

    def __init__(self, spec: JobSpec, net: SpikingNetwork) -> None:
        super().__init__()
        self.layers, shared = (
            torch.nn.Sequential(),
            {"surrogate": spec.model.surrogate.model_dump()},
        )
        for settings, holder in zip(spec.model.layers, net.layers, strict=True):
            self.layers.append(
                SpikingLayer(holder.weight.shape[1], **settings.model_dump(), **shared)
            )
            self.layers[-1].layers[0].load_state_dict(holder.state_dict())
        self.readout = torch.nn.Linear(*net.readout.weight.shape[::-1])
        self.readout.load_state_dict(net.readout.state_dict())
        # Each step's share in the mean of the readout's membranes.
        decays = spec.model.readout.beta ** torch.arange(spec.data.steps)
        self.shares = decays.cumsum(0).flip(0) / spec.data.steps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.shares @ self.readout(self.layers(x))


def step_of(net: torch.nn.Module) -> Step:
    optimizer = torch.optim.Adam(net.parameters(), workload.LEARNING_RATE, fused=True)

    def step(x: np.ndarray, labels: np.ndarray) -> None:
        optimizer.zero_grad()
        logits = net(torch.from_numpy(x))
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
        optimizer.step()

    return step


def loops(spec: JobSpec, activity: float) -> tuple[list[Step], list[tuple[np.ndarray, np.ndarray]]]:
    """The training steps of the network, of its separate layers and of snnTorch; some batches."""
    inputs, classes = workload.HEADLINE_INPUTS, workload.HEADLINE_CLASSES
    network, near = Network.from_spec(spec, inputs=inputs, classes=classes), 0.9
    drawn = [workload.random_batch(network, spec.train.batch_size, activity, n) for n in range(3)]
    batches = [(b.dense(inputs).astype(np.float32), b.targets.astype(np.int64)) for b in drawn]
    weights = workload.weights_for(network, drawn[0], activity, near)

    peer = Trainer("snntorch", spec.model_dump(), weights)
    net = SpikingNetwork(inputs, classes, spec.model.model_dump(), grad_threshold=near)
    net.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in weights.items()})
    modules, theirs = [net, Layered(spec, net)], peer.gradients(*batches[0])["logits"]
    for module in modules:
        ours = module(torch.from_numpy(batches[0][0])).detach().numpy()
        # A few of millions of membranes lie within rounding of the threshold, and flip a spike.
        if not np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs):
            raise SystemExit("snnTorch computes something else")
    steps = [*map(step_of, modules), lambda x, labels: peer.step(x, labels, workload.LEARNING_RATE)]
    return steps, batches


def step_ms(step: Step, batches: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The mean over a run of steps, after one that warms up."""
    step(*batches[-1])
    count, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS:
        step(*batches[count % len(batches)])
        count += 1
    return 1000 * elapsed / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--activity", type=float, nargs="+", default=[0.05, 0.01])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], help="change the workload's spec")
    parser.add_argument("--write", action="store_true", help="put the table in docs/snntorch.md")
    options = parser.parse_args()
    spec = load_spec(workload.HEADLINE_SPEC, options.set)
    names = ("`SpikingNetwork`", "a `SpikingLayer` for each layer")
    headings = [text for name in names for text in (f"{name}, ms a step", "times as fast")]
    rows = [("activity", "snnTorch, ms a step", *headings)]
    for activity in options.activity:
        steps, batches = loops(spec, activity)
        rounds = [[step_ms(step, batches) for step in steps] for _ in range(options.rounds)]
        *ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        cells = [text for ms in ours for text in (f"{ms:.0f}", f"{theirs / ms:.1f}")]
        rows.append((f"{100 * activity:g} %", f"{theirs:.0f}", *cells))
    print(*(" | ".join(row) for row in rows), sep="\n")
    if options.write:
        put_table("snntorch.md", "torch-loop", rows)


if __name__ == "__main__":
    main()
