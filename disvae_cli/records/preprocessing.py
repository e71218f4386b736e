"""How raw inputs became the model's inputs. A checkpoint stores this, so that new data is treated the same way."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class PixelRange:
    """The stored values that became black and white, for pixels of one depth."""

    depth: str  # "8-bit", "16-bit", or "other" for floats and the remaining integers
    low: tuple[float, ...]  # for each channel, or one for them all
    high: tuple[float, ...]
    faint_items: bool = False  # some image's brightest value was at most 1, so such an image is dark and not a mask

    @property
    def ends(self) -> tuple[float, float]:
        return min(self.low), max(self.high)

    def describe(self) -> str:
        return ", ".join(f"{low:g} to {high:g}" for low, high in zip(self.low, self.high, strict=True))


BYTES = PixelRange("8-bit", (0.0,), (255.0,))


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
    least: tuple[float, ...] = ()  # of each column, in the training rows
    most: tuple[float, ...] = ()

    @property
    def is_table(self) -> bool:
        return len(self.shape) == 1

    @property
    def pixel_scale(self) -> PixelRange:
        """What black and white stand for. If the files differed in depth, this is the scale of the deepest."""
        return max(self.pixel_ranges, key=lambda one: one.depth != "8-bit", default=BYTES)

    def pixel_attributes(self) -> dict[str, tuple[float, ...]]:
        return {"black": self.pixel_scale.low, "white": self.pixel_scale.high}

    def in_own_units(self, scaled: np.ndarray) -> np.ndarray:
        """Standardised rows, or pixels in [0, 1], in the units of the training data."""
        if self.is_table:
            return scaled * np.asarray(self.spread) + np.asarray(self.centre)
        return scaled * np.subtract(self.pixel_scale.high, self.pixel_scale.low) + self.pixel_scale.low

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
            PixelRange(str(one["depth"]), tuple(one["low"]), tuple(one["high"]), bool(one["faint_items"]))
            for one in tupled.get("pixel_ranges", ())
        )
        made = cls(**tupled)
        if not all(
            -np.inf < a < b < np.inf for one in made.pixel_ranges for a, b in zip(one.low, one.high, strict=True)
        ):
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
