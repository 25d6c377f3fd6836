"""What the API and a predicting child say to each other, a line of JSON each, and the limits."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

MAX_SECONDS = 60
MAX_MEMORY = 2 * 2**30
MAX_IDLE_MEMORY = 2**29
MAX_MODEL = 2**28
MAX_DISK = 2**30
MAX_ANSWER = 2**24
ADVICE = "send less at a time, or run `spikepod predict` on a machine of your own"


class Question(BaseModel):
    """The files are in folders of the service's own."""

    model: Path
    recordings: Path
    name: str
    overrides: list[str]
    answer: Path
    disk_reserve: int


class Reply(BaseModel):
    """With no fault, the answer's file has been written."""

    fault: Literal["input", "limit", "service"] | None = None
    message: str = ""
    spent: bool = False
    """The child should not be asked again."""
