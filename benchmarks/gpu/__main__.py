"""Runs the conformance suite on this machine's GPU, then times it beside PyTorch on the same card.

It prints a Markdown table, and exits 1 if a case is wrong or a peer could not be timed.
"""

import argparse
import json
import sys
from pathlib import Path
from unittest.mock import patch

from benchmarks.gpu.timing import WORKLOADS, Result, time_peer, time_spikepod
from spikepod.errors import SpikepodError
from spikepod_engine.backends.conformance import find_fault
from spikepod_engine.backends.cuda import CudaBackend
from spikepod_engine.backends.cuda.device import Device
from tests.harness.cuda_cases import CROSSOVERS, LARGE, drawn

_COLUMNS = "workload", "trainer", "ms a step", "over spikepod's"


def conforms(*, tiny: bool) -> bool:
    cases = {f"seed {seed}": drawn(seed) for seed in range(2 if tiny else 150)}
    cases |= {} if tiny else LARGE
    wrong = 0
    for products, crossover in CROSSOVERS.items():
        with patch.object(CudaBackend, "crossover", crossover):
            for name, case in cases.items():
                if fault := find_fault(CudaBackend, case):
                    wrong += 1
                    print(f"{name}, by {products}: {fault[:300]}")
    total = len(cases) * len(CROSSOVERS)
    print(f"{total - wrong} of {total} conformance cases pass\n", flush=True)
    return not wrong


def show(name: str, results: dict[str, Result]) -> None:
    ours = results["spikepod"]
    forced = {f"spikepod, only {kind}": {"seconds": ours[kind]} for kind in CROSSOVERS}
    for trainer, result in ({"spikepod": ours} | forced | results).items():
        if "error" in result:
            cells = f"not timed: {result['error']}", ""
        else:
            cells = f"{1000 * result['seconds']:.2f}", f"{result['seconds'] / ours['seconds']:.1f}×"
        label = trainer + (", CUDA graph" if result.get("graph") else "")
        print("|", " | ".join([name, label, *cells]), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    names = [workload.name for workload in WORKLOADS]
    parser.add_argument("--only", choices=names, action="append", help="time just this workload")
    peers = WORKLOADS[0].peers
    parser.add_argument("--peer", choices=peers, action="append", help="time just this peer")
    parser.add_argument("--peers-python", default=sys.executable, help="a Python with PyTorch")
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results there")
    parser.add_argument(
        "--tiny", action="store_true", help="try out this script: tiny sizes, PyTorch on the CPU"
    )
    args = parser.parse_args()

    facts = Device().facts()
    print(", ".join(f"{key.replace('_', ' ')} {value}" for key, value in facts.items()), flush=True)
    if not conforms(tiny=args.tiny):
        return 1
    print("|", " | ".join(_COLUMNS), "|\n|---|---|---:|---:|")
    report: dict[str, dict[str, Result]] = {}
    for workload in (w for w in WORKLOADS if w.name in (args.only or names)):
        network, bench = workload.prepare(tiny=args.tiny)
        ours = time_spikepod(bench, args.seconds)
        results = report[workload.name] = {"spikepod": ours}
        for peer in (p for p in workload.peers if p in (args.peer or peers)):
            results[peer] = time_peer(
                peer,
                network,
                bench,
                ours["loss"],
                python=args.peers_python,
                device="cpu" if args.tiny else "cuda",
                seconds=args.seconds,
            )
        show(workload.name, results)
        if args.json:
            args.json.write_text(json.dumps({"device": facts, "workloads": report}, indent=2))
    return any("error" in result for results in report.values() for result in results.values())


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SpikepodError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
