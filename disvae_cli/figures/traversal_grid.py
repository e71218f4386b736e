"""A traversal of images: a labelled grid, and the frames of an animation. Each has one row for each latent."""

import math
import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from disvae_cli.figures.pictures import picture, shortened, tiled
from disvae_cli.records.traversal import Traversal

GRID_SIDE, FRAME_SIDE = 128, 64
INK, FAINT = "#111111", "#666666"


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """The font of the plots, found without importing matplotlib. Pillow's own has no accented letters."""
    package = find_spec("matplotlib")
    assert package and package.origin
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    file = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / name
    return ImageFont.truetype(file, size, layout_engine=ImageFont.Layout.BASIC)


class _Sheet:
    """A white picture with the latents' labels down its left side, and places for pictures beside them."""

    def __init__(self, traversal: Traversal, cell: Image.Image, across: int, em: int, under: int, right: int) -> None:
        """`em` is the size of the text, `under` the room below each row, and `right` the room after it."""
        self.gap, self.em = max(2, em // 5), em
        lines = [
            [(latent.name, _font(em * 6 // 5, bold=True))]
            + [(shortened(text), _font(em)) for text in (latent.weight, *latent.remarks)]
            for latent in traversal.latents
        ]
        leading = em * 4 // 3
        self.left = em + math.ceil(max(font.getlength(text) for row in lines for text, font in row))
        self.cell = max(cell.width, 3 * em + em // 2), max(cell.height, leading * max(map(len, lines)))
        self.pitch = self.cell[0] + self.gap, self.cell[1] + self.gap + under
        self._inset = (self.cell[0] - cell.width) // 2, (self.cell[1] - cell.height) // 2
        size = self.left + across * self.pitch[0] - self.gap + right, len(lines) * self.pitch[1]
        self.image = Image.new(cell.mode, size, "white")
        draw = ImageDraw.Draw(self.image)
        for row, (latent, texts) in enumerate(zip(traversal.latents, lines, strict=True)):
            top = row * self.pitch[1] + (self.cell[1] - leading * (len(texts) - 1)) // 2
            for line, (text, font) in enumerate(texts):
                colour = INK if latent.active and line != 1 else FAINT
                draw.text((self.left - em, top + line * leading), text, colour, font, anchor="rm")

    def corner(self, row: int, column: int) -> tuple[int, int]:
        return self.left + column * self.pitch[0] + self._inset[0], row * self.pitch[1] + self._inset[1]


def traversal_grid(traversal: Traversal) -> Image.Image:
    """One panel for each starting item, with each value under its picture, and a caption."""
    cell = picture(traversal.starts[0], GRID_SIDE)
    em = max(GRID_SIDE, min(cell.size)) * 5 // 32
    sheet = _Sheet(traversal, cell, traversal.values.shape[1], em, under=em * 3 // 2, right=0)
    draw = ImageDraw.Draw(sheet.image)
    for (row, step), value in np.ndenumerate(traversal.values):
        x, y = sheet.corner(row, step)
        below = x + cell.width // 2, y + cell.height + em // 4
        draw.text(below, traversal.latents[row].text(value), FAINT, _font(em * 9 // 10), anchor="ma")
    panels = []
    for decoded in traversal.decoded:
        panels.append(sheet.image.copy())
        for row, step in np.ndindex(*traversal.values.shape):
            panels[-1].paste(picture(decoded[row, step], GRID_SIDE), sheet.corner(row, step))
    return _captioned(tiled(panels, math.ceil(math.sqrt(len(panels))), 2 * em), _caption(traversal), em)


def traversal_frames(traversal: Traversal) -> list[Image.Image]:
    """One column for each starting item. Circles go round, and other latents go there and back."""
    cell = picture(traversal.starts[0], FRAME_SIDE)
    em = max(FRAME_SIDE, min(cell.size)) * 13 // 64
    count, _, steps = traversal.codes.shape[:3]
    sheet = _Sheet(traversal, cell, count, em, under=0, right=4 * em)
    frames = []
    for step in range(steps):
        frame = sheet.image.copy()
        draw = ImageDraw.Draw(frame)
        for row, value in enumerate(traversal.values[:, step]):
            for item in range(count):
                frame.paste(picture(traversal.decoded[item, row, step], FRAME_SIDE), sheet.corner(row, item))
            end = frame.width, sheet.corner(row, 0)[1] + cell.height // 2
            draw.text(end, traversal.latents[row].text(value), FAINT, _font(em), anchor="rm")
        frames.append(_captioned(frame, "", em))
    if cell.mode == "RGB":  # one palette for all frames, so that still parts do not flicker
        palette = tiled(frames[:: max(1, steps // 5)], 1, 0).quantize(method=Image.Quantize.FASTOCTREE)
        frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    return frames if traversal.goes_round else frames + frames[-2:0:-1]


def _caption(traversal: Traversal) -> str:
    parts = [
        shortened(traversal.title, 200),
        ("From " if traversal.real_ids is None else "Real items, like ") + ", ".join(map(shortened, traversal.items)),
    ]
    if inactive := sorted((latent.index, latent.name) for latent in traversal.left_out if not latent.active):
        names = ", ".join(name for _, name in inactive) if len(inactive) <= 10 else f"{len(inactive)} latents"
        parts.append(f"Inactive, not shown: {names}")
    return ". ".join(parts) + "."


def _captioned(body: Image.Image, caption: str, em: int) -> Image.Image:
    font = _font(em * 9 // 10)
    lines = textwrap.wrap(caption, int(0.9 * len(caption) * body.width / font.getlength(caption))) if caption else []
    leading = em * 4 // 3
    page = Image.new(body.mode, (body.width + 2 * em, body.height + 2 * em + leading * len(lines)), "white")
    page.paste(body, (em, em))
    for place, line in enumerate(lines):
        ImageDraw.Draw(page).text((em, body.height + em * 3 // 2 + place * leading), line, FAINT, font)
    return page
