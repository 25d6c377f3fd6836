"""Reads labels, splits and groups from file names, by `data.pattern`."""

from collections.abc import Mapping
from functools import cache

from spikepod.sources.columns import split_named
from spikepod.sources.faults import BadData, quoted
from spikepod.spec.data import PATTERN_FIELD
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import Sample
from spikepod_engine.data.names import label_text, naturally
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.readers.tables import split_of
from spikepod_engine.data.sources.entries import Entry
from spikepod_engine.data.sources.files import File


def entries_of(members: Mapping[str, File | None]) -> list[Entry]:
    """All files, where folders are no classes. Those named for a split still are splits."""
    entries = []
    for name in sorted(members, key=naturally):
        if file := members[name]:
            splits = filter(None, map(split_named, name.split("/")[:-1]))
            entries.append(Entry(file, Sample(name, split=next(splits, None))))
    return entries


def applied(entries: list[Entry], context: Context, account: Account) -> list[Entry]:
    """The entries with what their names say. For a trained model, names need not say anything."""
    if not (pattern := context.reading.pattern):
        return entries
    account.settings.add("pattern")
    kept, others = [], []
    for entry in entries:
        if (parts := _parts(pattern, entry.about.name)) is None:
            others.append(entry.about.name)
            kept += [entry] if context.expected else []
            continue
        for key in parts:
            account.use(key if key in ("label", "split") else "group", f"{{{key}}} in the names")
        segments = [s._replace(sample=_with(s.sample, parts)) for s in entry.segments]
        kept.append(entry._replace(about=_with(entry.about, parts), segments=segments))
    if not kept:
        example = f", such as {quoted(others[0])}," if others else ""
        raise BadData(f"no file's name{example} matches data.pattern, {quoted(pattern)}")
    if not context.expected:
        account.leave_out(*others, remedy="Their names do not match data.pattern")
    return kept


def _with(sample: Sample, parts: Mapping[str, str]) -> Sample:
    groups = {key: part for key, part in parts.items() if key not in ("label", "split")}
    return Sample(
        sample.name,
        parts.get("label", sample.label),
        split_of(parts.get("split", "")) or sample.split,
        {**sample.groups, **groups},
    )


def _parts(pattern: str, path: str) -> dict[str, str] | None:
    """What each field stands for in the end of a path. A field never spans folders."""
    name = "/".join(path.split("/")[-1 - pattern.count("/") :])[-500:]
    pieces = PATTERN_FIELD.split(pattern)

    @cache
    def ways(piece: int, start: int) -> list[tuple[tuple[str, str], ...]]:
        """Up to two ways in which the rest matches, from a literal piece on."""
        literal = pieces[piece]
        if name[start : start + len(literal)].lower() != literal.lower():
            return []
        start += len(literal)
        if piece + 1 == len(pieces):
            return [()] if start == len(name) else []
        key, _, kind = pieces[piece + 1].strip("{}").casefold().partition(":")
        found: dict[tuple[tuple[str, str], ...], None] = {}
        for end in range(start + (key != "*"), len(name) + 1):
            if (
                "/" in (text := name[start:end])
                or (kind and not text.isdecimal())
                or len(found) > 1
            ):
                break
            own = () if key == "*" else ((key, text),)
            found |= dict.fromkeys(own + rest for rest in ways(piece + 2, end))
        return list(found)[:2]

    if len(found := ways(0, 0)) > 1:
        key, one, other = next((a[0], a[1], b[1]) for a, b in zip(*found, strict=True) if a != b)
        raise BadData(
            f"data.pattern fits {quoted(path)} in two ways: its {key} could be {quoted(one)} or "
            f"{quoted(other)}. Mark a field of digits, as in {{take:d}}, or use a manifest"
        )
    return {key: label_text(text) for key, text in found[0]} if found else None
