"""Still images. A pixel's strength is its brightness, from 0 to 1."""

import re
import warnings

import numpy as np

from spikepod.sources.faults import BadData
from spikepod.spec.data import MAX_CHANNELS
from spikepod_engine.data.events import Events, nonzero_values
from spikepod_engine.data.sources.files import File

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MARK = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|BM....\0\0\0\0|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|P[1-6]\s+[#\d]",
    re.DOTALL,
)


def matches(head: bytes) -> bool:
    """Whether the file is an image."""
    return _MARK.match(head) is not None


def read(file: File) -> Events:
    """One image, of one plane if it is grey and three if it has colour."""
    from PIL import Image, ImageOps

    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        Image.open(file.path, formats=_FORMATS) as opened,
    ):
        planes = 1 if opened.mode in ("1", "L", "LA", "F") or opened.mode[0] == "I" else 3
        if opened.width * opened.height * planes > MAX_CHANNELS:
            raise BadData(
                f"{opened.width} × {opened.height} × {planes} is more than the limit of "
                f"{MAX_CHANNELS:,} channels"
            )
        image = ImageOps.exif_transpose(opened)
    if image.mode[0] in "IF":
        pixels = np.asarray(image)[None] / (1 if image.mode == "F" else 65535)
    else:
        shown = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
        pixels = np.asarray(shown).transpose(2, 0, 1)[:planes] / np.float32(255)
    return nonzero_values(np.clip(pixels, 0, 1)[None, None], "images")
