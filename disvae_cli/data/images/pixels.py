"""Which stored values are black and white. There is one answer for a whole data set, never one for each image."""

from dataclasses import replace

import numpy as np

from disvae_cli.config.errors import notes
from disvae_cli.data.images.pixel_survey import ENOUGH, MOST_CLASSES, Extent, Glance, extent_of, glance
from disvae_cli.records.forms.pictures import PixelRange

# The scales on which pictures are usually saved. Cameras keep 10 or 12 bits in 16-bit files.
SCALES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0), (0.0, 1023.0), (0.0, 4095.0), (0.0, 65535.0))
FEWEST_TO_JUDGE = 20  # so many images that are all but flat on the training scale are in other units

Ranges = dict[str, PixelRange]  # by depth


class Scaler:
    """Turns pixels into bytes, from any thread. With no `ranges` it surveys them, and guesses from the first."""

    def __init__(self, trained: tuple[PixelRange, ...], ranges: Ranges | None = None) -> None:
        self.trained, self.ranges, self.surveying = trained, dict(ranges or {}), ranges is None
        self._glances: dict[str, list[Glance]] = {}

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """n x H x W x C to uint8 of the same shape. Raises FloatingPointError, with the row, for NaN or infinity."""
        if images.dtype == bool:
            images = images * np.uint8(255)
        depth = {"u1": "8-bit", "u2": "16-bit"}.get(images.dtype.str[1:], "other")
        if self.surveying or depth not in self.ranges:
            seen = glance(images)
            self._glances.setdefault(depth, []).append(seen)
            if depth not in self.ranges:
                self.ranges.setdefault(depth, choose_ranges({depth: extent_of([seen])}, self.trained)[depth])
        scale = self.ranges[depth]
        if depth == "8-bit" and scale.ends in (SCALES[0], SCALES[2]):
            return images if scale.ends == SCALES[2] else (images > 0) * np.uint8(255)
        low, high = np.array([scale.low, scale.high])
        if len(low) != images.shape[3]:
            low, high = low.min(), high.max()
        with np.errstate(over="ignore"):
            scaled = np.subtract(images, low, dtype=np.float64)
            scaled *= 255 / (high - low)
        return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)

    def extents(self) -> dict[str, Extent]:
        """Deep files of two types hold the same units, unless one type keeps within 0 to 1."""
        extents = {depth: extent_of(glances) for depth, glances in self._glances.items()}
        deep = [depth for depth, extent in extents.items() if depth != "8-bit" and extent.most > 1]
        if len(deep) > 1:
            extents |= dict.fromkeys(deep, extent_of([one for depth in deep for one in self._glances[depth]]))
        return extents


def choose_ranges(extents: dict[str, Extent], trained: tuple[PixelRange, ...]) -> Ranges:
    chosen = {}
    for depth, extent in sorted(extents.items()):
        if trained:
            chosen[depth] = _inherited(depth, extent, trained)
        else:
            low, high = _natural(extent)
            chosen[depth] = PixelRange(depth, tuple(low), tuple(high), extent.faint_items)
    return chosen


def _natural(extent: Extent) -> tuple[list[float], list[float]]:
    """From the values, whatever their type: a usual scale, or else one that leaves every channel its detail."""
    least, most = min(extent.low), max(extent.high)
    if extent.whole and extent.least >= 0 and extent.most <= 255:
        least, most = extent.least, extent.most
    if extent.whole and least >= 0 and most <= 255:
        return [0.0], [most if extent.is_mask else 255.0]
    spans = np.subtract(extent.high, extent.low)
    narrowest = spans[spans > 0].min(initial=np.inf)
    for low, high in (*SCALES, _rounded_out(least, most)):
        if low <= least and most <= high and narrowest >= ENOUGH * (high - low):
            return [low], [high]
    lows, highs = zip(*map(_rounded_out, extent.low, extent.high, strict=True), strict=True)
    return list(lows), list(highs)


def _rounded_out(low: float, high: float) -> tuple[float, float]:
    """To round numbers, so that the range does not hang on one pixel, and new data has a little room."""
    if low == high:
        return low, low + max(1.0, abs(low))
    step = 2 ** np.floor(np.log2(high / 4 - low / 4))
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step) + 0


def _inherited(depth: str, extent: Extent, trained: tuple[PixelRange, ...]) -> PixelRange:
    """The training data's range, unless these are plainly the same kind of picture, saved on another usual scale."""
    known = max(trained, key=lambda one: (one.depth == depth, one.depth != "8-bit"))
    white, most = known.ends[1], max(extent.high)
    saved_otherwise = known.ends in SCALES and (
        (0 < extent.most <= 1 and white >= 255 and not known.faint_items)
        or (most > MOST_CLASSES and white == 1)
        or (most > (255 if known.depth == "8-bit" else 4095) and white == 255)
        or (depth == "8-bit" != known.depth and white > 255)
    )
    holding = [(low, high) for low, high in SCALES if low <= min(extent.low) and most <= high]
    if saved_otherwise and holding:
        return PixelRange(depth, holding[0][:1], holding[0][1:])
    return replace(known, depth=depth)


def report_ranges(extents: dict[str, Extent], ranges: Ranges, trained: tuple[PixelRange, ...]) -> None:
    for depth, extent in extents.items():
        low, high = ranges[depth].ends
        values = f"Pixel values run from {extent.least:g} to {extent.most:g}"
        if extent.least < low or extent.most > high:
            whose = "the training data's" if trained else "the signal's"
            notes.warning(f"{values}. Those outside {whose} {low:g} to {high:g} are clipped.")
        if trained and (low, high) not in [known.ends for known in trained]:
            notes.info(f"{values}, so {high:g} is read as white. In the training data {trained[0].ends[1]:g} was.")


def foreign_pixels(extents: dict[str, Extent], ranges: Ranges) -> str | None:
    """Why these images cannot be in the units of training, if the typical one lies far off their range."""
    for depth, extent in extents.items():
        if len(ranges[depth].low) not in (1, len(extent.low)):
            continue
        parts = ranges[depth].low, ranges[depth].high, extent.typical_low, extent.typical_high, extent.low, extent.high
        by_channel = zip(*np.broadcast_arrays(*parts), strict=True)
        for channel, (black, white, low, high, least, most) in enumerate(by_channel):
            span = white - black
            flat = extent.count >= FEWEST_TO_JUDGE and 0 < most - least < span / 100
            apart = max(min(low, high) - white, black - max(low, high)) > span / 2
            if flat or apart or low < black - span or high > white + span:
                where = f" in channel {channel}" if len(extent.low) > 1 else ""
                return (
                    f"its pixel values{where} run from {least:g} to {most:g}, "
                    f"where the training data's scale is {black:g} to {white:g}"
                )
    return None
