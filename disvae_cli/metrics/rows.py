"""Which rows and factors are scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from disvae_cli.config.errors import DisvaeError, suggestion
from disvae_cli.config.scores import TEST_ROWS, TRAIN_ROWS
from disvae_cli.records.factors import Factors


@dataclass(frozen=True)
class Split:
    plain: np.ndarray  # the rows for scores that need no labels
    train: np.ndarray
    test: np.ndarray


def usable_labels(
    factors: Factors, excluded: tuple[str, ...], note: Callable[[str], None]
) -> tuple[Factors, np.ndarray]:
    """The factors to score, and a mask of the rows that have all of them."""
    for name in excluded:
        if name not in factors.names:
            raise DisvaeError(f"--exclude-factors: there is no factor '{name}'. {suggestion(name, factors.names)}")
    kept = np.array([name not in excluded for name in factors.names])
    known = ~np.isnan(factors.values)
    counts = known.sum(0)
    for k in np.flatnonzero(kept & (2 * counts < counts[kept].max(initial=0))):
        note(f"The factor '{factors.names[k]}' was left out of the papers' scores: only {counts[k]:,} rows have it.")
        kept[k] = False
    complete = known[:, kept].all(1)
    if not complete.all():
        note(f"{np.sum(~complete):,} of {len(complete):,} rows lack a label, and are left out of the papers' scores.")
    columns = tuple(column for column, keep in zip(factors.columns, kept, strict=True) if keep)
    return Factors(factors.values if kept.all() else factors.values[:, kept], columns), complete


def is_grid(factors: Factors) -> bool:
    """Whether they are a grid, or a sample of one: each one's values come evenly, and combinations hardly recur."""
    values = factors.values
    if values.dtype.kind == "f" or values.shape[1] < 2:
        return False
    counts = [np.unique(column, return_counts=True)[1] for column in values.T]
    if not all(count.min() >= max(2, count.max() / 2) for count in counts):
        return False
    first = values[:TRAIN_ROWS]
    return len(np.unique(first, axis=0)) >= 0.8 * len(first)


def split_rows(labelled: np.ndarray, shuffle: bool, seed: int) -> Split:
    order = np.random.default_rng(seed).permutation(len(labelled)) if shuffle else np.arange(len(labelled))
    chosen = order[labelled[order]][: TRAIN_ROWS + TEST_ROWS]
    train_rows = len(chosen) * TRAIN_ROWS // (TRAIN_ROWS + TEST_ROWS)
    return Split(order[:TRAIN_ROWS].copy(), chosen[:train_rows], chosen[train_rows:])
