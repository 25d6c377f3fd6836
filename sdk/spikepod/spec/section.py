"""The base of every part of the spec."""

from difflib import get_close_matches
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

MAX_PROBLEMS = 10  # that are reported at once


def is_none(value: object) -> bool:
    """As a key's `exclude_if`, it keeps dumps that do not use the key readable by 0.1.0."""
    return value is None


def conflict(field: str, message: str) -> PydanticCustomError:
    """For a rule that spans keys, and blames the one with that whole path."""
    return PydanticCustomError("conflict", "{message}", {"field": field, "message": message})


class Section(BaseModel):
    """A frozen mapping that refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_only_some_unknown_keys(cls, given: Any) -> Any:
        """An error for each of thousands would take long to make, and none would be shown."""
        known = cls.model_fields
        if not isinstance(given, dict) or len(given) <= len(known) + MAX_PROBLEMS:
            return given
        unknown = [key for key in given if key not in known][:MAX_PROBLEMS]
        return {key: given[key] for key in (*known, *unknown) if key in given}

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_flag_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Pydantic would read `dropout: true` as 1."""
        if isinstance(value, bool):
            kind = cls.model_fields[info.field_name or ""].annotation
            if bool not in (kind, *get_args(kind)):
                raise PydanticCustomError("bool_given", "Input should not be true or false")
        return value

    @classmethod
    def child(cls, key: str) -> "type[Section] | None":
        """The section that `key` holds: alone, in a list, or under names of the user's."""
        kind = cls.model_fields[key].annotation if key in cls.model_fields else None
        kinds = [get_args(k)[0] if get_origin(k) is Annotated else k for k in get_args(kind)]
        kinds.append(kind)
        return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)

    @classmethod
    def key_paths(cls) -> list[str]:
        """The dotted path of every key at or below this section."""
        paths = []
        for key in cls.model_fields:
            child = cls.child(key)
            paths += [key, *(f"{key}.{path}" for path in (child.key_paths() if child else []))]
        return paths

    @classmethod
    def nearest_key(cls, key: str) -> str | None:
        """The key of this section that a misspelt or borrowed name most likely means."""
        key = key.lower()[:64]
        if _OTHER_NAMES.get(key) in cls.model_fields:
            return _OTHER_NAMES[key]
        return next(iter(get_close_matches(key, list(cls.model_fields), n=1)), None)


# What other trainers call our keys.
_OTHER_NAMES = {
    "learning_rate": "lr",
    "num_steps": "steps",
    "hidden": "layers",
    "units": "size",
    "path": "source",
    "dataset": "data",
    "device": "backend",
    "type": "kind",
}
