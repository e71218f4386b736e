"""Choices of rows: those kept out of training, and random ones."""

import numpy as np

from disvae_cli.config.errors import DisvaeError


def hold_out(count: int, holdout: float) -> tuple[np.ndarray, np.ndarray]:
    """Training and held-out rows. The split ignores the seed, so that runs can be compared on the same items."""
    if not holdout:
        return np.arange(count), np.arange(0)
    held = max(2, round(holdout * count))
    if held >= count:
        raise DisvaeError(f"--holdout {holdout} leaves none of the {count} items to train on.")
    order = np.random.default_rng(0).permutation(count)
    return np.sort(order[held:]), np.sort(order[:held])


def random_rows(total: int, count: int | None, seed: int) -> np.ndarray:
    """Up to `count` different rows, rising."""
    if count is None or count >= total:
        return np.arange(total)
    return np.sort(np.random.default_rng(seed).choice(total, count, replace=False))
