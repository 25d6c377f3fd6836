"""Reads a YAML or JSON document, as people save one, into plain data."""

import json
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from spikepod.sources.faults import BadData, naming_file, quoted, refusal
from spikepod.sources.text import check_readable, decode, is_text

MAX_BYTES = 1 << 20
MAX_VALUES = 20_000  # with aliases expanded
MAX_DEPTH = 20

_JSON_EXTRAS = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|,(?=(?:\s|//[^\n]*\n)*[}\]])')
# YAML 1.2's plain scalars. PyYAML follows 1.1, where `no` is false, `010` is 8, `1:30` is 90,
# `2025-01-01` is a date and `1e-3` is text. Pydantic still reads yes and no where a flag belongs.
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({s})$")) for tag, s in _SCALARS.items()]
    }

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # the scanner takes quadratic time over open brackets
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _check_unique(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        _count(node, 0)
        return super().construct_document(node)


class _Dumper(yaml.SafeDumper):
    """Quotes text that either version of YAML would read as something else."""

    yaml_implicit_resolvers = (
        yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers
    )


def dump_document(document: dict[str, Any]) -> str:
    """YAML that reads back as the same data."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def read_document(file: Path) -> dict[str, Any]:
    """The mapping that a spec file holds."""
    if file.is_dir():
        raise refusal(file, "is a folder, not a spec")
    with naming_file(file), file.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES or not is_text(content):
        raise refusal(file, "is not a spec, which is YAML or JSON text of at most 1 MiB")
    document = parse_value(decode(content), str(file))
    if not isinstance(document, dict):
        found = "is empty; " if document is None else ""
        raise refusal(file, f"{found}a spec is a mapping with at least data.source")
    if isinstance(name := document.get("name"), str):  # a path has to stay as it is spelt
        document["name"] = unicodedata.normalize("NFC", name).replace("\u00a0", " ").strip()
    return document


def parse_value(text: str, origin: str) -> object:
    """The value that `text` spells; `origin` names it in errors."""
    try:
        return _plain(_parse(text), 0)
    except BadData as error:
        raise refusal(origin, str(error)) from None
    except RecursionError:
        raise refusal(origin, "is nested too deeply") from None
    except ValueError as error:
        raise refusal(origin, str(error)[:200]) from None


def _parse(text: str) -> object:
    """JSON first, since YAML takes neither its tabs nor its pairs of \\u escapes."""
    bare = _JSON_EXTRAS.sub(r"\1", text) if re.match(r"(\s|//[^\n]*\n)*\{", text) else ""
    json_error = None
    try:
        return json.loads(bare, object_pairs_hook=_mapping)
    except json.JSONDecodeError as error:
        if re.match(r'\s*\{\s*"', bare):
            json_error = BadData(f"line {error.lineno}, column {error.colno}: {error.msg.lower()}")
    try:
        return yaml.load(text.replace("\u00a0", " "), _Loader)
    except yaml.YAMLError as error:
        raise json_error or BadData(_explain(error)) from None


def _explain(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return " ".join(str(error).split())
    problem = str(error.problem)
    if "'\\t'" in problem:
        problem = "YAML takes no tabs here; use spaces"
    elif "escape" in problem or "hexadecimal" in problem:
        problem = "a backslash in double quotes starts an escape; use single quotes, or /"
    elif problem.startswith(("mapping values", "expected <block end>")):
        problem += "; check the indentation, and put quotes round text that holds ': '"
    return f"line {error.problem_mark.line + 1}, column {error.problem_mark.column + 1}: {problem}"


def _check_unique(keys: Iterable[str]) -> None:
    seen = set()
    for key in keys:
        if key in seen:
            raise BadData(f"the key {quoted(key)} is given twice; the first would be ignored")
        seen.add(key)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _check_unique(key for key, _ in pairs)
    return dict(pairs)


def _count(node: yaml.Node, depth: int) -> int:
    """Refuse aliases that refer to themselves, or multiply into more than any spec needs."""
    if depth > MAX_DEPTH:
        raise RecursionError
    total = 1
    for item in node.value if isinstance(node, yaml.CollectionNode) else ():
        total += sum(_count(n, depth + 1) for n in (item if isinstance(item, tuple) else (item,)))
        if total > MAX_VALUES:
            raise BadData(f"holds more than {MAX_VALUES:,} values")
    return total


def _plain(value: object, depth: int) -> object:
    """A copy in which no two places share an object, so that an override changes only one."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return _mapping([(str(k).strip(), _plain(v, depth + 1)) for k, v in value.items()])
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, str):
        check_readable(value)
    return value
