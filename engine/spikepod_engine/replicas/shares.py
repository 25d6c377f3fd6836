"""Cuts a batch into the replicas' shares, and puts their results together."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from spikepod_engine.backends import Backend, Outputs
from spikepod_engine.data.batch import Batch
from spikepod_engine.replicas.group import Group


def cuts(samples: int, replicas: int) -> list[slice]:
    """Each replica's samples. The leader, which has other work too, has the fewest."""
    bounds = [samples * rank // replicas for rank in range(replicas + 1)]
    return [slice(*pair) for pair in pairwise(bounds)]


def share_of(batch: Batch, samples: slice) -> Batch | None:
    """None if it has no samples."""
    if samples.start == samples.stop:
        return None
    offsets = batch.offsets[samples.start * batch.steps : samples.stop * batch.steps + 1]
    entries = slice(offsets[0], offsets[-1])
    return replace(
        batch,
        offsets=offsets - offsets[0],
        channels=batch.channels[entries],
        values=None if batch.values is None else batch.values[entries],
        targets=batch.targets[samples],
        lengths=None if batch.lengths is None else batch.lengths[samples],
    )


def joined(shares: list[Outputs | None]) -> Outputs:
    """The outputs of the whole batch."""
    parts = [outputs for outputs in shares if outputs is not None]
    first = parts[0]

    def total(name: str) -> list[int]:
        return list(map(sum, zip(*(getattr(part, name) for part in parts), strict=True)))

    def stacked(name: str, key: int | str) -> Any:
        return np.concatenate([getattr(part, name)[key] for part in parts])

    return Outputs(
        np.concatenate([part.values for part in parts]),
        fired=total("fired"),
        dropped=total("dropped"),
        listed=total("listed"),
        raster=first.raster and [stacked("raster", k) for k in range(len(first.raster))],
        state=first.state and {name: stacked("state", name) for name in first.state},
        loss=None if first.loss is None else sum(part.loss or 0 for part in parts),
    )


def sum_gradients(
    backend: Backend, group: Group, has_one: bool, meanwhile: Callable[[], None] | None = None
) -> None:
    """Every replica then clips and applies the same sum, so their weights stay the same."""

    def add_up(gradient: Any) -> None:
        if not has_one:
            gradient.fill(0)
        group.sum(gradient, meanwhile)

    backend.change_gradient(add_up)
