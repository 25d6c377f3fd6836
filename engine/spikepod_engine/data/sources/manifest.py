"""Reads a manifest: `path,label[,group,split,start,end,targets]`, and further columns as groups."""

from collections.abc import Mapping

import numpy as np

from spikepod.sources.faults import BadData, naming_file, printable, quoted
from spikepod.sources.listing import listed_name, manifest_text, targets_column
from spikepod.spec.data import Reading
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import MAX_MICROSECONDS, Sample
from spikepod_engine.data.names import label_text, tidy
from spikepod_engine.data.readers.assignment import matching
from spikepod_engine.data.readers.tables import split_of
from spikepod_engine.data.readers.text_tables import TextTable, find_table
from spikepod_engine.data.sources.entries import Entry
from spikepod_engine.data.sources.files import File
from spikepod_engine.data.sources.segments import Segment
from spikepod_engine.data.tracks import Track, number_in

_OPTIONAL = ("split", "start", "end")
_ROLES = ("path", "label", *_OPTIONAL)
_MISSING = ("NA", "NaN")  # as R and MATLAB write an empty cell


def entries_of(
    name: str, files: Mapping[str, File], reading: Reading, split: str | None, account: Account
) -> list[Entry]:
    """The entries of the manifest `name`. It can name nothing but `files`."""
    entries: list[Entry] = []
    segments: dict[tuple[File, File | None], list[Segment]] = {}
    with naming_file(files[name].title):
        table = find_table(manifest_text(files[name].path))
        outputs = _outputs(table, reading, account)
        roles = _roles(table, reading, outputs)
        labelled = bool(
            outputs or (reading.label_column and table.named(reading.label_column) is not None)
        )
        groups = {
            tidy(column.name).casefold(): n
            for n, column in enumerate(table.columns)
            if column.name and n not in (*roles.values(), *outputs.values())
        }
        for role, n in [*roles.items(), *(("group", n) for n in groups.values())]:
            account.use(role, f"the manifest's {table.columns[n].name}")
        for line, cells in table.rows():
            try:
                row = {role: cells[n] for role, n in roles.items()}
                row |= {role: "" for role in _OPTIONAL if row.get(role) in _MISSING}
                file = _listed(name, row["path"], files)
                targets = _listed(name, row["targets"], files) if row.get("targets") else None
                sample = Sample(
                    printable(row["path"].replace("\\", "/")),
                    label_text(row.get("label", "")) or None,
                    split_of(row.get("split", "")) or split,
                    {key: label_text(cells[n]) for key, n in groups.items()},
                    _track(outputs, cells),
                )
                if not (row.get("start") or row.get("end")):
                    entries.append(Entry(file, sample, (), targets, labelled))
                    continue
                if (key := (file, targets)) not in segments:  # read it once for all its segments
                    entries.append(
                        Entry(file, sample, segments.setdefault(key, []), targets, labelled)
                    )
                segments[key].append(_segment(table, roles, cells, sample))
            except BadData as error:
                raise BadData(f"line {line}: {error}") from None
        if not entries:
            raise BadData("lists no files")
    return entries


def _listed(manifest: str, written: str, files: Mapping[str, File]) -> File:
    if (file := files.get(listed_name(manifest, written))) is None:
        raise BadData(f"there is no file {quoted(written)} in the archive")
    return file


def _outputs(table: TextTable, reading: Reading, account: Account) -> dict[str, int]:
    """The columns that `data.roles` makes targets."""
    titles, columns = [column.name for column in table.columns], set[int]()
    for name, role in (reading.roles or {}).items():
        if role == "target" and (found := matching(name, titles)):
            account.settings.add(f"roles.{name}")
            account.use(role, *(f"the manifest's {titles[n]}" for n in found))
            columns.update(found)
    return {tidy(titles[n]): n for n in sorted(columns)}


def _track(outputs: dict[str, int], cells: list[str]) -> Track | None:
    numbers = {n: number_in(cells[n]) for n in outputs.values()}
    for n in (n for n, number in numbers.items() if number is None):
        raise BadData(f"the target {quoted(cells[n])} is not a number")
    return Track("vector", np.array([[*numbers.values()]]), list(outputs)) if outputs else None


def _roles(table: TextTable, reading: Reading, outputs: dict[str, int]) -> dict[str, int]:
    label = table.named(reading.label_column) if reading.label_column else None
    if reading.label_column and label is None and "label" not in table.roles:
        raise BadData(f"has no column {quoted(reading.label_column)}, as data.label_column says")
    found = {"targets": targets_column(table), "label": label}
    taken = [found["targets"], *outputs.values()]
    found |= {role: table.find(role, taken) for role in _ROLES if found.get(role) is None}
    if (found["start"] is None) != (found["end"] is None):
        raise BadData("needs both a start and an end column, or neither")
    return {role: n for role, n in found.items() if n is not None}


def _segment(table: TextTable, roles: dict[str, int], cells: list[str], sample: Sample) -> Segment:
    def microseconds(role: str) -> int:
        if not (cell := cells[roles[role]]):
            raise BadData(f"the {role} is missing; give both start and end, or neither")
        ticks = [table.columns[roles[other]].tick for other in (role, "start", "end")]
        value = table.number(cell) * (next(filter(None, ticks), 1.0) * 1e6)
        if not 0 <= value < MAX_MICROSECONDS:
            raise BadData(f"the {role} {quoted(cell)} is not a time from 0 up")
        return round(value)

    start, end = microseconds("start"), microseconds("end")
    if end <= start:
        raise BadData("the end is not after the start")
    span = f"{start / 1e6:.16g}-{end / 1e6:.16g}"
    return Segment(sample._replace(name=f"{sample.name}[{span}]"), start, end)
