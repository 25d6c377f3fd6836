"""Kilosort's and Phy's folders: each spike's time, in ticks of the recording, and its cluster."""

import re

import numpy as np

from spikepod.sources.faults import BadData, naming_file
from spikepod.sources.listing import SORTER_CLUSTERS, SORTER_TIMES
from spikepod.sources.text import decode
from spikepod_engine.data.account import LEFT_OUT
from spikepod_engine.data.events import (
    Events,
    channel_addresses,
    check_count,
    microseconds,
    tick_seconds,
)
from spikepod_engine.data.readers import logs
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.readers.numpy_files import mapped
from spikepod_engine.data.sources.files import File


def read(file: File, context: Context) -> Events:
    """One recording, with a channel for each cluster. What Phy marks as noise is left out."""
    others, account = dict(file.companions), context.account
    name = next(name for name in SORTER_CLUSTERS if name in others)
    with naming_file(others[name].title):
        clusters = mapped(others[name]).ravel()
    check_count(len(times := mapped(file).ravel()))
    if len(times) != len(clusters):
        raise BadData(f"has {len(times):,} times, but {name} has {len(clusters):,} clusters")
    account.use("time", SORTER_TIMES)
    account.use("channel", name)
    tick = logs.given_period(context) or tick_seconds(context.reading) or _tick(others, context)
    events = Events.single(
        microseconds(times, tick, context.reading),
        channel_addresses(clusters),
        kind="events" if tick else "unitless",
    )
    if noise := _noise(others):
        account.leave_out(*(f"cluster {n}" for n in noise), remedy="Phy marks them as noise")
        events = events.where(~np.isin(events.addresses, noise))
    account.use(LEFT_OUT, "the folder's other files")
    account.silence = "the sorter found no spikes but noise"
    return events


def _tick(others: dict[str, File], context: Context) -> float | None:
    """params.py is read as text, and never run."""
    text = decode(others["params.py"].head(1 << 16)) if "params.py" in others else ""
    found = re.search(r"(?m)^\s*sample_rate\s*=\s*(\d[\d_]*\.?\d*(?:[eE]\+?\d)?)\s*(#|$)", text)
    if not found or not 1 <= (rate := float(found[1].replace("_", ""))) <= 1e9:
        context.account.warn(
            "The spike times are ticks of the recording, and no params.py gives its rate. Set "
            "data.sample_rate, such as 30000."
        )
        return None
    context.account.use("sample rate", "params.py")
    return 1 / rate


def _noise(others: dict[str, File]) -> list[int]:
    if not (marks := others.get("cluster_group.tsv")):
        return []
    text = decode(marks.head(1 << 24))
    return [int(number) for number in re.findall(r"(?m)^(\d{1,9})\s+noise\s*$", text)]
