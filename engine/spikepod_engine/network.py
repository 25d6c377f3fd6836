"""The name by which a `SpikingNetwork` that 0.1.0 pickled asks for this class."""

from spikepod_engine.model.network import Network

__all__ = ["Network"]
