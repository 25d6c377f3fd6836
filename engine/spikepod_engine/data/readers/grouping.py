"""Which rows of a table of events or steps make one sample, and what is true of a whole sample."""

import unicodedata

import numpy as np

from spikepod.sources.faults import quoted
from spikepod_engine.data.account import ROW_LABEL
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import label_text, likeness
from spikepod_engine.data.readers.assignment import ROW_NUMBER, Assignment

_RUN = 3  # rows; a column that changes more often than this marks no stretches of a log


def take_samples(found: Assignment) -> None:
    """Settle `found.owner`, each row's sample, and `found.keys`, the columns that name it."""
    table, is_log = found.table, found.rows == "steps"
    found.owner, found.keys = np.zeros(len(table), np.int64), []
    for n in found.all("sample"):
        if is_log and n not in found.settled and _counts_steps(found, n):
            found.roles[n] = ROW_NUMBER
        else:
            _split_by(found, n)
    for n in found.all("group"):
        if not varies(found, n, found.owner):
            continue
        if n in found.settled or _is_of_samples(found, n):
            _split_by(found, n)
        else:
            found.leave_out(n)
    others = [n for n in found.likely_columns() if table.is_text(n) or table.is_whole(n)]
    others.sort(key=lambda n: not found.sounds_like("sample", n))
    for n in others + found.all("label") + found.all("split"):
        if varies(found, n, found.owner) and _tells_samples_apart(found, n):
            _split_by(found, n)
    _name_keys(found)
    if is_log:
        _split_at_restarts(found)
    else:
        _warn_of_recurring_samples(found)
    _take_facts(found, [n for n in others if found.roles[n] is None])


def varies(found: Assignment, n: int, owner: Array | None = None) -> bool:
    """Whether a column changes within a sample, or at all."""
    codes = _codes(found, n)
    return _varies(codes, np.zeros(len(codes), np.int64) if owner is None else owner)


def flickers(codes: Array) -> bool:
    """Whether a column changes too often to mark stretches of rows."""
    return bool(np.count_nonzero(codes[1:] != codes[:-1]) * 10 > len(codes))


def has_runs_of_samples(found: Assignment) -> bool:
    """Whether a column names samples of several rows each, which are then its steps."""
    named = sorted(found.all("sample"), key=found.is_counter)
    if (n := named[0] if named else _numbered_runs(found)) is None:
        return False
    if n in found.settled:
        return True
    changes, label = _changes(found.table.codes(n)), found.first("label")
    if (np.count_nonzero(changes) + 1) * _RUN > len(found.table):
        return False
    if label is not None and (_changes(_codes(found, label)) & ~changes).any():
        return False
    name, found.roles[n] = found.table.title(n), "sample"
    found.context.account.warn(
        f"The rows of one {quoted(name)} are taken for the steps of one sample. Set data.roles="
        f"{{{name}: sample}} to confirm that, or {{{name}: group}} if each row is a sample."
    )
    return True


def looks_like_steps(found: Assignment) -> bool:
    """Whether all inputs move smoothly from row to row, as independent samples do not."""
    label, inputs = found.first("label"), found.all("value")[:16]
    if label is None or len(found.table) < 50 or flickers(codes := _codes(found, label)):
        return False
    first_run = found.table.grid(inputs)[: int(np.argmax(np.r_[_changes(codes), True])) + 1]
    with np.errstate(all="ignore"):
        return len(first_run) >= 20 and bool(
            (np.diff(first_run, axis=0).var(axis=0) < 0.5 * first_run.var(axis=0)).all()
        )


def _counts_steps(found: Assignment, n: int) -> bool:
    """A log's `sample` is often the number of the row, in the file or in its trial."""
    if found.is_unique(n):
        return True
    if not found.is_counter(n):
        return False
    if (clock := found.first("time")) is None:
        return not all(map(found.is_counter, found.all("sample")))
    times = found.table.times(clock)
    return bool(np.mean(times[1:] > times[:-1]) >= 0.75)


def _name_keys(found: Assignment) -> None:
    """Give roles to the columns that were found to tell samples apart."""
    keys = [n for n in found.keys if found.roles[n] is None]
    labels = [n for n in keys if found.sounds_like("label", n)]
    labels = [n for n in labels if not found.sounds_like("sample", n)]
    for n in keys:
        if labels == [n] and not (found.has_targets() or found.context.labelled):
            found.guess(n, "label", "the label")
        else:
            role = "group" if found.sounds_like("group", n) else "sample"
            found.guess(n, role, "what tells samples apart")


