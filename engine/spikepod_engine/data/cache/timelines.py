"""Bins long recordings whole, so that a window may begin at any step."""

import hashlib
import json
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spikepod_engine.data.cache.binning import ValueWriter, bin_part, channel_type, mapped
from spikepod_engine.data.cache.builds import cached, key_of
from spikepod_engine.data.cache.entries import Entry
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.cache.recordings import Recordings
from spikepod_engine.data.encoding import Encoding
from spikepod_engine.data.events import Array, Events


@dataclass(frozen=True)
class Timeline:
    """The steps of a source's recordings, one recording after the other, on disk."""

    offsets: NDArray[np.int64]  # (steps + 1,): each step's first entry
    channels: Array
    values: Array | None
    dropped: int  # entries, under `max_inputs`; a stretch is taken to have its share of them
    checksum: str
    folder: Entry


def open_timeline(
    recordings: Recordings, encoding: Encoding, starts: Array, steps: Array, progress: Progress
) -> Timeline:
    """Bin so many `steps` of each recording, from `starts` in the unit of its own times."""

    def write(folder: Path) -> None:
        digest, done, dropped = hashlib.sha256(), 0, 0
        with (
            (folder / "offsets").open("wb") as offsets,
            (folder / "channels").open("wb") as channels,
            closing(ValueWriter(folder / "values")) as values,
        ):
            offsets.write(np.zeros(1, np.int64).data)
            for n, events in enumerate(recordings.each_sample()):
                whole = encoding.model_copy(update={"steps": int(steps[n])})
                for rows in bin_part(_from(events, int(starts[n])), whole):
                    offsets.write((done + np.cumsum(rows.counts, dtype=np.int64)).data)
                    channels.write(rows.channels.data)
                    values.write(rows.values)
                    for array in (rows.counts, rows.channels, rows.values):
                        digest.update(array.data)
                    done += len(rows.channels)
                    dropped += int(rows.dropped.sum())
                progress("binning", n + 1, len(recordings))
        index = {"checksum": digest.hexdigest(), "values": values.type, "dropped": dropped}
        (folder / "index.json").write_text(json.dumps(index))

    layout = encoding.model_dump(exclude={"steps"}), starts.tolist(), steps.tolist()
    key = key_of(recordings.folder.path.name, layout)
    folder = cached("timeline", key, write, [recordings.title, *recordings.folder.sources])
    index = json.loads((folder / "index.json").read_bytes())
    return Timeline(
        offsets=mapped(folder / "offsets", np.int64),
        channels=mapped(folder / "channels", channel_type(encoding)),
        values=index["values"] and mapped(folder / "values", index["values"]),
        dropped=index["dropped"],
        checksum=index["checksum"],
        folder=folder,
    )


def _from(events: Events, start: int) -> Events:
    signed = replace(events, times=events.times.astype(np.int64))
    length = events.timings()["length"] - start
    return signed.where(signed.times >= start, start=start).timed(length=length)
