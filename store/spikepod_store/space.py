"""Keeps some of each disk free, so that what one user stores cannot fail another's job."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from spikepod.display import size_text
from spikepod.errors import SpikepodError, Unavailable

if TYPE_CHECKING:  # every training process loads this module, and needs no settings
    from spikepod_store.settings import Settings

_USUAL_RESERVE = 2**30
_LEAST_FOR_A_JOB = 64 * 2**20


def _disk(folder: Path) -> "shutil._ntuple_diskusage":
    try:
        return shutil.disk_usage(folder)
    except OSError as error:
        raise Unavailable(f"cannot use the folder {folder}: {error.strerror}") from error


def reserve(settings: "Settings", folder: Path) -> int:
    """The bytes of a folder's disk that are left to running jobs and the database."""
    if settings.disk_reserve is not None:
        return int(settings.disk_reserve)
    return min(_USUAL_RESERVE, _disk(folder).total // 4)


def room(settings: "Settings", folder: Path) -> int:
    """The bytes that uploads may still take in a folder."""
    return max(0, _disk(folder).free - reserve(settings, folder))


def too_full_for_jobs(settings: "Settings", folder: Path) -> bool:
    """Whether a job that started now would only fail."""
    return _disk(folder).free < min(_LEAST_FOR_A_JOB, reserve(settings, folder) // 2)


def conversion_guard(folder: Path, reserved: int) -> Callable[..., None]:
    """A check to call while data is unpacked and converted, which can multiply its size.

    It raises at the reserve or, on a disk that is nearly there, at half of what is free.
    """
    least = min(reserved, _disk(folder).free // 2)

    def check(*_: object) -> None:
        if _disk(folder).free < least:
            raise SpikepodError(
                f"the disk is full: converting the data would leave less than {size_text(least)} "
                "free (SPIKEPOD_DISK_RESERVE)"
            )

    return check
