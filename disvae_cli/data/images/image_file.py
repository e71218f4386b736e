"""One image file, upright and opaque, as an array."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from disvae_cli.data.images.scientific_file import MANY_PAGES, TOO_LARGE, full_value, open_measurements
from disvae_cli.data.read_errors import MOST_IMAGE_PIXELS

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
DRAFT_SIDE = 512  # a large JPEG is decoded at a fraction of its size, but never below this
PALE = 224  # a drawing with nothing darker than this would vanish on white
EXIF_ORIENTATION = 0x0112


@contextmanager
def _open(path: str) -> Iterator[Image.Image]:
    too_large = ValueError(TOO_LARGE)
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


def peek(path: str) -> tuple[int, int, int]:
    """The upright height and width, and the channels. Most files need only their header read."""
    with open_measurements(path) as file:
        if file:
            return file.height, file.width, file.bands()
    with _open(path) as image:
        # Pillow turns a TIFF itself, and would decode a whole PNG to look for a tag that its header lacks.
        on_its_side = "exif" in image.info and image.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        height, width = image.size if on_its_side else image.size[::-1]
        return height, width, 1 if _is_grey(image) else 3


def decode(path: str, side: int, channels: int) -> np.ndarray:
    """H x W x C, for an image that will be shrunk to `side`. Deep images keep their values and their type.

    Opacity stays a band if the model's `channels` have room for it.
    """
    with open_measurements(path) as file:
        if file:
            pixels = file.read()
            return _laid_down(pixels) if file.opacity and pixels.shape[2] != channels else pixels
    with _open(path) as image:
        if image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False):
            raise ValueError(MANY_PAGES)
        image.draft(None, (max(DRAFT_SIDE, 4 * side),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        if _is_deep(image):
            return np.asarray(image)[..., None]
        mode = "L" if _is_grey(image) else "RGB"
        if channels == 4:
            return np.asarray(image.convert("RGBA"))
        if not image.has_transparency_data:
            return np.atleast_3d(np.asarray(image.convert(mode)))
        return _laid_down(np.asarray(image.convert("RGBA")))[..., : len(mode)]


def _laid_down(pixels: np.ndarray) -> np.ndarray:
    """Colours and then opacity, to the colours on white; or on black, if they are white themselves."""
    full = full_value(pixels)
    colours, opacity = pixels[..., :-1], pixels[..., -1:] / np.float32(full)
    drawn = colours[opacity[..., 0] > opacity.max() / 2]
    ground = 0 if drawn.size and drawn.min() >= PALE / 255 * full else full
    blend = colours * opacity + ground * (1 - opacity)
    return (blend if full == 1 else blend.round()).astype(pixels.dtype)
