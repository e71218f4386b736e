"""What the user tells a model of its items: labels to guide it, and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.config.training import Config
from disvae_cli.data.dataset import Dataset, Items
from disvae_cli.data.rows import random_rows
from disvae_cli.data.studies import label_column, training_rows
from disvae_cli.records.factors import MOST_WHOLE_LEVELS, Factors
from disvae_cli.records.latents import LabelScale

FEWEST_LABELS = 10
MOST_CODED_CLASSES = 32  # whole numbers with at most this many values are classes, as batches and sites often are


@dataclass(frozen=True)
class WithExtras:
    """Items that bring named arrays into each batch."""

    items: Items
    extras: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray:
        return self.items[rows]


def _spelt(factors: Factors, k: int) -> np.ndarray:
    """Each label as text, and "" where it is missing."""
    values, places = np.unique(factors.values[:, k], return_inverse=True)
    levels = factors.columns[k].levels

    def spelling(value: float) -> str:
        if np.isnan(value):
            return ""
        return levels[int(value)] if levels else f"{value:.12g}"

    return np.array([spelling(value) for value in values])[places]


def guide_labels(config: Config, dataset: Dataset) -> tuple[tuple[LabelScale, ...], np.ndarray]:
    """Each label's scale, and N x K values in its own units, with NaN for those that training may not see."""
    columns = [label_column(dataset, name, "--guide") for name in config.guide]
    factors, rows = cast(Factors, dataset.factors), training_rows(config, dataset)
    rows = rows[~np.isnan(factors.values[rows][:, columns]).all(1)]
    rows = rows[random_rows(len(rows), config.guide_items, config.seed)]
    scales, values = [], np.full((len(dataset), len(columns)), np.nan, np.float32)
    for place, (name, k) in enumerate(zip(config.guide, columns, strict=True)):
        numbers = factors.numbers(k)
        values[rows, place] = (factors.values[:, k] if numbers is None else numbers)[rows]
        known = values[~np.isnan(values[:, place]), place].astype(np.float64)
        if len(known) < FEWEST_LABELS or not np.ptp(known):
            raise DisvaeError(
                f"--guide {name} needs {FEWEST_LABELS} or more training items with labels that differ, "
                f"not {len(known)}."
            )
        factor = factors.columns[k]
        classes = factor.levels if numbers is None else ()
        if config.recipe == "paper":  # a class or an index over their number; other numbers over their range
            is_index = not factor.continuous and known.min() >= 0 and (classes or not factor.levels)
            lowest, width = (0.0, known.max() + 1) if is_index else (known.min(), np.ptp(known))
            scales.append(LabelScale(name, lowest, width, classes, is_logit=True))
        else:
            scales.append(LabelScale(name, known.mean(), known.std(), classes))
    return tuple(scales), values


def labelled_rows(config: Config, dataset: Dataset) -> np.ndarray:
    """Those whose labels guide the run."""
    return np.flatnonzero(~np.isnan(guide_labels(config, dataset)[1]).all(1)) if config.guide else np.arange(0)


def with_covariates(dataset: Dataset, names: Sequence[str], fitted: np.ndarray | None) -> Dataset:
    """Move them from the labels into the batches. Their scale comes from the rows `fitted`, or else from the run.

    Pictures can be encoded without them, and are then decoded as the usual.
    """
    form = dataset.preprocessing
    if not names or (fitted is None and not form.encodes_covariates and not _has_any(dataset, names)):
        return dataset
    if fitted is not None:
        scales = [_label_scale(dataset, name, "--covariates", fitted, MOST_CODED_CLASSES) for name in names]
        form = replace(form, covariates=tuple(scales))
    values = [covariate_values(scale, _given(dataset, scale, "--covariates")) for scale in form.covariates]
    return _moved_to_batches(replace(dataset, preprocessing=form), names, covariates=np.concatenate(values, 1))