def _warn_of_recurring_samples(found: Assignment) -> None:
    """Tables that were joined end to end: a trial comes again, and its channels start over."""
    owner, channel = found.owner, found.first("channel")
    if not found.keys or not (owner[1:] < owner[:-1]).any():
        return
    runs = np.cumsum(np.r_[0, _changes(owner)])
    if (runs[-1] + 1) * _RUN > len(owner):
        return
    channels = owner if channel is None else found.table.codes(channel)
    order = np.lexsort((channels, owner))
    times = found.table.times(found.all("time")[0])[order]
    back = (times[1:] < times[:-1]) & ~_changes(owner[order]) & ~_changes(channels[order])
    if back.any() and _changes(runs[order])[back].all():
        found.context.account.warn(
            f"The same {quoted(found.table.title(found.keys[0]))} comes again further down, with "
            "its times starting over, and is read as one sample. If those are different samples, "
            "tell them apart in a column such as subject."
        )


def _numbered_runs(found: Assignment) -> int | None:
    """A column that changes just where another starts counting rows again."""
    columns = found.likely_columns()
    for counter in filter(found.is_counter, columns):
        restarts = np.diff(found.table.numbers(counter).astype(np.float64)) != 1
        for n in columns if restarts.any() else ():
            if np.array_equal(_changes(found.table.codes(n)), restarts):
                return n
    return None


def _codes(found: Assignment, n: int) -> Array:
    """Two spellings of one label or group have one code."""
    if not found.table.is_text(n):
        return found.table.codes(n)
    distinct, rows = found.table.texts(n)
    if found.roles[n] in ("label", "group", "split"):
        alike = [likeness(label_text(cell)) for cell in distinct]
        return np.asarray(np.unique(alike, return_inverse=True)[1][rows])
    return rows


def _changes(codes: Array) -> Array:
    return np.asarray(codes[1:] != codes[:-1])


def _varies(codes: Array, owner: Array) -> bool:
    one_of_each = np.empty(int(owner.max(initial=0)) + 1, codes.dtype)
    one_of_each[owner] = codes
    return bool((one_of_each[owner] != codes).any())


def _split_by(found: Assignment, n: int) -> None:
    _refine(found, _sample_codes(found, n) if found.roles[n] == "sample" else _codes(found, n))
    found.keys.append(n)


def _sample_codes(found: Assignment, n: int) -> Array:
    """07 is another sample than 7, but a 7 in full width is not."""
    (distinct, rows), codes = found.table.texts(n), dict[str, int]()
    own = [codes.setdefault(unicodedata.normalize("NFKC", cell), len(codes)) for cell in distinct]
    return np.array(own, np.int64)[rows]


def _refine(found: Assignment, codes: Array) -> None:
    """Samples stay numbered in the order in which they first appear."""
    if not found.keys and codes.dtype.kind == "i" and _is_numbered(codes):
        found.owner = codes.astype(np.int64, copy=False)
        return
    dense = np.unique(codes, return_inverse=True)[1]
    pairs = found.owner * (dense.max(initial=0) + 1) + dense
    _, firsts, owner = np.unique(pairs, return_index=True, return_inverse=True)
    found.owner = np.argsort(np.argsort(firsts))[owner]


def _is_numbered(codes: Array) -> bool:
    highest = np.maximum.accumulate(codes.astype(np.int64))
    return not len(codes) or (codes[0] == codes.min() == 0 and np.diff(highest).max(initial=0) <= 1)


def _is_of_channels(found: Assignment, n: int) -> bool:
    """Whether each channel has one value of a column, as with an electrode's depth."""
    if (channel := found.first("channel")) is None:
        return False
    channels = np.unique(found.table.codes(channel), return_inverse=True)[1]
    return not _varies(_codes(found, n), channels)


def _is_of_samples(found: Assignment, n: int) -> bool:
    """A subject or a session is; a `group` may be one of electrodes."""
    if found.rows == "steps":
        return bool(len(np.unique(_codes(found, n))) * _RUN <= len(found.table))
    if found.table.header[n].name.casefold() == "group" or found.hints[n] != "group":
        return _tells_samples_apart(found, n)
    return True


