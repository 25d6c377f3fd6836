"""Chooses samples to hold out: class by class, or by whole groups."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikepod.errors import InputError
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.events import Array

Indices = NDArray[np.int64]
END = "end of each recording"


class Part(NamedTuple):
    """The training, validation or test set."""

    recordings: Recordings
    indices: Indices
    origin: str  # source, dataset, held out or `END`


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
    _, labels = np.unique([str(recordings.labels[i]) * by_class for i in pool], return_inverse=True)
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


def groups_of(recordings: Recordings, group_by: str, samples: Indices) -> list[str]:
    """Each sample's group."""
    column = recordings.groups.get(group_by.casefold())
    if column is None:
        known = ", ".join(recordings.groups)
        raise InputError(
            f"data.group_by: {recordings.title} has no '{group_by}'; "
            + (f"it has {known}" if known else "list the files in a manifest with such a column")
        )
    for sample in samples:
        if not column[sample]:
            raise InputError(f"{recordings.title}: {recordings.names[sample]} has no {group_by}")
    return [column[sample] for sample in samples]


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
