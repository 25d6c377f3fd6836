"""NIR graphs as other tools might write them."""

from itertools import pairwise

import nir
import numpy as np

DT = 0.001


def write(path, nodes, edges=(), *, shape=(6,), outputs=3, metadata=None):
    """A chain of `nodes`, but for those whose names start with `loop`, and further `edges`."""
    nodes = {"in": nir.Input(np.array(shape)), **nodes, "out": nir.Output(np.array([outputs]))}
    chain = pairwise(name for name in nodes if not name.startswith("loop"))
    graph = nir.NIRGraph(nodes, [*chain, *edges], metadata=metadata or {}, type_check=False)
    nir.write(path, graph)
    return graph


class Draw:
    """Nodes whose values differ by neuron, under which some neurons fire and some do not."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def between(self, low, high, shape):
        return self.rng.uniform(low, high, shape)

    def linear(self, to, of):
        return nir.Linear(self.rng.normal(0.5 / of, 1.5 / of**0.5, (to, of)))

    def affine(self, to, of):
        return nir.Affine(self.linear(to, of).weight, self.between(0, 0.2, to))

    def conv(self, to, maps, size, stride=1, padding=0, dilation=1, groups=1):
        weight = self.linear(to, maps[0] // groups * size**2).weight.reshape(to, -1, size, size)
        bias = self.between(0, 0.2, to)
        return nir.Conv2d(maps[1:], weight, stride, padding, dilation, groups, bias)

    def delay(self, shape, least=0, most=3):
        return nir.Delay(self.rng.integers(least, most + 1, shape) * DT)

    def li(self, shape, **fields):
        tau, r = self.between(1.5, 8, shape) * DT, self.between(2, 5, shape)
        return _set(nir.LI(tau, r, self.between(-0.3, 0.3, shape)), fields)

    def lif(self, shape, **fields):
        li = self.li(shape)
        return _set(nir.LIF(li.tau, li.r, li.v_leak, self.between(0.5, 2, shape)), fields)

    def cuba(self, shape, **fields):
        lif, current = self.lif(shape), self.li(shape)
        node = nir.CubaLIF(
            current.tau, lif.tau, lif.r, 0 * lif.r, lif.v_threshold, w_in=current.r / 2
        )
        return _set(node, fields)

    def spiking_integrator(self, shape, **fields):
        r, threshold = self.between(0.3, 1, shape) / DT, self.between(0.5, 2, shape)
        return _set(nir.IF(r, threshold), fields)

    def maps(self, shape):
        """`LIF` neurons that differ only by channel."""
        fields = vars(self.lif((shape[0], 1, 1)))
        keys = ("tau", "r", "v_leak", "v_threshold")
        return nir.LIF(*(np.broadcast_to(fields[key], shape).copy() for key in keys))


def _set(node, fields):
    for key, value in fields.items():
        setattr(node, key, value + np.zeros_like(node.r) if key != "metadata" else value)
    return node


def pool(size, stride=None, padding=0, kind=nir.SumPool2d):
    return kind(*(np.array([n, n]) for n in (size, stride or size, padding)))


def flatten(*shape):
    return nir.Flatten(np.array(shape), start_dim=0)


def cycle(*names):
    return list(pairwise([*names, names[0]]))
