"""What a column's name says: its role, and for times their unit."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_ROLES = {
    "time": "t ts time times timestamp timestamps spiketime spiketimes eventtime",
    "channel": "channel channels ch chan unit units neuron neurons address addr electrode cell "
    "cluster clusters spikeclusters sender senders",
    "x": "x xs xpos posx xcoord xaddr",
    "y": "y ys ypos posy ycoord yaddr",
    "polarity": "p ps pol polarity polarities on",
    "value": "value values count",
    "sample": "sample trial recording",
    "index": "i id idx index unnamed0",
    "label": "label labels class classname target targets category",
    "path": "path file filename filepath",
    "split": "split splits subset set",
    "group": "group speaker subject participant user session",
    "start": "start starttime begin onset tstart",
    "end": "end endtime stop stoptime offset tend",
}
_UNITS = {
    60.0: "min minute minutes",
    1.0: "s sec secs second seconds",
    1e-3: "ms msec msecs millis millisecond milliseconds",
    1e-6: "us μs usec μsec usecs micros microsecond microseconds",
    1e-9: "ns nsec nanos nanosecond nanoseconds",
}
_SPLITS = {
    "train": "train training",
    "validation": "validation valid val dev",
    "test": "test testing",
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names.split()}
_TICK_OF = {name: tick for tick, names in _UNITS.items() for name in names.split()}
_SPLIT_OF = {name: split for split, names in _SPLITS.items() for name in names.split()}
_NUMBERED = ("id", "ids", "idx", "index", "no", "nr", "number")  # as in neuron_id


class Column(NamedTuple):
    """A column of a table, or a field of an array."""

    name: str = ""
    role: str | None = None
    tick: float | None = None  # seconds


@lru_cache(4096)
def column_named(name: str) -> Column:
    """Read a name such as `time_ms`, `T (s)`, `startTime_usec` or `Neuron ID`."""
    words = words_of(name[:200])
    tick = _TICK_OF.get(words[-1]) if len(words) > 1 else None
    if tick:
        words = words[:-2] if words[-2] == "in" else words[:-1]
    elif bare := words_of(re.split(r"[(\[]", name[:200])[0]):
        words = bare
    if len(words) > 1 and words[-1] in _NUMBERED:
        words = words[:-1]
    role = _ROLE_OF.get("".join(words))
    if tick and role not in ("time", "start", "end"):
        role = None
    return Column(name.strip(), role, tick)


def unit_named(text: str) -> float | None:
    """The seconds in the unit that a cell such as `ms` or `[s]` names."""
    return _TICK_OF.get("".join(words_of(text)))


def split_named(text: str) -> str | None:
    """train, validation or test, for a name such as `Train`, `val` or `test_set`."""
    return _SPLIT_OF.get("".join(w for w in words_of(text) if w not in ("set", "data", "split")))


def split_within(text: str) -> str | None:
    """The one split that a name such as `shd_train.h5` mentions."""
    found = {_SPLIT_OF[word] for word in words_of(text) if word in _SPLIT_OF}
    return found.pop() if len(found) == 1 else None


def words_of(name: str) -> list[str]:
    """The words of a name, in lower case."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", spaced.casefold())