def _tells_samples_apart(found: Assignment, n: int) -> bool:
    """Whether a column changes where a sample's number recurs, or where the clock restarts."""
    table, codes = found.table, _codes(found, n)
    is_named = found.roles[n] is None and any(found.sounds_like(r, n) for r in ("sample", "group"))
    changes, clock = _changes(codes), found.first("time")
    within = changes & ~_changes(found.owner)
    if found.rows == "steps":
        if (np.count_nonzero(changes) + 1) * _RUN > len(table):
            return False
    elif found.hints[n] == "index" and found.is_counter(n):
        return False
    elif is_named and not found.sounds_like("label", n) and found.hints[n] != "index":
        words = table.header[n].name.casefold()
        if not any(word in words for word in ("id", "sequence")) or "trial" in words:
            is_group = found.sounds_like("group", n)  # each animal may have units of its own
            return len(np.unique(codes)) < len(table) and (
                is_group or not _is_of_channels(found, n)
            )
    if not within.any():
        return not _is_of_channels(found, n)
    if clock is None:
        return is_named
    times = table.times(clock)
    back = (times[1:] < times[:-1]) & ~_changes(found.owner)
    if np.count_nonzero(within) * 2 > len(table) or _is_of_channels(found, n):
        return False
    restarts = np.count_nonzero(back & within) >= 0.8 * np.count_nonzero(within)
    return bool(restarts or (is_named and found.rows == "steps"))


def _split_at_restarts(found: Assignment) -> None:
    """Logs that were joined end to end."""
    if (clock := found.first("time")) is None or not found.pace.rises:
        return
    if ((times := found.table.times(clock))[1:] >= times[:-1]).all():
        return
    order = np.argsort(found.owner, kind="stable")
    times, starts = times[order], np.r_[True, _changes(found.owner[order])]
    first = times[np.flatnonzero(starts)][np.cumsum(starts) - 1]
    # Two rows that swapped places, as packets do, are no restart.
    back = (times[1:] < times[:-1]) & (times[1:] <= first[1:] + found.pace.gap) & ~starts[1:]
    back &= times[:-1] > times[1:] + 1.5 * found.pace.gap
    if back.any():
        pieces = np.empty(len(times), np.int64)
        pieces[order] = np.cumsum(np.r_[False, back] | starts)
        found.owner = np.zeros_like(pieces)
        _refine(found, pieces)
        found.context.account.warn(
            f"The clock starts again {np.count_nonzero(back):,} times, and each time a new sample "
            "is taken to begin. A column named sample would confirm that."
        )


def _take_facts(found: Assignment, columns: list[int]) -> None:
    """A column with one value for each sample is a label or a group, and no input."""
    table, is_log, has_several = found.table, found.rows == "steps", bool(found.owner.any())
    is_long = len(table) >= _RUN * (int(found.owner.max(initial=0)) + 1)
    labels = []
    for n in columns:
        is_label = found.sounds_like("label", n)
        is_named = is_label or any(found.sounds_like(role, n) for role in ("sample", "group"))
        if not varies(found, n, found.owner):
            if not any(table.texts(n)[0][:2] if table.is_text(n) else [True]):
                continue
            if has_several and is_label:
                labels.append(n)
            if has_several and (not is_log or is_named or table.is_text(n)):
                found.roles[n] = "group"
            elif is_log and has_several and is_long and varies(found, n):
                found.guess(n, "group", "a group, as it has one value for each sample")
            elif is_log and is_named and is_long:
                found.leave_out(n)
        elif is_log and not flickers(table.codes(n)):
            if is_label and found.first("label") is None:
                found.guess(n, "label", "the label")
            elif is_named:
                found.leave_out(n)
            elif not table.is_text(n) and not all(map(table.is_whole, found.likely_columns())):
                name = table.title(n)
                found.context.account.warn(
                    f"{quoted(name)} seldom changes, as a label would, and is read as an input. "
                    f"Set data.roles={{{name}: value}} to confirm that, or make it the label."
                )
    if len(labels) == 1 and found.first("label") is None and not found.context.labelled:
        found.guess(labels[0], "label", "the label")
    label = found.first("label")
    if is_log and label is not None and varies(found, label, found.owner):
        found.roles[label] = ROW_LABEL
        if found.context.labelled and label not in found.settled and flickers(table.codes(label)):
            name = table.title(label)
            found.context.account.warn(
                f"{quoted(name)} is taken for a label by its name, and is no input. If it is a "
                f"signal, set data.roles={{{name}: value}}."
            )
