"""Warnings about a run, each saying what to change."""

from collections.abc import Iterator

from spikepod.spec import Model
from spikepod_engine.backends import Setup
from spikepod_engine.data import TrainingData
from spikepod_engine.model.graph import Graph, Tensors
from spikepod_engine.train.confusion import ClassCounts
from spikepod_engine.train.tally import Tally

SILENT_RATE = 1e-4
SATURATED_RATE = 0.5
MANY_DROPPED = 0.1  # of a layer's spikes
# Shares of the way from a guess to no errors at all, within which a model is like that guess.
NEAR_ACCURACY, NEAR_BALANCED_ACCURACY = 0.05, 0.25
MOST_DELAYED = 0.75  # of a sample's steps
MOST_OVERFLOWS = 10  # of the gradient, in a row

# What a warning is about, so that each is given once, and its text.
Finding = tuple[str, str]


def _name(index: int) -> str:
    return f"Hidden layer {index} (model.layers.{index})"


def check_neurons(model: Model) -> Iterator[Finding]:
    """Definitions that no layer takes. They are no error, since a sweep picks among them."""
    for name in sorted(model.neurons.keys() - {layer.neuron for layer in model.layers}):
        yield f"unused {name}", f"No layer uses model.neurons.{name}: set a layer's `neuron` to it."


def check_delays(graph: Graph, weights: Tensors, length: float) -> Iterator[Finding]:
    """Delays that leave little time for samples of that mean `length` to reach the readout."""
    delays = [delay for layer in graph.layers if (delay := layer.connection.delay)]
    total = sum(float(weights[delay.name].mean()) for delay in delays)
    if total > MOST_DELAYED * length:
        keys = ", ".join(f"model.{delay.name}.max" for delay in delays)
        yield (
            "long delays",
            f"The delays from input to readout add up to {total:.0f} steps on average, and the "
            f"samples last {length:.0f}. What arrives after a sample's end is lost: lower {keys}, "
            "or make the samples longer.",
        )


def check_first_batch(fired: list[int]) -> Iterator[Finding]:
    """Layers that start silent. The rate penalty may wake them before the epoch ends."""
    for index, count in enumerate(fired):
        if count == 0:
            yield (
                f"starts silent {index}",
                (
                    f"{_name(index)} was silent on the first batch. Check that the samples hold "
                    "events, and that any weights from train.init suit this data."
                ),
            )


def overflowed(update: int) -> Finding:
    """The first batch whose gradient was not finite."""
    return "overflow", (
        f"The gradient overflowed at update {update} and was taken as zero, as any later one will "
        "be. If the run learns badly, raise model.surrogate.slope or lower data.steps."
    )


def check_epoch(setup: Setup, tally: Tally, epoch: int) -> Iterator[Finding]:
    """Layers that were silent or saturated, or lost many spikes to the cap."""
    for index, rate in enumerate(tally.rates(setup, tally.fired)):
        firing = f"it fired on {rate:.3%} of its neuron-steps in epoch {epoch}"
        if rate < min(SILENT_RATE, setup.train.target_rate / 10):
            yield (
                f"silent {index}",
                (
                    f"{_name(index)} is silent: {firing}, so little or nothing passes through it. "
                    "Raise train.rate_penalty, or lower train.lr or the layer's threshold."
                ),
            )
        if rate > max(SATURATED_RATE, setup.train.target_rate):
            yield (
                f"saturated {index}",
                (
                    f"{_name(index)} is saturated: {firing}, which carries little information and "
                    "trains slowly. Raise train.rate_penalty, or lower train.lr."
                ),
            )
        if tally.dropped[index] > MANY_DROPPED * tally.fired[index]:
            yield (
                f"dropped {index}",
                (
                    f"{_name(index)} dropped {tally.dropped[index] / tally.fired[index]:.0%} of "
                    f"its spikes in epoch {epoch}, for want of slots. Raise sparsity.max_activity "
                    "or train.rate_penalty."
                ),
            )


def check_answers(sets: TrainingData, split: str, counts: ClassCounts) -> Iterator[Finding]:
    """A model that always naming the commonest class of the training set would rival."""
    sizes = sets.class_sizes()
    commonest, present = int(sizes.argmax()), int((counts.true > 0).sum())
    guess, chance = counts.true[commonest] / counts.true.sum(), 1 / max(2, present)
    if counts.accuracy <= guess + NEAR_ACCURACY * (
        1 - guess
    ) and counts.balanced_accuracy <= chance + NEAR_BALANCED_ACCURACY * (1 - chance):
        advice = "Train for longer, or check train.lr and the labels."
        if sizes.max() > 2 * sizes[sizes > 0].min():
            advice = "Try train.class_weights: balanced, with train.select: balanced_accuracy."
        yield (
            "commonest class",
            f"The model is {'no' if counts.accuracy <= guess else 'hardly'} better than always "
            f"naming the commonest class, '{sets.classes[commonest]}': {counts.accuracy:.1%} "
            f"against {guess:.1%} on the {split} set, with a balanced accuracy of "
            f"{counts.balanced_accuracy:.1%}. {advice}",
        )
