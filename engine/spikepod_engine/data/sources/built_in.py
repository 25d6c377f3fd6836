"""Public sets that a spec can name: downloaded once, or taken from files placed by hand."""

import errno
import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

from spikepod.errors import InputError, SpikepodError
from spikepod.home import home
from spikepod_engine.data.cache.entries import locked
from spikepod_engine.data.cache.parallel import Progress
from spikepod_engine.data.events import Shape


class Download(NamedTuple):
    """One archive of a set."""

    split: str
    name: str
    url: str
    md5: str


class PublicSet(NamedTuple):
    """A set's archives, and the size of its sensor."""

    shape: Shape
    downloads: list[Download]


def _heidelberg(split: str, name: str, md5: str) -> Download:
    return Download(split, name, f"https://zenkelab.org/datasets/{name}", md5)


def _mendeley(split: str, key: str, md5: str) -> Download:
    url = f"https://data.mendeley.com/public-files/datasets/468j46mzdv/files/{key}/file_downloaded"
    return Download(split, f"{split}.zip", url, md5)


def _figshare(split: str, key: int, md5: str) -> Download:
    url = f"https://api.figshare.com/v2/file/download/{key}"
    return Download(split, f"ibmGesture{split.title()}.tar.gz", url, md5)


SETS = {
    "shd": PublicSet(
        (1, 1, 700),
        [
            _heidelberg("train", "shd_train.h5.zip", "f3252aeb598ac776c1b526422d90eecb"),
            _heidelberg("test", "shd_test.h5.zip", "1503a5064faa34311c398fb0a1ed0a6f"),
        ],
    ),
    "ssc": PublicSet(
        (1, 1, 700),
        [
            _heidelberg("train", "ssc_train.h5.zip", "d102be95e7144fcc0553d1f45ba94170"),
            _heidelberg("validation", "ssc_valid.h5.zip", "b4eee3516a4a90dd0c71a6ac23a8ae43"),
            _heidelberg("test", "ssc_test.h5.zip", "a35ff1e9cffdd02a20eb850c17c37748"),
        ],
    ),
    "nmnist": PublicSet(
        (2, 34, 34),
        [
            _mendeley(
                "train", "39c25547-014b-4137-a934-9d29fa53c7a0", "20959b8e626244a1b502305a9e6e2031"
            ),
            _mendeley(
                "test", "05a4d654-7e03-4c15-bdfa-9bb2bcbea494", "69ca8762b2fe404d9b9bad1103e97832"
            ),
        ],
    ),
    "dvs_gesture": PublicSet(
        (2, 128, 128),
        [
            _figshare("train", 38022171, "3a8f0d4120a166bac7591f77409cb105"),
            _figshare("test", 38020584, "56070e45dadaa85fff82e0fbfbc06de5"),
        ],
    ),
}

# DVS-Gesture comes cut into gestures, as plain arrays named user<n>_<lighting>/<class>.npy.
GESTURE_READING = {
    "columns": ["x", "y", "polarity", "time"],
    "time_unit": "ms",
    "time_zero": "first_event",
}
GESTURES = (
    "hand clapping",
    "right hand wave",
    "left hand wave",
    "right arm clockwise",
    "right arm counter-clockwise",
    "left arm clockwise",
    "left arm counter-clockwise",
    "arm roll",
    "air drums",
    "air guitar",
    "other gestures",
)


def fetch(name: str, download: Download, progress: Progress) -> Path:
    """The archive's path, after downloading it if it is not there."""
    path = home() / "downloads" / name / download.name
    if path.is_file():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path):
            if not path.is_file():
                _download(download, path, progress)
    except (OSError, ValueError) as error:  # requests raises the first, a wrong checksum the second
        raise SpikepodError(
            f"cannot download {download.url}: {_cause(error)}. "
            f"Try again, or fetch it another way and save it as {path}"
        ) from error
    return path


def verify(download: Download, path: Path) -> None:
    """Refuse a file that is not the published one."""
    with path.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != download.md5:
        raise InputError(
            f"{path}: is cut off, or not the published file (its MD5 is {found}, not "
            f"{download.md5}). Remove it to have it downloaded."
        )


def _download(download: Download, path: Path, progress: Progress) -> None:
    import pooch

    class Bar:
        """The part of tqdm that pooch uses."""

        total = done = 0

        def update(self, size: int) -> None:
            self.done += size
            progress(f"downloading {download.name}", min(self.done, self.total), self.total)

        def reset(self) -> None:
            self.done = 0

        close = reset

    pooch.get_logger().setLevel("WARNING")
    staging = path.with_name(f".{path.name}")
    downloader = pooch.HTTPDownloader(progressbar=Bar(), chunk_size=1 << 18)

    def transfer(url: str, file: str, _: object) -> None:
        downloader(url, file, None)
        if Path(file).stat().st_size == 0:
            raise OSError(errno.ENODATA, "the server's answer is empty")

    try:
        whole = pooch.retrieve(
            download.url, f"md5:{download.md5}", "whole", staging, None, transfer
        )
        Path(whole).rename(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _cause(error: Exception) -> str:
    if not isinstance(error, OSError):
        return "what arrived does not have the published checksum"
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answers {response.status_code}"
    return error.strerror or "the connection failed"
