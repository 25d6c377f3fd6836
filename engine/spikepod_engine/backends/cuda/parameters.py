"""The weights on the device, their gradients, and the optimiser of `optimizer.cu`."""

import math
from typing import get_args

import numpy as np

from spikepod.spec import Train
from spikepod_engine.backends.base import Setup, pack_step, unpack_step
from spikepod_engine.backends.cuda.device import Device, DeviceArray, pitch
from spikepod_engine.backends.reference.optimizer import BETA1, BETA2
from spikepod_engine.model.network import Network, Tensors
from spikepod_engine.model.neurons import Array, neuron_of

_RULE = np.dtype([("kind", "i4"), ("low", "f4"), ("high", "f4")])
_KINDS = ("fixed", "weight", "decay", "gain")
_UPDATE = np.dtype(
    [("optimizer", "i4")]
    + [(name, "f4") for name in ("lr", "weight_decay", "clip", "m_correction", "v_correction")]
)
_OPTIMIZERS = get_args(Train.model_fields["optimizer"].annotation)
_THREADS = 256
_MOST_BLOCKS = 1024


class Layout:
    """Where each tensor lies in one padded array: the vectors, then the matrices as [from, to].

    A layer's vectors are its bias, its `self` recurrence and its neuron's parameters. The first
    two have a place even where the layer lacks them.
    """

    def __init__(self, network: Network) -> None:
        self.tensors = network.tensors()
        self.starts: dict[str, int] = {}
        self.floats = 0
        for index, layer in enumerate(network.model.layers):
            for name in ("bias", "recurrent", *(p.name for p in neuron_of(layer).parameters)):
                self._place(f"layers.{index}.{name}", (layer.size,))
        self._place("readout.bias", self.tensors["readout.bias"].shape)
        self.vector_floats = self.floats
        for name, info in self.tensors.items():
            if len(info.shape) == 2:
                self._place(name, info.shape)

    def _place(self, name: str, shape: tuple[int, ...]) -> None:
        self.starts[name] = self.floats
        self.floats += math.prod(map(pitch, shape))

    def padded(self, flat: DeviceArray | Array, name: str) -> DeviceArray:
        """A view of a tensor as the kernels see it."""
        shape = tuple(pitch(size) for size in reversed(self.tensors[name].shape))
        return flat[self.starts[name] : self.starts[name] + math.prod(shape)].reshape(shape)

    def tensor(self, flat: Array, name: str) -> Array:
        """A view of a tensor as the weights file has it."""
        view: Array = self.padded(flat, name).T[tuple(map(slice, self.tensors[name].shape))]
        return view

    def rules(self) -> Array:
        """How the optimiser treats each value of the vectors. Padding stays fixed."""
        rules = np.zeros(self.vector_floats, _RULE)
        for name, info in self.tensors.items():
            if info.trained and len(info.shape) == 1:
                p = info.dynamics
                kind, low, high = (p.kind, p.low, p.high) if p else ("weight", 0, 0)
                self.tensor(rules, name)[:] = (_KINDS.index(kind), low, high)
        return rules


class Parameters:
    """`working` holds what products multiply by: the weights, or their float16 rounding."""

    def __init__(self, device: Device, setup: Setup) -> None:
        self._train = setup.train
        self.layout = layout = Layout(setup.network)
        self._trained = [name for name, info in layout.tensors.items() if info.trained]
        self.weights, self.gradient = device.empty(layout.floats), device.empty(layout.floats)
        halved = setup.network.precision == "float16"
        self._rounded = device.empty(layout.floats) if halved else None
        self.working = self._rounded if halved else self.weights
        keys = "" if setup.train.optimizer == "sgd" else "mv"
        self._moments = {key: device.empty(layout.floats) for key in keys}
        self._updates = 0
        self._dvectors = device.empty(setup.train.batch_size * layout.vector_floats)
        self._rules = device.upload(layout.rules().view(np.int32))
        self._blocks = min(_MOST_BLOCKS, math.ceil(layout.floats / (4 * _THREADS)))
        self._squares = device.empty(self._blocks, np.float64)
        self._finish_gradient = device.kernel("optimizer.cu", "finish_gradient")
        self._update = device.kernel("optimizer.cu", "update")

    def vectors(self, prefix: str) -> tuple[DeviceArray, DeviceArray]:
        """Where a layer's vectors start, and where the first sample's gradients of them do."""
        start = self.layout.starts[prefix + "bias"]
        return self.weights[start:], self._dvectors[start:]

    def load(self, weights: Tensors, moments: Tensors) -> None:
        """See `Backend.load`."""
        flat = self._pack({name: weights[name] for name in self.layout.tensors})
        self.weights.set(flat)
        if self._rounded is not None:
            with np.errstate(over="ignore"):
                self._rounded.set(flat.astype(np.float16).astype(np.float32))
        for key, array in self._moments.items():
            array.set(self._pack({n: moments[f"{key}.{n}"] for n in self._trained if moments}))
        self._updates = unpack_step(moments)

    def _pack(self, tensors: Tensors) -> Array:
        flat = np.zeros(self.layout.floats, np.float32)
        for name, tensor in tensors.items():
            self.layout.tensor(flat, name)[:] = tensor
        return flat

    def read_weights(self) -> Tensors:
        """See `Backend.weights`."""
        flat = self.weights.get()
        return {name: self.layout.tensor(flat, name).copy() for name in self.layout.tensors}

    def read_moments(self) -> Tensors:
        """See `Backend.moments`."""
        moments = {"step": pack_step(self._updates)} if self._moments else {}
        for key, array in self._moments.items():
            flat = array.get()
            moments |= {f"{key}.{n}": self.layout.tensor(flat, n).copy() for n in self._trained}
        return moments

    def update(self, samples: int, lr: float, norm_out: DeviceArray) -> None:
        """Apply the gradients that the backward pass left."""
        self._updates += 1
        train, grid = self._train, (self._blocks,)
        sizes = self.layout.vector_floats, np.int64(self.layout.floats)
        settings = (
            _OPTIMIZERS.index(train.optimizer),
            lr,
            train.weight_decay,
            math.inf if train.clip is None else train.clip,
            1 - BETA1**self._updates,
            1 - BETA2**self._updates,
        )
        self._finish_gradient(
            grid,
            _THREADS,
            *(self.gradient, self._squares),
            *(self._dvectors, self.weights, self._rules, samples, *sizes),
        )
        self._update(
            grid,
            _THREADS,
            *(self.weights, self._rounded, self._moments.get("m"), self._moments.get("v")),
            *(norm_out, self.gradient, self._squares, self._rules),
            *(np.array(settings, _UPDATE), *sizes),
        )
