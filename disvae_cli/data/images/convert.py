"""Brings any source of images to a model's form: one size, one set of channels, bytes from 0 to 255."""

import hashlib
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from disvae_cli.config.data_options import IN_MEMORY, DataOptions
from disvae_cli.config.errors import DisvaeError, Progress, examples, notes
from disvae_cli.data.cache import CacheEntry, digest, mapped_items, open_entry
from disvae_cli.data.dataset import Dataset, Items
from disvae_cli.data.images.pixel_survey import Extent
from disvae_cli.data.images.pixels import Ranges, Scaler, choose_ranges, foreign_pixels, report_ranges
from disvae_cli.data.images.resizing import check_channels, default_size, fit, parse_size
from disvae_cli.data.read_errors import MOST_CHANNELS, MOST_IMAGE_PIXELS, MOST_ITEM_BYTES, MOST_ITEMS
from disvae_cli.records.factors import Factors
from disvae_cli.records.forms.pictures import PictureForm, PixelRange

PIECE_VALUES = 1 << 21  # scaled at once, which bounds the float64 copy
ARRAY_KEEPS_SIDE = 512  # whoever made an array has chosen its size already


@dataclass(frozen=True)
class Unreadable:
    """Stands in for one image, so that those after it keep their ids."""

    reason: str


Sizer = Callable[[int, int], tuple[int, int]] | None  # from the usual height and width, those that a model wants
Blocks = Iterator[np.ndarray | Unreadable]


@dataclass(frozen=True)
class ImageSource:
    path: Path | None  # None for an array in memory
    files: Sequence[str | Path]
    count: int
    survey: Callable[[], tuple[int, ...]]  # the usual height, width and channels, and the largest height and width
    convert: Callable[[PictureForm, Scaler], Blocks]  # the images in order, in the given form
    part: object = None  # tells apart several readings of one path
    factors: Factors | None = None
    names: Sequence[str] | None = None
    keep_up_to: int = ARRAY_KEEPS_SIDE  # the longest side that is not shrunk by default


