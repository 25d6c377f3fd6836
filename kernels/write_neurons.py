"""Writes the built-in neurons' header from their equations: `write_neurons.py FILE`."""

import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    # A build has none of the libraries that the packages' own __init__.py files import.
    for package, folder in (("spikepod", "sdk"), ("spikepod_engine", "engine")):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(ROOT / folder / package)]
    from spikepod_engine.equations import built_in, source

    Path(sys.argv[1]).write_text(source.header(built_in.EQUATIONS), encoding="utf-8")
