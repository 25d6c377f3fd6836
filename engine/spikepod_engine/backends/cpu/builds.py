"""Which build of the kernels this processor runs."""

import os
from importlib import import_module

from spikepod.errors import InputError


def instruction_sets() -> list[str]:
    """The builds of the kernels that this processor can run, fastest first."""
    return list(import_module(f"{__package__}._processor").instruction_sets)


def instruction_set() -> str:
    """The fastest build, unless SPIKEPOD_ISA names another."""
    usable = instruction_sets()
    chosen = os.environ.get("SPIKEPOD_ISA") or usable[0]
    if chosen not in usable:
        raise InputError(f"SPIKEPOD_ISA is {chosen!r}, but this processor runs {', '.join(usable)}")
    return chosen
