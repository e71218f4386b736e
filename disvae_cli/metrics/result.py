"""What a metric returns, or raises."""

from dataclasses import dataclass, field

import numpy as np


class Undefined(Exception):
    """These codes and labels have no such score. The message is the reason, for the user."""


@dataclass(frozen=True)
class Result:
    scores: dict[str, float] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    per_factor: dict[str, np.ndarray] = field(default_factory=dict)  # each K
    matrices: dict[str, np.ndarray] = field(default_factory=dict)  # each K x D

    def take_in(self, other: Result) -> None:
        for part, values in vars(other).items():
            getattr(self, part).update(values)


def averaged(name: str, per_factor: np.ndarray, **matrices: np.ndarray) -> Result:
    """A score that is the mean of one number for each factor."""
    return Result({name: float(per_factor.mean())}, per_factor={name: per_factor}, matrices=matrices)


def need_two(count: int, what: str) -> None:
    if count < 2:
        raise Undefined(f"needs at least two {what}")


def top_gap(matrix: np.ndarray) -> np.ndarray:
    """How far each factor's best latent leads its second best."""
    need_two(matrix.shape[1], "latents")
    ordered = np.sort(matrix, 1)
    return ordered[:, -1] - ordered[:, -2]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Division in which anything over 0 is 0."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)
