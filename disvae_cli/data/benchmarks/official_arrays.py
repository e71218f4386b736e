"""The factors of the benchmarks that come as one array file: dSprites, Shapes3D and MPI3D."""

import math
from pathlib import Path

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.data.arrays.containers import StoredArray
from disvae_cli.data.drawn.built_in import SPRITE_FACTORS, SPRITE_GRID, grid_factors
from disvae_cli.records.factors import Factor, Factors

SHAPES3D_NAMES = ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")
SHAPES3D_HUES = 10
SHAPES3D_BOUNDS = np.array([[0, 0, 0, 0, 0, -30], [1, 1, 1, 1.25, 3, 30]])
MPI3D_NAMES = (
    *("object_colour", "object_shape", "object_size", "camera_height"),
    *("background_colour", "horizontal_axis", "vertical_axis"),
)
MPI3D_GRIDS = {math.prod(grid): grid for grid in ((6, 6, 2, 3, 3, 40, 40), (4, 4, 2, 3, 3, 40, 40))}


def official_factors(path: Path, arrays: dict[str, StoredArray], key: str, strict: bool) -> Factors | None:
    count, *shape = arrays[key].shape
    if key == "imgs":
        return _dsprites(arrays.get("latents_classes") or arrays.get("latents/classes"), count)
    if key != "images" or shape != [64, 64, 3]:
        return None
    if labels := arrays.get("labels"):
        return _shapes3d(labels, count)
    return _mpi3d(path, count, strict) if len(arrays) == 1 else None


def _dsprites(classes: StoredArray | None, count: int) -> Factors | None:
    if classes is None or not classes.is_numeric or classes.shape not in ((count, 5), (count, 6)):
        return None
    values = classes.read()[:, -5:]  # the first of six is the colour, which is always white
    if not ((values >= 0) & (values < SPRITE_GRID)).all():
        raise DisvaeError(f"{classes.name} has values outside dSprites' factors, whose sizes are {SPRITE_GRID}.")
    return Factors(values.astype(np.int64), SPRITE_FACTORS)


def _shapes3d(labels: StoredArray, count: int) -> Factors | None:
    """The file holds the factors' values, whose ranks are their indices."""
    if labels.shape != (count, 6) or labels.dtype.kind != "f" or not count:
        return None
    values = labels.read()
    low, high = SHAPES3D_BOUNDS
    is_inside = (values >= low - 1e-6) & (values <= high + 1e-6)
    if not is_inside.all() or (values[:, SHAPES3D_NAMES.index("shape")] % 1).any():
        return None
    ranked = [np.unique(column, return_inverse=True) for column in values.T]
    return Factors.from_columns(
        (_shapes3d_factor(name, levels), ranks) for name, (levels, ranks) in zip(SHAPES3D_NAMES, ranked, strict=True)
    )


def _shapes3d_factor(name: str, levels: np.ndarray) -> Factor:
    """The ten hues go once round the colour wheel."""
    period = SHAPES3D_HUES if name.endswith("hue") and len(levels) == SHAPES3D_HUES else None
    return Factor(name, levels=tuple(f"{level:.4g}" for level in levels), period=period)


def _mpi3d(path: Path, count: int, strict: bool) -> Factors | None:
    """The file has no labels: they follow from the order of the rows."""
    if count in MPI3D_GRIDS and path.suffix.lower() == ".npz":
        return grid_factors(tuple(map(Factor, MPI3D_NAMES)), MPI3D_GRIDS[count])
    if strict and "mpi3d" in path.name.lower():
        raise DisvaeError(
            f"{path} has {count:,} images, but MPI3D has {' or '.join(f'{size:,}' for size in MPI3D_GRIDS)}, "
            "so its factors cannot be told from the row order. Pass --key images to read it without them."
        )
    return None
