"""Which items make up each batch. A sampler keeps no state, so that a resumed run draws what an unbroken one would."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from disvae_cli.config.errors import DisvaeError
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.supervision import labelled_rows
from disvae_cli.records.factors import Factors

MOST_GROUPINGS, CONTINUOUS_BINS = 20, 10
# A factor that does not wrap round is laid on this share of a circle, so that its ends stay apart.
OPEN_ARC = 0.9


Draw = dict[str, np.ndarray]  # "rows" (n, or n x 2 for pairs), and whatever else the batch should hold for each
Sampler = Callable[[np.random.Generator, int], Draw]


def make_sampler(config: Config, dataset: Dataset, rows: np.ndarray) -> Sampler:
    """Only the methods that are defined by their labels get to see them."""
    options = config.method_options
    if config.guide and config.recipe == "paper":
        labelled = labelled_rows(config, dataset)
        plain = make_sampler(replace(config, guide=()), dataset, rows)
        return lambda rng, count: plain(rng, count) | {"labelled_rows": rng.choice(labelled, count)}
    if config.entry.batches == "items":
        return _uniform(rows)
    if config.entry.batches == "shifts":
        return _shifts(dataset.factors, rows, options.get("labelled", 1.0), config.latents)
    if options.get("pairs") is not None:
        from disvae_cli.data.labels import read_pairs

        pairs = read_pairs(Path(options["pairs"]), dataset)
        pairs = pairs[np.isin(pairs, rows).all(1)]
        if not len(pairs):
            raise DisvaeError(f"--holdout leaves none of the pairs in {options['pairs']} to train on.")
        return _uniform(pairs)
    if dataset.factors is None:
        raise DisvaeError(
            f"{config.method} learns from pairs of similar items, and this data has no labels to find them by. "
            "Give a table of id pairs with --pairs, or labels with --factors."
        )
    return _label_pairs(dataset.factors, rows, options.get("changes", 1))


def _uniform(choices: np.ndarray) -> Sampler:
    return lambda rng, count: {"rows": choices[rng.integers(len(choices), size=count)]}


def varying(factors: Factors | None) -> list[int]:
    """The columns that hold more than one value."""
    if factors is None:
        return []
    return [k for k, column in enumerate(factors.values.T) if np.fmax.reduce(column) > np.fmin.reduce(column)]


class _Grouping:
    """The rows that have a partner with the same values in the given label columns."""

    def __init__(self, labels: np.ndarray, rows: np.ndarray) -> None:
        order = np.lexsort(labels.T)
        starts = np.flatnonzero(np.r_[True, np.diff(labels[order], axis=0).any(1)])
        sizes = np.diff(np.r_[starts, len(order)])
        self.rows, self.starts, self.sizes = rows[order].astype(np.int32), starts[sizes > 1], sizes[sizes > 1]
        self.ends = np.cumsum(self.sizes)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        group = np.searchsorted(self.ends, rng.integers(self.ends[-1], size=count), side="right")
        size = self.sizes[group]
        first = rng.integers(size)
        second = (first + rng.integers(1, size)) % size
        return self.rows[self.starts[group, None] + np.stack([first, second], 1)]


def _label_pairs(factors: Factors, rows: np.ndarray, changes: int) -> Sampler:
    """Pairs that differ in one factor or, half of the time, in up to `changes`. A lone label is always shared."""
    columns = varying(factors)
    rows = rows[~np.isnan(factors.values[rows][:, columns]).any(1)]
    if not columns or not len(rows):
        raise DisvaeError("Pairs need items that have every label, and a label that varies. Or give --pairs.")
    if changes > max(1, len(columns) - 1):
        raise DisvaeError(f"--changes must leave one of the {len(columns)} factors shared.")
    labels = factors.values[rows][:, columns]
    for place, k in enumerate(columns):
        if factors.columns[k].continuous:
            edges = np.quantile(labels[:, place], np.linspace(0, 1, CONTINUOUS_BINS + 1)[1:-1])
            labels[:, place] = np.digitize(labels[:, place], edges)

    groupings, weights = [], []
    for size in sorted({min(1, len(columns) - 1), min(changes, len(columns) - 1)}):
        changed = list(combinations(range(len(columns)), size) if size == 1 else _some_subsets(len(columns), size))
        found = [_Grouping(np.delete(labels, subset, axis=1), rows) for subset in changed]
        found = [grouping for grouping in found if len(grouping.sizes)]
        groupings += found
        weights += [1 / len(found) for _ in found]
    if not groupings:
        raise DisvaeError(f"No two items differ in only {changes} of their labels. Raise --changes, or give --pairs.")

    def draw(rng: np.random.Generator, count: int) -> Draw:
        counts = rng.multinomial(count, np.divide(weights, sum(weights)))
        return {
            "rows": rng.permutation(np.concatenate([g.draw(rng, n) for g, n in zip(groupings, counts, strict=True)]))
        }

    return draw


def _some_subsets(count: int, size: int) -> list[tuple[int, ...]]:
    """Every subset of that size if they are few, or else a fixed random choice of them."""
    subsets = list(islice(combinations(range(count), size), MOST_GROUPINGS + 1))
    if len(subsets) <= MOST_GROUPINGS:
        return subsets
    rng = np.random.default_rng(0)
    return [tuple(rng.choice(count, size, replace=False)) for _ in range(MOST_GROUPINGS)]


def _angles(factors: Factors, k: int) -> np.ndarray:
    """Only a stated period, or classes with no order, close a circle. The units of other numbers do not matter."""
    column, values = factors.columns[k], factors.numbers(k)
    if column.period or values is None:
        return 2 * np.pi * factors.values[:, k] / (column.period or len(column.levels))
    low, high = np.nanmin(values), np.nanmax(values)
    return 2 * np.pi * OPEN_ARC * (values - low) / (high - low)


def plain_draw(config: Config, dataset: Dataset, rows: np.ndarray) -> Draw:
    """The given rows, for measuring. A pair is one item twice or, where its shift matters, two neighbours."""
    factors = dataset.factors
    if config.guide and config.recipe == "paper":
        labelled = np.resize(labelled_rows(config, dataset), len(rows))
        return plain_draw(replace(config, guide=()), dataset, rows) | {"labelled_rows": labelled}
    if config.entry.batches != "shifts":
        return {"rows": rows if config.entry.batches == "items" else np.stack([rows, rows], 1)}
    pairs = np.stack([rows, np.roll(rows, 1)], 1)
    if factors is None or not config.method_options.get("labelled", 1):
        return {"rows": pairs, "shift": np.full((len(rows), config.latents), np.nan, np.float32)}
    angles = np.stack([_angles(factors, k)[pairs] for k in varying(factors)], -1)
    return {"rows": pairs, "shift": (angles[:, 1] - angles[:, 0]).astype(np.float32)}


def _shifts(factors: Factors | None, rows: np.ndarray, labelled: float, latents: int) -> Sampler:
    """Random pairs, with the angles between them where both are among the labelled items."""
    if not labelled:
        return lambda rng, count: {
            "rows": rng.choice(rows, (count, 2)),
            "shift": np.full((count, latents), np.nan, np.float32),
        }
    columns = varying(factors)
    if factors is None or not columns:
        raise DisvaeError(
            "lsbd-vae learns from known transformations, and this data has no labels that give them. "
            "Supply labels with --factors, try --data square, or do without by --labelled 0."
        )
    if latents != len(columns):
        raise DisvaeError(f"lsbd-vae has one circle for each factor, so --latents must be {len(columns)} here.")
    angles = np.stack([_angles(factors, k) for k in columns], 1).astype(np.float32)
    known = np.random.default_rng(0).permutation(rows[~np.isnan(angles[rows]).all(1)])
    known = known[: round(labelled * len(known))]
    if len(known) < 2:
        raise DisvaeError(f"--labelled {labelled} leaves fewer than two items with a known transformation.")
    share = max(0.5, len(known) / len(rows))  # a few labels still fill half of each batch

    def draw(rng: np.random.Generator, count: int) -> Draw:
        is_known = rng.random((count, 1)) < share
        pairs = np.where(is_known, rng.choice(known, (count, 2)), rng.choice(rows, (count, 2)))
        return {"rows": pairs, "shift": np.where(is_known, angles[pairs[:, 1]] - angles[pairs[:, 0]], np.nan)}

    return draw