def with_condition(dataset: Dataset, name: str | None, fitted: np.ndarray | None) -> Dataset:
    """Likewise for the label that a method asks for. Only the prior takes it, so new data can do without."""
    form = dataset.preprocessing
    if name and fitted is not None:
        form = replace(form, condition=_label_scale(dataset, name, "The method's label", fitted, MOST_WHOLE_LEVELS))
    scale = form.condition
    if scale is None or not _has_any(dataset, [scale.name]):
        return dataset
    given = _given(dataset, scale, "The method's label")
    # A class that training never saw is a row of zeros.
    label = given[:, None] == np.array(scale.classes) if scale.classes else covariate_values(scale, given)
    return _moved_to_batches(replace(dataset, preprocessing=form), [scale.name], label=label.astype(np.float32))


def _has_any(dataset: Dataset, names: Sequence[str]) -> bool:
    return dataset.factors is not None and bool(set(names) & set(dataset.factors.names))


def _moved_to_batches(dataset: Dataset, names: Sequence[str], **extras: np.ndarray) -> Dataset:
    """Training has seen these labels, so they are no longer among those that it is scored against."""
    factors = cast(Factors, dataset.factors)
    others = [k for k, name in enumerate(factors.names) if name not in names]
    left = Factors(factors.values[:, others], tuple(factors.columns[k] for k in others)) if others else None
    return replace(dataset, items=WithExtras(dataset.items, dataset.extras | extras), factors=left)


def _complete_column(dataset: Dataset, name: str, option: str) -> tuple[Factors, int]:
    k = label_column(dataset, name, option)
    factors = cast(Factors, dataset.factors)
    blank = np.flatnonzero(np.isnan(factors.values[:, k]))
    if len(blank):
        raise DisvaeError(f"{option} {name}: the item '{dataset.ids(blank[:1])[0]}' has no value. Give every item one.")
    return factors, k


def _given(dataset: Dataset, scale: LabelScale, option: str) -> Any:
    factors, k = _complete_column(dataset, scale.name, option)
    return _spelt(factors, k) if scale.classes else factors.numbers(k)


def _label_scale(dataset: Dataset, name: str, option: str, fitted: np.ndarray, most_coded: int) -> LabelScale:
    """Text is classes, the most common first. So are whole numbers, if there are at most `most_coded` of them."""
    factors, k = _complete_column(dataset, name, option)
    numbers = factors.numbers(k)
    if numbers is not None and ((numbers % 1).any() or len(np.unique(numbers)) > most_coded):
        return LabelScale(name, float(numbers[fitted].mean()), float(numbers[fitted].std()) or 1.0)
    classes, counts = np.unique(_spelt(factors, k), return_counts=True)
    if len(classes) > MOST_WHOLE_LEVELS:
        raise DisvaeError(f"{option} {name} has {len(classes):,} classes. The limit is {MOST_WHOLE_LEVELS}.")
    return LabelScale(name, 0.0, 1.0, tuple(classes[np.argsort(-counts, kind="stable")].tolist()))


def covariate_values(scale: LabelScale, given: Any) -> np.ndarray:
    """N x width. All zeros are the usual value: the mean, or the most common class, which comes first."""
    if not scale.classes:
        if given is None:
            raise DisvaeError(f"The covariate '{scale.name}' was a number in training, and is text here.")
        return ((np.asarray(given, np.float32) - scale.centre) / scale.spread)[:, None]
    chosen = np.asarray(given)[:, None] == np.array(scale.classes)
    if not chosen.any(1).all():
        raise DisvaeError(
            f"The covariate '{scale.name}' has classes that training did not: "
            f"{examples(np.unique(np.asarray(given)[~chosen.any(1)]))}. "
            f"The model cannot know their effect. It knows {examples(scale.classes, 8)}; "
            "train again with the new items included."
        )
    chosen[:, 0] = False
    return chosen.astype(np.float32)
