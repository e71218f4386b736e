"""Cross-validated statistics of one label: how well its best latent follows it, and the whole code predicts it."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from disvae_cli.metrics.sample import on_a_line, one_hot, standardised
from disvae_cli.records.codes import Encoded
from disvae_cli.records.label_statistics import Interval, Readout
from disvae_cli.records.latents import Latent

FOLDS, FEWER_FOLDS, MANY_ROWS = 10, 5, 1000
FALSE_ALARMS = 0.01  # how often a label that no latent holds may be given one
# A 95% interval is this many standard errors each way. Folds share training rows, so 1.96 would cover too seldom.
ERRORS = 2.4
# Fitting and choosing add noise of about this size over the rows. It is what remains when a relation is weak.
FITTING_NOISE, AUC_NOISE = 5.0, 8.0
PARTNERS = 64  # for the AUC, a row is paired with up to this many of its fold on either side
PENALTIES = np.logspace(-3, 6, 10)


class Target(NamedTuple):
    values: np.ndarray  # N numbers, or places among the classes
    classes: tuple[str, ...]  # empty for numbers


def read_out(encoded: Encoded, active: np.ndarray, target: Target) -> Readout:
    """The rows must be in a random order. Every choice, that of the latent too, is made without the rows it scores."""
    used, y = encoded.only(active), target.values
    lines = on_a_line(used).T
    features = np.hstack([_columns(line, latent) for line, latent in zip(lines, used.latents, strict=True)])
    features = standardised(features, features)
    blocks = [_whitened(line, latent, target) for line, latent in zip(lines, used.latents, strict=True)]
    search, tests = _Search(blocks, target), _folds(target)
    if target.classes:
        best, whole = _score_classes(search, features, y, tests)
        rmse, chance = None, 0.5
    else:
        best, whole, rmse = _score_numbers(search, features, y, tests)
        chance = 0.0

    chosen, p_value = search.best(np.ones(len(y), bool))
    if p_value * len(blocks) > FALSE_ALARMS or best[0] <= chance:
        return Readout(None, "", best, whole, rmse)
    direction = _direction(used.latents[chosen], used.mean[:, chosen], blocks[chosen], target)
    return Readout(int(np.flatnonzero(active)[chosen]), direction, best, whole, rmse)


def _folds(target: Target) -> list[np.ndarray]:
    """A mask of each fold's rows. Each class is dealt out evenly."""
    rows = len(target.values)
    count = FOLDS if rows < MANY_ROWS else FEWER_FOLDS
    places = rankdata(target.values, "ordinal") if target.classes else np.arange(rows)
    return [places % count == fold for fold in range(count)]


def _columns(line: np.ndarray, latent: Latent) -> np.ndarray:
    """N x W: what a linear model is given of one latent."""
    if latent.kind == "class":
        return one_hot(line)
    if latent.period:
        angle = 2 * np.pi * line / latent.period
        return np.c_[line, np.cos(angle), np.sin(angle)]
    return line[:, None]


def _whitened(line: np.ndarray, latent: Latent, target: Target) -> np.ndarray:
    """Those columns, uncorrelated and of unit variance. An AUC depends only on ranks."""
    columns = _columns(line, latent)
    if target.classes and columns.shape[1] == 1:
        columns = rankdata(columns, axis=0)
    axes, sizes, _ = np.linalg.svd(standardised(columns, columns), full_matrices=False)
    return axes[:, sizes >= 1e-6 * sizes[0]] * np.sqrt(len(line)) * np.sign(sizes[0])


class _Search:
    """Finds the latent whose columns explain most of a label."""

    def __init__(self, blocks: list[np.ndarray], target: Target) -> None:
        self.blocks, self.target, self.columns = blocks, target, np.hstack(blocks)
        self.owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])

    def best(self, rows: np.ndarray) -> tuple[int, float]:
        """That latent on these rows, and its p-value. For an unrelated one, rows x r² is chi-squared."""
        x, y = standardised(self.columns[rows], self.columns[rows]), self.target.values[rows]
        freedom = np.bincount(self.owners)
        if self.target.classes:
            means, counts = _class_means(x, y, len(self.target.classes))
            explained = counts @ np.square(means)
            freedom = freedom * (len(counts) - 1)
        else:
            explained = np.square(standardised(y, y) @ x) / len(y)
        statistics = np.bincount(self.owners, explained)
        chosen = int((statistics - freedom).argmax())
        return chosen, float(chdtrc(freedom[chosen], statistics[chosen]))


def _score_numbers(
    search: _Search, features: np.ndarray, y: np.ndarray, tests: list[np.ndarray]
) -> tuple[Interval, Interval, Interval]:
    """The best latent's r², and a ridge regression's R² and RMSE."""
    by_latent, by_code = np.empty((2, len(y)))
    for test in tests:
        line = np.c_[search.blocks[search.best(~test)[0]], np.ones(len(y))]
        by_latent[test] = line[test] @ np.linalg.lstsq(line[~test], y[~test])[0]
        by_code[test] = _ridge(features[~test], y[~test], features[test])
    squared_errors = np.square(y - by_code)
    rmse = np.sqrt(_error_ratio(squared_errors, np.ones(len(y)))).tolist()
    return _r_squared(np.square(y - by_latent), y), _r_squared(squared_errors, y), rmse


