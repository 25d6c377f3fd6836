"""`spikepod neuron`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from spikepod.cli.options import AsJson
from spikepod.errors import InputError
from spikepod.spec import Model, parse_spec
from spikepod.spec.document import parse_value, read_document
from spikepod.spec.neurons import BUILT_IN
from spikepod.spec.shipped import SOURCES


def neuron(
    name: Annotated[
        str | None, typer.Argument(help="Such as alif. Without one, the neurons are listed.")
    ] = None,
    origin: Annotated[
        Path | None,
        typer.Option("--from", metavar="PATH", help="The spec, run or weights file that has it."),
    ] = None,
    drive: Annotated[
        str | None,
        typer.Option(
            "--input",
            metavar="VALUES",
            help="I at each step, such as 0x5,0.3x40,2. Default: a pulse that makes it spike.",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter, or the threshold."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a neuron's equations, and draw its response to an input."""
    from spikepod_engine.commands import neuron_response as response
    from spikepod_engine.model.network import neuron_of

    model = _model_in(origin) if origin else Model()
    about = SOURCES | dict.fromkeys(model.neurons, f"Defined in {origin}")
    if name is None:
        width = max(map(len, about))
        lines = "\n".join(f"{key:{width}}  {text}" for key, text in about.items())
        print(json.dumps(about, indent=2) if as_json else lines)
        return
    if name not in about:
        raise InputError(
            f"there is no neuron {name!r:.60}; there are {', '.join(about)}"
            + ("" if origin else ". For one of your own, add --from and its spec")
        )
    model = _with_layer(model, name, settings or [])
    chosen = neuron_of(model, model.layers[0])
    found = response.respond(chosen, drive)
    if name in BUILT_IN:
        definition = response.describe_built_in(chosen)
    else:
        definition = model.definition(name).as_written(model.layers[0].parameters)
    if as_json:
        print(json.dumps({"neuron": definition, **found.as_data()}))
    else:
        print(response.page(name, about[name], definition, found))


def _model_in(path: Path) -> Model:
    from spikepod_engine.model.weights import TrainedModel

    if path.is_dir() or path.suffix == ".safetensors":
        return TrainedModel.load(path).network.model
    return _checked(read_document(path).get("model") or {})


def _with_layer(model: Model, name: str, settings: list[str]) -> Model:
    """A model whose one layer has the neuron, as the first of `model`'s that does."""
    layer = next((each for each in model.layers if each.neuron == name), None)
    keys: dict[str, Any] = {"neuron": name, "parameters": {}}
    keys |= layer.model_dump() if layer else {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting!r:.60}: write it as NAME=VALUE, such as beta=0.8")
        own = key == "threshold" or name in BUILT_IN
        (keys if own else keys["parameters"])[key] = parse_value(text, f"--set {key:.60}")
    return _checked({"neurons": model.neurons, "layers": [keys]})


def _checked(model: object) -> Model:
    return parse_spec({"data": {"source": "randman"}, "model": model}).model
