"""Which items a run trains on: not those held out, nor a withheld region, and perhaps only some of the rest."""

import operator
from typing import cast

import numpy as np

from disvae_cli.config.errors import DisvaeError, notes, suggestion
from disvae_cli.config.studies import Comparison, is_rule, parse_correlation, parse_region
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset
from disvae_cli.data.rows import hold_out, random_rows
from disvae_cli.records.factors import Factors

SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FEWEST_ITEMS, FEWEST_SUBSAMPLED, TOLERANCE, HALVINGS = 10, 2, 0.05, 14


def held_out_rows(config: Config, dataset: Dataset) -> np.ndarray:
    """Unless the user chose the share, it has no withheld items; nor scarce labels, which are too precious."""
    held = hold_out(len(dataset), config.holdout)[1]
    if config.holdout is None and is_rule(config.withhold):
        held = held[~in_region(dataset, str(config.withhold), "--withhold")[held]]
    if config.holdout is not None or not config.guide or config.guide_items:
        return held
    columns = [label_column(dataset, name, "--guide") for name in config.guide]
    is_labelled = ~np.isnan(cast(Factors, dataset.factors).values[:, columns]).all(1)
    return held[~is_labelled[held]] if is_labelled.mean() <= 0.5 else held


def training_rows(config: Config, dataset: Dataset) -> np.ndarray:
    """The same for every seed."""
    rows = np.delete(np.arange(len(dataset)), held_out_rows(config, dataset))
    if is_rule(config.withhold):
        rows = rows[~in_region(dataset, str(config.withhold), "--withhold")[rows]]
        if len(rows) < FEWEST_ITEMS:
            raise DisvaeError(f"--withhold '{config.withhold}' leaves only {len(rows)} items to train on.")
    if is_rule(config.correlate):
        rows = _correlated(dataset, rows, str(config.correlate))
    if config.subsample is not None:  # without replacement, so that no row has a copy among the validation rows
        count = max(FEWEST_SUBSAMPLED, round(config.subsample * len(rows)))
        rows = rows[random_rows(len(rows), count, config.subsample_seed)]
    return rows


def label_column(dataset: Dataset, name: str, option: str) -> int:
    names = dataset.factors.names if dataset.factors else ()
    if name not in names:
        advice = suggestion(name, names) if names else "Give labels with --factors or --factor-columns."
        raise DisvaeError(f"{option}: {dataset.source} has no label '{name}'. {advice}")
    return names.index(name)


def in_region(dataset: Dataset, rule: str, option: str) -> np.ndarray:
    """An item with no label meets no comparison."""
    parts = [[_meets(dataset, one, option) for one in part] for part in parse_region(rule, option)]
    if not (inside := np.any([np.all(part, 0) for part in parts], 0)).any():
        raise DisvaeError(f"{option} '{rule}' matches no item. Values are in the labels' own units.")
    return inside


def _meets(dataset: Dataset, comparison: Comparison, option: str) -> np.ndarray:
    (name, sign, text), k = comparison, label_column(dataset, comparison.name, option)
    factors = cast(Factors, dataset.factors)
    if (values := factors.numbers(k)) is None:
        values, levels = factors.values[:, k], factors.columns[k].levels
        if text not in levels or sign not in ("=", "!="):
            advice = "Its classes have no order: use = or !=." if text in levels else suggestion(text, levels)
            raise DisvaeError(f"{option} cannot test {name}{sign}{text}. {advice}")
        return SIGNS[sign](values, levels.index(text)) & ~np.isnan(values)
    try:
        bound = float(text.removesuffix("%"))
    except ValueError:
        raise DisvaeError(f"{option}: {name} is a number, and '{text}' is not.") from None
    if text.endswith("%"):
        bound = np.nanmin(values) + bound / 100 * (np.nanmax(values) - np.nanmin(values))
    # A label that was stored as float32 still equals the number that people write for it.
    values = np.where(np.isclose(values, bound, rtol=1e-6 * bool(bound % 1), atol=0), bound, values)
    return SIGNS[sign](values, bound) & ~np.isnan(values)


def _places(dataset: Dataset, name: str, rows: np.ndarray) -> np.ndarray:
    """Each label's rank among the distinct values, from 0 to 1, or NaN."""
    k = label_column(dataset, name, "--correlate")
    values = cast(Factors, dataset.factors).values[rows, k]
    if len(distinct := np.unique(values[~np.isnan(values)])) < 2:
        raise DisvaeError(f"--correlate: {name} does not vary.")
    return np.where(np.isnan(values), np.nan, distinct.searchsorted(values) / (len(distinct) - 1))


def _correlated(dataset: Dataset, rows: np.ndarray, rule: str) -> np.ndarray:
    """Träuble et al. (2021): keep an item with the chance exp(-(a - b)^2 / 2 sigma^2). The strength sets sigma."""
    first, second, strength = parse_correlation(rule)
    a, b = _places(dataset, first, rows), _places(dataset, second, rows)
    known = ~np.isnan(a + b)
    rows, a, b = rows[known], a[known], b[known] if strength >= 0 else 1 - b[known]
    # The least sigma at which each item is kept.
    needs = np.abs(a - b) / np.sqrt(2 * np.random.default_rng(0).exponential(size=len(rows)))

    def correlation(kept: np.ndarray) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.corrcoef(a[kept], b[kept])[0, 1]) if kept.sum() >= FEWEST_ITEMS else np.nan

    low, high = 1e-3, 1e3
    for _ in range(HALVINGS):
        sigma = np.sqrt(low * high)
        low, high = (low, sigma) if correlation(needs <= sigma) < abs(strength) else (sigma, high)
    sign, reached = np.copysign(1, strength), correlation(kept := needs <= high)
    if not abs(reached - abs(strength)) <= TOLERANCE:
        raise DisvaeError(
            f"--correlate cannot bring {first} and {second} to {strength:g} by leaving items out: "
            f"the nearest is {sign * reached:.2f}."
        )
    if abs(own := correlation(needs >= 0)) > 2 * TOLERANCE:
        notes.warning(f"{first} and {second} already have a correlation of {sign * own:.2f} in the items to score on.")
    return rows[kept]
