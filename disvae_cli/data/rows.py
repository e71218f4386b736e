"""Choices of rows: those kept out of training, and random ones."""

import math
from collections.abc import Iterator

import numpy as np

from disvae_cli.config.errors import DisvaeError, Progress

USUAL_SHARE, MOST_HELD_OUT, FEWEST_HELD_OUT = 0.1, 1000, 2
BLOCK_VALUES, MOST_BLOCK_ROWS = 1 << 22, 1 << 15


def hold_out(count: int, holdout: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out rows; by default the usual share is held out, unless that would be a lone item.

    The split ignores the seed, so that runs can be compared on the same items.
    """
    if holdout is None:
        held = min(MOST_HELD_OUT, int(USUAL_SHARE * count))
    else:
        held = max(FEWEST_HELD_OUT, round(holdout * count)) if holdout else 0
    if held < FEWEST_HELD_OUT:
        return np.arange(count), np.arange(0)
    if held >= count:
        raise DisvaeError(f"--holdout {holdout} leaves none of the {count} items to train on.")
    is_held = np.zeros(count, bool)
    is_held[np.random.default_rng(0).permutation(count)[:held]] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def in_blocks(rows: np.ndarray, shape: tuple[int, ...], progress: Progress = None) -> Iterator[np.ndarray]:
    """As many rows at a time as fit in little memory, if their items have this shape."""
    size = min(MOST_BLOCK_ROWS, max(1, BLOCK_VALUES // math.prod(shape)))
    for start in range(0, len(rows), size):
        yield rows[start : start + size]
        if progress:
            progress(min(start + size, len(rows)), len(rows))


def random_rows(total: int, count: int | None, seed: int) -> np.ndarray:
    """Up to `count` different rows, rising."""
    if count is None or count >= total:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False))
