"""What a sweep asks for, and the settings that this comes to."""

import json
import math
import random
import re
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import PydanticCustomError

from spikepod.errors import Problem, SpecError
from spikepod.sources.faults import BadData
from spikepod.spec import JobSpec, parse_spec
from spikepod.spec.data import MAX_FOLDS
from spikepod.spec.document import parse_value
from spikepod.spec.loading import assign, explain, parse_setting
from spikepod.spec.section import MAX_PROBLEMS, Section

MAX_RUNS = 1000
MAX_KEYS = 20
MAX_SETTINGS_BYTES = 2**20  # of all values of all settings, which every report repeats
_FIXED = {
    "seed": "ask for several seeds instead",
    "task": "accuracy and R² cannot be ranked together, so start a sweep for each task",
    "resources": "name a key inside it",
    "resources.backend": "a sweep's runs are all on one kind of back end, so that they compare",
}

Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9_*]+(\.[A-Za-z0-9_*]+)*$", max_length=100)]
Values = Annotated[list[Any], Field(min_length=1, max_length=MAX_RUNS)]
Setting = dict[str, Any]


def _fault(field: str, message: str) -> PydanticCustomError:
    return PydanticCustomError("conflict", "{message}", {"field": field, "message": message})


class Range(Section):
    """Numbers to draw from. If both ends are whole numbers, so is every draw."""

    low: Annotated[int | float, Field(ge=-1e30, le=1e30)]
    high: Annotated[int | float, Field(ge=-1e30, le=1e30)]
    log: bool = False
    """Make every order of magnitude as likely as any other."""

    def draw(self, share: float) -> int | float:
        """The value at a share of the way, from 0 to below 1. Fractions keep three digits."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        if whole:
            return min(math.floor(value), self.high)
        digits = 3 + max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
        return float(min(max(float(f"{value:.{digits}g}"), low), high))


class Halving(Section):
    """Early stopping. Settings are ranked at `epoch`, at `epoch` × `factor`, and so on."""

    epoch: int = Field(ge=1, le=1_000_000)
    """The first epoch at which settings are compared."""
    factor: int = Field(2, ge=2, le=10)
    """One in this many goes on, each time."""


class SweepSpec(Section):
    """A job's spec, and the keys to vary in it."""

    spec: JobSpec
    grid: dict[Key, Values] = Field(default_factory=dict, max_length=MAX_KEYS)
    """Try every combination of these. In a key, `*` stands for every layer."""
    random: dict[Key, Range | Values] = Field(default_factory=dict, max_length=MAX_KEYS)
    """Draw each of these from a range or a list. Each draw is crossed with the grid."""
    samples: int = Field(10, ge=1, le=MAX_RUNS)
    """How many draws of `random` to make. The spec's seed decides them."""
    seeds: int = Field(1, ge=1, le=MAX_RUNS)
    """Runs of each setting, with seeds counting up from the spec's."""
    folds: int | str | None = None
    """Repeat each run: testing on each value of this group, or on each of so many equal parts."""
    halving: Halving | None = None
    """Stop poor settings early, by their validation score."""

    @field_validator("folds", mode="before")
    @classmethod
    def _check_folds(cls, folds: Any) -> Any:
        if isinstance(folds, str) and re.fullmatch(r"[-+]?[0-9]{1,9}", folds := folds.strip()):
            folds = int(folds)
        is_count = type(folds) is int and 2 <= folds <= MAX_FOLDS
        if not (folds is None or is_count or (isinstance(folds, str) and 0 < len(folds) <= 200)):
            raise ValueError(f"should be a group such as speaker, or from 2 to {MAX_FOLDS:,}")
        return folds

    @field_validator("random", mode="before")
    @classmethod
    def _check_ranges(cls, spaces: Any) -> Any:
        """Left to the union, one wrong range would be reported three times over."""
        if isinstance(spaces, dict) and len(spaces) > MAX_KEYS:
            raise _fault("random", f"has {len(spaces):,} keys; the limit is {MAX_KEYS}")
        for key, space in spaces.items() if isinstance(spaces, dict) else ():
            field = f"random.{key!s:.100}"
            if isinstance(space, list | tuple) and space:
                continue
            try:
                span = Range.model_validate(space)
            except ValidationError:
                message = "should be a list of values, or the numbers low and high"
                raise _fault(field, message) from None
            if span.high - span.low <= 0:  # not `<`, which tells 1e20 from 10**20 + 1
                raise _fault(field, "its low end should be below its high end")
            if span.log and span.low < 1e-30:
                raise _fault(field, "a logarithmic range should start above 0")
        return spaces

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        sizes = []
        for key in self.keys:
            field = f"{'random' if key in self.random else 'grid'}.{key}"
            if key in _FIXED:
                raise _fault(field, f"cannot be varied: {_FIXED[key]}")
            if other := next((k for k in self.keys if k != key and _overlap(k, key)), None):
                raise _fault(field, f"overlaps {other}, so one would undo the other")
            if key in self.grid and key in self.random:
                raise _fault(field, "is in the grid too")
            sizes.append(self._check_values(key, field))
        if "samples" in self.model_fields_set and not self.random:
            raise _fault("samples", "counts random draws, and no key is random")
        runs = math.prod(map(len, self.grid.values())) * self.seeds
        if (runs := runs * (self.samples if self.random else 1)) > MAX_RUNS:
            raise _fault("the sweep", f"has {runs:,} runs; the limit is {MAX_RUNS:,}")
        if (size := sum(sizes) * runs / self.seeds) > MAX_SETTINGS_BYTES:
            message = f"has settings that come to {size / 2**20:,.1f} MiB of JSON; the limit is 1"
            raise _fault("the sweep", f"{message}. Put what does not vary in the spec")
        if self.spec.seed + self.seeds > 2**32:
            raise _fault("seeds", "would count past the largest seed: lower the spec's")
        return self

    def _check_values(self, key: str, field: str) -> float:
        """Gives the mean size of a key's values."""
        space = self.grid.get(key) or self.random[key]
        try:
            values = list(map(_canonical, [space.high] if isinstance(space, Range) else space))
        except ValueError:
            raise _fault(field, "should list only finite numbers") from None
        if key in self.grid and len(set(values)) < len(values):
            raise _fault(field, "lists a value twice")
        return sum(map(len, values)) / len(values)

    @property
    def keys(self) -> list[str]:
        """The keys that vary."""
        return [*self.grid, *self.random]

    def settings(self) -> list[Setting]:
        """Each distinct setting. The same sweep always gives the same ones."""
        every = (
            dict(zip(self.grid, values, strict=True)) | drawn
            for drawn in self._draws()
            for values in product(*self.grid.values())
        )
        return list({_canonical(setting): setting for setting in every}.values())

    def _draws(self) -> Iterator[Setting]:
        share = random.Random(self.spec.seed).random  # the one method that every Python repeats
        for _ in range(self.samples if self.random else 1):
            yield {
                key: space.draw(share())
                if isinstance(space, Range)
                else space[int(share() * len(space))]
                for key, space in self.random.items()
            }

    def spec_for(self, setting: Setting) -> JobSpec:
        """The spec of a setting's first run. Raises `SpecError`."""
        document = self.spec.model_dump(mode="json", exclude_unset=True)
        for key, value in setting.items():
            try:
                assign(document, key, value)
            except BadData as error:
                raise SpecError(Problem(key, str(error))) from None
        spec = parse_spec(document)
        if self.folds and (spec.data.test is not None or spec.data.fold):
            key = "data.fold" if spec.data.fold else "data.test"
            raise SpecError(Problem(key, "the folds are the test sets, so leave it out"))
        if self.halving and not spec.data.validation:
            raise SpecError(Problem("halving", "ranks by the validation set: set data.validation"))
        if self.halving and self.halving.epoch >= spec.train.epochs:
            message = f"should be less than train.epochs ({spec.train.epochs})"
            raise SpecError(Problem("halving.epoch", message))
        return spec


