"""The plain statistics of every label: its rows, and the baselines that stand beside the model's code."""

from collections.abc import Callable

import numpy as np

from disvae_cli.config.scores import BINS
from disvae_cli.metrics.fit import linear_baselines
from disvae_cli.metrics.linear import small_fits
from disvae_cli.metrics.readout import Target, read_out
from disvae_cli.metrics.result import Undefined
from disvae_cli.metrics.sample import FEWEST_ROWS_PER_CLASS, MOST_CLASSES
from disvae_cli.records.codes import Encoded
from disvae_cli.records.factors import Factors
from disvae_cli.records.label_statistics import OWN, LabelStatistics
from disvae_cli.runs.scores.model_fit import ModelFit

FEWEST_ROWS = 20


def label_statistics(
    factors: Factors,
    rows_of: dict[int, np.ndarray],
    codes_of: Callable[[np.ndarray], Encoded],
    active: np.ndarray,
    fit: ModelFit | None,
    note: Callable[[str], None],
) -> dict[str, LabelStatistics]:
    every_row = np.unique(np.concatenate(list(rows_of.values())))
    ordinary = fit.model.without_strays(every_row) if fit else every_row
    if strays := len(every_row) - len(ordinary):
        note(f"{strays:,} rows lie far from all the others, and are left out of the labels' statistics.")
    baselines = _baselines(fit, int(active.sum()), ordinary) if fit and len(ordinary) else {}
    found = {}
    for k, labelled in rows_of.items():
        name, rows = factors.names[k], labelled[np.isin(labelled, ordinary)]
        try:
            target = _target(factors.take(rows), k)
        except Undefined as reason:
            note(f"The label '{name}' has no statistics: {reason}.")
            continue
        with small_fits():
            readouts = {OWN: read_out(codes_of(rows), active, target)}
            for baseline, codes in baselines.items():
                encoded = Encoded(codes[np.searchsorted(ordinary, rows)])
                readouts[baseline] = read_out(encoded, np.ones(codes.shape[1], bool), target)
        chance = float(np.bincount(target.values).max() / len(rows)) if target.classes else None
        found[name] = LabelStatistics(len(rows), chance, readouts)
    return found


def _baselines(fit: ModelFit, count: int, rows: np.ndarray) -> dict[str, np.ndarray]:
    pieces = (fit.inference.features(fit.items, rows[at : at + fit.room]) for at in range(0, len(rows), fit.room))
    try:
        return linear_baselines(fit.training_features, count, pieces)
    except Undefined:  # the training data is not at hand
        return {}


def _target(factors: Factors, k: int) -> Target:
    """Text is classes, and so are numbers of which there are only two."""
    numbers, rows = factors.numbers(k), len(factors.values)
    distinct, places = np.unique(factors.values[:, k] if numbers is None else numbers, return_inverse=True)
    if rows < FEWEST_ROWS:
        raise Undefined(f"it needs {FEWEST_ROWS} rows")
    if len(distinct) < 2:
        raise Undefined("it is constant")
    if numbers is not None:
        return Target(numbers, ()) if len(distinct) > 2 else Target(places, tuple(f"{one:g}" for one in distinct))
    if len(distinct) > min(MOST_CLASSES, max(BINS, rows // FEWEST_ROWS_PER_CLASS), rows // 2):
        raise Undefined(f"it has {len(distinct):,} classes in {rows:,} rows")
    return Target(places, tuple(factors.columns[k].levels[int(index)] for index in distinct))
