"""From a YAML or JSON file and `--set` overrides to a checked spec, and back."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from textwrap import indent
from typing import Any, cast

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from spikepod.equations import NAME
from spikepod.errors import Problem, SpecError
from spikepod.sources.faults import BadData, quoted, refusal
from spikepod.spec.data import names_a_path
from spikepod.spec.dialect import LABELS, MAX_DEPTH, MAX_VALUES
from spikepod.spec.document import dump_document, parse_value, parts, read_document
from spikepod.spec.job import JobSpec
from spikepod.spec.model import Model
from spikepod.spec.section import MAX_PROBLEMS, Section

SpecLike = str | os.PathLike[str] | Mapping[str, Any] | JobSpec
# The keys added since 0.1.0, but for those that have an `exclude_if`.
_LATER_KEYS = {
    (): "task",
    ("data",): "sample_rate roles axes pattern chip targets stride variable_length "
    "standardize_targets resample",
    ("data", "audio"): "causal noise_floor_db",
    ("sparsity",): "max_inputs",
    ("resources",): "replicas",
}


def load_spec(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> JobSpec:
    """Read a spec file, apply `key.path=value` overrides, and make its local paths absolute.

    A path in the file starts from the file's folder; one in an override, from the current one.
    """
    file = Path(path)
    document = read_document(file)
    overridden = {apply_override(document, override) for override in overrides}
    return locate_inputs(parse_spec(document), file.parent, overridden)


def as_spec(spec: SpecLike) -> JobSpec:
    """The spec that a path or a dict gives."""
    if isinstance(spec, JobSpec):
        return spec
    return load_spec(spec) if isinstance(spec, str | os.PathLike) else parse_spec(plain(spec))


def as_document(spec: SpecLike) -> tuple[dict[str, Any], Path]:
    """A copy of what a spec sets, not yet checked, and the folder that its paths start from."""
    if isinstance(spec, JobSpec):
        return spec.model_dump(mode="json", exclude_unset=True), Path()
    if isinstance(spec, str | os.PathLike):
        return read_document(Path(spec)), Path(spec).parent
    if not isinstance(document := plain(spec), dict):
        raise SpecError(Problem("the spec", "should be a path, a dict or a JobSpec"))
    return document, Path()


def plain(node: object) -> object:
    """In a dict, a path may be a `Path`, and numbers may be NumPy's."""
    if hasattr(node, "tolist"):
        return node.tolist()
    if isinstance(node, list | tuple | range):
        return list(map(plain, node))
    if isinstance(node, Mapping):
        return {
            key.item() if hasattr(key, "item") else key: plain(value) for key, value in node.items()
        }
    return os.fspath(node) if isinstance(node, os.PathLike) else node


def locate_inputs(spec: JobSpec, home: Path, from_here: set[str]) -> JobSpec:
    """Make local paths absolute. They start from `home`, unless their key is in `from_here`."""

    def locate(key: str, source: str) -> str:
        if not names_a_path(source):
            return source
        folder = Path() if from_here & {key, key.partition(".")[0]} else home
        return os.path.normpath((folder / os.path.expanduser(source)).absolute())  # noqa: PTH111

    return spec.map_inputs(locate)


def parse_spec(document: object) -> JobSpec:
    """Check plain data, raising a `SpecError` that names each field at fault."""
    try:
        return JobSpec.model_validate(document)
    except ValidationError as error:
        raise SpecError(*map(explain, error.errors()[:MAX_PROBLEMS])) from None


def dump_spec(spec: JobSpec) -> str:
    """YAML with the defaults filled in."""
    return dump_document(filled_in(spec))


def filled_in(spec: JobSpec) -> dict[str, Any]:
    """With the defaults of 0.1.0's keys, so that its client can submit what uses no others."""
    document = spec.model_dump(mode="json")
    for path, keys in _LATER_KEYS.items():
        section: Any = reduce(getattr, path, spec)
        for key in set(keys.split()) - section.model_fields_set:
            del reduce(getitem, path, document)[key]
    return document


