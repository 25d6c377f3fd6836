"""Turns a part of a source into a set: its targets, its lengths and its binned steps."""

from typing import NamedTuple

import numpy as np

from spikepod.errors import InputError
from spikepod_engine.data.cache.binning import open_binned
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.cache.timelines import open_timeline
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import some
from spikepod_engine.data.sets import targets
from spikepod_engine.data.sets.clocks import Clocks, steps_in
from spikepod_engine.data.sets.legend import Legend, Question, are_present
from spikepod_engine.data.sets.samples import Samples, WholeSamples
from spikepod_engine.data.sets.splits import Indices
from spikepod_engine.data.sets.stretches import Stretches


class Selection(NamedTuple):
    """Some samples of a source, or with `clocks` some stretches of its long recordings."""

    recordings: Recordings
    encoding: Encoding
    indices: Indices
    firsts: Indices  # each one's first step
    lengths: Indices
    clocks: Clocks | None = None

    @classmethod
    def of(
        cls, recordings: Recordings, encoding: Encoding, indices: Indices, clocks: Clocks | None
    ) -> "Selection":
        """Whole samples or recordings."""
        lengths = np.full(len(indices), encoding.steps)
        if clocks:
            lengths = clocks.steps[indices]
        elif encoding.variable_length:
            lengths = np.minimum(steps_in(recordings, encoding)[indices], lengths)
        return cls(recordings, encoding, indices, np.zeros_like(indices), lengths, clocks)

    def cut(self, share: float) -> tuple["Selection", "Selection"]:
        """The start of each stretch, and that share of it at its end."""
        held = np.minimum(np.maximum(np.rint(self.lengths * share), 1), self.lengths - 1)
        ends, some_held = held.astype(np.int64), held > 0
        rest = self._replace(lengths=self.lengths - ends)
        firsts = (self.firsts + rest.lengths)[some_held]
        return rest, self._replace(
            indices=self.indices[some_held], firsts=firsts, lengths=ends[some_held]
        )

    def check_lengths(self, skip_steps: int) -> None:
        """Refuse a sample of which no step would count."""
        for n in np.flatnonzero(self.lengths <= skip_steps)[:1].tolist():
            cause = f", and model.readout.skip_steps leaves out {skip_steps}" * (skip_steps > 0)
            raise InputError(
                f"{self.recordings.title}: {'a stretch of' if self.clocks else 'sample'} "
                f"{self.recordings.names[self.indices[n]]} has {self.lengths[n]} steps{cause}"
            )

    def found(self, question: Question, role: str) -> targets.Found:
        """As the source has them. `role` is for messages, as in "training set"."""
        recordings, indices = self.recordings, self.indices
        self.check_lengths(question.skip_steps)
        if self.clocks:
            rows = [
                self.clocks.targets(n, question)[first : first + length]
                for n, first, length in self._spans().tolist()
            ]
            found = targets.understood(recordings, np.concatenate(rows), question)
        elif question.each_step:
            found = targets.targets_of_steps(
                recordings, indices, self.lengths, self.encoding, question
            )
        elif question.regression:
            found = targets.values_of_each(recordings, indices)
        else:
            found = targets.class_of_each(recordings, indices)
        targets.require_some(recordings.targets_title, role, found)
        if question.each_step and not are_present(self._unskipped(found.values, question)).any():
            raise InputError(
                f"{recordings.title}: model.readout.skip_steps leaves out every target of the "
                f"{role}"
            )
        return found

    def labelled(
        self, found: targets.Found, legend: Legend, role: str | None, progress: Progress
    ) -> Samples:
        """The set with its targets. Its `role` in a run is None for a trained model's set."""
        title = self.recordings.title
        encoded, unknown = targets.encoded(self.recordings.targets_title, found, legend)
        if unknown:
            row, label = unknown
            row = (
                int(np.searchsorted(np.cumsum(self.lengths), row, "right")) if self.clocks else row
            )
            name = self.recordings.names[self.indices[row]]
            has = "has steps of" if legend.question.each_step else "is of"
            if role:
                raise InputError(
                    f"{title}: {role} sample {name} {has} class '{label}', which training never "
                    f"sees. The classes are {some(legend.names)}."
                )
            raise InputError(
                f"sample {name} {has} class '{label}', which the model does not know. "
                f"Its classes are {some(legend.names)}."
            )
        return self._binned(encoded, progress)

    def unlabelled(self, progress: Progress) -> Samples:
        """The set with no targets."""
        rows = int(self.lengths.sum()) if self.clocks else len(self.indices)
        return self._binned(np.broadcast_to(np.int32(-1), rows), progress)

    def _unskipped(self, values: Array, question: Question) -> Array:
        if not self.clocks:
            return values[:, question.skip_steps :]
        stretches = np.split(values, np.cumsum(self.lengths)[:-1])
        return np.concatenate([own[question.skip_steps :] for own in stretches])

    def _spans(self) -> Indices:
        return np.stack([self.indices, self.firsts, self.lengths], axis=1)

    def _binned(self, encoded: Array, progress: Progress) -> Samples:
        recordings, encoding = self.recordings, self.encoding
        if clocks := self.clocks:
            timeline = open_timeline(recordings, encoding, clocks.starts, clocks.steps, progress)
            return Stretches(clocks, timeline, self._spans(), encoded, encoding.steps)
        binned = open_binned(recordings, encoding, progress)
        lengths = self.lengths if encoding.variable_length else None
        return WholeSamples(recordings, binned, self.indices, encoded, lengths)
