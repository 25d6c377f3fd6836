"""The text that NVRTC compiles: the files of `kernels/cuda`, as the wheel ships them."""

import json
import re
from importlib.resources import files

from spikepod_engine.equations.source import header
from spikepod_engine.model.neurons import Lif

# CuPy adds the GPU's architecture, and flushes denormals.
OPTIONS = ("--std=c++17",)
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def source(file: str, neuron: Lif | None = None, /, **macros: str | int | bool) -> str:
    """A `.cu` file after its macros, with its headers pasted in, and that neuron's struct.

    CuPy caches a binary under its text. With nothing left to include, an upgrade can never meet a
    stale one.
    """
    folder = files(__package__) / "kernels"
    seen = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        if name == "built_in_neurons.hpp" and neuron:
            return header({neuron.kernel: neuron.equations})
        text = (folder / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return _INCLUDE.sub(lambda match: paste(match[1]), text)

    defines = "".join(f"#define {name} {json.dumps(value)}\n" for name, value in macros.items())
    # CuPy writes the text to a file in the locale's encoding, which may lack the comments' Greek.
    return defines + paste(file).encode("ascii", "ignore").decode()
