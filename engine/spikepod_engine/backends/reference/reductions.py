"""From the readout's membranes or spikes over time to a graph's output, and back."""

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.backends.reference.formulas import softmax
from spikepod_engine.model.graph import Output
from spikepod_engine.model.neurons import Array


class Reduction:
    """Each is a weighted sum over the steps, of the trace or of its softmax, or else no sum."""

    def __init__(self, output: Output, trace: Array, lengths: NDArray[np.int32]) -> None:
        """`trace` is (samples, steps, units)."""
        step, last = np.arange(trace.shape[1])[:, None], lengths[:, None, None] - 1
        self.output, self.counted = output, (step >= output.skip_steps) & (step <= last)
        self.terms = softmax(trace) if output.reduce == "softmax_sum" else trace
        match output.reduce:
            case "mean":
                self.weight = self.counted / self.counted.sum(1, keepdims=True)
            case "max":
                self.weight = step == np.where(self.counted, trace, -np.inf).argmax(1)[:, None]
            case "last":
                self.weight = step == last
            case "sum" | "softmax_sum":
                self.weight = self.counted
            case "none":
                self.weight = step <= last

    def values(self) -> Array:
        """The output."""
        terms = np.where(self.weight, self.weight * self.terms, 0)
        units = terms if self.output.each_step else terms.sum(1)
        return np.asarray(units.reshape(*units.shape[:-1], self.output.size, -1).mean(-1))

    def backward(self, dvalues: Array) -> Array:
        """The gradient of the trace."""
        dunits = dvalues.repeat(self.output.group, axis=-1) / self.output.group
        dterms: Array = self.weight * (dunits if self.output.each_step else dunits[:, None])
        if self.output.reduce == "softmax_sum":
            return np.asarray(self.terms * (dterms - (self.terms * dterms).sum(2, keepdims=True)))
        return dterms
