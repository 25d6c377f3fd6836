"""From a graph's stages to a spec's `model` section and its tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikepod.spec.model import MAX_CONV_NEURONS, MAX_LAYER_SIZE, Reset
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer import linear, weights
from spikepod_engine.nir.importer.euler import MAX_DELAY, Clock
from spikepod_engine.nir.importer.linear import Budget, Kernel
from spikepod_engine.nir.importer.neurons import Neurons, neurons_of, short
from spikepod_engine.nir.importer.nodes import POOLS, PORT, Node, Shape
from spikepod_engine.nir.importer.pathways import Pathway, sized
from spikepod_engine.nir.importer.wiring import Route, Stage

Keys = dict[str, Any]


@dataclass
class Layers:
    """A graph in the terms of a spec."""

    model: Keys
    tensors: Tensors = field(default_factory=dict)
    origins: dict[str, Node] = field(default_factory=dict)  # of layers.0, … and readout
    maps: Shape | None = None  # the input, as a first convolution sees it

    @property
    def relays(self) -> bool:
        """Whether the readout only repeats the spikes of the last hidden layer."""
        counts = self.model["readout"]["kind"] == "spike_count"
        return bool(counts and self.origins["readout"].kind == "Output")


def layers_of(stages: list[Stage], clock: Clock, resets: Mapping[Node, Reset]) -> Layers:
    """Raises `BadData`, naming the node that cannot be run."""
    if _all_wait(stages, clock):
        try:
            return _Builder(clock, resets, lag=1).build(stages)
        except _NeedsRelay:
            pass
    return _Builder(clock, resets, lag=0).build(stages)


class _NeedsRelay(Exception):
    """`layer_delay` would hold back the readout that only counts the last layer's spikes."""


def _all_wait(stages: list[Stage], clock: Clock) -> bool:
    """Whether `layer_delay` can stand for a step of each delay. A convolution takes no other."""
    later = stages[1:-1] if _only_hands_on(stages[-1].forward) else stages[1:]
    return bool(later) and all(
        any(n.kind == "Delay" and clock.steps(n, n.numbers("delay")).all() for n in stage.forward)
        for stage in later
    )


def _only_hands_on(route: Route) -> bool:
    return all(node.kind in (PORT, "Flatten") for node in route)


