"""Reads a YAML or JSON document, as people save one, into plain data."""

import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from spikepod.sources.faults import BadData, naming_file, quoted, refusal
from spikepod.sources.text import UNREADABLE, check_readable, decode, is_text
from spikepod.spec import dialect
from spikepod.spec.dialect import MAX_DEPTH, MAX_VALUES, check_unique

MAX_BYTES = 1 << 20
MAX_KEY = 256

# No part of these gives back what it has matched, and a string need not be closed: otherwise the
# search would start over at each of its escaped quotes.
_BLANK = r"(?:\s|//[^\n]*+\n)*+"
_JSON_START = re.compile(_BLANK + r"\{")
_JSON_EXTRAS = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*+|,(?=' + _BLANK + r"[}\]])")
_SURROGATE = re.compile("[\ud800-\udfff]")


def dump_document(document: dict[str, Any]) -> str:
    """YAML that reads back as the same data."""
    return dialect.dump(document)


def read_document(file: Path) -> dict[str, Any]:
    """The mapping that a spec file holds."""
    if file.is_dir():
        raise refusal(file, "is a folder, not a spec")
    with naming_file(file), file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES or not is_text(content):
        raise refusal(file, "is not a spec, which is YAML or JSON text of at most 1 MiB")
    document = parse_value(text := decode(content), str(file))
    if not isinstance(document, dict):
        found = "is empty; " if document is None else ""
        raise refusal(file, f"{found}a spec is a mapping with at least data.source")
    # A path has to stay as it is spelt, and so does a name that is quoted or escaped as we would.
    if isinstance(name := document.get("name"), str) and dump_document({"name": name}) not in text:
        document["name"] = unicodedata.normalize("NFC", name).replace("\u00a0", " ").strip()
    return document


def parse_value(text: str, origin: str, *, aliases: bool = True) -> object:
    """The value that `text` spells; `origin` names it in errors."""
    try:
        value = _plain(_parse(text, aliases), 0)
        for count, part in enumerate(parts(value)):
            if count == MAX_VALUES:
                raise BadData(f"holds more than {MAX_VALUES:,} values")
            if isinstance(part, str):
                _check_text(part, text)
        return value
    except BadData as error:
        raise refusal(origin, str(error)) from None
    except RecursionError:
        raise refusal(origin, "is nested too deeply") from None
    except (ValueError, OverflowError):  # from Python's own `int` and `chr`
        raise refusal(origin, "holds a number or an escape that is too large") from None


def parts(value: object) -> Iterator[object]:
    """A value, and every key and value inside it."""
    waiting = [value]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, dict):
            waiting += [*part, *part.values()]
        elif isinstance(part, list | tuple):
            waiting += part


def _parse(text: str, aliases: bool) -> object:
    """JSON first, since YAML takes neither its tabs nor its pairs of \\u escapes."""
    bare = _JSON_EXTRAS.sub(r"\1", text) if _JSON_START.match(text) else ""
    json_error = None
    try:
        return json.loads(bare, object_pairs_hook=_mapping)
    except json.JSONDecodeError as error:
        if re.match(r'\s*\{\s*"', bare):
            json_error = BadData(f"line {error.lineno}, column {error.colno}: {error.msg.lower()}")
    try:
        return dialect.load(text.replace("\u00a0", " "), aliases=aliases)
    except yaml.YAMLError as error:
        raise json_error or BadData(_explain(error)) from None


def _explain(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return " ".join(str(error).split())
    problem = str(error.problem)[:200]
    if "'\\t'" in problem:
        problem = "YAML takes no tabs here; use spaces"
    elif "escape" in problem or "hexadecimal" in problem:
        problem = "a backslash in double quotes starts an escape; use single quotes, or /"
    elif problem.startswith(("mapping values", "expected <block end>")):
        problem += "; check the indentation, and put quotes round text that holds ': '"
    return f"line {error.problem_mark.line + 1}, column {error.problem_mark.column + 1}: {problem}"


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, _ in pairs:
        if len(key) > MAX_KEY:
            raise BadData(f"the key {quoted(key)} is longer than {MAX_KEY} characters")
    check_unique(key for key, _ in pairs)
    return dict(pairs)


def _plain(value: object, depth: int) -> object:
    """A copy in which no two places share an object, so that an override changes only one."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return _mapping([(str(k).strip(), _plain(v, depth + 1)) for k, v in value.items()])
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    return value


def _check_text(text: str, source: str) -> None:
    if UNREADABLE in text and UNREADABLE in source:  # if not, it was spelt as an escape
        check_readable(text)
    if _SURROGATE.search(text):
        raise BadData(f"{quoted(text)} holds half of a surrogate pair; write the character itself")
