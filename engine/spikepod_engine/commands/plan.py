"""`spikepod plan`."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spikepod.cli.options import AsJson, Overrides, SpecFile
from spikepod.errors import InputError, Problem, SpecError

if TYPE_CHECKING:
    from rich.table import Table

    from spikepod.spec import JobSpec
    from spikepod_engine.backends import Setup
    from spikepod_engine.model.graph import Layer

_USUAL_ACTIVITY = 0.05  # of the inputs, where no data tells


def plan(
    spec_file: SpecFile,
    overrides: Overrides = None,
    inputs: Annotated[
        int | None,
        typer.Option(min=1, help="Inputs after pooling. With --classes, the data is not read."),
    ] = None,
    classes: Annotated[int | None, typer.Option(min=2, help="Classes in the data.")] = None,
    busiest_step: Annotated[
        int | None,
        typer.Option(min=1, help="The most inputs that are active in one step. Default: all."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show a job's layers and memory, and how it would lie on IPUs. Exits 2 if it cannot fit."""
    from spikepod.spec import load_spec
    from spikepod_engine.backends import Setup
    from spikepod_engine.model import shapes
    from spikepod_engine.model.network import Network

    spec = load_spec(spec_file, overrides or [])
    if inputs and classes:
        if (busiest_step or 0) > inputs:
            raise InputError("--busiest-step cannot be more than --inputs")
        network = Network.from_spec(
            spec, inputs=shapes.as_stated(spec.data, inputs), classes=classes
        )
        usual = busiest_step or _USUAL_ACTIVITY * inputs
        if cap := spec.sparsity.max_inputs:
            busiest_step, usual = min(cap, busiest_step or inputs), min(cap, usual)
        setup = Setup.for_job(spec, network, busiest_step=busiest_step, usual_step=usual)
    elif inputs or classes or busiest_step:
        raise InputError("to plan without reading the data, give both --inputs and --classes")
    else:
        setup = _from_data(spec)
    _report(setup, as_json)


def _from_data(spec: "JobSpec") -> "Setup":
    from spikepod.display import ProgressDisplay
    from spikepod_engine.train import trainer

    def require_local(key: str, source: str) -> str:
        if key.startswith("data") and source.startswith(("sha256:", "dataset:")):
            raise InputError(f"{key}: {source} lives in the service; give --inputs and --classes")
        return source

    spec.map_inputs(require_local)
    with ProgressDisplay() as display:
        sets = trainer.sets_for(spec, display.advance)
    return trainer.setup_for(spec.model_copy(update={"data": sets.resolved}), sets)


def _report(setup: "Setup", as_json: bool) -> None:
    from rich.table import Table

    from spikepod.display import console, size_text
    from spikepod_engine import backends
    from spikepod_engine.backends.ipu import placement, report
    from spikepod_engine.replicas import cost
    from spikepod_engine.train import trainer

    graph, placed = setup.graph, None
    if setup.resources.backend in ("ipu", "ipu-sim"):
        backends.backend_class(setup.resources.backend).check(setup)
        placed = placement.place(setup)
    refusal: InputError | None = None
    if placed and (problem := placed.problem()):
        problems = [problem]
        if setup.busiest_step is None:
            guess = f"not given, so all {graph.inputs:,} inputs are taken to be active in one step"
            problems.append(Problem("--busiest-step", guess))
        refusal = SpecError(*problems)
        facts: dict[str, Any] = {"backend": setup.resources.backend, "memory_bytes": None}
        facts |= {"parameters": graph.parameters, "device": placed.facts()}
    else:
        facts = backends.plan_setup(setup).model_dump()
        try:
            if setup.resources.backend != "ipu":  # a POD's host is another machine
                trainer.check_memory(setup)
        except InputError as error:
            refusal = error

    layers: list[Any] = report.layer_facts(placed) if placed else _layers(setup, facts["backend"])
    sharing = cost.estimate(setup) if setup.resources.replicas > 1 else None
    if as_json:
        facts |= {"replicas": sharing.model_dump()} if sharing else {}
        print(json.dumps(facts | {"layers": layers, "fits": refusal is None}, indent=2))
    else:
        rows = {
            "network": f"{graph.outline}, {graph.parameters:,} parameters",
            "batch": f"{setup.train.batch_size} samples of {setup.steps} steps",
            "back end": facts["backend"],
        }
        if facts["memory_bytes"]:
            rows["host memory"] = f"about {size_text(facts['memory_bytes'])}"
            rows["host memory"] += " for each replica" if sharing else ""
            if facts["mapped_bytes"] > facts["memory_bytes"] / 2:
                rows["host memory"] += (
                    f"; {size_text(facts['mapped_bytes'])} of data can stay on disk"
                )
        rows |= report.summary(placed) if placed else _plain_rows(facts["device"])
        rows |= sharing.rows() if sharing else {}
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        verdict = "no" if refusal else "yes"
        if facts["backend"] == "cuda" and not refusal:  # planning touches no device
            verdict = "yes, on a GPU with that much memory free"
        for row in (rows | {"fits": verdict}).items():
            table.add_row(*row)
        console().print(table)
        if placed:
            console().print("", report.layer_table(placed), report.tile_map(placed))
        else:
            console().print("", _layer_table(layers))
    if refusal:
        raise refusal


def _layers(setup: "Setup", backend: str) -> list[dict[str, Any]]:
    from spikepod_engine import backends

    graph = setup.graph
    on_host = backend != "cuda"
    memory = backends.layer_memory(backend, setup) if on_host else [None] * len(graph.layers)
    return [
        {
            "name": layer.population.name,
            "shape": layer.population.shape,
            "neurons": layer.population.size,
            "pooled": layer.population.pool and layer.population.sent_shape,
            "parameters": sum(param.size for param in layer.params if param.trained),
            "memory_bytes": memory_bytes,
        }
        | _connectivity(layer)
        for layer, memory_bytes in zip(graph.layers, memory, strict=True)
    ]


def _connectivity(layer: "Layer") -> dict[str, Any]:
    from spikepod_engine.model.connectivity import most_synapses

    if not ((listed := layer.connection.op == "list") or layer.connection.weight.pruning):
        return {}
    synapses = sum(most_synapses(each.weight) for each in layer.connections)
    return {"synapses": synapses, "storage": "list" if listed else "matrix"}


def _layer_table(layers: list[dict[str, Any]]) -> "Table":
    from rich.table import Column, Table

    from spikepod.display import size_text

    def sides(shape: tuple[int, ...]) -> str:
        return " × ".join(map(str, shape))

    columns: dict[str, Callable[[Any], str]] = {
        "shape": sides,
        "neurons": "{:,}".format,
        "pooled": sides,
        "parameters": "{:,}".format,
        "synapses": "{:,}".format,
        "storage": str,
        "memory_bytes": size_text,
    }
    keys = [key for key in columns if any(layer.get(key) for layer in layers)]
    if all(len(layer["shape"]) == 1 for layer in layers):
        keys.remove("shape")
    headers = [Column(key.removesuffix("_bytes"), justify="right") for key in keys]
    table = Table("layer", *headers, box=None, pad_edge=False)
    for layer in layers:
        table.add_row(layer["name"], *(columns[k](x) if (x := layer.get(k)) else "" for k in keys))
    return table


def _plain_rows(device: dict[str, Any]) -> dict[str, str]:
    from spikepod.display import size_text

    return {
        key.replace("_bytes", "").replace("_", " "): size_text(x) if "bytes" in key else str(x)
        for key, x in device.items()
    }
