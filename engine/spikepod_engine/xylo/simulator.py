"""Xylo's core in integers. At each step, for each neuron:

    i = decay(i + what spikes bring, dash_syn)
    v = decay(v, dash_mem) + i + bias
    n = clip(⌊v / threshold⌋, 0, most spikes);  v −= n · threshold

Spikes of hidden neurons arrive one step later. Every sum saturates at 16 bits. The chip's second
synaptic current and its aliases are left out, since no export uses them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikepod_engine.model.neurons import Array

LOWEST, HIGHEST = -(2**15), 2**15 - 1
MOST_INPUT_SPIKES, _MOST_HIDDEN_SPIKES, _MOST_OUTPUT_SPIKES = 15, 31, 1  # of one sender, a step


@dataclass(frozen=True)
class Parameters:
    """Named as in Rockpool's `XyloSim.from_specification`. Matrices are [from, to].

    `weights_in` reaches the first hidden neurons, and `weights_out` hears the last.
    """

    weights_in: Array
    weights_rec: Array
    weights_out: Array
    dash_syn: Array
    dash_mem: Array
    threshold: Array
    bias: Array
    dash_syn_out: Array
    dash_mem_out: Array
    threshold_out: Array
    bias_out: Array
    weight_shift_in: int = 0
    weight_shift_rec: int = 0
    weight_shift_out: int = 0


class Neurons(NamedTuple):
    """After a step: each is (samples, neurons), and the membrane has had its reset."""

    current: Array
    membrane: Array
    spikes: Array


class Simulator:
    """Runs some samples side by side, from rest."""

    def __init__(self, parameters: Parameters, samples: int) -> None:
        p = self._parameters = parameters
        hidden, outputs = len(p.threshold), len(p.threshold_out)
        from_input = np.pad(p.weights_in, [(0, 0), (0, hidden - p.weights_in.shape[1])])
        to_output = np.pad(p.weights_out, [(hidden - len(p.weights_out), 0), (0, 0)])
        self._in = _Synapses(from_input, p.weight_shift_in)
        self._rec = _Synapses(p.weights_rec, p.weight_shift_rec)
        self._out = _Synapses(to_output, p.weight_shift_out)
        self.hidden = Neurons(*np.zeros((3, samples, hidden), np.int64))
        self.output = Neurons(*np.zeros((3, samples, outputs), np.int64))

    def step(self, counts: Array) -> None:
        """Take each input's number of spikes, (samples, inputs)."""
        p, hidden, output = self._parameters, self.hidden, self.output
        current = self._in.deliver(np.minimum(counts, MOST_INPUT_SPIKES), hidden.current)
        current = _decay(self._rec.deliver(hidden.spikes, current), p.dash_syn)
        self.hidden = _fire(
            current, hidden.membrane, p.dash_mem, p.bias, p.threshold, _MOST_HIDDEN_SPIKES
        )
        current = _decay(self._out.deliver(hidden.spikes, output.current), p.dash_syn_out)
        self.output = _fire(
            current,
            output.membrane,
            p.dash_mem_out,
            p.bias_out,
            p.threshold_out,
            _MOST_OUTPUT_SPIKES,
        )

    def keep(self, samples: Array) -> None:
        """Go on with only these."""
        self.hidden = Neurons(*(x[samples] for x in self.hidden))
        self.output = Neurons(*(x[samples] for x in self.output))


class _Synapses:
    def __init__(self, weights: Array, shift: int) -> None:
        # No sum of a chip's weights reaches 2²⁴, so float32's fast products are exact.
        self._weights, self._sizes = np.array([weights, np.abs(weights)], np.float32)
        self._shift = shift

    def deliver(self, spikes: Array, current: Array) -> Array:
        """The currents after those spikes. Where a sum may saturate, senders take turns."""
        counts = spikes.astype(np.float32)
        total = current + self._shifted(counts @ self._weights)
        at_risk = (np.abs(current) + self._shifted(counts @ self._sizes) > HIGHEST).any(1)
        if at_risk.any():
            counts, in_turn = counts[at_risk], current[at_risk]
            for sender in np.flatnonzero(counts.any(0)):
                brought = self._shifted(counts[:, sender, None] * self._weights[sender])
                in_turn = _saturate(in_turn + brought)
            total[at_risk] = in_turn
        return np.asarray(total)

    def _shifted(self, sums: Array) -> Array:
        return sums.astype(np.int64) << self._shift


def _fire(
    current: Array, membrane: Array, dash: Array, bias: Array, threshold: Array, most: int
) -> Neurons:
    change = _saturate(_saturate(_decay(membrane, dash) - membrane + current) + bias)
    membrane = _saturate(membrane + change)
    spikes = (membrane // threshold).clip(0, most)
    return Neurons(current, membrane - spikes * threshold, spikes)


def _decay(x: Array, dash: Array) -> Array:
    """About (1 − 2⁻ⁿ) x, but always at least 1 nearer to 0."""
    loss = x >> dash
    return np.asarray(x - np.where(loss, loss, np.sign(x)))


def _saturate(x: Array) -> Array:
    return np.asarray(x.clip(LOWEST, HIGHEST))