def _score_classes(
    search: _Search, features: np.ndarray, y: np.ndarray, tests: list[np.ndarray]
) -> tuple[Interval, Interval]:
    """The best latent's AUC, and the accuracy of a linear discriminant."""
    wins, pairs, right = np.empty((3, len(y)))
    count = len(search.target.classes)
    for test in tests:
        block = search.blocks[search.best(~test)[0]]
        means, _ = _class_means(block[~test], y[~test], count)
        wins[test], pairs[test] = _ordered_pairs(block[test], y[test], means)
        right[test] = _discriminate(features[~test], y[~test], count, features[test]) == y[test]
    auc = wins.sum() / pairs.sum()
    variance = np.square(2 * (wins - auc * pairs) / pairs.sum()).sum()  # each pair counts for both of its rows
    # The number of coin flips that would be as uncertain, or with no error at all, the rows outside the largest class.
    trials = auc * (1 - auc) / variance if variance > 1e-12 else len(y) - np.bincount(y).max()
    trials = 1 / (1 / trials + (AUC_NOISE / len(y)) ** 2)
    return _wilson(auc, trials), _wilson(right.mean(), len(y))


def _class_means(x: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Classes x columns, and each class's size."""
    counts = np.bincount(y, minlength=count)
    sums = np.stack([np.bincount(y, column, count) for column in x.T], 1)
    return sums / np.maximum(counts, 1)[:, None], counts


def _ordered_pairs(x: np.ndarray, y: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, its pairs with other classes that lie the same way round as the classes' means; and all of them."""
    steps = np.unique(np.arange(-PARTNERS, PARTNERS + 1) % len(y))
    partners = (np.arange(len(y))[:, None] + steps) % len(y)
    agreement = ((x[:, None] - x[partners]) * (means[y, None] - means[y[partners]])).sum(-1)
    differs = y[:, None] != y[partners]
    credit = (1 + np.sign(agreement.round(9))) / 2  # a tie is half right
    return credit.sum(1, where=differs), differs.sum(1)


def _ridge(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Ridge regression, with the penalty that generalised cross-validation prefers."""
    centre, level = x.mean(0), y.mean()
    x, y = x - centre, y - level
    variances, axes = np.linalg.eigh(x.T @ x)
    weights = (y @ x @ axes / (variances + PENALTIES[:, None])) @ axes.T  # penalties x columns
    freedom = 1 + (variances / (variances + PENALTIES[:, None])).sum(1)
    errors = np.square(y - weights @ x.T).sum(1)
    allowed = np.flatnonzero(freedom < 0.9 * len(y))  # a fit that is nearly exact cannot be judged
    best = allowed[(errors[allowed] / np.square(len(y) - freedom[allowed])).argmin()]
    return level + (new - centre) @ weights[best]


def _discriminate(x: np.ndarray, y: np.ndarray, count: int, new: np.ndarray) -> np.ndarray:
    """Linear discriminant analysis. One imagined row for each column keeps the covariance invertible."""
    means, counts = _class_means(x, y, count)
    within, width = x - means[y], x.shape[1]
    covariance = (within.T @ within + width * np.eye(width)) / (len(x) + width)
    weights = np.linalg.solve(covariance, means.T)
    offsets = np.log(np.maximum(counts, 1e-300)) - (means * weights.T).sum(1) / 2
    return (new @ weights + offsets).argmax(1)


def _error_ratio(errors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The ratio of the two sums and its interval, by the delta method on its logarithm."""
    influence = errors / (errors.sum() or 1) - reference / reference.sum()
    error = np.hypot(np.linalg.norm(influence), FITTING_NOISE / len(errors))
    return errors.sum() / reference.sum() * np.exp(np.array([0, -ERRORS, ERRORS]) * error)


def _r_squared(squared_errors: np.ndarray, y: np.ndarray) -> Interval:
    value, high, low = 1 - _error_ratio(squared_errors, np.square(y - y.mean()))
    return [float(value), float(low), float(high)]


def _wilson(share: float, trials: float) -> Interval:
    weight = ERRORS**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return [float(share), float(np.clip(centre - reach, 0, share)), float(np.clip(centre + reach, share, 1))]


def _direction(latent: Latent, codes: np.ndarray, block: np.ndarray, target: Target) -> str:
    """What the label does as the latent rises. An angle or a class has no ends, so it says where the label peaks."""
    y = target.values
    if latent.period or latent.kind == "class":
        largest = np.bincount(y).argmax() if target.classes else None
        name, peaking = ("highest", y) if largest is None else (target.classes[largest], y == largest)
        return f"{name} at {latent.text(float(codes[(block @ (block.T @ peaking)).argmax()]))}"
    if not target.classes:
        return "rises" if np.corrcoef(codes, y)[0, 1] > 0 else "falls"
    ranks, _ = _class_means(rankdata(codes)[:, None], y, len(target.classes))
    return f"{target.classes[ranks.argmin()]} < {target.classes[ranks.argmax()]}"
