"""`spikepod.train`, `spikepod.load` and the model that they give: the engine with no service."""

from spikepod_engine.library.model import Model, load
from spikepod_engine.library.training import train

__all__ = ["Model", "load", "train"]
