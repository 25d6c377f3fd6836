"""The YAML of specs: version 1.2's plain scalars, JSON's kinds of value, and bounded work."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import yaml

from spikepod.sources.faults import BadData, quoted
from spikepod.sources.text import UNREADABLE

MAX_VALUES = 20_000
MAX_DEPTH = 20
MAX_COPIED = 64 * 2**10  # what aliases may add, in characters
LABELS = ("name", "tags")  # these stay as they are spelt: 1e-3 is not 0.001
_VALUE_SIZE = 8  # what a value counts as, beside its text
_MAX_DIGITS = 40

_CORE = "tag:yaml.org,2002:"
# PyYAML follows 1.1, where `no` is false, `010` is 8, `1:30` is 90, `2025-01-01` is a date and
# `1e-3` is text. Pydantic still reads yes and no where a flag belongs.
_SCALARS = {
    "null": r"~|null|Null|NULL|None|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?(([0-9]++\.[0-9]*+|\.[0-9]++)([eE][-+]?[0-9]++)?|[0-9]++[eE][-+]?[0-9]++)",
    "merge": r"<<",
}
_TAGS = {_CORE + name for name in (*_SCALARS, "str", "seq", "map")}


def load(text: str, *, aliases: bool) -> object:
    """Raises `YAMLError`, `BadData`, or `RecursionError` for a value that is nested too deeply."""
    loader = _Loader(text)
    loader.aliases = aliases
    return loader.get_single_data()


def dump(document: dict[str, Any]) -> str:
    """YAML that reads back as the same data."""
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def check_unique(keys: Iterable[str]) -> None:
    """Refuse a mapping that has a key twice."""
    seen = set()
    for key in keys:
        if key in seen:
            raise BadData(f"the key {quoted(key)} is given twice; the first would be ignored")
        seen.add(key)


class _Loader(yaml.SafeLoader):
    """Counts as it reads, so that it stops at a limit and not at the end of the text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_CORE + tag, re.compile(f"({pattern})$")) for tag, pattern in _SCALARS.items()]
    }
    aliases = True
    _values = _copied = 0

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level > MAX_DEPTH:  # the scanner takes quadratic time over open brackets
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        self._values += 1
        if self._values > MAX_VALUES:
            raise BadData(f"holds more than {MAX_VALUES:,} values")
        is_alias = self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        assert node is not None
        if node.tag not in _TAGS:
            tag = quoted(node.tag.replace(_CORE, "!!"))
            raise _fault(node, f"a spec has no use for the tag {tag}; put text in quotes")
        if is_alias and not self.aliases:
            raise _fault(node, "an alias cannot be used here; put text in quotes")
        if is_alias:
            self._count_copy(node, 0)
        return node

    def _count_copy(self, node: yaml.Node, depth: int) -> None:
        if depth > MAX_DEPTH or node.end_mark is None:  # an alias inside what it refers to
            raise RecursionError
        self._copied += _VALUE_SIZE + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        if self._copied > MAX_COPIED:
            raise BadData(f"its aliases repeat more than {MAX_COPIED // 1024} KiB")
        for item in node.value if isinstance(node, yaml.CollectionNode) else ():
            for child in item if isinstance(item, tuple) else (item,):
                self._count_copy(child, depth + 1)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        check_unique(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, value in node.value:
            if key.value in LABELS:
                for label in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if label.tag in (_CORE + "int", _CORE + "float"):
                        label.tag = _CORE + "str"
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML trusts a tag such as `!!bool`, and fails in many ways where the text differs."""
        kind = node.tag.removeprefix(_CORE)
        if kind == "int" and len(node.value) > _MAX_DIGITS:  # base 60 would take quadratic time
            raise _fault(node, "this number is too long")
        try:
            return super().construct_object(node, deep)
        except (ArithmeticError, LookupError, ValueError):
            raise _fault(node, f"this is no !!{kind}") from None


def _fault(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Dumper(yaml.SafeDumper):
    """Quotes text that either version of YAML would read as something else."""

    yaml_implicit_resolvers = (
        yaml.SafeDumper.yaml_implicit_resolvers | _Loader.yaml_implicit_resolvers
    )

    def choose_scalar_style(self) -> str:
        """Text that reading would tidy or refuse is spelt in escapes, which it leaves alone."""
        assert isinstance(self.event, yaml.ScalarEvent)
        text = self.event.value
        if text.isprintable() and unicodedata.is_normalized("NFC", text) and UNREADABLE not in text:
            return str(super().choose_scalar_style())
        self.analysis = self.analysis or self.analyze_scalar(text)
        return '"'

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        self.allow_unicode = False
        super().write_double_quoted(text, split)
        self.allow_unicode = True