def apply_override(document: dict[str, Any], override: str) -> str:
    """Apply `key.path=value` to plain data, and give the key."""
    key, equals, text = override.partition("=")
    title = f"--set {override:.200}"
    if not (equals and key.strip()):
        raise refusal(title, "write it as KEY=VALUE, such as train.lr=0.01")
    key = re.sub(r"\[(\d+|\*)\]", r".\1", key).strip()  # layers[0] is layers.0
    try:
        assign(document, key, parse_setting(key, text, f"--set {key:.200}"))
    except BadData as error:
        raise refusal(title, str(error)) from None
    return key


def parse_setting(key: str, text: str, origin: str) -> object:
    """The value that `text` spells for a dotted key, as it would in a file."""
    value = parse_value(text, origin)
    if (label := key.partition(".")[0]) not in LABELS:
        return value
    return cast(dict[str, object], parse_value(f"{label}:\n{indent(text, ' ')}", origin))[label]


def assign(document: dict[str, Any], key: str, value: object) -> None:
    """Set a dotted key, in which `*` stands for every item of a list. Raises `BadData`."""
    if key.count(".") > MAX_DEPTH:
        raise BadData("the key is nested too deeply")
    if "" in (path := key.split(".")):
        raise BadData("the key has a stray dot")
    places = list(_places(document, path))
    if len(places) > 1 and len(places) * sum(1 for _ in parts(value)) > MAX_VALUES:
        raise BadData(f"would set more than {MAX_VALUES:,} values")
    for node, position in places:
        node[position] = deepcopy(value)  # a later override must change only its own item


def _places(node: object, path: list[str]) -> Iterator[tuple[Any, Any]]:
    """Each mapping or list that `path` leads to, with the key in it. Missing sections are made."""
    head, *rest = path
    keys: Iterable[Any]
    if isinstance(node, dict):
        keys = [head]
        if rest and node.get(head) is None:
            node[head] = [{} for _ in Model().layers] if head == "layers" else {}
    elif not isinstance(node, list):
        raise BadData(f"{node!r:.60} has no key {quoted(head)}")
    elif head == "*":
        keys = range(len(node))
    elif re.fullmatch(r"\d{1,9}", head) and int(head) < len(node):
        keys = [int(head)]
    else:
        raise BadData(f"{quoted(head)} should be * or a position from 0 to {len(node) - 1}")
    for key in keys:
        yield from _places(node[key], rest) if rest else [(node, key)]


def explain(error: ErrorDetails) -> Problem:
    """One of Pydantic's findings about a spec, in the user's terms."""
    field = ".".join(str(part)[:80] for part in error["loc"])
    match error["type"]:
        case "extra_forbidden":
            return Problem(field, f"unknown key{_suggestion(error['loc'])}")
        case "conflict":
            return Problem(error["ctx"]["field"], error["msg"])
        case "missing":
            return Problem("data.source" if field == "data" else field, "is required")
        case "string_pattern_mismatch" if error["ctx"]["pattern"] == f"^{NAME}$":
            rule = "a name has letters from a to z, digits and _, and begins with a letter"
            return Problem(field.removesuffix(".[key]"), f"{rule} (got {error['input']!r:.60})")
        case "model_type":
            return Problem(field or "the spec", "should be a mapping of keys to values")
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return Problem(field, f"{message} (got {error['input']!r:.60})")


def _suggestion(location: tuple[int | str, ...]) -> str:
    *parents, key = (part for part in location if isinstance(part, str))
    section: type[Section] = JobSpec
    for parent in parents:
        section = section.child(parent) or section
    elsewhere = [path for path in JobSpec.key_paths() if path.rpartition(".")[2] == key]
    if len(elsewhere) == 1:
        path = re.sub(r"(neurons|parameters)\.", r"\1.NAME.", elsewhere[0])
        return f"; did you mean '{path.replace('layers.', 'layers.0.')}'?"
    if nearest := section.nearest_key(key):
        return f"; did you mean '{nearest}'?"
    return f"; the keys here are {', '.join(section.model_fields)}"
