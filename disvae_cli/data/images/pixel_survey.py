"""Which values a set of images holds, and which of them are strays: hot pixels, and marks for missing data."""

from dataclasses import dataclass

import numpy as np

# What cameras write for a saturated pixel, and maps for no data. Any value past LARGEST is such a mark too.
MARKS, LARGEST = (-99999, -32768, -32767, -9999, -999, 9999, 32767, 65535), 1e30
# The share of a range that a signal must cover to keep 100 grey levels.
ENOUGH = 0.4
# The brightest and darkest images, up to this share, are strays if they lie this many spans beyond the rest.
ODD_IMAGES, ODD_SPANS = 0.02, 4
MOST_CLASSES = 32


@dataclass(frozen=True)
class Extent:
    """The values in all the pixels of one depth. The lists have an entry for each channel, or one for them all."""

    least: float
    most: float
    low: list[float]  # without strays
    high: list[float]
    typical_low: list[float]  # in the median image
    typical_high: list[float]
    count: int  # of images
    whole: bool  # all are whole numbers
    is_mask: bool  # they are the first few of them, which number classes
    faint_items: bool  # some image's brightest value is at most 1


@dataclass(frozen=True)
class Glance:
    """A block of images. `peaks` is (of minus the values, of the values) x (any, unmarked, shared) x images x C."""

    peaks: np.ndarray
    whole: bool
    classes: frozenset[float]  # every value, if they are all small


def glance(images: np.ndarray) -> Glance:
    """Of n x H x W x C. Raises FloatingPointError, with the row, for NaN or infinity."""
    if images.dtype == np.uint8:  # which loses nothing on any scale, and so has no strays
        ends = np.array([-images.min((1, 2, 3)).astype(np.float32), images.max((1, 2, 3))])
        peaks = np.broadcast_to(ends[:, None, :, None], (2, 3, len(images), 1))
        return Glance(peaks, True, _classes(images, ends[1].max()))
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 1), np.result_type(images.dtype, np.float32))
    if not (finite := np.isfinite(planes).all((1, 2, 3))).all():
        raise FloatingPointError(int(finite.argmin()))
    size = np.abs(planes)
    marked = np.isin(planes, MARKS) | (size > LARGEST) if size.max() >= min(map(abs, MARKS)) else None
    whole = images.dtype.kind != "f" or bool((planes == planes.round()).all())
    peaks = np.array([_peaks(-planes, marked), _peaks(planes, marked)], np.float64)
    return Glance(peaks, whole, _classes(images, size.max() if whole else np.inf))


def _classes(images: np.ndarray, largest: float) -> frozenset[float]:
    if largest <= 1:  # which says nothing of masks, and is most of the large sets
        return frozenset({0, float(largest)})
    has_regions = largest <= MOST_CLASSES and (images != images[:, :1, :1]).any()
    return frozenset(np.unique(images).tolist() if has_regions else ())


def _peaks(planes: np.ndarray, marked: np.ndarray | None) -> list[np.ndarray]:
    """The highest value; the highest that is no mark; and the highest that a pixel shares with a neighbour."""
    unmarked = planes if marked is None else np.where(marked, -np.inf, planes)
    down = np.minimum(unmarked[:, :, 1:], unmarked[:, :, :-1])
    across = np.minimum(unmarked[..., 1:], unmarked[..., :-1])
    shared = np.maximum(down.max((2, 3), initial=-np.inf), across.max((2, 3), initial=-np.inf))
    return [planes.max((2, 3)), unmarked.max((2, 3)), shared]


def extent_of(glances: list[Glance]) -> Extent:
    channels = max(one.peaks.shape[3] for one in glances)
    peaks = np.concatenate([np.broadcast_to(one.peaks, (*one.peaks.shape[:3], channels)) for one in glances], 2)
    low, high = np.array([_without_strays(peaks[..., channel]) for channel in range(channels)]).T * [[-1], [1]]
    typical = np.median(np.where(np.isfinite(peaks[:, 2]), peaks[:, 2], peaks[:, 0]), 1)
    brightest = peaks[1, 0].max(1)
    whole = all(one.whole for one in glances)
    classes = frozenset[float]().union(*(one.classes for one in glances))
    return Extent(
        least=0 - float(peaks[0, 0].max()),
        most=float(brightest.max()),
        low=(low + 0).tolist(),
        high=high.tolist(),
        typical_low=(-typical[0]).tolist(),
        typical_high=typical[1].tolist(),
        count=len(brightest),
        whole=whole,
        is_mask=whole and 0 < float(brightest.max()) <= min(MOST_CLASSES, 2 * len(classes)),
        faint_items=bool(((brightest > 0) & (brightest <= 1)).any()),
    )


def _without_strays(peaks: np.ndarray) -> np.ndarray:
    """One channel's two ends, the lower one negated, so that their sum is the span between them."""
    everything, unmarked, shared = peaks.transpose(1, 0, 2)  # each 2 x images
    usual = np.quantile(shared, 1 - ODD_IMAGES, axis=1, method="higher", keepdims=True)
    if usual.sum() > 0:
        signal = np.where(shared <= usual + ODD_SPANS * usual.sum(), shared, usual).max(1, keepdims=True)
        ends = np.where(unmarked <= signal + signal.sum() / 2, np.maximum(unmarked, signal), signal).max(1)
    else:  # lone pixels on a plain ground are all that there is
        ends = unmarked.max(1)
    return ends if 0 < ends.sum() < ENOUGH * everything.max(1).sum() else everything.max(1)
