"""The tables of docs/conv.md."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from benchmarks.conv.contests import GOAL
from benchmarks.manual import put_table

Table = Iterator[list[str]]
PEERS = {
    "torch": "PyTorch",
    "compiled": "PyTorch, compiled",
    "spikingjelly": "SpikingJelly",
    "jax": "JAX",
}
WORKLOADS = {"nmnist": "N-MNIST", "camera": "128 × 128 at 1 %", "busy": "128 × 128 at 50 %"}
_TRAINERS = {"spikepod": "spikepod"} | PEERS


def _cells(values: dict[str, float]) -> list[str]:
    shown = {name: f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for name, x in values.items()}
    return [shown.get(name, "") for name in _TRAINERS]


def _speed(workloads: dict[str, Any]) -> Table:
    yield ["ms a step", "firing rates, %", *_TRAINERS.values(), "times the fastest peer"]
    for name, result in workloads.items():
        rounds = result["step_ms"]
        medians = {trainer: median(times) for trainer, times in rounds.items()}
        fastest = min(medians.keys() & PEERS, key=medians.get)
        ratios = [a / b for a, b in zip(rounds[fastest], rounds["spikepod"], strict=True)]
        rates = ", ".join(f"{100 * rate:.2g}" for rate in result["firing_rates"])
        gain = f"**{median(ratios):.1f}×** ({min(ratios):.1f}–{max(ratios):.1f})"
        yield [WORKLOADS[name], rates, *_cells(medians), gain]


def _memory(workloads: dict[str, Any]) -> Table:
    yield ["peak memory, MB", *_TRAINERS.values(), "share of the leanest peer's"]
    for name, result in workloads.items():
        peaks = {trainer: size / 1e6 for trainer, size in result["peak_bytes"].items()}
        share = peaks["spikepod"] / min(peaks[peer] for peer in peaks.keys() & PEERS)
        yield [WORKLOADS[name], *_cells(peaks), f"**{100 * share:.0f} %**"]


def _race(rows: list[dict[str, Any]]) -> Table:
    def cell(run: dict[str, Any]) -> str:
        text = f"{run['seconds']:.1f} s, {run['epochs']} epochs"
        return text if run["accuracy"] >= GOAL else f"not in {text}"

    names = [name for name in _TRAINERS if any(name in row for row in rows)]
    yield ["seed", *(_TRAINERS[name] for name in names), "times as fast"]
    for seed, row in enumerate(rows):
        ours, gain = row["spikepod"], ""
        if row.keys() & PEERS and ours["accuracy"] >= GOAL:
            first = min((row[peer] for peer in row.keys() & PEERS), key=lambda run: run["seconds"])
            bound = "over " * (first["accuracy"] < GOAL)
            gain = f"{bound}**{first['seconds'] / ours['seconds']:.1f}×**"
        yield [str(seed), *(cell(row[name]) if name in row else "" for name in names), gain]


def write(results: dict[str, Any]) -> None:
    if workloads := {name: results[name] for name in WORKLOADS if name in results}:
        put_table("conv.md", "conv_speed", _speed(workloads))
        put_table("conv.md", "conv_memory", _memory(workloads))
    if "race" in results:
        put_table("conv.md", "conv_race", _race(results["race"]))
