"""Folds the nodes between two layers of spiking neurons into one connection.

All of them are linear, so whatever their order they come to

    senders ─▶ delays ─▶ weights ─▶ delays ─▶ + bias ─▶ a decaying current ─▶ + drive
"""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np

from spikepod_engine.model.neurons import Array
from spikepod_engine.nir.importer import linear, weights
from spikepod_engine.nir.importer.euler import Clock, Step
from spikepod_engine.nir.importer.linear import Budget, Kernel, Map, TooLarge
from spikepod_engine.nir.importer.nodes import Node, Shape
from spikepod_engine.nir.importer.wiring import Route


@contextmanager
def sized(node: Node, preface: str = "") -> Iterator[None]:
    """Blame that node for what grows too large."""
    try:
        yield
    except TooLarge as error:
        raise node.fault(f"{preface}{error}") from None


class Pathway:
    """Arrays are flat, with a value for each receiver unless they say otherwise."""

    def __init__(self, source: Shape, clock: Clock, budget: Budget) -> None:
        self.shape, self._clock, self._budget = source, clock, budget
        self.weights: Map | None = None  # None hands each sender on
        self.sender_delays = np.zeros(math.prod(source), np.int64)
        self.receiver_delays: Array | None = None  # only if they differ
        self.bias, self.drive, self.late_bias = np.zeros((3, math.prod(source)))
        self.wait: Array = np.zeros(1, np.int64)  # steps until `late_bias` sets in
        self.decay: Array | None = None
        self.integrator: Node | None = None  # whose decay that is
        self.last_delay: Node | None = None

    def follow(self, route: Route, counted: Collection[Node] = ()) -> None:
        """Add these nodes. The constants of those that are `counted` arrive by another pathway."""
        for node in route:
            with sized(node):
                self._add(node, node not in counted)
                self._budget.take_signals(self.shape if node.kind == "Delay" else ())

    def _add(self, node: Node, constants: bool) -> None:
        match node.kind:
            case "Flatten":
                self.shape = (math.prod(self.shape),)
            case "Affine" | "Linear":
                self._through(node, weights.matrix(node, self.shape))
            case "Conv2d":
                self._through(node, weights.convolution(node, self.shape, self._budget))
            case "SumPool2d" | "AvgPool2d":
                self._through(node, weights.pool(node, self.shape, self._budget))
            case "Delay":
                self._delay(node)
            case "LI" | "I":
                step = self._clock.membrane(node, self.shape)
                self.integrate(node, step._replace(leak=step.leak * constants))
        if constants and node.kind in ("Affine", "Conv2d"):
            self.add_constant(node.each("bias", self.shape, 0))

    def add_constant(self, values: Array) -> None:
        """To what the pathway brings at each step."""
        if self.decay is None:
            self.bias = self.bias + values
        else:
            self.drive = self.drive + values

    def scale(self, gain: Array) -> None:
        """All that it brings."""
        self.scale_weights(gain)
        self.bias, self.drive, self.late_bias = (gain * x for x in self._constants)

    def scale_weights(self, gain: Array) -> None:
        """Only what it brings from the senders."""
        if self.weights is None:
            self.weights = linear.identity(self.shape, self._budget)
        self.weights = linear.scaled(self.weights, gain, self._budget)

    def integrate(self, node: Node, step: Step) -> None:
        """Make it a decaying current."""
        if self.integrator:
            raise node.fault(
                f"follows {self.integrator}, but a layer has at most one decaying current before "
                "its spiking neurons, and a readout none"
            )
        self._budget.take_signals(self.shape)
        self.scale(step.gain)
        self.add_constant(step.leak)
        self.decay, self.integrator = step.decay, node

    @property
    def _constants(self) -> tuple[Array, Array, Array]:
        return self.bias, self.drive, self.late_bias

    def _through(self, node: Node, own: Map) -> None:
        """Only what all neurons share can be moved past a sum over them."""
        if self.receiver_delays is not None:
            raise node.fault(
                f"sums what {self.last_delay} has delayed unevenly, after other weights"
            )
        if self.decay is not None and np.ptp(self.decay) > 0:
            raise node.fault(
                f"sums the membranes of {self.integrator}, whose time constants differ, but layers "
                "can only hand on spikes"
            )
        self.shape = own.shape if isinstance(own, Kernel) else own.shape[:1]
        self._budget.take_signals(self.shape)
        size = math.prod(self.shape)
        self.bias, self.drive, self.late_bias = (
            linear.apply(own, x) if x.any() else np.zeros(size) for x in self._constants
        )
        self.decay = None if self.decay is None else np.full(size, self.decay[0])
        self.weights = (
            own if self.weights is None else linear.product(own, self.weights, self._budget)
        )

    def _delay(self, node: Node) -> None:
        steps, self.last_delay = self._clock.steps(node, node.each("delay", self.shape)), node
        if not steps.any():
            return
        if self.drive.any() or (self.bias.any() and self.late_bias.any()):
            raise node.fault("delays the biases of several nodes; put it before them")
        if np.ptp(steps) == 0:
            steps = steps[:1]
        if self.bias.any():
            self.late_bias, self.bias, self.wait = self.bias, np.zeros_like(self.bias), steps
        elif self.late_bias.any():
            self.wait = self.wait + steps
        if self.weights is None or len(steps) == 1:
            self.sender_delays = self.sender_delays + steps
        elif self.receiver_delays is None:
            self.receiver_delays = steps
        else:
            self.receiver_delays = self.receiver_delays + steps

    def delays(self) -> Array:
        """In steps: [from], or [to, from]."""
        if self.receiver_delays is None:
            return self.sender_delays
        self._budget.take_weights(len(self.receiver_delays), len(self.sender_delays))
        return np.asarray(self.receiver_delays[:, None] + self.sender_delays)
