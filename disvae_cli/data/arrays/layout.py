"""Finds the data in an array file, and works out its layout."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from disvae_cli.config.data_options import DataOptions
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.data.arrays.containers import StoredArray, as_texts
from disvae_cli.data.benchmarks.official_arrays import official_factors
from disvae_cli.data.images.convert import ARRAY_KEEPS_SIDE, ImageSource, array_source
from disvae_cli.data.read_errors import MOST_LABELS
from disvae_cli.records.factors import Factors, text_factor
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import PictureForm

IMAGE_KEYS = ("images", "imgs")
LABEL_KEYS = ("factors", "labels", "y")
USUAL_CHANNELS, NARROWEST_PICTURE, UNITS_APART = 4, 8, 8
NO_DATA = "has no array of numbers shaped N x H x W, N x H x W x C, N x C x H x W or N x F"


def choose_array(path: Path, arrays: dict[str, StoredArray], key: str | None) -> str:
    usable = [name for name, array in arrays.items() if array.is_numeric and 2 <= len(array.shape) <= 4]
    if key is None:
        images = [name for name in usable if len(arrays[name].shape) > 2]
        candidates = (
            [name for name in images if name in IMAGE_KEYS]
            or images
            or [name for name in usable if name not in LABEL_KEYS]
        )
        if len(candidates) == 1:
            if len(images) > 1:
                notes.info(f"Reading '{candidates[0]}' from {path}. Choose another array with --key.")
            return candidates[0]
        problem = "has several arrays that could be the data. Name one with --key" if candidates else NO_DATA
    elif (key := key.strip("/")) in usable:
        return key
    else:
        problem = f"has no usable array called '{key}'. Choose another --key"
    usable_first = sorted(arrays, key=lambda name: name not in usable)
    listed = [f"\n  {name}: {describe_array(arrays[name])}" for name in usable_first]
    raise DisvaeError(f"{path} {problem}. It holds:{''.join(listed[:20]) or ' no arrays (links are not followed)'}")


def describe_array(array: StoredArray) -> str:
    if array.dtype.kind == "V":
        return "pickled objects or records, which are never loaded"
    if not array.shape:
        return "a single value, or data kept in another file"
    return f"{' x '.join(map(str, array.shape))}, {array.dtype}"


def as_signals(array: StoredArray, options: DataOptions, trained: Form | None) -> StoredArray:
    """N x A x B signals or time series as an N x AB table, since no picture's size or scale suits them."""
    if len(array.shape) != 3 or not all(array.shape):
        return array
    count, *sides = array.shape
    if trained:
        are_signals = trained.shape == (math.prod(sides),)
    elif options.image_size or options.channels:
        are_signals = False
    else:
        is_long = min(sides) == 1 or (min(sides) < NARROWEST_PICTURE and max(sides) > ARRAY_KEEPS_SIDE)
        are_signals = is_long or (3 * min(sides) <= max(sides) and _has_mixed_units(array))
        if are_signals:
            notes.info(f"{array.name} holds signals, so each item is read as one row. For pictures, give --image-size.")
    if not are_signals:
        return array
    rows = (count, math.prod(sides))
    return replace(array, shape=rows, blocks=lambda: (block.reshape(len(block), -1) for block in array.blocks()))


def _has_mixed_units(array: StoredArray) -> bool:
    """Whether neighbouring lines along the short side differ in level or spread, as those of a picture never do."""
    if array.dtype.itemsize == 1:
        return False
    lines = np.moveaxis(next(array.blocks()), 1 + int(np.argmin(array.shape[1:])), 0)
    with np.errstate(invalid="ignore"):
        low, high = np.quantile(lines.reshape(len(lines), -1).astype(np.float64), [0.01, 0.99], axis=1)
    low, high = low[high > low], high[high > low]
    together = np.maximum(high[1:], high[:-1]) - np.minimum(low[1:], low[:-1])
    return bool((np.minimum((high - low)[1:], (high - low)[:-1]) < together / UNITS_APART).any())


def image_source(
    path: Path | None, array: StoredArray, options: DataOptions, trained: PictureForm | None
) -> ImageSource:
    shape: tuple[int, ...]
    if len(array.shape) == 3:
        if array.shape[2] == 3 and not options.channels and not (trained and trained.shape[:2] == array.shape[1:]):
            raise DisvaeError(
                f"{array.name} is {describe_array(array)}, which may be one RGB image or many narrow grey ones. "
                "Reshape it to N x H x W x C."
            )
        order, shape = "grey", (*array.shape, 1)
    else:
        order = options.channels or _channel_order(array, trained)
        count, *rest = array.shape
        shape = (count, *rest[1:], rest[0]) if order == "first" else array.shape

    def blocks() -> Iterator[np.ndarray]:
        for block in array.blocks():
            if order == "first":
                block = np.moveaxis(block, 1, 3)
            yield block[..., None] if order == "grey" else block

    return replace(array_source(path, shape, blocks), part=(array.name, order))


def _channel_order(array: StoredArray, trained: PictureForm | None) -> str:
    _, first, middle, last = array.shape
    fits = {"first": (middle, last, first), "last": (first, middle, last)}
    exact = [order for order, shape in fits.items() if trained and shape == trained.shape]
    if len(exact) == 1:
        return exact[0]
    has_one_short_end = (first <= USUAL_CHANNELS) != (last <= USUAL_CHANNELS)
    is_square_with_many_channels = middle == max(first, last) > 2 * min(first, last)
    if has_one_short_end or is_square_with_many_channels:
        return "first" if first < last else "last"
    if trained and trained.channels:
        return trained.channels
    raise DisvaeError(
        f"{array.name} is {describe_array(array)}, so its channels could come first or last. "
        "Say which with --channels first or --channels last."
    )


def stored_factors(path: Path, arrays: dict[str, StoredArray], key: str, options: DataOptions) -> Factors | None:
    """The labels that the file keeps beside its array `key`."""
    if options.factors:
        return None
    if official := official_factors(path, arrays, key, strict=options.key is None):
        return official
    for name in LABEL_KEYS:
        labels = _beside(arrays, key, name)
        if labels is None or len(labels.shape) > 2 or not 0 < np.prod(labels.shape, dtype=float) <= MOST_LABELS:
            continue
        if not labels.is_numeric:
            if len(labels.shape) == 1:
                return Factors.from_columns([text_factor(name, as_texts(labels.read()))])
            continue
        attributes = dict(labels.attributes())
        if len(labels.shape) == 1:
            attributes.setdefault("names", [name])
        elif "names" not in attributes and (names := arrays.get("factor_names")) and names.shape == labels.shape[1:]:
            attributes["names"] = as_texts(names.read())
        try:
            return Factors.from_stored(labels.read(), attributes)
        except DisvaeError as error:
            raise DisvaeError(f"Cannot use {labels.name}. {error}") from None
    return None


def stored_ids(arrays: dict[str, StoredArray], key: str) -> list[str] | None:
    ids = _beside(arrays, key, "ids")
    return as_texts(ids.read()) if ids and len(ids.shape) == 1 else None


def _beside(arrays: dict[str, StoredArray], key: str, name: str) -> StoredArray | None:
    """The array `name` in the same group as `key`, if it has a row for each item."""
    group, slash, _ = key.rpartition("/")
    other = arrays.get(group + slash + name)
    if other is None or other is arrays[key] or other.dtype.kind not in "biufSUO" or not other.shape:
        return None
    if other.shape[0] != arrays[key].shape[0]:
        notes.warning(f"{other.name} is not used: it has {other.shape[0]:,} rows for {arrays[key].shape[0]:,} items.")
        return None
    return other
