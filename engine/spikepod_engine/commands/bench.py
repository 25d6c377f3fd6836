"""`spikepod bench`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spikepod.cli.options import AsJson, Overrides
from spikepod.errors import InputError

if TYPE_CHECKING:
    from spikepod.spec import JobSpec
    from spikepod_engine.bench.throughput import Bench, Mode
    from spikepod_engine.model.network import Network

_BATCHES = 4
_USUAL_ACTIVITY = 0.05


def bench(
    spec_file: Annotated[
        Path | None,
        typer.Argument(metavar="[SPEC]", help="Default: the paper's 700-974-974-974-20 network."),
    ] = None,
    overrides: Overrides = None,
    backend: Annotated[str | None, typer.Option(help="Default: the spec's.")] = None,
    mode: Annotated[
        Literal["natural", "fixed", "both"],
        typer.Option(help="Natural activity, or every spike list full whatever the neurons do."),
    ] = "both",
    activity: Annotated[
        float | None,
        typer.Option(
            min=1e-4,
            max=1,
            help="Use random input, and scale the weights until this share of each layer is "
            "listed. Default: the spec's data and starting weights, or 0.05 with no spec.",
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="For each mode.")] = 2,
    as_json: AsJson = False,
) -> None:
    """Measure how fast a spec trains on this machine."""
    from rich.table import Table

    from spikepod.display import console

    chosen = [*(overrides or []), *([f"resources.backend={backend}"] if backend else [])]
    prepared = _prepare(spec_file, chosen, activity)
    modes: list[Mode] = ["natural", "fixed"] if mode == "both" else [mode]
    if mode == "both" and prepared.setup.graph.layers[0].connection.op == "conv":
        modes.remove("fixed")  # a convolution has no cap to fill
    results = [prepared.measure(each, seconds) for each in modes]
    if as_json:
        print(json.dumps([result.model_dump() for result in results], indent=2))
        return
    setup, first = prepared.setup, results[0]
    facts = "".join(f", {key.replace('_', ' ')} {value}" for key, value in first.device.items())
    print(f"network {setup.graph.outline}, batch {len(prepared.batches[0])}, {setup.steps} steps")
    print(f"back end {first.backend}{facts}\n")
    table = Table("mode", "listed", "ms a step", "samples/s", box=None, pad_edge=False)
    for result in results:
        table.add_row(
            result.mode,
            " ".join(f"{rate:.2%}" for rate in result.listed_rate),
            f"{result.step_seconds * 1000:.2f}",
            f"{result.samples_per_s:,.0f}",
        )
    console().print(table)


def _prepare(spec_file: Path | None, overrides: list[str], activity: float | None) -> "Bench":
    from spikepod.display import ProgressDisplay
    from spikepod.spec import load_spec
    from spikepod_engine.bench import workload
    from spikepod_engine.bench.throughput import Bench
    from spikepod_engine.commands.train import require_local
    from spikepod_engine.model.network import Network
    from spikepod_engine.train import trainer
    from spikepod_engine.train.fine_tuning import start_weights
    from spikepod_engine.train.schedule import Schedule

    spec = load_spec(spec_file or workload.HEADLINE_SPEC, overrides)
    if spec.resources.replicas > 1:
        raise InputError(
            "resources.replicas: bench times one worker; `spikepod train` runs replicas"
        )
    if spec_file is None:
        inputs, classes = workload.HEADLINE_INPUTS, workload.HEADLINE_CLASSES
        network = Network.from_spec(spec, inputs=inputs, classes=classes)
        return _synthetic(spec, network, activity or _USUAL_ACTIVITY)
    spec.map_inputs(require_local)
    with ProgressDisplay() as display:
        sets = trainer.sets_for(spec, display.advance)
    setup = trainer.setup_for(spec, sets)
    if activity:
        return _synthetic(spec, trainer.network_for(spec, sets), activity)
    trainer.check_memory(setup)
    order = Schedule(spec, len(sets.train)).order(0)
    batches = [sets.train.batch(i) for i in order[:_BATCHES] if len(i) == len(order[0])]
    weights = start_weights(setup, spec.seed, batches[0], sets.encoding, sets.legend).weights
    fixed = spec.sparsity.max_activity or _USUAL_ACTIVITY
    return Bench(setup, weights, batches, spec.sparsity.grad_threshold, fixed)


def _synthetic(spec: "JobSpec", network: "Network", activity: float) -> "Bench":
    import numpy as np

    from spikepod_engine.backends import Setup
    from spikepod_engine.bench import workload
    from spikepod_engine.bench.throughput import Bench
    from spikepod_engine.train import trainer

    size, threshold = spec.train.batch_size, spec.sparsity.grad_threshold
    least = Setup.for_job(spec, network, busiest_step=1)
    trainer.check_memory(least, workload.memory_bytes(least, activity))
    batches = [workload.random_batch(network, size, activity, seed) for seed in range(_BATCHES)]
    busiest = max(int(np.diff(batch.offsets).max()) for batch in batches)
    weights = workload.weights_for(
        network, batches[0], activity, 1 if threshold is None else threshold
    )
    setup = Setup.for_job(spec, network, busiest_step=busiest, usual_step=activity * network.inputs)
    return Bench(setup, weights, batches, threshold, spec.sparsity.max_activity or activity)
