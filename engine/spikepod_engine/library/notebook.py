"""A run's progress in a notebook: one output that is redrawn, and needs no widgets."""

import math
import time
from html import escape
from typing import Self

from IPython.display import DisplayHandle

from spikepod.display import printable

_REDRAW_SECONDS = 0.2
_EPOCHS_SHOWN = 10


class NotebookDisplay:
    """As `ProgressDisplay`. Of the epochs' lines it keeps the latest, and at the end no bar."""

    def __init__(self) -> None:
        self._handle, self._drawn_at = DisplayHandle(), -math.inf
        self._lines: list[str] = []
        self._bar = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar = ""
        if self._lines or self._drawn_at > -math.inf:
            self._draw()

    def advance(self, label: str, done: float, total: float) -> None:
        """Move the bar."""
        self._bar = f'{escape(label)} <progress value="{done}" max="{total}"></progress>'
        if time.monotonic() - self._drawn_at >= _REDRAW_SECONDS:
            self._draw()

    def say(self, line: str) -> None:
        """Add a line above the bar."""
        self._lines.append(printable(line))
        epochs = [n for n, text in enumerate(self._lines) if text.startswith("epoch ")]
        if len(epochs) > _EPOCHS_SHOWN:
            del self._lines[epochs[0]]

    def _draw(self) -> None:
        text = "\n".join(self._lines)
        # MathJax leaves <pre> alone, so dollar signs in a name stay what they are.
        page = f'<pre style="white-space: pre-wrap">{escape(text)}</pre>{self._bar}'
        show = self._handle.display if self._drawn_at == -math.inf else self._handle.update
        show({"text/html": page, "text/plain": text}, raw=True)
        self._drawn_at = time.monotonic()
