"""Reads a network of snnTorch's modules. It goes by their attributes, and imports none of it."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from spikepod.errors import InputError
from spikepod_engine.backends.reference.formulas import surrogate
from spikepod_engine.model.graph import Surrogate
from spikepod_engine.torch.layers import SpikingStack
from spikepod_engine.torch.module import SpikingNetwork

_WEIGHTS = ("Linear", "Conv1d", "Conv2d")
_NEURONS = ("Leaky", "RLeaky", "Synaptic", "RSynaptic")
_POOLS = ("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d")
_KNOWN = (*_WEIGHTS, *_NEURONS, *_POOLS, "Dropout", "Flatten", "Identity")
# Attributes with the only value that has a counterpart here.
_PLAIN = {
    "inhibition": False,
    "state_quant": False,
    "reset_delay": True,
    "graded_spikes_factor": 1,
    "surrogate_disable": False,
    "conv2d_channels": None,
    "groups": 1,
    "padding_mode": "zeros",
    "ceil_mode": False,
}
_ORDER = (
    "A layer is a Linear or a Conv, a neuron, and then any Dropout and pool. If the modules run in "
    "another order than they are defined in, give them as a list"
)


@dataclass
class _Layer:
    name: str  # of its last module
    keys: dict[str, Any]  # of a spec's layer
    tensors: dict[str, torch.Tensor]
    neuron: Any = None
    gain: float = 1  # from a sum of spikes to what its pool sends
    inputs: int = 0  # of a Linear


@torch.enable_grad()  # which tensors train is read from what is computed of them
def from_snntorch(
    net: torch.nn.Module | Sequence[torch.nn.Module],
    inputs: int | Sequence[int] | None = None,
    *,
    spikes: bool = False,
    reduce: str | None = None,
    surrogate: Mapping[str, Any] | None = None,
    **options: Any,
) -> SpikingNetwork | SpikingStack:
    """A copy of an snnTorch network, with its weights. What has no counterpart is refused by name.

    - `net` is a module, whose parts are taken in the order in which it defines them, or a list of
      modules. Its `forward` is not read.
    - `inputs` is (channels, height, width), for a network that begins with a convolution.
    - The last layer becomes the readout. If it spikes, the output is its counts. If it has no reset
      or no neuron, the output is its membranes under `reduce`, by default their mean.
    - With `spikes`, the result is a `SpikingStack`, which gives the last layer's spikes.
    - `surrogate` is a spec's section, in place of the neurons' `spike_grad`.
    - `options` are the keywords of `SpikingNetwork`. Here `grad_threshold` is None by default, for
      snnTorch's own gradients; 0.9 is much faster.
    """
    layers = _layers(net)
    hidden = layers if spikes else layers[:-1]
    if not hidden:
        raise InputError("the network has one layer, and so no readout: set spikes=True")
    if (inputs := layers[0].inputs if inputs is None else inputs) == 0:
        raise InputError("a convolution needs inputs=(channels, height, width)")
    if reduce and (spikes or _fires(layers[-1])):
        raise InputError(f"reduce is for membranes, but {layers[-1].name} gives spikes")
    model: dict[str, Any] = {"layers": [_hidden(layer) for layer in hidden]}
    model["surrogate"] = surrogate or _surrogate(layers)
    options = {"grad_threshold": None} | options
    module: SpikingNetwork | SpikingStack
    if not spikes:
        model["readout"] = _readout(layers[-1], reduce)
        module = SpikingNetwork(inputs, layers[-1].keys["size"], model, **options)
    elif layers[-1].gain == 1:
        module = SpikingStack(inputs, model, **options)
    else:
        raise InputError(f"{layers[-1].name}: a last pool can sum spikes, but not average them")
    holders = [*module.layers] if spikes else [*module.layers, module.readout]
    for layer, holder, gain in zip(layers, holders, [1, *(x.gain for x in layers)], strict=False):
        _copy(layer, holder, gain)
    return module.train(getattr(net, "training", True))


def _parts(name: str, module: Any) -> Iterator[tuple[str, str, Any]]:
    """The name, class and module of each part, in order."""
    kind, own = type(module).__name__, type(module).__module__.startswith(("torch.", "snntorch."))
    title = f"{name or 'the network'} ({kind})"
    if own and kind in _KNOWN:
        for key, plain in _PLAIN.items():
            if torch.as_tensor(getattr(module, key, plain) != plain).any():
                raise InputError(f"{title}: spikepod has only {key}={plain!r}")
        yield title, kind, module
        return
    if isinstance(module, list | tuple):
        children = {str(position): child for position, child in enumerate(module)}
    elif isinstance(module, torch.nn.Module) and not any(True for _ in module.parameters(False)):
        children = module._modules  # `children` would leave out a module that stands twice
    else:
        children = {}
    if not children:
        raise InputError(f"{title} has no counterpart; these have: {', '.join(_KNOWN)}")
    for key, child in children.items():
        yield from _parts(f"{name}.{key}".lstrip("."), child) if child is not None else ()


def _layers(net: Any) -> list[_Layer]:
    layers: list[_Layer] = []
    for name, kind, module in _parts("", net):
        last = layers[-1] if layers else None
        if kind in ("Flatten", "Identity"):
            continue
        if kind in _WEIGHTS and (last is None or last.neuron is not None):
            layers.append(_weights(name, module))
        elif kind in _NEURONS and last and last.neuron is None:
            last.name, last.neuron = name, module
        elif last is None or last.neuron is None or "pool" in last.keys:
            raise InputError(f"{name} is out of place. {_ORDER}")
        elif kind == "Dropout" and "dropout" not in last.keys:
            last.keys["dropout"] = module.p
        elif kind in _POOLS:
            _add_pool(last, name, module)
        else:
            raise InputError(f"{name} is out of place. {_ORDER}")
    if not layers:
        raise InputError(f"the network has no layer. {_ORDER}")
    return layers


def _pair(given: int | Sequence[int], axes: int, other: int = 1) -> list[int]:
    """As [height, width]. One axis is the width."""
    return [other] * (2 - axes) + ([given] * axes if isinstance(given, int) else list(given))


def _weights(name: str, module: Any) -> _Layer:
    tensors = {"weight": module.weight} | ({} if module.bias is None else {"bias": module.bias})
    if isinstance(module, torch.nn.Linear):
        return _Layer(name, {"size": module.out_features}, tensors, inputs=module.in_features)
    axes, padding = len(module.kernel_size), module.padding
    if padding == "valid" or (padding == "same" and all(k % 2 for k in module.kernel_size)):
        padding = [k // 2 * (padding == "same") for k in module.kernel_size]
    if set(module.dilation) != {1} or padding == "same":
        raise InputError(f"{name}: spikepod has no dilation, and pads both sides alike")
    conv = {
        "channels": module.out_channels,
        "kernel": _pair(module.kernel_size, axes),
        "stride": _pair(module.stride, axes),
        "padding": _pair(padding, axes, 0),
    }
    weight = module.weight.unsqueeze(2) if axes == 1 else module.weight
    return _Layer(name, {"conv": conv}, tensors | {"weight": weight})


def _add_pool(layer: _Layer, name: str, module: Any) -> None:
    kind, axes = type(module).__name__[:3], int(type(module).__name__[-2])
    size, dilation = _pair(module.kernel_size, axes), _pair(getattr(module, "dilation", 1), axes)
    if (
        _pair(module.stride, axes) != size
        or any(_pair(module.padding, axes, 0))
        or max(dilation) > 1
    ):
        raise InputError(f"{name}: a pool's windows must lie side by side, with no padding")
    layer.keys["pool"] = {"size": size, "kind": "max" if kind == "Max" else "sum"}
    if kind == "Avg":
        layer.gain = 1 / (getattr(module, "divisor_override", None) or math.prod(size))


def _fires(layer: _Layer) -> bool:
    return layer.neuron is not None and layer.neuron.reset_mechanism != "none"


def _constant(layer: _Layer, key: str) -> float:
    """A setting that has one value here, and does not train."""
    values = getattr(layer.neuron, key)
    if values.min() != values.max():
        raise InputError(f"{layer.name}: spikepod has one {key} for all these neurons")
    if values.requires_grad:
        warnings.warn(f"{layer.name}: its {key} is copied, but no longer learns", stacklevel=1)
    return float(values.detach().max())


def _hidden(layer: _Layer) -> dict[str, Any]:
    """The spec's layer. The neuron's tensors join `layer.tensors`."""
    neuron, tensors, kind = layer.neuron, layer.tensors, type(layer.neuron).__name__
    if not _fires(layer):
        raise InputError(f"{layer.name}: a hidden layer needs a neuron that resets")
    if neuron.reset_mechanism == "zero" and kind != "Leaky":
        raise InputError(
            f"{layer.name}: with reset_mechanism='zero' it also discards the input after a spike, "
            "which spikepod's neurons keep; 'subtract' is the same in both"
        )
    decays = {key: getattr(neuron, key) for key in ("beta", "alpha") if hasattr(neuron, key)}
    tensors |= {key: decay.clamp(0, 1) for key, decay in decays.items()}
    keys = {
        "neuron": "cuba" if "alpha" in decays else "lif",
        "reset": neuron.reset_mechanism,
        "threshold": _constant(layer, "threshold"),
        "learn_dynamics": any(decay.requires_grad for decay in decays.values()),
        "dropout": 0,
    }
    if kind.startswith("R") and neuron.all_to_all:
        keys["recurrent"], tensors["recurrent"] = "full", neuron.recurrent.weight
        if neuron.recurrent.bias is not None:
            tensors["bias"] = tensors.get("bias", 0) + neuron.recurrent.bias
    elif kind.startswith("R"):
        keys["recurrent"], tensors["recurrent"] = "self", neuron.recurrent.V
    means = {key: float(tensors[key].detach().float().mean()) for key in decays}
    return keys | means | layer.keys | {"bias": "bias" in tensors}


def _readout(layer: _Layer, reduce: str | None) -> dict[str, Any]:
    neuron = layer.neuron
    if layer.keys.keys() != {"size"} or (neuron and type(neuron).__name__ != "Leaky"):
        raise InputError(
            f"{layer.name}: a readout is a Linear, alone or before a Leaky. With spikes=True, any "
            "layer can be the last"
        )
    layer.tensors.setdefault("bias", torch.zeros(()))
    beta = min(max(_constant(layer, "beta"), 0), 1) if neuron else 0
    if not _fires(layer):
        return {"kind": "leaky", "beta": beta, "reduce": reduce or "mean"}
    spiking = {"threshold": _constant(layer, "threshold"), "reset": neuron.reset_mechanism}
    return {"kind": "spike_count", "beta": beta} | spiking


def _surrogate(layers: list[_Layer]) -> dict[str, Any]:
    """The one whose slopes are those of every neuron's `spike_grad`, which is only a function."""
    distances, found = np.array([0, 0.02, -0.02, 0.3, -0.3, 2]), None
    for layer in filter(_fires, layers):
        at = torch.tensor(distances, requires_grad=True)
        slopes = torch.autograd.grad(layer.neuron.spike_grad(at).sum(), at)[0].numpy()
        near = max(float(slopes[1]), 1e-30)
        widths = {
            "straight_through": 1,
            "atan": 2 * slopes[0],
            "fast_sigmoid": 50 * (near**-0.5 - 1),
            "sigmoid": 4 * slopes[0],
        }
        guesses = [Surrogate(kind, float(f"{slope:.5g}")) for kind, slope in widths.items()]
        fitting = [
            guess
            for guess in ([found] if found else guesses)
            if guess.slope > 0 and np.allclose(surrogate(guess, distances), slopes, 1e-3, 1e-12)
        ]
        if not fitting:
            raise InputError(
                f"{layer.name}: all neurons need one spike_grad, of atan, fast_sigmoid, sigmoid or "
                "straight_through_estimator. surrogate={'kind': 'atan', 'slope': 2} replaces theirs"
            )
        found = fitting[0]
    assert found
    return {"kind": found.kind, "slope": found.slope}


def _copy(layer: _Layer, holder: torch.nn.Module, gain: float) -> None:
    for key, given in layer.tensors.items():
        own, values = getattr(holder, key), given.detach() * (gain if key == "weight" else 1)
        # A convolution's decays go by channel only if they lie along that axis of its maps.
        by_place = "conv" in layer.keys and key != "bias" and values.shape[-1:] not in ((), (1,))
        if own.ndim == 1 and by_place:
            raise InputError(f"{layer.name}: a convolution has one {key} for each channel")
        if own.ndim == 1 and values.numel() in (1, len(own)):
            values = values.flatten().expand_as(own)
        if values.shape != own.shape:
            raise InputError(
                f"{layer.name}: its {key} has the shape {list(given.shape)}, but by what comes "
                f"before it should have {list(own.shape)}. A pool must be a module to be seen"
            )
        own.data.copy_(values)
        own.requires_grad_(given.requires_grad and isinstance(own, torch.nn.Parameter))
