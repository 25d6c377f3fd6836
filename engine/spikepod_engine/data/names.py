"""Labels, groups and channel names: when two are the same, and in which order they come."""

import re
import unicodedata
from collections.abc import Sequence

from spikepod.sources.text import check_readable

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\ufeff]")


def tidy(text: str) -> str:
    """A label or a name as it looks, so that two that look the same are the same."""
    if text.isascii() and text.isalnum():
        return text
    check_readable(text)
    visible = _INVISIBLE.sub("", _COLOUR_CODES.sub("", text))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def label_text(text: str) -> str:
    """A label as it looks; 3.0 and 3.000e+00 are 3."""
    text = tidy(text)
    if re.fullmatch(r"-?\d\.\d{6,}e\+0\d", text) and float(text).is_integer():
        return str(int(float(text)))  # as NumPy's savetxt and MATLAB's save write it
    return text[:-2] if re.fullmatch(r"-?\d+[.,]0", text) else text


def likeness(label: str) -> str:
    """Equal for two spellings of one label. Single letters keep their case, as in EMNIST."""
    is_letter = len(label) == 1 and not label.isdecimal()
    return label if is_letter else unicodedata.normalize("NFKC", label).casefold()


def naturally(text: str) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]+)", text)
    return [(len(piece) if n % 2 else 0, piece) for n, piece in enumerate(pieces)]


def some(names: Sequence[str], most: int = 12) -> str:
    """The first few names of a list."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
