"""`spikepod train`."""

import math
import os
import signal
import time
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from spikepod.cli.options import AsJson, Overrides, SpecFile
from spikepod.errors import InputError, SpikepodError


def train(
    spec_file: SpecFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the run's files.")],
    overrides: Overrides = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint in that folder.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Train on this machine, with no service. Ctrl-C saves a checkpoint and stops."""
    from spikepod.display import ProgressDisplay, console, summary_table
    from spikepod.spec import load_spec
    from spikepod_engine.train import trainer

    class Terminal(trainer.Observer):
        stopping = False

        def progress(self, label: str, done: int, total: int) -> None:
            if label == "training" and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                self.handle_signals(not self.stopping)
            display.advance(label, done, total)

        def message(self, text: str) -> None:
            display.say(text)

        def should_stop(self) -> bool:
            return self.stopping or time.monotonic() > deadline

        def handle_signals(self, wanted: bool) -> None:
            signal.signal(signal.SIGTERM, self.stop if wanted else signal.SIG_DFL)
            signal.signal(signal.SIGINT, self.stop if wanted else signal.default_int_handler)

        def stop(self, number: int, frame: FrameType | None) -> None:
            """The first signal waits for the batch to end; a second one does not."""
            self.stopping = True
            self.handle_signals(False)

    spec = load_spec(spec_file, overrides or [])
    spec.map_inputs(require_local)
    terminal = Terminal()
    deadline = time.monotonic() + (spec.resources.max_time or math.inf)
    with ProgressDisplay() as display:
        summary = trainer.train(
            spec, out, terminal, resume=resume, checkpoint_seconds=_checkpoint_seconds()
        )
    if summary is None:
        cause = "stopped" if terminal.stopping else "resources.max_time ran out; stopped"
        raise SpikepodError(f"{cause}, with a checkpoint: add --resume to the command to go on")
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        table = summary_table(summary)
        table.add_row("files", str(out))
        console().print(table)


def require_local(key: str, source: str) -> str:
    """Refuse an input that only the service has."""
    if source.startswith(("sha256:", "dataset:", "job:")):
        raise InputError(f"{key}: {source} lives in the service; use `spikepod submit`, or a path")
    return source


def _checkpoint_seconds() -> float:
    text = os.environ.get("SPIKEPOD_CHECKPOINT_SECONDS") or "60"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InputError(f"SPIKEPOD_CHECKPOINT_SECONDS should be a number of seconds, not {text!r}")
    return seconds
