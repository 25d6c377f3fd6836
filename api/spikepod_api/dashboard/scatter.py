"""Lays out a regression's predicted against its true values, in a square of 100 by 100."""

from typing import NamedTuple

from spikepod.pictures import Output

_MARGIN = 3


class Square(NamedTuple):
    """Both axes run from `low` to `high`. `path` is SVG, with a dot for each target."""

    low: float
    high: float
    path: str


def square(output: Output) -> Square | None:
    """None if the set has no target for this output."""
    pairs = zip(output.true, output.predicted, strict=True)
    if not (points := [(x, y) for x, y in pairs if x is not None and y is not None]):
        return None
    low, high = min(map(min, points)), max(map(max, points))

    def place(value: float) -> float:
        return _MARGIN + (100 - 2 * _MARGIN) * ((value - low) / (high - low) if high > low else 0.5)

    return Square(low, high, "".join(f"M{place(x):.1f} {100 - place(y):.1f}h0" for x, y in points))
