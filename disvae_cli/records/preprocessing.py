"""How raw inputs became the model's inputs. A checkpoint stores this, so that new data is treated the same way."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class PixelRange:
    """The stored values that became black and white, for pixels of one depth."""

    depth: str  # "8-bit", "16-bit", or "other" for floats and the remaining integers
    low: float
    high: float
    faint_items: bool = False  # some image's brightest value was at most 1, so such an image is dark and not a mask


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]  # (H, W, C) for images, (F,) for a table
    columns: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()
    id_column: str | None = None
    factor_columns: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    resize: str = "stretch"
    channels: str | None = None  # "first" or "last", where the user had to say
    pixel_ranges: tuple[PixelRange, ...] = ()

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
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Preprocessing":
        """Raises TypeError, KeyError or ValueError if `stored` is malformed."""
        tupled: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        tupled["pixel_ranges"] = tuple(
            PixelRange(str(entry["depth"]), float(entry["low"]), float(entry["high"]), bool(entry["faint_items"]))
            for entry in tupled.get("pixel_ranges", ())
        )
        made = cls(**tupled)
        if not all(-np.inf < entry.low < entry.high < np.inf for entry in made.pixel_ranges):
            raise ValueError("a pixel range is empty")
        if len(made.shape) not in (1, 3) or not all(isinstance(side, int) and side > 0 for side in made.shape):
            raise ValueError("the shape is impossible")
        names = (*made.columns, *made.factor_columns, *made.ignore_columns, made.id_column or "")
        for name, centre, spread in zip(made.columns, made.centre, made.spread, strict=True):
            if not (np.isfinite(float(centre)) and 0 < spread < np.inf):
                raise ValueError(f"the column {name} has no scale")
        if len(made.columns) not in (0, made.shape[0]) or not all(isinstance(name, str) for name in names):
            raise ValueError("the columns are malformed")
        return made
