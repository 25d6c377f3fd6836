"""The spec as a form: its inputs come from the spec's own model, so they cannot fall behind it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, cast, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from spikepod.errors import InputError, Problem, SpecError
from spikepod.spec import Conv, Delay, JobSpec, Layer, Model, Pool, parse_spec
from spikepod.spec.data import Reading
from spikepod.spec.document import parse_value
from spikepod.spec.neurons import BUILT_IN
from spikepod.spec.section import Section
from spikepod.spec.shipped import SHIPPED
from spikepod.sweeps.table import value_text

LAYERS = "model.layers"
MAX_DRAFT = 2**16
_FLAG = TypeAdapter(bool)
# A form cannot hold an empty section, so one of its keys stands for it, at its default.
_STAND_INS = {"conv": ("channels", Conv().channels), "pool": ("size", Pool().size)}
_STAND_INS |= dict.fromkeys(("delay", "recurrent_delay"), ("max", Delay().max))
_PLACEHOLDERS = {
    f"{LAYERS}.*.{key}": "none" for key in ("pool.size", "delay.max", "recurrent_delay.max")
} | {"model.readout.delay.max": "none"}
_PLACEHOLDERS |= {f"{LAYERS}.*.{key}": "all" for key in ("density", "fan_in")}


@dataclass(frozen=True)
class Input:
    """One key. Left empty, it takes its default. In a layer's key, `*` is the layer's number."""

    key: str
    help: str
    default: str
    choices: tuple[str, ...]
    suggestions: tuple[str, ...]  # words that it takes, among other things
    verbatim: bool  # text, which is not read as YAML


def _is_reading(key: str) -> bool:
    section, _, below = key.partition(".")
    return section == "data" and below.partition(".")[0] in Reading.model_fields


def _input(key: str, field: FieldInfo) -> Input:
    kind = field.annotation
    choices = get_args(kind) if get_origin(kind) is Literal else (False, True) * (kind is bool)
    if key == f"{LAYERS}.*.neuron":
        choices = (*BUILT_IN, *SHIPPED)
    words = [w for k in get_args(kind) if get_origin(k) is Literal for w in get_args(k)]
    if _is_reading(key):  # left empty it is the dataset's, so a list could not tell its default
        choices, words = (), [*choices, *words]
    verbatim = kind in (str, str | None)
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    return Input(
        key,
        help=re.sub('[`"]' if verbatim else "`", "", field.description or ""),  # as it is typed
        default=_PLACEHOLDERS.get(key, "" if default in (None, [], {}) else value_text(default)),
        choices=tuple(map(value_text, choices)),
        suggestions=tuple(map(value_text, words)),
        verbatim=verbatim,
    )


def _inputs(section: type[Section], prefix: str) -> Iterator[Input]:
    for name, field in section.model_fields.items():
        if prefix + name == "model.neurons":  # equations are written in the YAML tab
            continue
        if (child := section.child(name)) is not None:
            yield from _inputs(child, f"{prefix}{name}." + "*." * (child is Layer))
        elif name != "version":
            yield _input(prefix + name, field)


INPUTS = {each.key: each for each in _inputs(JobSpec, "")}
READING_INPUTS = [each for each in INPUTS.values() if _is_reading(each.key)]


def _pattern(key: str) -> str:
    return ".".join("*" if part.isdecimal() else part for part in key.split("."))


def _find(key: str) -> Input | None:
    return INPUTS.get(_pattern(key))


def flatten(node: Any, prefix: str = "") -> dict[str, Any]:
    """Each value of a spec under its dotted key. Of the lists, only the layers are opened."""
    if prefix == f"{LAYERS}." and isinstance(node, list):
        node = dict(enumerate(node))
    if not isinstance(node, dict) or _find(prefix.removesuffix(".")):
        return {prefix.removesuffix("."): node}
    return {
        k: v for key, below in node.items() for k, v in flatten(below, f"{prefix}{key}.").items()
    }


def to_texts(document: dict[str, Any]) -> tuple[dict[str, str], int] | None:
    """What goes in each input, and the number of layers. None if the form would lose something."""
    texts = {}
    for key, value in flatten(document).items():
        field = _find(key)
        if field and field.choices == ("false", "true"):
            with suppress(ValidationError):
                value = _FLAG.validate_python(value)  # yes, on, 1…
        if (key, value) == ("version", 1) or (value is None and field is None and _is_section(key)):
            continue
        if field is None or (field.choices and value_text(value) not in field.choices):
            return None
        texts[key] = "" if value is None and not field.default else _text(key, value)
    layers = (document.get("model") or {}).get("layers", Model().layers)
    if not isinstance(layers, list):
        return None
    owners = {f"{LAYERS}.{index}": layer for index, layer in enumerate(layers)}
    owners["model.readout"] = (document.get("model") or {}).get("readout")
    for (path, owner), (section, (key, value)) in product(owners.items(), _STAND_INS.items()):
        if isinstance(owner, dict) and isinstance(owner.get(section), dict):
            texts.setdefault(f"{path}.{section}.{key}", value_text(value))
    return (texts, len(layers)) if _keeps(document, texts, len(layers)) else None


def _keeps(document: dict[str, Any], texts: dict[str, str], layers: int) -> bool:
    """Whether a form gives a valid spec back as it was. An input holds no line break."""
    try:
        spec = parse_spec(document)
    except SpecError:
        return True
    with suppress(SpecError):
        typed = {key: "".join(text.splitlines()) for key, text in texts.items()}
        return parse_spec(to_document(typed, layers)) == spec
    return False


def _is_section(key: str) -> bool:
    return any(known.startswith(f"{_pattern(key)}.") for known in INPUTS)


def _text(key: str, value: object) -> str:
    if key == "tags" and isinstance(value, list):
        joined = ", ".join(map(str, value))
        if _tags(joined) == value and not joined.startswith("["):
            return joined
    return value_text(value)


def _tags(text: str) -> list[str]:
    return [tag.strip() for tag in text.split(",") if tag.strip()]


def check_size(texts: Iterable[str]) -> None:
    """Refuse more text than any spec needs: YAML is slow to read."""
    if sum(map(len, texts)) > MAX_DRAFT:
        raise InputError(f"a draft may hold at most {MAX_DRAFT:,} characters")


def to_document(texts: dict[str, str], layers: int) -> dict[str, Any]:
    """The spec that a form holds, not yet checked. Raises `SpecError` for unreadable text."""
    document: dict[str, Any] = {}
    rows: list[dict[str, Any]] = [{} for _ in range(layers)]
    for key, text in texts.items():
        *parents, last = key.split(".")
        in_layer = key.startswith(f"{LAYERS}.")
        field = _find(key)
        if field is None or (in_layer and parents[2] not in map(str, range(layers))):
            raise SpecError(Problem(key, "is not in the form: reload the page"))
        if text := text.strip():
            node = rows[int(parents[2])] if in_layer else document
            for parent in parents[3:] if in_layer else parents:
                node = node.setdefault(parent, {})
            node[last] = _value(key, field, text)
    if any(rows) or layers != len(Model().layers):
        document.setdefault("model", {})["layers"] = rows
    return {key: document[key] for key in JobSpec.model_fields if key in document}


def reading_texts(reading: dict[str, Any]) -> dict[str, str]:
    """What goes in the inputs for a dataset's reading settings."""
    return {key: value_text(value) for key, value in flatten(reading, "data.").items()}


def to_reading(texts: dict[str, str]) -> dict[str, Any]:
    """The reading settings that those inputs hold. Raises `SpecError`."""
    check_size(texts.values())
    written = to_document(texts, len(Model().layers)).get("data", {})
    data = parse_spec({"data": written | {"source": "upload"}}).data
    return data.model_dump(mode="json", include=set(Reading.model_fields), exclude_unset=True)


def _value(key: str, field: Input, text: str) -> object:
    if key == "tags" and not text.startswith("["):
        return _tags(text)
    try:
        if key == "tags":  # under its key, where YAML keeps a label's spelling
            return cast(dict[str, object], parse_value(f"tags: {text}", key, aliases=False))[key]
        return text if field.verbatim else parse_value(text, key, aliases=False)
    except InputError as error:
        raise SpecError(Problem(key, str(error).removeprefix(f"{key}: "))) from None
