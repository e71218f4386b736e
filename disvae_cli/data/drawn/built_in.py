"""The data sets that need no download. Their images are drawn when they are asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.data.drawn import scenes, sprites
from disvae_cli.records.factors import Factor, Factors
from disvae_cli.records.forms.pictures import BYTES, PictureForm

BLOCK = 32  # images drawn at once: their intermediate arrays stay in the processor's cache

SPRITE_FACTORS = (
    Factor("shape", levels=("square", "ellipse", "heart")),
    *map(Factor, ("scale", "orientation", "posX", "posY")),
)
SPRITE_GRID = (3, 6, 40, 32, 32)


@dataclass(frozen=True)
class BuiltIn:
    """Every combination of the factors, the last changing fastest. Serves as a dataset's items."""

    summary: str
    draw: Callable[[np.ndarray, np.ndarray], None]
    shape: tuple[int, int, int]
    columns: tuple[Factor, ...]
    grid: tuple[int, ...]

    def __len__(self) -> int:
        return math.prod(self.grid)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        indices = np.stack(np.unravel_index(np.asarray(rows, np.intp), self.grid), axis=1)
        images = np.empty((len(indices), *self.shape), np.uint8)
        for start in range(0, len(indices), BLOCK):
            self.draw(indices[start : start + BLOCK], images[start : start + BLOCK])
        return images


BUILT_IN = {
    "sprites": BuiltIn(
        "White shapes on black, as in dSprites", sprites.draw_sprites, (64, 64, 1), SPRITE_FACTORS, SPRITE_GRID
    ),
    "scenes": BuiltIn(
        "A coloured solid in a yard, like Shapes3D",
        scenes.draw_scenes,
        (64, 64, 3),
        (
            *map(Factor, ("floor_hue", "wall_hue", "object_hue", "size")),
            Factor("shape", levels=scenes.SHAPES),
            Factor("viewpoint"),
        ),
        (scenes.HUES, scenes.HUES, scenes.HUES, scenes.SIZES, len(scenes.SHAPES), scenes.VIEWPOINTS),
    ),
    "square": BuiltIn(
        "A square whose position wraps around",
        sprites.draw_square,
        (64, 64, 1),
        (Factor("x", period=sprites.STEPS), Factor("y", period=sprites.STEPS)),
        (sprites.STEPS, sprites.STEPS),
    ),
    "arrow": BuiltIn(
        "An arrow that turns and changes hue",
        sprites.draw_arrow,
        (64, 64, 3),
        (Factor("rotation", period=sprites.STEPS), Factor("hue", period=sprites.STEPS)),
        (sprites.STEPS, sprites.STEPS),
    ),
}


def grid_factors(columns: tuple[Factor, ...], grid: tuple[int, ...]) -> Factors:
    """The factors of rows that are every combination, in row-major order."""
    return Factors(np.indices(grid, np.int32).reshape(len(grid), -1).T, columns)


def load_built_in(name: str) -> Dataset:
    drawn = BUILT_IN[name]
    factors = grid_factors(drawn.columns, drawn.grid)
    form = PictureForm(drawn.shape, pixel_ranges=(BYTES,))
    return Dataset(name, drawn, form, f"{name}-1", factors)
