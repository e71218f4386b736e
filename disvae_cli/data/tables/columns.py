"""What the numbers of one column show: their scale, their type, and any that are no measurement."""

from typing import NamedTuple

import numpy as np

from disvae_cli.records.preprocessing import WILD

MOST_LEVELS = 12  # a column with so few values is decoded to one of them
SENTINELS = (-99999, -9999, -999, -99, -9999.9, -999.9, -32768, 999, 9999, 99999, 999999)


class Column(NamedTuple):
    centre: float
    spread: float
    least: float
    most: float
    whole: bool
    levels: tuple[float, ...]


def describe_column(numbers: np.ndarray) -> Column:
    """Missing and wild cells play no part. A constant column gets a spread of 1, and not its rounding errors."""
    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() == known.max():
        value = float(known[0]) if len(known) else 0.0
        return Column(value, 1.0, value, value, value % 1 == 0, (value,))
    ordered, trimmed = np.sort(known), 1 + len(known) // 200
    if len(core := ordered[trimmed:-trimmed]) >= 8 and len(np.unique(core)) > 2:
        known = known[np.abs(known - core.mean()) <= WILD * core.std()]
    values = np.unique(known)
    levels = tuple(values.tolist()) if len(values) <= min(MOST_LEVELS, len(known) / 4) else ()
    return Column(
        float(known.mean()),
        float(known.std()) or 1.0,
        float(values[0]),
        float(values[-1]),
        not (values % 1).any(),
        levels,
    )


def find_sentinel(numbers: np.ndarray) -> float | None:
    """A value such as -9999 that stands apart at one end of the column."""
    for end in {np.fmin.reduce(numbers), np.fmax.reduce(numbers)} & set(SENTINELS):
        times, rest = np.sum(numbers == end), numbers[(numbers != end) & ~np.isnan(numbers)]
        if len(np.unique(rest)) >= 2:
            is_far = np.abs(rest - end).min() > 2 * np.ptp(rest)
            if (
                (end < 0 and (is_far or rest.min() >= 0))
                or (is_far and times >= 2)
                or (abs(end) >= 9999 and times >= 3)
            ):
                return float(end)
    return None
