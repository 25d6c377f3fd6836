"""Faults in a user's file, and errors that name the file."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from spikepod.errors import InputError, SpikepodError

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class BadData(Exception):
    """A file is damaged or unclear. The caller, who knows the file's name, tells the user."""

    def __init__(self, cause: str, event: int | None = None) -> None:
        super().__init__(cause)
        self.event = event


def printable(text: str) -> str:
    """The text with whatever a terminal would act on, or could not show, spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """A piece of a file, short enough for a message."""
    return f"'{printable(text[:60])}{'…' if len(text) > 60 else ''}'"


def refusal(title: object, cause: str) -> InputError:
    """The error for a fault of the file that the user knows as `title`."""
    return InputError(printable(f"{title}: {cause}"))


@contextmanager
def naming_file(title: object) -> Iterator[None]:
    """Report whatever goes wrong in parsing as a fault of this file.

    Libraries answer damaged input with exceptions of every type; faery's Rust with one that is
    not even an `Exception`.
    """
    try:
        yield
    except BadData as error:
        raise refusal(title, str(error)) from None
    except MemoryError:
        raise refusal(title, "is damaged, or too large for this machine's memory") from None
    except (FileNotFoundError, PermissionError) as error:
        raise refusal(title, str(error.strerror).lower()) from None
    except (SpikepodError, ImportError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            raise
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise refusal(title, f"is damaged or cut off ({cause})") from error
