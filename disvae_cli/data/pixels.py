"""Which stored values are black and white. There is one answer for a whole data set, never one for each image."""

import math
from dataclasses import dataclass

import numpy as np

from disvae_cli.config.errors import notes
from disvae_cli.records.preprocessing import PixelRange

USUAL_RANGES = {"8-bit": (0.0, 255.0), "16-bit": (0.0, 65535.0), "other": (0.0, 1.0)}
# Cameras keep 10 or 12 bits in 16-bit files.
WHITE_LEVELS = (255.0, 1023.0, 4095.0, 65535.0)

Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Extent:
    """The values met so far, in pixels of one depth."""

    low: float = math.inf
    high: float = -math.inf
    faint_items: bool = False

    def __or__(self, other: "Extent") -> "Extent":
        return Extent(min(self.low, other.low), max(self.high, other.high), self.faint_items or other.faint_items)


def depth_of(pixels: np.ndarray) -> str:
    return {"u1": "8-bit", "b1": "8-bit", "u2": "16-bit"}.get(pixels.dtype.str[1:], "other")


class Scaler:
    """Turns pixels into bytes by the given ranges, and records the values that it meets."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = USUAL_RANGES | ranges
        self.seen: dict[str, Extent] = {}

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """n x ... to uint8 of the same shape. Raises FloatingPointError, with the row, for NaN or infinity."""
        if images.dtype == bool:
            images = images * np.uint8(255)
        within = tuple(range(1, images.ndim))
        peaks, least = images.max(within), images.min()
        if not (np.isfinite(peaks).all() and np.isfinite(least)):
            raise FloatingPointError(int(np.isfinite(images).all(within).argmin()))
        depth = depth_of(images)
        self.record({depth: Extent(float(least), float(peaks.max()), bool(((peaks > 0) & (peaks <= 1)).any()))})
        low, high = self.ranges[depth]
        if depth == "8-bit" and low == 0 and high in (1, 255):
            return images if high == 255 else (images > 0) * np.uint8(255)
        with np.errstate(over="ignore"):
            scaled = np.subtract(images, low, dtype=np.float64)
            scaled *= 255 / (high - low)
        return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)

    def record(self, seen: dict[str, Extent]) -> None:
        for depth, extent in seen.items():
            self.seen[depth] = self.seen.get(depth, Extent()) | extent


def choose_ranges(seen: dict[str, Extent], trained: tuple[PixelRange, ...]) -> Ranges:
    """The training data's range, unless these values are plainly on another scale."""
    return {depth: _inherited(depth, extent, trained) or _natural(depth, extent) for depth, extent in seen.items()}


def _inherited(depth: str, extent: Extent, trained: tuple[PixelRange, ...]) -> tuple[float, float] | None:
    for known in trained:
        if known.depth == depth:
            unit_among_bright = 0 < extent.high <= 1 and known.high >= 255 and not known.faint_items
            bright_among_unit = known.high == 1 and extent.high > 32
            return None if unit_among_bright or bright_among_unit else (known.low, known.high)
    for known in trained:  # the same numbers in another type, such as 0 to 255 as floats
        if known.low <= extent.low and 2 < extent.high <= known.high and (known.high > 255) == (extent.high > 255):
            return known.low, known.high
    return None


def _natural(depth: str, extent: Extent) -> tuple[float, float]:
    low, high = extent.low, extent.high
    if low >= 0 and high <= 1:
        return USUAL_RANGES[depth] if high == 0 else (0.0, 1.0)
    if depth == "8-bit":
        return USUAL_RANGES[depth]
    if -1 <= low < -0.5 and high <= 1:
        return -1.0, 1.0
    if low >= 0 and 32 < high <= WHITE_LEVELS[-1]:
        return 0.0, next(level for level in WHITE_LEVELS if high <= level)
    return min(low, 0.0), max(high, 0.0)


def report_ranges(seen: dict[str, Extent], ranges: Ranges, trained: tuple[PixelRange, ...]) -> None:
    """Say where new data does not sit on the training data's scale."""
    for depth, extent in seen.items():
        low, high = ranges[depth]
        values = f"Pixel values run from {extent.low:g} to {extent.high:g}"
        if extent.low < low or extent.high > high:
            notes.warning(f"{values}. Those outside the training data's {low:g} to {high:g} are clipped.")
        for known in trained:
            if known.depth == depth and (known.low, known.high) != (low, high):
                notes.info(f"{values}, so {high:g} is read as white. In the training data {known.high:g} was.")
