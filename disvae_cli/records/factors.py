"""Labels: the known factors of variation of each item."""

from dataclasses import dataclass, replace

import numpy as np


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

    def take(self, rows: np.ndarray | slice) -> "Factors":
        return replace(self, values=self.values[rows])
