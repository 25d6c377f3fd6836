"""Neurodata Without Borders: the spike times of the units, cut into trials if there are any."""

from collections.abc import Mapping

import numpy as np

from spikepod.sources.columns import column_named
from spikepod.sources.faults import BadData, quoted
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import Array, Events, Sample, Task, check_count, microseconds
from spikepod_engine.data.names import some
from spikepod_engine.data.readers.assignment import matching
from spikepod_engine.data.readers.columns import labels_of
from spikepod_engine.data.readers.context import Context, several_samples
from spikepod_engine.data.readers.tables import split_of
from spikepod_engine.data.readers.variables import Variable
from spikepod_engine.data.sources.files import File

_TRIALS = "intervals/trials/"
_RECORDED = ("acquisition/", "processing/", "stimulus/", "intervals/", "analysis/")


def read(file: File, variables: Mapping[str, Variable], context: Context) -> Task:
    """Each unit is a channel, named by its id."""
    unused, account, given = dict(variables), context.account, dict[str, str]()
    named: dict[str, str] = dict(context.reading.roles or {})
    named |= {context.reading.label_column: "label"} if context.reading.label_column else {}
    for key, role in named.items():
        for name in (list(variables)[n] for n in matching(key, list(variables))):
            given[name] = role
            account.settings.add(f"roles.{key}")
            if role == "skip" and name in unused:
                del unused[name]
                account.use(LEFT_OUT, name)
    events, samples = _units(unused, context), [Sample("")]
    if {f"{_TRIALS}start_time", f"{_TRIALS}stop_time"} <= unused.keys():
        events = _trials(events, unused, context)
        samples = _samples(len(events.lengths), unused, given, context)
    account.use(LEFT_OUT, *unused)
    if recorded := dict.fromkeys(n.rpartition("/")[0] for n in unused if n.startswith(_RECORDED)):
        account.warn(
            f"Only the units' spikes are read. Left out: {some(list(map(quoted, recorded)), 8)}."
        )
    return several_samples(file, samples, events)


def _units(unused: dict[str, Variable], context: Context) -> Events:
    if not {"units/spike_times", "units/spike_times_index"} <= unused.keys():
        raise BadData("is an NWB file with no sorted units (units/spike_times and its index)")
    check_count(unused["units/spike_times"].length or 0)
    times, ends = (unused.pop(f"units/spike_times{end}").load() for end in ("", "_index"))
    counts: Array = np.diff(ends.astype(np.int64), prepend=0)
    if counts.min(initial=0) < 0 or counts.sum() != len(times):
        raise BadData("is damaged: units/spike_times_index does not match units/spike_times")
    ids = unused.pop("units/id").load() if "units/id" in unused else np.arange(len(ends))
    if len(names := labels_of(ids)) != len(ends) or len(set(names)) < len(names):
        raise BadData("units/id should name each unit once")
    context.account.use("time", "units/spike_times")
    context.account.use("channel", "units/spike_times_index", "units/id")
    context.account.silence = "no unit has a spike there"
    units = np.repeat(np.arange(len(ends)), counts)
    return context.named(Events.single(microseconds(times, 1.0, context.reading), units), names)


def _trials(events: Events, unused: dict[str, Variable], context: Context) -> Events:
    """Time 0 is a trial's start. A negative `data.time_zero` takes in what came before it."""
    names = [f"{_TRIALS}{edge}_time" for edge in ("start", "stop")]
    starts, stops = (microseconds(unused.pop(name).load(), 1.0) for name in names)
    if len(starts) != len(stops) or len(starts) == 0 or (stops < starts).any():
        raise BadData("each of intervals/trials should have a start_time and a later stop_time")
    context.account.use("sample", *names)
    zero = context.reading.time_zero
    lead = round(min(zero, 0) * 1e6) if isinstance(zero, float) else 0
    order = np.argsort(events.times, kind="stable")
    firsts, ends = (np.searchsorted(events.times[order], edge) for edge in (starts + lead, stops))
    check_count(int((lengths := ends - firsts).sum()))
    chosen = order[np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)]
    times = events.times[chosen] - np.repeat(starts, lengths)
    cut = Events(lengths, times, events.addresses[chosen])
    return cut.timed(origin=starts, length=stops - starts)


def _samples(
    count: int, unused: dict[str, Variable], given: Mapping[str, str], context: Context
) -> list[Sample]:
    """The trials' other columns are their label, their split and their groups."""
    account, columns = context.account, {}
    for name, own in list(unused.items()):
        is_ragged = name.endswith("_index") or f"{name}_index" in unused
        if (
            name.startswith(_TRIALS)
            and own.shape == (count,)
            and not (own.dtype.names or is_ragged)
        ):
            values = own.load()
            if name in given or values.dtype.kind != "f" or len(np.unique(values)) <= count / 2:
                columns[name] = labels_of(values)
    ids = columns.pop(f"{_TRIALS}id", None) or list(map(str, range(count)))
    unused.pop(f"{_TRIALS}id", None)
    roles = {n: given.get(n) or column_named(n.removeprefix(_TRIALS)).role for n in columns}
    labels = [name for name in columns if given.get(name) == "label"]
    labels = labels or [name for name in columns if roles[name] == "label"]
    if not (labels or context.labelled):
        likely = [n for n, of in columns.items() if not roles[n] and 1 < len({*of}) <= count / 2]
        labels = likely if len(likely) == 1 else []
        names = some([quoted(name.removeprefix(_TRIALS)) for name in likely or columns])
        account.warn(
            f"No column of the trials is named label, so {names} is taken for it. Set "
            "data.label_column to confirm or change that."
            if labels
            else f"The trials have no label. data.label_column can name one of: {names or 'none'}."
        )
    splits = [name for name in columns if roles[name] == "split"]
    groups = {n.removeprefix(_TRIALS).casefold(): of for n, of in columns.items()}
    for name in columns:
        role = "label" if name in labels[:1] else "split" if name in splits[:1] else "group"
        account.use(role, name)
        del unused[name]
        if role != "group":
            del groups[name.removeprefix(_TRIALS).casefold()]
    return [
        Sample(
            ids[n],
            (columns[labels[0]][n] or None) if labels else None,
            split_of(columns[splits[0]][n]) if splits else None,
            {key: of[n] for key, of in groups.items()},
        )
        for n in range(count)
    ]