class _Builder:
    def __init__(self, clock: Clock, resets: Mapping[Node, Reset], lag: int) -> None:
        self._clock, self._resets, self._lag, self._budget = clock, resets, lag, Budget()
        self._layers: list[Keys] = []
        self._result = Layers({"layers": self._layers, "layer_delay": lag})
        self._sent: Shape = ()

    def build(self, stages: list[Stage]) -> Layers:
        *spiking, output = stages
        self._sent = spiking[0].source.shape("shape")
        with sized(spiking[0].source):
            self._budget.take_signals(self._sent)
        for stage in spiking:
            with sized(stage.node):
                forward, loop = self._pathways(stage)
                self._budget.take_signals(forward.shape)
                neurons = neurons_of(
                    stage.node, self._resets[stage.node], forward, loop, self._clock
                )
                is_last = stage is spiking[-1] and _only_hands_on(output.forward)
                if is_last and self._layers and not loop and neurons.built_in == "lif":
                    self._counted_readout(stage.node, forward, neurons)
                    break
                self._hidden(stage.node, forward, loop, neurons)
        else:
            with sized(output.node):
                self._plain_readout(output)
        return self._result

    def _pathways(self, stage: Stage) -> tuple[Pathway, Pathway | None]:
        pool = self._own_pool(stage.forward)
        forward = Pathway(self._sent, self._clock, self._budget)
        forward.follow(tuple(node for node in stage.forward if node is not pool))
        if pool and (share := weights.share(pool)) != 1:
            forward.scale_weights(np.full(math.prod(forward.shape), share))
        if stage.loop is None:
            return forward, None
        loop = Pathway(forward.shape, self._clock, self._budget)
        loop.follow(stage.loop, counted=stage.forward)
        if math.prod(loop.shape) != math.prod(forward.shape):
            raise stage.node.fault(
                f"receives {list(forward.shape)}, but {list(loop.shape)} from its recurrence"
            )
        loop.shape = forward.shape
        return forward, loop

    def _own_pool(self, route: Route) -> Node | None:
        """The first node, if the convolution below can sum its windows."""
        first = next((node for node in route if node.kind != PORT), None)
        if first and first.kind in POOLS and self._layers and "conv" in self._layers[-1]:
            (size, stride, padding), (channels, height, width) = weights.window(first), self._sent
            if size == stride and not any(padding) and size[0] <= height and size[1] <= width:
                self._layers[-1]["pool"] = {"size": list(size)}
                self._sent = channels, height // size[0], width // size[1]
                return first
        return None

    def _hidden(self, node: Node, forward: Pathway, loop: Pathway | None, neurons: Neurons) -> None:
        name, kernel = f"layers.{len(self._layers)}", forward.weights
        values = {"bias": neurons.bias} if neurons.bias.any() else {}
        values |= neurons.values
        obstacle = self._against_convolution(forward, loop, values)
        if isinstance(kernel, Kernel) and not obstacle:
            keys = self._convolution(name, node, kernel)
            values = {key: x.reshape(len(kernel.weight), -1)[:, 0] for key, x in values.items()}
        else:
            preface = f"cannot stay a convolution, since {obstacle}. As a dense layer it "
            with sized(node, preface if isinstance(kernel, Kernel) else ""):
                keys = {"size": math.prod(forward.shape)} | self._dense(name, node, forward)
                keys |= self._recurrence(name, node, loop) if loop else {}
        for key, x in values.items():
            self._keep(f"{name}.{key}", x, node)
        keys |= self._neuron(neurons) | {"bias": "bias" in values, "dropout": 0}
        self._layers.append(keys)
        self._sent, self._result.origins[name] = forward.shape, node

    def _against_convolution(
        self, forward: Pathway, loop: Pathway | None, values: dict[str, Array]
    ) -> str | None:
        if not isinstance(kernel := forward.weights, Kernel):
            return None
        if loop:
            return "it is recurrent"
        if self._layers and not ("conv" in self._layers[-1] and kernel.source == self._sent):
            return "it follows a dense layer"
        if forward.receiver_delays is not None or np.any(forward.sender_delays != self._own_lag):
            return "its input is delayed"
        if any(linear.by_channel(x, kernel.shape) is None for x in values.values()):
            return "the neurons of one map differ"
        return None

    @property
    def _own_lag(self) -> int:
        return self._lag if self._layers else 0

    def _convolution(self, name: str, node: Node, kernel: Kernel) -> Keys:
        if (size := math.prod(kernel.shape)) > MAX_CONV_NEURONS:
            raise node.fault(f"has {size:,} neurons; the limit is {MAX_CONV_NEURONS:,}")
        self._keep(f"{name}.weight", kernel.weight, node)
        self._result.maps = self._result.maps or kernel.source
        sizes = {"kernel": kernel.size, "stride": kernel.stride, "padding": kernel.padding}
        return {"conv": {"channels": len(kernel.weight)} | {k: list(x) for k, x in sizes.items()}}

    def _dense(self, name: str, node: Node, forward: Pathway) -> Keys:
        if (size := math.prod(forward.shape)) > MAX_LAYER_SIZE:
            raise linear.TooLarge(f"has {size:,} neurons; the limit is {MAX_LAYER_SIZE:,}")
        assert forward.weights is not None
        self._keep(f"{name}.weight", linear.matrix_of(forward.weights, self._budget), node)
        return self._delay(name, "delay", forward, forward.delays() - self._own_lag)

    def _recurrence(self, name: str, node: Node, loop: Pathway) -> Keys:
        if loop.receiver_delays is not None:
            assert loop.last_delay
            raise loop.last_delay.fault(
                "in a cycle, delays that differ must come before the weights, one for each sender"
            )
        assert loop.weights is not None
        matrix = linear.matrix_of(loop.weights, self._budget)
        delay = self._delay(name, "recurrent_delay", loop, loop.sender_delays)
        is_full = bool(delay) or np.count_nonzero(matrix) > np.count_nonzero(matrix.diagonal())
        self._keep(f"{name}.recurrent", matrix if is_full else matrix.diagonal(), node)
        return {"recurrent": "full" if is_full else "self"} | delay

    def _delay(self, name: str, key: str, pathway: Pathway, steps: Array) -> Keys:
        if not steps.any():
            return {}
        assert pathway.last_delay
        if (longest := int(steps.max())) > MAX_DELAY:
            raise pathway.last_delay.fault(
                f"delays by {longest:,} steps; the limit is {MAX_DELAY:,}"
            )
        self._keep(f"{name}.{key}", steps, pathway.last_delay)
        per = "sender" if steps.ndim == 1 else "synapse"
        return {key: {"max": longest, "per": per, "learn": False}}

    def _neuron(self, neurons: Neurons) -> Keys:
        """The spec's values only describe the layer: the tensors have each neuron's."""
        typical = {name: short(np.median(x)) for name, x in neurons.values.items()}
        keys = {"threshold": neurons.threshold}
        if neurons.built_in:
            return {"neuron": neurons.built_in, **typical, **keys, "reset": neurons.reset}
        known, own = self._result.model.setdefault("neurons", {}), neurons.definition()
        name = next((name for name in known if known[name] == own), f"nir_{len(known)}")
        known[name] = own
        return {"neuron": name, "parameters": typical, **keys}

    def _counted_readout(self, node: Node, forward: Pathway, neurons: Neurons) -> None:
        keys = {"kind": "spike_count", "threshold": neurons.threshold, "reset": neurons.reset}
        self._readout(node, forward, neurons.bias, neurons.values["beta"], keys)

    def _plain_readout(self, output: Stage) -> None:
        """Of membranes or sums; or a relay, which repeats each spike of the last layer."""
        relays = all(node.kind in (PORT, "Flatten", "Delay") for node in output.forward)
        if self._lag and _only_hands_on(output.forward):
            raise _NeedsRelay
        forward, _ = self._pathways(output)
        if forward.drive.any():
            raise output.node.fault(f"a readout cannot add a bias after {forward.integrator}")
        if forward.late_bias.any():
            assert forward.last_delay
            raise forward.last_delay.fault(
                "a readout that does not spike cannot delay a bias; put the Delay before it"
            )
        size = math.prod(forward.shape)
        forward.scale(np.ones(size))
        keys = {"kind": "spike_count", "threshold": 0.5, "reset": "zero"} if relays else {}
        beta = np.zeros(size) if forward.decay is None else forward.decay
        self._readout(forward.integrator or output.node, forward, forward.bias, beta, keys)

    def _readout(self, node: Node, forward: Pathway, bias: Array, beta: Array, keys: Keys) -> None:
        keys = {"kind": "leaky", **keys, "beta": short(np.median(beta))}
        if np.ptp(beta.astype(np.float32)) > 0:
            keys["own_beta"] = True
            self._keep("readout.beta", beta, node)
        self._keep("readout.bias", bias, node)
        self._result.model["readout"] = keys | self._dense("readout", node, forward)
        self._result.origins["readout"] = node

    def _keep(self, name: str, values: Array, node: Node) -> None:
        self._result.tensors[name] = tensor = np.array(values, np.float32, order="C")
        if not np.isfinite(tensor).all():
            raise node.fault(f"gives {name} values that are too large for float32")
