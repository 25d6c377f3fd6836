"""Neurons that a spec defines by their equations. `docs/neurons.md` has the language."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from spikepod import equations
from spikepod.equations import MAX_LENGTH, MAX_NUMBER, Equations, Range
from spikepod.spec.section import Section, is_none

MAX_NEURONS = 16  # that one spec defines, and that its layers have compiled
BUILT_IN = ("lif", "cuba", "adlif")
_TENSORS = ("weight", "bias", "recurrent", "delay", "recurrent_delay")


def _check_value(value: Any) -> Any:
    pair = isinstance(value, list | tuple)
    numbers = value if pair else [value]
    if len(numbers) != 1 + pair or not all(_is_number(x) for x in numbers):
        raise ValueError(f"should be a number up to {MAX_NUMBER:g} in size, or two: [low, high]")
    if numbers[0] > numbers[-1]:
        raise ValueError("should be [low, high], in that order")
    return value


def _is_number(x: object) -> bool:
    return isinstance(x, int | float) and not isinstance(x, bool) and abs(x) <= MAX_NUMBER


def _check_range(bounds: Range) -> Range:
    if not -MAX_NUMBER <= bounds[0] < bounds[1] <= MAX_NUMBER:
        raise ValueError("should be [low, high], with low below high")
    return bounds


def _read_constant(given: Any) -> Any:
    if isinstance(given, list | tuple):
        raise ValueError("values for each neuron need a range: {value: [a, b], range: [low, high]}")
    return given if isinstance(given, dict | Parameter) else {"value": given}


Name = Annotated[str, Field(pattern=f"^{equations.NAME}$", max_length=32)]
Value = Annotated[float | Range, BeforeValidator(_check_value)]
_Text = Annotated[str, Field(max_length=MAX_LENGTH)]


class Parameter(Section):
    """A constant, for which a plain number will do; or with `range`, a value for each neuron."""

    value: Value
    """A number, or [low, high] to draw each neuron's uniformly."""
    range: Annotated[Range, AfterValidator(_check_range)] | None = Field(None, exclude_if=is_none)
    """[low, high]. It makes the parameter a tensor, which `learn_dynamics` trains within these."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if fault := self.fault(self.value):
            raise ValueError(fault)
        return self

    def fault(self, value: float | Range) -> str | None:
        """Why the parameter cannot start at that value."""
        if self.range is None:
            pair = isinstance(value, tuple)
            return "a parameter with no `range` is one number for all neurons" if pair else None
        low, high = value if isinstance(value, tuple) else (value, value)
        inside = self.range[0] <= low and high <= self.range[1]
        return None if inside else f"the value should lie in the range {list(self.range)}"


class Neuron(Section):
    """A neuron of your own, [by its equations](neurons.md)."""

    states: list[Name] = Field(min_length=1, max_length=equations.MAX_STATES)
    """What it keeps from step to step. Each starts at 0."""
    parameters: dict[
        Name,
        Annotated[
            Parameter, BeforeValidator(_read_constant, json_schema_input_type=float | Parameter)
        ],
    ] = Field(default_factory=dict, max_length=equations.MAX_PARAMETERS)
    """Its parameters, by name."""
    update: list[_Text] = Field(min_length=1, max_length=equations.MAX_STATEMENTS)
    """Statements such as `v = beta * v + I`, which run in order at each step."""
    potential: _Text = "v"
    """It spikes when this expression is above the layer's `threshold`."""

    def values(self, overrides: Mapping[str, float | Range]) -> dict[str, float | Range]:
        """Each parameter's value in a layer that overrides some."""
        return {name: overrides.get(name, each.value) for name, each in self.parameters.items()}

    def mentions(self, name: Name) -> bool:
        """Whether that name stands in a statement or in the potential."""
        return any(re.search(rf"\b{name}\b", text) for text in (*self.update, self.potential))

    def as_written(self, overrides: Mapping[str, float | Range]) -> dict[str, Any]:
        """As it is in such a layer, in the short form that a user would write."""
        keys = self.model_dump(mode="json", exclude_defaults=True)
        for name, x in self.values(overrides).items():
            value, parameter = list(x) if isinstance(x, tuple) else x, keys["parameters"][name]
            keys["parameters"][name] = (
                parameter | {"value": value} if "range" in parameter else value
            )
        return keys

    def equations(self, overrides: Mapping[str, float | Range]) -> Equations:
        """As they are in such a layer. Raises `EquationError`."""
        values = self.values(overrides)
        for name in values.keys() & _TENSORS:
            if self.parameters[name].range:
                raise equations.EquationError(
                    f"parameters.{name}", "is the name of another tensor of a layer"
                )
        parameters = {name: self.parameters[name].range or x for name, x in values.items()}
        return equations.parse(self.states, parameters, self.update, self.potential)
