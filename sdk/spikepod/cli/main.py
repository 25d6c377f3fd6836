"""The `spikepod` command. Commands that need the server side join it through entry points."""

import io
import sys
from importlib.metadata import EntryPoint, entry_points, version
from typing import Annotated, Any

import typer

from spikepod.display import printable
from spikepod.errors import InputError, SpikepodError

_GROUP = "spikepod.commands"
# A dot puts a command in a group; a name that ends in one is what the group does by itself.
_COMMANDS = {
    "submit": "jobs:submit",
    "jobs": "jobs:jobs",
    "show": "jobs:show",
    "watch": "jobs:watch",
    "logs": "jobs:logs",
    "download": "jobs:download",
    "pause": "jobs:pause",
    "resume": "jobs:resume",
    "cancel": "jobs:cancel",
    "rm": "jobs:rm",
    "sweep.run": "sweeps:run",
    "sweep.show": "sweeps:show",
    "sweep.list": "sweeps:list_sweeps",
    "sweep.cancel": "sweeps:cancel",
    "sweep.rm": "sweeps:rm",
    "data.add": "datasets:add",
    "data.set": "datasets:set_reading",
    "data.list": "datasets:list_datasets",
    "data.rm": "datasets:rm",
    "workers.": "admin:workers",
    "workers.drain": "admin:drain",
    "workers.enable": "admin:enable",
    "token.create": "admin:create_token",
    "token.list": "admin:list_tokens",
    "token.revoke": "admin:revoke_token",
}
_GROUP_HELP = {
    "sweep": "Run settings over several seeds, and get a table of the results.",
    "data": "Look at recordings, and keep datasets on the service.",
    "cache": "See or clear the converted data that this machine keeps.",
    "workers": "List the workers, or take one out of service and back.",
    "token": "Make, list and revoke access tokens.",
}
_PANELS = {
    **dict.fromkeys(("demo", "serve", "worker", "workers", "token"), "Running the service"),
    **dict.fromkeys(("train", "predict", "evaluate", "export", "plan", "bench"), "On this machine"),
    **dict.fromkeys(("import", "report", "neuron", "cache"), "On this machine"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("spikepod" if entry_points(group=_GROUP) else "spikepod-client"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train spiking neural networks with sparse backpropagation through time."""


def build_app(command: str | None = None) -> typer.Typer:
    """The command line. If `command` is known, no other command's module is loaded."""
    app = typer.Typer(callback=_options, no_args_is_help=True, pretty_exceptions_enable=False)
    ours = [EntryPoint(name, f"spikepod.cli.{code}", _GROUP) for name, code in _COMMANDS.items()]
    every = [*entry_points(group=_GROUP), *ours]
    groups = {"": app}
    if command in _PANELS and all(e.name.partition(".")[0] != command for e in every):
        raise InputError(
            f"`spikepod {command}` needs the whole of spikepod, and only the client is installed"
        )
    for entry in [e for e in every if e.name.partition(".")[0] == command] or every:
        group, _, name = entry.name.rpartition(".")
        panel = _PANELS.get(group or name, "Jobs on the service")
        if group not in groups:
            groups[group] = typer.Typer(help=_GROUP_HELP.get(group), no_args_is_help=True)
            app.add_typer(groups[group], name=group, rich_help_panel=panel)
        if name:
            groups[group].command(name, rich_help_panel=None if group else panel)(entry.load())
        else:
            groups[group].callback(invoke_without_command=True, no_args_is_help=False)(entry.load())
    return app


def _hide_flag_types(command: Any) -> None:
    """Typer's help would show `--json <bool>`, as if a flag took a value."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for child in getattr(command, "commands", {}).values():
        _hide_flag_types(child)


def main() -> None:
    """Run the command line, turning our errors into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command = typer.main.get_command(build_app(sys.argv[1] if len(sys.argv) > 1 else None))
        _hide_flag_types(command)
        command(prog_name="spikepod")
    except MemoryError:
        print("error: out of memory: use a smaller network, batch or dataset", file=sys.stderr)
        sys.exit(1)
    except SpikepodError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
