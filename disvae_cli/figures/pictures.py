"""What figures are made of: arrays as pictures, contact sheets of them, and users' names made fit to draw.

Pillow alone draws the pictures, since matplotlib is slow to start.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from disvae_cli.records.decoded import to_bytes

SMALLEST_SIDE = 64


def picture(pixels: np.ndarray, side: int = 0) -> Image.Image:
    """H x W x C pixels, enlarged a whole number of times until the longer side is at least `side`.

    Channels that are neither grey nor RGB stand side by side, in grey.
    """
    pixels = to_bytes(pixels)
    if pixels.shape[2] != 3:
        pixels = pixels.transpose(0, 2, 1).reshape(len(pixels), -1)
    made = Image.fromarray(pixels)
    zoom = math.ceil(side / max(made.size))
    return made.resize((zoom * made.width, zoom * made.height), Image.Resampling.NEAREST) if zoom > 1 else made


def tiled(tiles: Sequence[Image.Image], across: int, gap: int) -> Image.Image:
    """Pictures of one size in rows, on white."""
    width, height = tiles[0].width + gap, tiles[0].height + gap
    size = min(across, len(tiles)) * width - gap, math.ceil(len(tiles) / across) * height - gap
    sheet = Image.new(tiles[0].mode, size, "white")
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % across * width, place // across * height))
    return sheet


def beside(original: np.ndarray, decoded: np.ndarray, side: int = 0) -> Image.Image:
    return tiled([picture(original, side), picture(decoded, side)], 2, gap=2)


def contact_sheet(decoded: np.ndarray, inputs: np.ndarray | None = None, across: int | None = None) -> Image.Image:
    """A roughly square sheet, to be read row by row. Each input stands to the left of its reconstruction."""
    if inputs is None:
        tiles = [picture(one, SMALLEST_SIDE) for one in decoded]
    else:
        tiles = [beside(*pair, SMALLEST_SIDE) for pair in zip(inputs, decoded, strict=True)]
    across = across or max(1, round(math.sqrt(len(tiles) * tiles[0].height / tiles[0].width)))
    return tiled(tiles, across, gap=2 if inputs is None else 10)


def plain_text() -> Any:
    """Decorates each function that makes a figure, or matplotlib would read a name such as $1-$5 as a formula."""
    import matplotlib

    return matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


def shortened(name: str, length: int = 28) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= length else name[: length - 3] + "..."