def _overlap(one: str, other: str) -> bool:
    pairs = zip(one.split("."), other.split("."), strict=False)
    return all(a == b or "*" in (a, b) for a, b in pairs)


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str, allow_nan=False)


def parse_sweep(document: dict[str, Any]) -> SweepSpec:
    """Check plain data, raising a `SpecError` that names each field at fault."""
    try:
        return SweepSpec.model_validate(document)
    except ValidationError as error:
        raise SpecError(*map(explain, error.errors()[:MAX_PROBLEMS])) from None


def parse_axes(lines: Iterable[str], field: str) -> dict[str, Any]:
    """Read `KEY=A,B`. For the field "random", also `KEY=LOW..HIGH` and `KEY=log:LOW..HIGH`."""
    axes: dict[str, Any] = {}
    for line in lines:
        key, _, text = (part.strip() for part in line.partition("="))
        if not (key and text):
            message = f"write {line!r:.80} as KEY=A,B, such as train.lr=0.001,0.01"
            raise SpecError(Problem(field, message))
        if len(axes) == MAX_KEYS:
            raise SpecError(Problem(field, f"may have at most {MAX_KEYS} keys"))
        if key in axes:
            raise SpecError(Problem(f"{field}.{key}", "is given twice"))
        low, dots, high = text.removeprefix("log:").partition("..")
        if field == "random" and dots and "/" not in text:
            ends = {"low": parse_value(low, key), "high": parse_value(high, key)}
            axes[key] = ends | {"log": text.startswith("log:")}
        else:
            axes[key] = parse_setting(key, f"[{text}]", f"{field}.{key}")
    return axes
