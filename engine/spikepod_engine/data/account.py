"""What became of each part of a source: every column, array, page and sound channel."""

import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from spikepod.sources.faults import BadData, printable, quoted
from spikepod_engine.data.names import some

LEFT_OUT = "left out"
ROW_LABEL = "label of each row"
MAX_WARNINGS = 20
MAX_NAMES = 200  # that a report lists for one role
_REMEDIES = {
    "columns": "has other columns than earlier files; give them a header, or set data.columns",
    "label_column": "has its label elsewhere than earlier files; set data.label_column",
    "features": "has other columns than earlier files; data.roles says which are inputs",
    "named": "and earlier files disagree on whether channels have names or numbers",
    "clock_unit": "has a clock in another unit than earlier files, it seems; set data.time_unit",
}


class Use(BaseModel):
    """The parts of a source that have one role."""

    role: str
    names: list[str]
    """The first 200."""
    count: int

    def listed(self, most: int) -> str:
        """The first few names."""
        more = f" and {self.count - most:,} more" if self.count > most else ""
        return ", ".join(self.names[:most]) + more


@dataclass
class Account:
    """A reader fills one in for each file, and those of a source are added up."""

    roles: dict[str, dict[str, None]] = field(default_factory=dict)  # the names, in order
    warnings: dict[str, str] = field(default_factory=dict)
    layout: dict[str, Any] = field(default_factory=dict)  # on which all files must agree
    settings: set[str] = field(default_factory=set)  # the keys of `Reading` that were applied
    header: list[str] | None = None  # of the first table to which `columns` was applied
    silence: str | None = None  # why there are no events, if there are none

    def use(self, role: str, *names: str) -> None:
        """Note what some parts are read as."""
        if names:
            self.roles.setdefault(role, {}).update(dict.fromkeys(names))

    def leave_out(self, *names: str, remedy: str = "data.roles can give a role, or skip") -> None:
        """Note parts that may matter, and that nobody asked to skip."""
        if names:
            self.use(LEFT_OUT, *names)
            self.warn(f"Left out: {some(list(map(quoted, names)), 8)}. {remedy}.")

    def warn(self, text: str) -> None:
        """Note a guess. Of those that differ only in their figures, the first stands for all."""
        self.warnings.setdefault(re.sub(r"(?<![\w'])-?\d[\d.,e+-]*", "", text), text)

    def add(self, other: "Account | None", sample: str) -> None:
        """Take in another file's account. Refuse a set whose files are read in different ways."""
        if other is None:
            return
        for key, value in other.layout.items():
            if self.layout.setdefault(key, value) != value:
                raise BadData(f"{sample} {_REMEDIES[key]}")
        for role, names in other.roles.items():
            self.roles.setdefault(role, {}).update(names)
        if len(self.warnings) < MAX_WARNINGS:
            self.warnings |= {k: v for k, v in other.warnings.items() if k not in self.warnings}
        self.settings |= other.settings
        self.header = self.header or other.header
        self.silence = self.silence or other.silence

    def uses(self) -> list[Use]:
        """Each role's parts, with what was left out last."""
        return [
            Use(role=role, names=[printable(n[:80]) for n in list(of)[:MAX_NAMES]], count=len(of))
            for role, of in sorted(self.roles.items(), key=lambda item: item[0] == LEFT_OUT)
        ]


def in_one_line(uses: list[Use]) -> str:
    """As in `time: time_s; input: ax, ay, az; left out: note`."""
    return "; ".join(f"{use.role}: {use.listed(4)}" for use in uses)
