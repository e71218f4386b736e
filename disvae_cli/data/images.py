"""Brings any source of images to a model's form: one size, one set of channels, bytes from 0 to 255."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.data.cache import Entry, digest, open_entry
from disvae_cli.data.dataset import Dataset, Items, Progress
from disvae_cli.data.labels import examples
from disvae_cli.data.limits import MOST_CHANNELS, MOST_IMAGE_PIXELS, MOST_ITEM_BYTES, MOST_ITEMS
from disvae_cli.data.mapped import mapped_items
from disvae_cli.data.pixels import USUAL_RANGES, Extent, Ranges, Scaler, choose_ranges, report_ranges
from disvae_cli.data.resizing import check_channels, default_size, fit, parse_size
from disvae_cli.records.factors import Factors
from disvae_cli.records.preprocessing import PixelRange, Preprocessing

PIECE_VALUES = 1 << 21  # scaled at once, which bounds the float64 copy
ARRAY_KEEPS_SIDE = 512  # whoever made an array has chosen its size already


@dataclass(frozen=True)
class Unreadable:
    """Stands in for one image, so that those after it keep their ids."""

    reason: str


Blocks = Iterator[np.ndarray | Unreadable]


@dataclass(frozen=True)
class ImageSource:
    path: Path | None  # None for an array in memory
    files: Sequence[str | Path]
    count: int
    suggest_shape: Callable[[], tuple[int, ...]]
    convert: Callable[[Preprocessing, Scaler], Blocks]  # the images in order, in the given form
    part: object = None  # tells apart several readings of one path
    factors: Factors | None = None
    names: Sequence[str] | None = None


@dataclass
class _Outcome:
    fingerprint: str = ""
    unreadable: list[tuple[int, str]] = field(default_factory=list)


class _WrongScale(Exception):
    """The values met call for other ranges than the ones in use."""


def array_source(
    path: Path | None,
    shape: tuple[int, ...],
    blocks: Callable[[], Iterable[np.ndarray]],
    files: Sequence[Path] = (),
    keep_up_to: int = ARRAY_KEEPS_SIDE,
) -> ImageSource:
    """A source whose `blocks()` are n x H x W x C, and add up to `shape`."""
    name = path or "the array"
    count, height, width, channels = shape
    if min(shape) < 1:
        raise DisvaeError(f"There are no images in {name}: its shape is {shape}.")
    for amount, limit, unit in (
        (count, MOST_ITEMS, "images"),
        (height * width, MOST_IMAGE_PIXELS, "pixels an image"),
        (channels, MOST_CHANNELS, "channels"),
        (height * width * channels, MOST_ITEM_BYTES // 4, "values an image"),
    ):
        if amount > limit:
            raise DisvaeError(f"There are {amount:,} {unit} in {name}. The limit is {limit:,}.")

    def convert(form: Preprocessing, scale: Scaler) -> Blocks:
        check_channels(name, channels, form)
        step, done = max(1, PIECE_VALUES // max(height * width * channels, math.prod(form.shape))), 0
        for block in blocks():
            for start in range(0, len(block), step):
                try:
                    yield fit(scale(block[start : start + step]), form)
                except FloatingPointError as error:
                    row = done + start + error.args[0]
                    raise DisvaeError(f"Image {row} of {name} holds NaN or infinity. Fill or remove it.") from None
            done += len(block)

    suggested = (*default_size(height, width, keep_up_to), channels)
    return ImageSource(path, files or ([path] if path else []), count, lambda: suggested, convert)


def image_form(shape: tuple[int, ...], options: DataOptions) -> Preprocessing:
    """The form for new training data, whose own suggestion is `shape`."""
    size = parse_size(options.image_size) if options.image_size else shape[:2]
    return Preprocessing((*size, shape[2]), resize=options.resize or "stretch", channels=options.channels)


def load_images(
    source: ImageSource, options: DataOptions, trained: Preprocessing | None, progress: Progress
) -> Dataset:
    known = trained.pixel_ranges if trained else ()
    items: Items
    if source.path is None:
        form = trained or image_form(source.suggest_shape(), options)
        items = np.empty((source.count, *form.shape), np.uint8)
        outcome, seen = _settle_scale(partial(_fill_memory, items, source, form, known, progress), {}, known)
    else:
        with open_entry(source.path, source.files) as entry:
            form = trained or image_form(_recall_shape(entry, source), options)
            items, outcome, seen = _through_cache(entry, source, form, known, options.skip_corrupt, progress)

    ranges = choose_ranges(seen, known)
    report_ranges(seen, ranges, known)
    if trained is None:
        found = tuple(PixelRange(depth, *ranges[depth], seen[depth].faint_items) for depth in sorted(seen))
        form = replace(form, pixel_ranges=found)
    name = str(source.path or IN_MEMORY)
    dataset = Dataset(name, items, form, outcome.fingerprint, source.factors, source.names)
    return _without(dataset, outcome.unreadable) if outcome.unreadable else dataset


def _recall_shape(entry: Entry, source: ImageSource) -> tuple[int, ...]:
    name = digest(source.part, "shape")
    if (shape := entry.recall(name)) is None:
        entry.remember(name, shape := source.suggest_shape())
    return tuple(shape)


def _settle_scale(
    fill: Callable[[Scaler], _Outcome], seen: dict[str, Extent], known: tuple[PixelRange, ...]
) -> tuple[_Outcome, dict[str, Extent]]:
    """The scale depends on every image, yet one pass is enough if it was guessed right. If not, start again."""
    while True:
        scale = Scaler(choose_ranges(seen, known))
        scale.record(seen)
        try:
            return fill(scale), scale.seen
        except _WrongScale:
            seen = scale.seen


def _pour(
    source: ImageSource,
    form: Preprocessing,
    known: tuple[PixelRange, ...],
    scale: Scaler,
    write: Callable[[np.ndarray], object],
    skip: bool,
    progress: Progress,
) -> _Outcome:
    """One pass. A guess made blind is checked after the first block, so that a wrong one costs little."""

    def check_scale() -> None:
        if USUAL_RANGES | choose_ranges(scale.seen, known) != scale.ranges:
            raise _WrongScale

    blind, done, outcome = not scale.seen, 0, _Outcome()
    content = hashlib.sha256(repr(tuple(form.shape)).encode())
    for block in source.convert(form, scale):
        if isinstance(block, Unreadable):
            if not skip:
                raise _refusal(block.reason)
            outcome.unreadable.append((done, block.reason))
            done += 1
            continue
        if blind:
            check_scale()
            blind = False
        block = np.ascontiguousarray(block)
        content.update(block.data)
        write(block)
        done += len(block)
        if progress:
            progress(done, source.count)
    if len(outcome.unreadable) == source.count:
        raise DisvaeError(f"No image could be read. {outcome.unreadable[0][1]}")
    check_scale()
    outcome.fingerprint = content.hexdigest()
    return outcome


def _fill_memory(
    items: np.ndarray,
    source: ImageSource,
    form: Preprocessing,
    known: tuple[PixelRange, ...],
    progress: Progress,
    scale: Scaler,
) -> _Outcome:
    filled = 0

    def write(block: np.ndarray) -> None:
        nonlocal filled
        items[filled : filled + len(block)] = block
        filled += len(block)

    return _pour(source, form, known, scale, write, False, progress)


def _through_cache(
    entry: Entry,
    source: ImageSource,
    form: Preprocessing,
    known: tuple[PixelRange, ...],
    skip: bool,
    progress: Progress,
) -> tuple[Items, _Outcome, dict[str, Extent]]:
    def name_for(ranges: Ranges) -> str:
        return digest(source.part, tuple(form.shape), form.resize, sorted((USUAL_RANGES | ranges).items()))

    def size_of(unreadable: int) -> int:
        return (source.count - unreadable) * math.prod(form.shape)

    def fill(scale: Scaler) -> _Outcome:
        name = name_for(scale.ranges)
        if scale.seen and (stored := entry.recall(name)) and entry.path(name).exists():
            outcome = _Outcome(*stored)
            if entry.path(name).stat().st_size == size_of(len(outcome.unreadable)):
                return outcome
        entry.make_room(size_of(0))
        with entry.writing(name) as stream:
            outcome = _pour(source, form, known, scale, lambda block: stream.write(block.data), skip, progress)
        entry.remember(extents, {depth: astuple(extent) for depth, extent in scale.seen.items()})
        entry.remember(name, astuple(outcome))
        return outcome

    extents = digest(source.part, "extents")
    seen = {depth: Extent(*stored) for depth, stored in (entry.recall(extents) or {}).items()}
    outcome, seen = _settle_scale(fill, seen, known)
    if outcome.unreadable and not skip:
        raise _refusal(outcome.unreadable[0][1])
    return mapped_items(entry.path(name_for(choose_ranges(seen, known))), form.shape), outcome, seen


def _refusal(reason: str) -> DisvaeError:
    return DisvaeError(f"{reason}\nRepair or remove it, or pass --skip-corrupt to leave such files out.")


def _without(dataset: Dataset, unreadable: list[tuple[int, str]]) -> Dataset:
    """Drop the ids and labels of the images that were left out."""
    lost = np.array([row for row, _ in unreadable])
    kept = np.delete(np.arange(len(dataset) + len(lost)), lost)
    notes.warning(
        f"Left out {len(lost):,} of {len(kept) + len(lost):,} images as unreadable: {examples(dataset.ids(lost))}"
    )
    return replace(dataset, names=dataset.ids(kept), factors=dataset.factors and dataset.factors.take(kept))