@dataclass
class _Outcome:
    fingerprint: str
    unreadable: list[tuple[int, str]]
    extents: dict[str, Extent]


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

    def convert(form: PictureForm, scale: Scaler) -> Blocks:
        check_channels(name, channels, form)
        step = max(1, PIECE_VALUES // max(height * width * channels, math.prod(form.shape)))
        done = 0
        for block in blocks():
            for start in range(0, len(block), step):
                try:
                    yield fit(scale(block[start : start + step]), form)
                except FloatingPointError as error:
                    row = done + start + error.args[0]
                    raise DisvaeError(f"Image {row} of {name} holds NaN or infinity. Fill or remove it.") from None
            done += len(block)

    sizes = (height, width, channels, height, width)
    return ImageSource(path, files or ([path] if path else []), count, lambda: sizes, convert, keep_up_to=keep_up_to)


def image_form(sizes: tuple[int, ...], options: DataOptions, keep_up_to: int, sizer: Sizer) -> PictureForm:
    """The form for new training data, from what its survey found."""
    frame = sizes[3:] if options.resize == "pad" else ()
    height, width = frame or sizes[:2]
    if options.image_size:
        size = parse_size(options.image_size)
    else:
        size = sizer(height, width) if sizer else default_size(height, width, keep_up_to)
    zoom = max(height / size[0], width / size[1])
    frame = frame and (round(zoom * size[0]), round(zoom * size[1]))
    return PictureForm((*size, sizes[2]), resize=options.resize or "stretch", frame=frame, channels=options.channels)


def load_images(
    source: ImageSource, options: DataOptions, trained: PictureForm | None, progress: Progress, sizer: Sizer = None
) -> Dataset:
    known = trained.pixel_ranges if trained else ()
    items: Items
    if source.path is None:
        form = trained or image_form(source.survey(), options, source.keep_up_to, sizer)
        memory = io.BytesIO()
        outcome = _write_items(memory, source, form, Scaler(known), options.skip_corrupt, progress)
        items = np.frombuffer(memory.getbuffer(), np.uint8).reshape(-1, *form.shape)
    else:
        with open_entry(source.path, source.files) as entry:
            form = trained or image_form(_recall_sizes(entry, source), options, source.keep_up_to, sizer)
            items, outcome = _through_cache(entry, source, form, known, options.skip_corrupt, progress)

    ranges = choose_ranges(outcome.extents, known)
    foreign = foreign_pixels(outcome.extents, ranges) if trained else None
    if not foreign:
        report_ranges(outcome.extents, ranges, known)
    form = trained or replace(form, pixel_ranges=tuple(ranges.values()))
    name = str(source.path or IN_MEMORY)
    dataset = Dataset(name, items, form, outcome.fingerprint, source.factors, source.names, foreign=foreign)
    return _without(dataset, outcome.unreadable) if outcome.unreadable else dataset


def _recall_sizes(entry: CacheEntry, source: ImageSource) -> tuple[int, ...]:
    name = digest(source.part, "sizes")
    if (shape := entry.recall(name)) is None:
        shape = source.survey()
        entry.remember(name, shape)
    return tuple(shape)


def _write_items(
    stream: IO[bytes], source: ImageSource, form: PictureForm, scale: Scaler, skip: bool, progress: Progress
) -> _Outcome:
    """The scale depends on every image, yet one pass is enough if the first images gave the right guess."""
    done, unreadable = 0, []
    content = hashlib.sha256(repr(tuple(form.shape)).encode())
    for block in source.convert(form, scale):
        if isinstance(block, Unreadable):
            if not skip:
                raise _refusal(block.reason)
            unreadable.append((done, block.reason))
            done += 1
            continue
        pixels = np.ascontiguousarray(block).data
        content.update(pixels)
        stream.write(pixels)
        done += len(block)
        if progress:
            progress(done, source.count)
    if len(unreadable) == source.count:
        raise DisvaeError(f"No image could be read. {unreadable[0][1]}")
    outcome = _Outcome(content.hexdigest(), unreadable, scale.extents())
    ranges = choose_ranges(outcome.extents, scale.trained)
    if not scale.surveying or _ends(ranges) == _ends(scale.ranges):
        return outcome
    stream.seek(0)
    again = _write_items(stream, source, form, Scaler(scale.trained, ranges), skip, progress)
    return replace(again, extents=outcome.extents)


def _ends(ranges: Ranges) -> list[object]:
    return [(depth, one.low, one.high) for depth, one in sorted(ranges.items())]


def _through_cache(
    entry: CacheEntry,
    source: ImageSource,
    form: PictureForm,
    known: tuple[PixelRange, ...],
    skip: bool,
    progress: Progress,
) -> tuple[Items, _Outcome]:
    def name_for(extents: dict[str, Extent]) -> str:
        return digest(source.part, tuple(form.shape), form.resize, form.frame, _ends(choose_ranges(extents, known)))

    size = math.prod(form.shape)
    survey = digest(source.part, form.shape[2], "extents")
    extents = {depth: Extent(*stored) for depth, stored in (entry.recall(survey) or {}).items()}
    path = entry.path(name_for(extents))
    fingerprint, unreadable = entry.recall(name_for(extents)) or (None, [])
    if fingerprint and path.exists() and path.stat().st_size == (source.count - len(unreadable)) * size:
        outcome = _Outcome(fingerprint, unreadable, extents)
    else:
        entry.make_room(source.count * size)
        with entry.writing(lambda: name_for(outcome.extents)) as stream:
            outcome = _write_items(stream, source, form, Scaler(known), skip, progress)
        entry.remember(survey, {depth: astuple(extent) for depth, extent in outcome.extents.items()})
        entry.remember(name_for(outcome.extents), [outcome.fingerprint, outcome.unreadable])
    if outcome.unreadable and not skip:
        raise _refusal(outcome.unreadable[0][1])
    return mapped_items(entry.path(name_for(outcome.extents)), form.shape), outcome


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
