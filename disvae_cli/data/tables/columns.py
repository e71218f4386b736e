"""What the numbers of a table's columns show: their scale, their type, and any that are no measurement."""

from typing import NamedTuple

import numpy as np

MOST_LEVELS = 12  # a column with so few values is decoded to one of them
SENTINELS = (-99999, -9999, -999, -99, -9999.9, -999.9, -32768, 999, 9999, 99999, 999999)
SCALE_REACH = 10  # cells that lie more of the bulk's deviations than this from it do not set the column's scale
QUANTILES = 512  # that stand for a column's bulk
# A positive column gets a logarithmic scale if it is strongly skewed, or slightly so in a table that is skewed.
STRONG_SKEW, SLIGHT_SKEW, SKEWED_TABLE = 2.0, 0.5, 1.0
KNEES = np.array([1, 0.3, 0.1, 0.03, 0.01])  # times the median: below its knee, that scale is linear
FEWEST_COUNT_COLUMNS, SMALL_COUNT, LEAST_SMALL_SHARE = 12, 5, 0.05


class Column(NamedTuple):
    centre: float
    spread: float
    least: float
    most: float
    whole: bool
    levels: tuple[float, ...]
    filled: float = 0.0  # the share of its cells that are not 0
    small: float = 0.0  # the share of its cells from 1 to SMALL_COUNT
    dispersion: float = 0.0  # the variance over the mean, which is 1 for Poisson counts
    skew: float = 0.0
    log_scale: tuple[float, ...] = ()  # the knee k, and the centre and spread of asinh(x / k), if that is less skewed

    @property
    def is_countable(self) -> bool:
        return self.whole and self.least >= 0


def describe_column(numbers: np.ndarray, zeros: int = 0) -> Column:
    """`zeros` are further cells, which a sparse matrix leaves out. A constant column gets a spread of 1."""
    known = numbers[~np.isnan(numbers)].astype(np.float64)
    values, counts = np.unique(known, return_counts=True)
    if zeros:
        place = np.searchsorted(values, 0)
        values, counts = np.insert(values, place, 0), np.insert(counts, place, zeros)
    if len(values) < 2:
        value = float(values[0]) if len(values) else 0.0
        return Column(value, 1.0, value, value, value % 1 == 0, (value,))

    total = int(counts.sum())
    trimmed = max(1 + total // 200, min(5, total // 20)) if total >= 10 else 0
    ranks = np.linspace(trimmed, total - 1 - trimmed, min(QUANTILES, total - 2 * trimmed)).round()
    bulk = values[np.searchsorted(counts.cumsum(), ranks, side="right")]
    mean, deviation = _moments(known, zeros)
    # A column that is mostly one value has no bulk to judge by, so all its cells set its scale.
    reach = SCALE_REACH if len(bulk) >= 8 and 2 * counts.max() < total else np.inf
    skew = float(_skew(bulk))
    log_scale: tuple[float, ...] = ()
    if values[0] >= 0 and skew > SLIGHT_SKEW and (knee := _best_knee(bulk, skew)):
        log_scale = (knee, *_scale(np.arcsinh(known / knee), zeros, np.arcsinh(bulk / knee), reach))
    return Column(
        *_scale(known, zeros, bulk, reach),
        least=float(values[0]),
        most=float(values[-1]),
        whole=not (values % 1).any(),
        levels=tuple(values.tolist()) if len(values) <= min(MOST_LEVELS, total / 4) else (),
        filled=counts[values != 0].sum() / total,
        small=counts[(values >= 1) & (values <= SMALL_COUNT)].sum() / total,
        dispersion=deviation * deviation / mean if mean > 0 else 0.0,
        skew=skew,
        log_scale=log_scale,
    )


def _moments(known: np.ndarray, zeros: int) -> tuple[float, float]:
    mean = known.sum() / (len(known) + zeros)
    return float(mean), float(np.sqrt((np.square(known - mean).sum() + zeros * mean * mean) / (len(known) + zeros)))


def _scale(known: np.ndarray, zeros: int, bulk: np.ndarray, reach: float) -> tuple[float, float]:
    """The mean and deviation of the cells within `reach` of the bulk."""
    limit = reach * bulk.std() if np.ptp(bulk) else np.inf
    centre, spread = _moments(known[np.abs(known - bulk.mean()) <= limit], zeros if abs(bulk.mean()) <= limit else 0)
    return centre, spread or 1.0


def _skew(bulk: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    centred = bulk - bulk.mean(-1, keepdims=True)
    squares = np.square(centred)
    return np.nan_to_num((squares * centred).mean(-1) / (squares.mean(-1) ** 1.5 + 1e-300))


def _best_knee(bulk: np.ndarray, skew: float) -> float | None:
    """None if no logarithm halves the skew, as when it comes from a group that stands apart."""
    knees = np.maximum(KNEES * np.median(bulk[bulk > 0]), 1e-4 * bulk.mean())  # float32 resolves nothing finer
    skews = np.abs(_skew(np.arcsinh(bulk / knees[:, None])))
    return float(knees[skews.argmin()]) if skews.min() < skew / 2 else None


def log_scales(columns: list[Column]) -> list[tuple[float, ...]]:
    """Each column's logarithmic scale, or () for one that keeps a linear scale."""
    is_skewed_table = np.median([column.skew for column in columns]) > SKEWED_TABLE
    least = SLIGHT_SKEW if is_skewed_table else STRONG_SKEW
    return [column.log_scale if column.skew > least else () for column in columns]


def are_counts(columns: list[Column]) -> bool:
    """Counts come in many columns, are often small, vary as much as Poisson's, and unlike ratings share no ceiling."""
    varying = [column for column in columns if column.is_countable and column.least < column.most]
    if len(varying) < FEWEST_COUNT_COLUMNS or np.mean([column.is_countable for column in columns]) < 0.9:
        return False
    ceilings = np.array([column.most for column in varying])
    small, filled = (np.mean([getattr(column, name) for column in varying]) for name in ("small", "filled"))
    return bool(
        small >= LEAST_SMALL_SHARE * filled
        and np.median([column.dispersion for column in varying]) > 0.9
        and np.mean(ceilings == ceilings.max()) < 0.2
    )


def is_doubtful_count(column: Column) -> bool:
    """An age is never small, and a yes or no varies less than a count of that mean would."""
    is_large = column.small + 1 - column.filled < 0.1
    return column.least < column.most and (is_large or column.dispersion < 0.7)


def find_sentinel(numbers: np.ndarray) -> float | None:
    """A value such as -9999 that stands apart at one end of the column."""
    for end in {np.fmin.reduce(numbers), np.fmax.reduce(numbers)} & set(SENTINELS):
        times, rest = np.sum(numbers == end), numbers[(numbers != end) & ~np.isnan(numbers)]
        if len(np.unique(rest)) >= 2:
            is_far = np.abs(rest - end).min() > 2 * np.ptp(rest)
            is_lone_negative = end < 0 and (is_far or rest.min() >= 0)
            is_repeated = (is_far and times >= 2) or (abs(end) >= 9999 and times >= 3)
            if is_lone_negative or is_repeated:
                return float(end)
    return None
