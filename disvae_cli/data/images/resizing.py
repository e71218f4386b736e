"""The size and channels that a model sees, and how an image is brought to them."""

import math
import re
from dataclasses import dataclass

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.recipes.recipe import MAX_SIDE
from disvae_cli.data.dataset import Items
from disvae_cli.records.forms.pictures import PictureForm

USUAL_SIDE = 64


def parse_size(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX,]\s*(\d{1,9})\s*)?", text):
        size = int(found[1]), int(found[2] or found[1])
        if min(size) >= 1 and max(size) <= MAX_SIDE:
            return size
    raise DisvaeError(f"--image-size must be SIDE or HEIGHTxWIDTH, each from 1 to {MAX_SIDE}, not '{text}'.")


def default_size(height: int, width: int, keep_up_to: int) -> tuple[int, int]:
    """Small images keep their size. Larger ones get about 64 x 64 pixels in their own proportions."""
    if max(height, width) <= keep_up_to:
        return height, width
    shrink = min(1, USUAL_SIDE / math.sqrt(height * width), MAX_SIDE / max(height, width))
    height, width = (min(side, max(8, 8 * round(side * shrink / 8))) for side in (height, width))
    return height, width


def check_channels(source: object, channels: int, form: PictureForm) -> None:
    if channels != form.shape[2] and {channels, form.shape[2]} != {1, 3}:
        raise DisvaeError(
            f"The images of {source} have {channels} channels, but the model is trained on {form.shape[2]}. "
            "Only grey and RGB are converted into each other."
        )


def fit(images: np.ndarray, form: PictureForm) -> np.ndarray:
    """n x h x w x c uint8 to n x `form.shape`."""
    if form.frame:
        images = _framed(images, form.frame)
    if images.shape[1:] == form.shape:
        return images
    fitted = np.empty((len(images), *form.shape), np.uint8)
    for image, out in zip(images, fitted, strict=True):
        _fit_one(image, form, out)
    return fitted


def _framed(images: np.ndarray, frame: tuple[int, ...]) -> np.ndarray:
    """In the middle of the frame, on the usual colour of their own rim. What is larger than the frame is cropped."""
    rim = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], 1)
    framed = np.empty((len(images), *frame, images.shape[3]), np.uint8)
    framed[:] = np.median(rim, 1)[:, None, None]
    shared = np.minimum(frame, images.shape[1:3])

    def middle(sides: tuple[int, ...]) -> list[slice]:
        return [slice((side - part) // 2, (side + part) // 2) for side, part in zip(sides, shared, strict=True)]

    framed[:, *middle(frame)] = images[:, *middle(images.shape[1:3])]
    return framed


def _fit_one(image: np.ndarray, form: PictureForm, out: np.ndarray) -> None:
    from PIL import Image

    height, width, channels = form.shape
    own_height, own_width, own_channels = image.shape
    box = None
    if form.resize == "crop":
        zoom = min(own_height / height, own_width / width)
        top, left = max(0, (own_height - height * zoom) / 2), max(0, (own_width - width * zoom) / 2)
        box = (left, top, own_width - left, own_height - top)
    # Other channel counts go one plane at a time, as Pillow would take a second or fourth channel for opacity.
    groups = [slice(None)] if own_channels in (1, 3) else [slice(n, n + 1) for n in range(own_channels)]
    for planes in groups:
        part = image[..., planes]
        picture = Image.fromarray(part if own_channels == 3 else part[..., 0])
        if own_channels == 3 and channels == 1:
            picture = picture.convert("L")
        picture = picture.resize((width, height), Image.Resampling.LANCZOS, box, reducing_gap=3)
        out[..., planes] = np.asarray(picture).reshape(height, width, -1)


@dataclass(frozen=True)
class Fitted:
    """Items that are resized as they are asked for."""

    items: Items
    form: PictureForm

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return fit(self.items[rows], self.form)
