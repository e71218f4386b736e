"""Scores that hold one factor fixed and watch the code: Beta (Higgins et al., 2017), Factor (Kim and Mnih, 2018)
and IRS (Suter et al., 2019).

The references generate new images for each batch. Here a batch is drawn from the rows that share a factor's value.
"""

import math
from collections.abc import Callable

import numpy as np

from disvae_cli.config.scores import TEST_ROWS, TRAIN_ROWS
from disvae_cli.metrics.result import Result, Undefined, need_two
from disvae_cli.metrics.sample import Label, Sample, equal_bins

BATCH = 64
TRAIN_BATCHES, TEST_BATCHES = 10_000, 20_000  # four times the references' test batches, which halves their noise
LEAST_DEVIATION = 0.05
IRS_PERCENTILE = 99
_DRAWS_PER_SHUFFLE = 250
_LATENTS_AT_ONCE = 2000  # batches times latents: their codes stay in the processor's cache


class _Groups:
    """Some rows, grouped by one factor's class. A row with no companion is left out."""

    def __init__(self, label: Label, rows: np.ndarray, with_replacement: bool) -> None:
        self.with_replacement = with_replacement
        self.classes = label.classes.astype(np.int16)
        counts = np.bincount(self.classes[rows])
        self.rows = rows[counts[self.classes[rows]] > 1]
        if not len(self.rows):
            raise Undefined(f"too few rows share a value of '{label.name}'")
        self.sizes = np.where(counts > 1, counts, 0)
        self.starts = self.sizes.cumsum() - self.sizes

    def companions(self, anchors: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """anchors x count rows. Each line is a random row and others of its class."""
        rows = rng.permutation(self.rows)
        rows = rows[self.classes[rows].argsort(kind="stable")]
        places = rng.integers(len(rows), size=(anchors, 1))
        group = self.classes[rows[places]]
        steps = rng.integers(2**31, size=(anchors, count)) if self.with_replacement else np.arange(count)
        return rows[self.starts[group] + (places + steps) % self.sizes[group]]


def _examples(
    sample: Sample, describe: Callable[[_Groups, int], np.ndarray], rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The training and the test examples: a description of each batch, and the factor that it held fixed."""
    need_two(len(sample.labels), "factors")
    rows = np.arange(len(sample.codes))
    # A whole grid is the population and a full sample stands for it, so both sets draw on every row.
    # A smaller sample could be memorised.
    is_grid = _is_whole_grid(sample)
    shared = is_grid or len(rows) >= TRAIN_ROWS + TEST_ROWS
    pools = (rows, rows) if shared else (rows[sample.train], rows[sample.test])
    sets = []
    for pool, total in zip(pools, (TRAIN_BATCHES, TEST_BATCHES), strict=True):
        each = total // len(sample.labels) + 1
        sizes = np.diff([*range(0, each, _DRAWS_PER_SHUFFLE), each]).tolist()
        groups = [_Groups(label, pool, with_replacement=is_grid) for label in sample.labels]
        described = np.concatenate([describe(group, size) for group in groups for size in sizes])
        sets.append((described, np.arange(len(groups)).repeat(each)))
    return sets


def _in_pieces(batches: np.ndarray, latents: int) -> list[np.ndarray]:
    """BATCH x count row numbers, a few batches at a time."""
    size = max(1, _LATENTS_AT_ONCE // latents)
    return [batches[:, start : start + size] for start in range(0, batches.shape[1], size)]


def _is_whole_grid(sample: Sample) -> bool:
    sizes = [label.class_count for label in sample.labels]
    if math.prod(sizes) != len(sample.codes):
        return False
    return len(np.unique(np.ravel_multi_index([label.classes for label in sample.labels], sizes))) == len(sample.codes)


def _identified(name: str, predicted: np.ndarray, fixed: np.ndarray) -> Result:
    right = predicted == fixed
    return Result({name: float(right.mean())}, per_factor={name: np.bincount(fixed, right) / np.bincount(fixed)})


def beta(sample: Sample, rng: np.random.Generator) -> Result:
    from sklearn.linear_model import LogisticRegression

    from disvae_cli.metrics.linear import small_fits

    points = sample.points.astype(np.float32)

    def mean_differences(groups: _Groups, count: int) -> np.ndarray:
        pairs = groups.companions(count * BATCH, 2, rng).reshape(BATCH, count, 2)
        means = []
        for piece in _in_pieces(pairs, points.shape[1]):
            offsets = points.take(piece[..., 0], 0) - points.take(piece[..., 1], 0)
            means.append(np.sqrt(np.square(offsets).sum(-1)).mean(0, np.float64))
        return np.concatenate(means)

    training, (features, fixed) = _examples(sample, mean_differences, rng)
    with small_fits():
        return _identified("beta", LogisticRegression().fit(*training).predict(features), fixed)


def factor(sample: Sample, rng: np.random.Generator) -> Result:
    need_two(len(sample.labels), "factors")
    deviation = np.sqrt(sample.points[sample.train].var(0, ddof=1).sum(-1))
    kept = deviation >= LEAST_DEVIATION
    if not kept.any():
        return Result({"factor": 0.0})
    scaled = ((sample.points - sample.points.mean(0))[:, kept] / deviation[kept, None]).astype(np.float32, order="C")

    def stillest_latents(groups: _Groups, count: int) -> np.ndarray:
        pieces = _in_pieces(groups.companions(count, BATCH, rng).T, scaled.shape[1])
        return np.concatenate([scaled.take(piece, 0).var(0).sum(-1).argmin(1) for piece in pieces])

    training, (latents, fixed) = _examples(sample, stillest_latents, rng)
    votes = np.zeros((kept.sum(), len(sample.labels)), int)
    np.add.at(votes, training, 1)
    return _identified("factor", votes.argmax(1)[latents], fixed)


def irs(sample: Sample, rng: np.random.Generator) -> Result:
    varying = np.ptp(sample.codes[sample.train], axis=0) > 0
    if not varying.any():
        return Result({"irs": 0.0})
    points = sample.points[sample.train][:, varying]

    def deviations(group: np.ndarray) -> np.ndarray:
        return np.linalg.norm(group - group.mean(0), axis=-1)

    largest = deviations(points).max(0)
    robustness = np.zeros((len(sample.labels), len(varying)))
    for k, label in enumerate(sample.labels):
        # Text has no order, so its values are not merged into bins.
        bins = label.classes[sample.train] if label.is_text else equal_bins(label.values[sample.train])
        moves = [np.percentile(deviations(points[bins == b]), IRS_PERCENTILE, axis=0) for b in np.unique(bins)]
        robustness[k, varying] = 1 - np.mean(moves, 0) / largest
    score = np.average(robustness[:, varying].max(0), weights=largest)
    return Result({"irs": float(score)}, matrices={"irs_robustness": robustness})
