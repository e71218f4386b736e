"""Labels: the known factors of variation of each item."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disvae_cli.config.errors import DisvaeError

MOST_WHOLE_LEVELS = 256
MOST_FRACTIONAL_LEVELS = 64
LEAST_REPEATS = 4  # how often, on average, a fractional value must recur for its column to count as discrete
# How R, pandas, Excel and databases write "no value". "none" and "-" are left out: they are real treatments.
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?"})
LARGEST_INDEX = 1000  # larger whole numbers, such as years, are labels to be numbered afresh


@dataclass(frozen=True)
class Factor:
    name: str
    continuous: bool = False
    levels: tuple[str, ...] = ()  # what each index stands for, where the labels were text
    period: int | None = None  # a cyclic factor's index i is the angle 2 pi i / period


@dataclass(frozen=True)
class Factors:
    """`values` is N x K: an index for a discrete factor, the number itself for a continuous one.

    It has an integer type unless a factor is continuous or a label is missing. A missing label is NaN.
    """

    values: np.ndarray
    columns: tuple[Factor, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def numbers(self, k: int) -> np.ndarray | None:
        """A factor in its own units, with NaN for a missing label. None if it is text."""
        values, levels = self.values[:, k].astype(np.float64), self.columns[k].levels
        try:
            return np.array([*levels, "nan"], float)[np.nan_to_num(values, nan=-1).astype(int)] if levels else values
        except ValueError, IndexError:
            return None

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr(self.columns).encode() + self.values.tobytes()).hexdigest()

    def take(self, rows: np.ndarray | slice) -> Factors:
        return replace(self, values=self.values[rows])

    def attributes(self) -> dict[str, Any]:
        """The HDF5 attributes that go with `values`. A period of 0 means none."""
        return {
            "names": list(self.names),
            "continuous": np.array([column.continuous for column in self.columns], bool),
            "periods": np.array([column.period or 0 for column in self.columns], np.int64),
            "levels": json.dumps([column.levels for column in self.columns]),
        }

    @classmethod
    def from_stored(cls, values: np.ndarray, attributes: Mapping[str, Any]) -> Factors:
        """Read back `attributes()`. Other tools' files may have only `names`, or nothing: the rest is inferred."""
        values = np.asarray(values)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.shape[1] or np.isinf(values).any():
            raise DisvaeError(f"Factors must be N x K finite numbers, not {values.dtype} of shape {values.shape}.")
        count = values.shape[1]
        try:
            given = np.atleast_1d(attributes.get("names", [f"factor_{k}" for k in range(count)])).tolist()
            names = [name.decode() if isinstance(name, bytes) else str(name) for name in given]
            periods = [int(period) or None for period in attributes.get("periods", [0] * count)]
            levels = json.loads(attributes.get("levels", json.dumps([[]] * count)))
            found = [numeric_factor(name, column) for name, column in zip(names, values.T, strict=True)]
            kinds = attributes.get("continuous", [factor.continuous for factor, _ in found])
            columns = []
            for (factor, column), raw, kind, own_levels, period in zip(
                found, values.T, kinds, levels, periods, strict=True
            ):
                if kind or ("continuous" in attributes and _are_indices(raw)):
                    factor, column = Factor(factor.name, bool(kind), tuple(map(str, own_levels))), raw
                columns.append((replace(factor, period=period), column))
        except TypeError, ValueError, OverflowError, RecursionError:
            raise DisvaeError(
                f"The factors' attributes (such as `names`) do not describe their {count} columns."
            ) from None
        return cls.from_columns(columns)

    @classmethod
    def from_columns(cls, columns: Iterable[tuple[Factor, np.ndarray]]) -> Factors:
        factors, arrays = zip(*columns, strict=True)
        values = np.stack(arrays, axis=1, dtype=np.float64)
        whole = not any(factor.continuous for factor in factors) and not np.isnan(values).any()
        return cls(values.astype(np.int64) if whole else values, factors)


def numeric_factor(name: str, numbers: np.ndarray) -> tuple[Factor, np.ndarray]:
    """Decide whether a column of numbers is discrete, and give its stored values. NaN is a missing label."""
    numbers = numbers.astype(np.float64)
    known = ~np.isnan(numbers)
    distinct = np.unique(numbers[known])
    if (distinct % 1 == 0).all():
        discrete = len(distinct) <= MOST_WHOLE_LEVELS
    else:
        discrete = len(distinct) <= min(MOST_FRACTIONAL_LEVELS, known.sum() / LEAST_REPEATS)
    if not discrete or (_are_indices(distinct) and distinct.max(initial=0) <= LARGEST_INDEX):
        return Factor(name, continuous=not discrete), numbers
    levels = tuple(f"{value:.12g}" for value in distinct)
    return Factor(name, levels=levels), np.where(known, np.searchsorted(distinct, numbers), np.nan)


def text_factor(name: str, labels: Sequence[str], missing: Set[str] = MISSING_LABELS) -> tuple[Factor, np.ndarray]:
    """Number a column of text in sorted order."""
    levels = tuple(sorted(set(labels) - missing))
    index = {level: float(position) for position, level in enumerate(levels)}
    return Factor(name, levels=levels), np.array([index.get(label, np.nan) for label in labels])


def _are_indices(numbers: np.ndarray) -> bool:
    known = numbers[~np.isnan(numbers)]
    return bool(((known % 1 == 0) & (known >= 0) & (known < 2**31)).all())
