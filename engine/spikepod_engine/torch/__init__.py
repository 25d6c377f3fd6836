"""The sparse layers as PyTorch modules. Needs the `torch` extra."""

try:
    from spikepod_engine.torch.layers import SpikingLayer, SpikingStack
    from spikepod_engine.torch.module import SpikingNetwork
    from spikepod_engine.torch.snntorch import from_snntorch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    message = "spikepod_engine.torch needs PyTorch: install spikepod with its `torch` extra"
    raise ModuleNotFoundError(message, name="torch") from None

__all__ = ["SpikingLayer", "SpikingNetwork", "SpikingStack", "from_snntorch"]
