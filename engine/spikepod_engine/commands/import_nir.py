"""`spikepod import`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import spikepod_engine
from spikepod.display import printable
from spikepod.errors import InputError
from spikepod_engine.commands.trained import reporting

if TYPE_CHECKING:
    from spikepod_engine.model.graph import Layer


def import_nir(
    file: Annotated[Path, typer.Argument(metavar="FILE.nir", help="The graph.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="MODEL", help="A folder, or a .safetensors file, which gets its spec beside it."
        ),
    ],
    dt: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The step that the network was made for."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Steps a sample. Default: the file's, or 100.")
    ] = None,
    reset: Annotated[
        Literal["zero", "subtract"] | None,
        typer.Option(help="A spike sets the membrane to v_reset, or takes the threshold off it."),
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,…", help="The outputs' names. Default: 0, 1, …")
    ] = None,
    reduce: Annotated[
        Literal["mean", "max", "last", "softmax_sum", "none"] | None,
        typer.Option(help="How an output of membranes becomes the answer. Default: mean."),
    ] = None,
    graph_dt: Annotated[
        float | None,
        typer.Option(metavar="STEP", help="A step in the graph's own time, if that is not --dt."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Take the input's encoding from a set: data.source=PATH, data.pool=2.",
        ),
    ] = None,
) -> None:
    """Make a weights file and a spec of another tool's NIR graph."""
    with reporting() as progress:
        done = spikepod_engine.import_nir(
            file,
            out,
            dt=dt,
            steps=steps,
            reset=reset,
            classes=None if classes is None else [name.strip() for name in classes.split(",")],
            reduce=reduce,
            graph_dt=graph_dt,
            data=_data_section(overrides) if overrides else None,
            progress=progress,
        )
    graph, encoding = done.model.graph, done.model.encoding
    shape = " × ".join(map(str, graph.input_shape))
    rows = [("input", f"{shape}, for {encoding.steps:,} steps of {encoding.dt:g} s")]
    for layer in graph.layers:
        name = layer.population.name
        rows.append((name, f"{_described(layer)}, from node '{done.nodes[name]}'"))
    rows.append(
        ("answer", "spike counts" if graph.output.spiking else f"reduce: {graph.output.reduce}")
    )
    rows.append(("wrote", f"{done.weights} and {done.spec}"))
    source = "" if overrides else " --set data.source=PATH"
    rows.append(("to train on", f"spikepod train {shlex.quote(str(done.spec))}{source} --out DIR"))
    for label, text in rows:
        print(printable(f"{label:13}{text}"))


def _data_section(overrides: list[str]) -> dict[str, Any]:
    from spikepod.spec.loading import apply_override

    document: dict[str, Any] = {}
    for override in overrides:
        if not apply_override(document, override).startswith("data."):
            raise InputError(f"--set {override}: an import takes only the keys of `data`")
    return dict(document["data"])


def _described(layer: "Layer") -> str:
    population, settings = layer.population, layer.population.neuron.settings()
    kind = settings.get("neuron", "integrators").replace("nonlinear", "linear")
    parts = [f"{' × '.join(map(str, population.shape))} {kind.replace('linear', 'from')}"]
    parts += [f"reset: {settings['reset']}"] if "reset" in settings else []
    parts += ["recurrent"] * bool(layer.recurrence) + ["pooled"] * bool(population.pool)
    parts += ["delayed"] * bool(layer.connection.lag or any(c.delay for c in layer.connections))
    return ", ".join(parts)
