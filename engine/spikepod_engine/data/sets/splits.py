"""Chooses samples to hold out: class by class, by whole groups, or by their groups' names."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod.spec.data import Groups
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.events import Array
from spikepod_engine.data.names import label_text, likeness, naturally, some

Indices = NDArray[np.int64]
END = "end of each recording"


class Part(NamedTuple):
    """The training, validation or test set."""

    recordings: Recordings
    indices: Indices
    origin: str  # source, dataset, held out or `END`


def distinct(numbers: Indices) -> Indices:
    """In order. Asked for counts, NumPy sorts; else it hashes, and first imports `numpy.ma`."""
    return np.unique(numbers, return_counts=True)[0]


def without(indices: Indices, others: Indices) -> Indices:
    """The samples that are not among the others."""
    return indices[~np.isin(indices, others)]


def hold_out(
    recordings: Recordings,
    pool: Indices,
    share: float,
    group_by: str | None,
    seed: int,
    *,
    by_class: bool = True,
) -> tuple[Indices, Indices]:
    """Split `pool` into the rest and about `share` of it. Every class stays in the rest."""
    # NumPy promises that this generator's stream never changes, so neither does a seed's split.
    random = np.random.RandomState(seed)
    labels = _classes(recordings, pool, by_class)
    if group_by is None:
        held = _by_class(labels, share, random)
    else:
        groups = groups_of(recordings, group_by, pool)
        held = _by_group(labels, np.unique(groups, return_inverse=True)[1], share, random)
        if not held.any():
            raise InputError(
                f"data.group_by: no {group_by} of the {len(set(groups))} in {recordings.title} "
                "can be held out without taking a whole class out of training"
            )
    return pool[~held], pool[held]


def hold_out_fold(
    recordings: Recordings,
    pool: Indices,
    fold: str,
    group_by: str | None,
    seed: int,
    *,
    by_class: bool = True,
) -> tuple[Indices, Indices]:
    """Split `pool` into the rest and a `fold` such as "2/5". Each sample is in just one fold."""
    part, parts = map(int, fold.split("/"))
    random = np.random.RandomState(seed)
    if group_by is None:
        order = np.lexsort((random.random_sample(len(pool)), _classes(recordings, pool, by_class)))
        folds = np.argsort(order) % parts
    else:
        groups = np.unique(groups_of(recordings, group_by, pool), return_inverse=True)[1]
        folds = _deal(np.bincount(groups), parts, random)[groups]
    if (filled := len(np.unique(folds))) < parts:
        raise InputError(
            f"data.fold: {recordings.title} has too few {'groups' if group_by else 'samples'} "
            f"for {parts} folds: {filled}"
        )
    return pool[folds != part - 1], pool[folds == part - 1]


def in_groups(recordings: Recordings, groups: Groups, key: str) -> Indices:
    """The samples that have one of the named values of every column. `key` is for messages."""
    chosen = np.ones(len(recordings), bool)
    for name, values in groups.items():
        column = column_of(recordings, name, key)
        known = {likeness(value): value for value in set(column) - {""}}
        wanted = [known.get(likeness(label_text(value))) for value in values]
        if None in wanted:
            raise InputError(
                f"{key}: {recordings.title} has no {name} '{values[wanted.index(None)]}'; it has "
                f"{some(sorted(known.values(), key=naturally))}"
            )
        chosen &= np.isin(column, np.array(wanted))
    return np.flatnonzero(chosen)


def column_of(recordings: Recordings, name: str, key: str) -> list[str]:
    """The group of every sample, or "" where it has none. `key` is for messages."""
    column = recordings.groups.get(name.casefold())
    if column is None:
        known = ", ".join(recordings.groups)
        advice = (
            "set data.pattern, or list the files in a manifest with such a column; for an array "
            f"or a column of that name, set data.roles={{{name}: group}}"
        )
        raise InputError(
            f"{key}: {recordings.title} has no '{name}'; {f'it has {known}' if known else advice}"
        )
    return column


def groups_of(recordings: Recordings, group_by: str, samples: Indices) -> list[str]:
    """Each sample's group."""
    column = column_of(recordings, group_by, "data.group_by")
    for sample in samples:
        if not column[sample]:
            raise InputError(f"{recordings.title}: {recordings.names[sample]} has no {group_by}")
    return [column[sample] for sample in samples]


def _classes(recordings: Recordings, pool: Indices, by_class: bool) -> Array:
    return np.unique([str(recordings.labels[i]) * by_class for i in pool], return_inverse=True)[1]


def _deal(sizes: Array, parts: int, random: np.random.RandomState) -> Indices:
    """Each group's fold: the largest group first, and each to the fold that is smallest so far."""
    folds, totals = np.zeros(len(sizes), np.int64), np.zeros(parts, np.int64)
    for group in np.lexsort((random.random_sample(len(sizes)), -sizes)):
        folds[group] = totals.argmin()
        totals[folds[group]] += sizes[group]
    return folds


def _by_class(labels: Array, share: float, random: np.random.RandomState) -> NDArray[np.bool_]:
    """Each class gives its share, rounded down; the largest remainders make up the total."""
    sizes = np.bincount(labels)
    quotas = np.floor(sizes * share).astype(np.int64)
    missing = max(1, round(len(labels) * share)) - quotas.sum()
    by_remainder = np.lexsort((random.random_sample(len(sizes)), quotas - sizes * share))
    quotas[by_remainder[(quotas < sizes - 1)[by_remainder]][:missing]] += 1

    order = np.lexsort((random.random_sample(len(labels)), labels))
    place_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.zeros(len(labels), bool)
    held[order] = place_in_class < np.repeat(quotas, sizes)
    return held


def _by_group(
    labels: Array, groups: Array, share: float, random: np.random.RandomState
) -> NDArray[np.bool_]:
    """Take groups in random order, each if it brings the classes nearer to their shares."""
    sizes = np.bincount(labels)
    wanted = sizes * share
    members = np.split(labels[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1])
    taken, held = np.zeros_like(sizes), np.zeros(len(members), bool)
    too_large = []
    for group in random.permutation(len(members)):
        after = taken + np.bincount(members[group], minlength=len(sizes))
        if (after == sizes).any():
            continue
        if np.square(after - wanted).sum() < np.square(taken - wanted).sum():
            taken, held[group] = after, True
        else:
            too_large.append(group)
    if too_large and not held.any():
        held[min(too_large, key=lambda group: len(members[group]))] = True
    return np.asarray(held[groups])
