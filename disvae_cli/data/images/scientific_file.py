"""Image files that hold measurements: deep, signed or with extra bands. Pillow would misread these, or drop a part."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.data.read_errors import MOST_CHANNELS, MOST_IMAGE_PIXELS

MANY_PAGES = "it is a stack of several pages or frames; save them as separate files, or as one .npy array"
TOO_LARGE = f"it has more pixels than the limit of {MOST_IMAGE_PIXELS:,}"
LEAST_OPAQUE = 0.1  # the share of a drawing's visible pixels that are wholly opaque
_TIFF_STARTS, _PNG_START = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x89PNG"
_WHITE_IS_ZERO, _GREY, _RGB, _ORIENTATION = 0, 1, 2, 274
_PREMULTIPLIED, _OPACITY = 1, 2
_PNG_BANDS = {2: (3, False), 4: (1, True), 6: (3, True)}  # by colour type: the channels, and whether opacity follows


class Measurements:
    """An open file's header. `channels` does not count opacity."""

    def __init__(self, path: str, height: int, width: int, channels: int, opacity: bool, page: Any = None) -> None:
        if height * width > MOST_IMAGE_PIXELS or channels > MOST_CHANNELS:
            raise ValueError(TOO_LARGE if channels <= MOST_CHANNELS else f"it has over {MOST_CHANNELS} bands")
        self._path, self._page, self.channels, self.opacity = path, page, channels, opacity
        self._orientation = page.tags.valueof(_ORIENTATION, 1) if page else 1
        self.height, self.width = (width, height) if self._orientation > 4 else (height, width)

    def bands(self) -> int:
        """How many hold data. tifffile and GDAL mark any fourth band as opacity, so its values must bear that out."""
        if not self.opacity:
            return self.channels
        last = self.read()[..., -1]
        is_opacity = np.sum(last == full_value(last)) > LEAST_OPAQUE * np.count_nonzero(last)
        return self.channels if is_opacity else self.channels + 1

    def read(self) -> np.ndarray:
        """Upright H x W x bands, in the file's own type. Opacity, if any, is the last band."""
        if (page := self._page) is None:
            from imagecodecs import png_decode

            return png_decode(Path(self._path).read_bytes())[..., : self.channels + self.opacity]
        planes = page.asarray(squeeze=False)[:, 0]  # bands stored apart x H x W x bands stored together
        pixels = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
        if page.photometric == _WHITE_IS_ZERO and pixels.dtype.kind == "u":
            pixels = 2**page.bitspersample - 1 - pixels
        pixels = pixels.swapaxes(0, 1) if self._orientation > 4 else pixels
        return np.flip(pixels, [(), (1,), (0, 1), (0,)][(self._orientation - 1) % 4])


def full_value(pixels: np.ndarray) -> int:
    """What stands for white, or for opaque."""
    return 1 if pixels.dtype.kind in "bf" else np.iinfo(pixels.dtype).max


@contextmanager
def open_measurements(path: str) -> Iterator[Measurements | None]:
    """None for an ordinary picture."""
    with open(path, "rb") as stream:
        head = stream.read(26)
    if head.startswith(_PNG_START) and head[24:25] == b"\x10" and head[25] in _PNG_BANDS:
        yield Measurements(path, int.from_bytes(head[20:24]), int.from_bytes(head[16:20]), *_PNG_BANDS[head[25]])
    elif head.startswith(_TIFF_STARTS):
        from tifffile import TiffFile

        logging.getLogger("tifffile").disabled = True  # what matters is raised, and reported with the file's name
        with TiffFile(path) as file:
            page = file.pages.first
            if page.imagedepth > 1 or any(not other.aspage().is_reduced for other in file.pages[1:16]):
                raise ValueError(MANY_PAGES)
            opacity = any(extra in (_PREMULTIPLIED, _OPACITY) for extra in page.extrasamples[-1:])
            bands = page.samplesperpixel - opacity
            is_bytes = page.bitspersample <= 8 and page.sampleformat == 1
            colours = 3 if page.photometric == _RGB else 1
            is_plain = is_bytes and bands == colours and _OPACITY not in page.extrasamples
            if is_plain or page.photometric not in (_WHITE_IS_ZERO, _GREY, _RGB):
                yield None
            else:
                yield Measurements(path, page.imagelength, page.imagewidth, bands, opacity, page)
    else:
        yield None
