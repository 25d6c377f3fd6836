"""Warnings about data that trains, but perhaps not as the user meant."""

from collections.abc import Collection, Iterator

import numpy as np

from spikepod.spec import Data
from spikepod_engine.data.cache.resampling import differs
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.names import some
from spikepod_engine.data.sets.defaults import TIMED, covering_dt_us, steps_of
from spikepod_engine.data.sets.legend import Legend
from spikepod_engine.data.sets.marks import DISTINCTIVE_EVENTS
from spikepod_engine.data.sets.samples import Samples
from spikepod_engine.data.sets.splits import END, Part, groups_of
from spikepod_engine.data.sets.targets import SET_REDUCE, SET_TASK, are_real_valued


def warnings_for(
    data: Data,
    parts: dict[str, Part],
    sets: dict[str, Samples],
    encoding: Encoding,
    legend: Legend,
) -> list[str]:
    """Sentences that say what is amiss and what to change."""
    return [
        *dict.fromkeys(text for part in parts.values() for text in part.recordings.warnings),
        *_rate_warnings(parts, encoding),
        *([] if encoding.long_recordings else _timing_warnings(parts, sets, encoding)),
        *cap_warnings(sets.values(), encoding),
        *_target_warnings(data, parts["train"], sets["train"], legend),
        *_split_warnings(data, parts),
        *_copy_warnings(parts),
    ]


def cap_warnings(sets: Collection[Samples], encoding: Encoding) -> Iterator[str]:
    """What `sparsity.max_inputs` has cost these sets."""
    if dropped := sum(samples.dropped_entries for samples in sets):
        total = dropped + sum(samples.entries for samples in sets)
        yield (
            f"sparsity.max_inputs drops {dropped:,} of {total:,} binned events "
            f"({dropped / total:.2%}), in steps with over {encoding.max_inputs:,} active inputs."
        )


def _rate_warnings(parts: dict[str, Part], encoding: Encoding) -> Iterator[str]:
    if not (period := encoding.period):
        return
    periods = np.concatenate(
        [whole.timing["period"][chosen] for whole, chosen, _ in parts.values()]
    )
    if differs(np.array([encoding.dt]), period)[0] and period >= 1e-5:
        yield (
            f"Each row is one step, though rows are {period:.4g} s apart and data.dt is "
            f"{encoding.dt:g}. Set data.resample to true for steps of that length."
        )
    if len(others := periods[differs(periods, period)]) and len(others) < len(periods):
        yield (
            f"{len(others):,} of {len(periods):,} samples have another rate, such as "
            f"{1 / others[0]:.4g} Hz, and are resampled to {1 / period:.4g} Hz."
        )


def _copy_warnings(parts: dict[str, Part]) -> Iterator[str]:
    source, training, _ = parts["train"]
    for role, (whole, indices, origin) in parts.items():
        judged = indices[whole.events[indices] >= DISTINCTIVE_EVENTS]
        if role == "train" or len(judged) == 0 or origin == END:
            continue
        known = set(source.digests[training].tolist())
        if copies := [i for i in judged.tolist() if int(whole.digests[i]) in known]:
            yield (
                f"{len(copies):,} of the {len(indices):,} {role} samples, such as "
                f"{whole.names[copies[0]]}, are copies of training samples, so the {role} "
                "score is too high. Remove the copies."
            )


def _timing_warnings(
    parts: dict[str, Part], sets: dict[str, Samples], encoding: Encoding
) -> Iterator[str]:
    steps, dt_us = encoding.steps, encoding.dt_us
    if late := sum(samples.late_events for samples in sets.values()):
        events = sum(samples.events for samples in sets.values())
        last = max(int(whole.last_times[indices].max()) for whole, indices, _ in parts.values())
        remedy = (
            f"{max(steps_of(whole, encoding.period)[i].max() for whole, i, _ in parts.values())}"
        )
        if encoding.kind in TIMED:
            remedy = f"{last // dt_us + 1} or data.dt to {covering_dt_us(last, steps) / 1e6:g}"
        share = f"{late / events:.2%}" if late >= events / 10_000 else "under 0.01%"
        yield (
            f"{late:,} of {events:,} events ({share}) come after the last of the {steps} steps "
            f"and are left out. To keep them all, raise data.steps to {remedy}."
            + (" Or is data.time_unit wrong?" if late > 0.9 * events else "")
        )
    source, training, _ = parts["train"]
    if source.kind not in TIMED:
        return
    filled = training[source.events[training] > 0]
    firsts, lasts = source.first_times[filled] // dt_us, source.last_times[filled] // dt_us
    if np.median(firsts) > steps / 2:
        yield (
            f"Most recordings are silent for the first {int(np.median(firsts))} of {steps} steps. "
            "If their clock did not start with them, set data.time_zero to first_event."
        )
    elif lasts.max() + 1 < steps / 4 and not encoding.variable_length:
        yield (
            f"Every training recording is over after {lasts.max() + 1} of the {steps} steps. "
            "Lower data.steps or data.dt, or check data.time_unit."
        )


def _target_warnings(data: Data, part: Part, samples: Samples, legend: Legend) -> Iterator[str]:
    question, classes, timing = legend.question, legend.names, part.recordings.timing[part.indices]
    if not data.variable_length and (
        padded := np.count_nonzero(timing["length"] < timing["stored"])
    ):
        yield (
            f"{padded:,} training samples are padded, and their padding counts as steps. Set "
            "data.variable_length to true to end each at its own length."
        )
    if question.regression:
        if not question.each_step and len(classes) == timing["stored"].max() > 3:
            yield f"A sample's {len(classes)} targets are taken for as many outputs. {SET_REDUCE}"
        return
    if are_real_valued(classes):
        yield f"The labels {some(classes, 4)} are taken for classes. {SET_TASK}"
    sizes = np.bincount(samples.targets.ravel() + 1, minlength=len(classes) + 1)[1:]
    if empty := [name for name, size in zip(classes, sizes, strict=True) if size == 0]:
        yield f"The source names classes that have no training sample: {some(empty)}."


def _split_warnings(data: Data, parts: dict[str, Part]) -> Iterator[str]:
    if isinstance(data.test, float) and "test" in parts and parts["test"].origin == "source":
        yield "The source has a test split of its own, so the share in data.test is not used."
    for role, setting in (("validation", data.validation), ("test", data.test)):
        if isinstance(setting, dict) or (role == "test" and data.fold):
            source = parts["train"].recordings
            used = [part.indices for part in parts.values() if part.recordings is source]
            if unused := len(np.setdiff1d(source.indices(role), np.concatenate(used))):
                key = f"data.{role}" if setting else "data.fold"
                yield (
                    f"{key} takes the place of the source's own {role} split, so {unused:,} of "
                    "that split's samples are not used."
                )
        if setting and role not in parts:
            yield f"No class has a sample to spare, so there is no {role} set. Add samples."
        if data.group_by and role in parts:
            whole, indices, _ = parts[role]
            column = whole.groups.get(data.group_by.casefold(), [""] * len(whole))
            trained = groups_of(parts["train"].recordings, data.group_by, parts["train"].indices)
            if shared := sorted({column[i] for i in indices} & set(trained)):
                yield (
                    f"The {role} set shares {data.group_by} {some(shared)} with training, so its "
                    f"accuracy is not that on a new {data.group_by}."
                )
