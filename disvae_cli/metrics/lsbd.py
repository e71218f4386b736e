"""D_LSBD (Tonnaer et al., 2022): how far the code is from turning in a plane as each cyclic factor turns."""

import math
from collections.abc import Callable

import numpy as np

from disvae_cli.metrics.result import Undefined
from disvae_cli.metrics.sample import as_points
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors

LARGEST_GRID = 200_000
FREQUENCIES = np.arange(-10, 11)


def grid_rows(factors: Factors) -> np.ndarray:
    """The row of each combination of the factors, with one axis for each factor."""
    axes = [np.unique(values, return_inverse=True) for values in factors.values.T]
    shape = [len(distinct) for distinct, _ in axes]
    incomplete = Undefined("needs an item for every combination of the factors")
    if math.prod(shape) > len(factors.values) or np.isnan(factors.values).any():
        raise incomplete
    if math.prod(shape) > LARGEST_GRID:
        raise Undefined(f"takes a grid of at most {LARGEST_GRID:,} items")
    rows = np.full(shape, -1)
    rows[tuple(index for _, index in axes)] = np.arange(len(factors.values))
    if rows.min() < 0 or any(column.period not in (None, n) for column, n in zip(factors.columns, shape, strict=True)):
        raise incomplete
    return rows


def d_lsbd(grid: tuple[np.ndarray, list[int]] | Undefined, codes_of: Callable[[np.ndarray], Encoded]) -> float:
    """`grid` has the rows of every combination, and its cyclic axes. The other axes tell objects apart."""
    if isinstance(grid, Undefined):
        raise grid
    (rows, cyclic), encoded = grid, codes_of(grid[0].ravel())
    points = as_points(encoded.mean.astype(np.float64), encoded.latents).reshape(*rows.shape, -1)
    return float(np.mean([_dispersion(points, axis, cyclic) for axis in cyclic]))


def _dispersion(grid: np.ndarray, axis: int, cyclic: list[int]) -> float:
    centred = grid - grid.mean(axis, keepdims=True)
    flat = centred.reshape(-1, grid.shape[-1])
    variances, directions = np.linalg.eigh(flat.T @ flat / (len(flat) - 1))
    if len(variances) < 2 or variances[-2] <= 1e-12 * np.square(grid).mean():
        raise Undefined("the code moves in fewer than two directions as a factor turns")
    plane = centred @ (directions[:, -2:] / np.sqrt(2 * variances[-2:])) @ np.array([1, 1j])
    others = tuple(other for other in cyclic if other != axis)
    orbits = np.moveaxis(plane.mean(others, keepdims=True), axis, -1)
    steps = grid.shape[axis]
    centroids = orbits @ np.exp(-2j * np.pi * np.outer(np.arange(steps), FREQUENCIES) / steps) / steps
    # Turning keeps lengths, so the dispersion is the mean squared length less the centroid's.
    best = np.square(np.abs(centroids)).reshape(-1, len(FREQUENCIES)).mean(0).max()
    return max(0.0, float(np.square(np.abs(plane)).mean() - best))
