"""How raw inputs became the model's inputs. A checkpoint stores this, so that new data is treated the same way."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]  # (H, W, C) for images, (F,) for a table
    columns: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    @property
    def is_table(self) -> bool:
        return len(self.shape) == 1

    def in_own_units(self, standardised: np.ndarray) -> np.ndarray:
        """Undo a table's standardisation, along the last axis."""
        return standardised * np.asarray(self.spread) + np.asarray(self.centre)

    def describe(self) -> str:
        if self.is_table:
            return f"{self.shape[0]} columns"
        height, width, channels = self.shape
        return f"{height} x {width} pixels, " + {1: "grey", 3: "RGB"}.get(channels, f"{channels} channels")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Preprocessing":
        """Raises TypeError, KeyError or ValueError if `stored` is malformed."""
        tupled: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        return cls(**tupled)
