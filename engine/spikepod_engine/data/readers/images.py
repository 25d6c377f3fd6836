"""Images, and stacks of them as frames. A pixel's strength is its brightness, from 0 to 1."""

import re
import warnings
from typing import TYPE_CHECKING

import numpy as np

from spikepod.sources.faults import BadData
from spikepod.spec.data import MAX_CHANNELS
from spikepod_engine.data.account import Account
from spikepod_engine.data.events import Array, Events, nonzero_values
from spikepod_engine.data.readers import logs
from spikepod_engine.data.readers.context import Context
from spikepod_engine.data.sources.files import File

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_VALUES = 1 << 27  # of all pages
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MARK = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|BM....\0\0\0\0|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|P[1-6]\s+[#\d]",
    re.DOTALL,
)


def matches(head: bytes) -> bool:
    """Whether the file is an image."""
    return _MARK.match(head) is not None


def read(file: File, context: Context) -> Events:
    """One image, of one plane if it is grey and three if it has colour. A page is a step."""
    from PIL import Image, ImageOps

    account = context.account
    account.silence = "the picture is black"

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
        size, count, pages = opened.size, getattr(opened, "n_frames", 1), list[Array]()
        is_still = opened.format == "MPO" or context.expects("images")  # MPO: a photo's previews
        for number in range(1 if is_still else count):
            opened.seek(number)
            if opened.size == size:
                if (len(pages) + 1) * size[0] * size[1] * planes > MAX_VALUES:
                    raise BadData(f"has more than {MAX_VALUES:,} values in its pages, the limit")
                pages.append(_brightness(ImageOps.exif_transpose(opened), planes, account))
    if len(pages) < count:
        remedy = "Only the first is read" if is_still else "They have another size than the first"
        account.leave_out(f"{count - len(pages)} of {count} pages", remedy=remedy)
    if len(pages) == 1:
        account.use("input", "pixels")
        return nonzero_values(pages[0][None, None], "images")
    account.use("input", "pixels, a page a step")
    return nonzero_values(np.stack(pages)[None], "frames").timed(period=logs.given_period(context))


def _brightness(image: "Image", planes: int, account: Account) -> Array:
    """(planes, height, width), from 0 to 1."""
    import PIL.Image

    if image.mode[0] in "IF":
        white, values = 1 if image.mode == "F" else 65535, np.asarray(image)[None]
        if values.min() < 0 or values.max() > white:
            account.warn(
                f"Pixels run from {values.min():g} to {values.max():g}, and are clipped to the "
                f"range 0 to {white}. Scale them to it, or save them with 8 or 16 bits."
            )
        elif white > 1 and 0 < values.max() < white / 16:
            account.warn(
                f"Pixels reach only {values.max():g} where white is {white}, so the picture is "
                "nearly black. If it has 8 to 12 bits, scale it to 16."
            )
        return np.asarray(np.clip(values / white, 0, 1))
    shown = image.convert("RGBA")
    if image.has_transparency_data and (rgba := np.asarray(shown))[..., 3].min() < 255:
        if not rgba[..., :3][rgba[..., 3] > 0].any():
            account.warn("The picture is black ink on transparency, so alpha is its brightness.")
            return np.repeat(rgba[None, ..., 3] / np.float32(255), planes, axis=0)
        account.warn("Transparent pixels are read as black.")
        shown = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "black"), shown)
    pixels: Array = np.asarray(shown).transpose(2, 0, 1)[:planes] / np.float32(255)
    return pixels
