"""One image file, upright and opaque, as an array."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from disvae_cli.data.limits import MOST_IMAGE_PIXELS

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
DRAFT_SIDE = 512  # a large JPEG is decoded at a fraction of its size, but never below this
BACKGROUND = "white"
EXIF_ORIENTATION = 0x0112


@contextmanager
def _open(path: str) -> Iterator[Image.Image]:
    too_large = ValueError(f"it has more pixels than the limit of {MOST_IMAGE_PIXELS:,}")
    # Given a name instead of a stream, Pillow maps an uncompressed TIFF, and scrambles one that is on its side.
    with open(path, "rb") as stream:
        try:
            image = Image.open(stream, formats=FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError("it is not a PNG, JPEG, TIFF, BMP or WebP image") from None
        except Image.DecompressionBombError:
            raise too_large from None
        if image.width * image.height > MOST_IMAGE_PIXELS:
            raise too_large
        yield image


def _is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _is_grey(image: Image.Image) -> bool:
    if image.mode == "P":
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        return bool((colours == colours[:, :1]).all())
    return image.mode in ("1", "L", "LA") or _is_deep(image)


def peek(path: str) -> tuple[int, int, bool]:
    """The upright height and width, and whether there can be colour, from the header."""
    with _open(path) as image:
        # Pillow turns a TIFF itself, and would decode a whole PNG to look for a tag that its header lacks.
        on_its_side = "exif" in image.info and image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        height, width = image.size if on_its_side else image.size[::-1]
        return height, width, not _is_grey(image)


def decode(path: str, side: int, keep_opacity: bool) -> np.ndarray:
    """H x W x C, for an image that will be shrunk to `side`. Deep grey images keep their values and their type."""
    with _open(path) as opened:
        if opened.format == "TIFF" and getattr(opened, "is_animated", False):
            raise ValueError("it is a stack of several pages; save them as separate files, or as one .npy array")
        opened.draft(None, (max(DRAFT_SIDE, 4 * side),) * 2)
        ImageOps.exif_transpose(opened, in_place=True)
        image = opened
        if not _is_deep(image):
            mode = "L" if _is_grey(image) else "RGB"
            if keep_opacity:
                mode = "RGBA"
            elif image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
            image = image if image.mode == mode else image.convert(mode)
        return np.asarray(image).reshape(image.height, image.width, -1)
