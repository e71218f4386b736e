"""A folder of image files, flat or nested."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import TypeVar

import numpy as np

from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.data.image_file import decode, peek
from disvae_cli.data.images import Blocks, ImageSource, Unreadable
from disvae_cli.data.pixels import Scaler
from disvae_cli.data.resizing import check_channels, default_size, fit
from disvae_cli.records.factors import Factors, text_factor
from disvae_cli.records.preprocessing import Preprocessing

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
OTHER_IMAGE_SUFFIXES = (".gif", ".heic", ".heif", ".avif", ".jxl", ".svg", ".dcm", ".ppm", ".pgm")
FILES_KEEP_SIDE = 128
FILES_A_TASK = 16
MOST_THREADS = 8

Result = TypeVar("Result")


def folder_source(path: Path) -> ImageSource:
    """`path` may also be a single image."""
    root, names = (path, _list_images(path)) if path.is_dir() else (path.parent, [path.name])
    files = [f"{root}{os.sep}{name}" for name in names]
    # A name that is not UTF-8 could not be stored as an id.
    ids = [os.fsencode(name).decode(errors="backslashreplace") for name in names]
    folders = [name.rpartition("/")[0] for name in ids]
    factors = Factors.from_columns([text_factor("folder", folders)]) if len(set(folders) - {""}) > 1 else None
    return ImageSource(path, files, len(files), partial(_suggest, files), partial(_convert, files), None, factors, ids)


def _list_images(root: Path) -> list[str]:
    """Paths relative to `root`, with 2.png before 10.png."""
    names: list[str] = []
    others: Counter[str] = Counter()

    def walk(folder: str, prefix: str, above: tuple[str, ...]) -> None:
        if (real := os.path.realpath(folder)) in above:  # a link back up the tree
            return
        with os.scandir(folder) as entries:
            found = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
        for entry in found:
            suffix = os.path.splitext(entry.name)[1].lower()
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif suffix in SUFFIXES and (entry.is_file() or not os.path.exists(entry.path)):
                names.append(prefix + entry.name)
            else:
                others[suffix] += 1

    try:
        walk(os.fspath(root), "", ())
    except OSError as error:
        raise DisvaeError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not names:
        holds = ", ".join(f"{count} {suffix or 'other'}" for suffix, count in others.most_common(3))
        advice = f" It holds {holds} files. For an array or a table, name the file itself." if others else ""
        raise DisvaeError(f"{root} has no PNG, JPEG, TIFF, BMP or WebP files.{advice}")
    if unread := [f"{others[suffix]:,} {suffix}" for suffix in OTHER_IMAGE_SUFFIXES if suffix in others]:
        notes.warning(f"Passed over {', '.join(unread)} files in {root}. Convert them to PNG to include them.")
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))


def _suggest(files: Sequence[str]) -> tuple[int, ...]:
    headers = []
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about large images and odd tags
        for file in files:
            with suppress(Exception):  # decoding it will say what is wrong
                headers.append(peek(file))
    heights, widths, colours = zip(*(headers or [(1, 1, False)]), strict=True)
    return (*default_size(median_low(heights), median_low(widths), FILES_KEEP_SIDE), 3 if any(colours) else 1)


def _convert(files: Sequence[str], form: Preprocessing, scale: Scaler) -> Blocks:
    def task(some: Sequence[str]) -> tuple[list[np.ndarray | Unreadable], Scaler]:
        own = Scaler(scale.ranges)
        return [_convert_one(file, form, own) for file in some], own

    with warnings.catch_warnings(action="ignore"):
        for images, own in _in_parallel(task, files):
            scale.record(own.seen)
            yield from images


def _convert_one(file: str, form: Preprocessing, scale: Scaler) -> np.ndarray | Unreadable:
    try:
        image = scale(decode(file, max(form.shape[:2]), keep_opacity=form.shape[2] == 4)[None])
    except FloatingPointError:
        return Unreadable(f"Cannot read {file}: it holds NaN or infinity.")
    except Exception as error:  # Pillow raises almost anything on a damaged file
        return Unreadable(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.")
    check_channels(file, image.shape[3], form)
    return fit(image, form)


def _in_parallel(task: Callable[[Sequence[str]], Result], files: Sequence[str]) -> Iterator[Result]:
    """Results in order, with only a few tasks ahead of the consumer. Pillow releases the GIL as it decodes."""
    threads = min(MOST_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(threads) as pool:
        pending = []
        for start in range(0, len(files), FILES_A_TASK):
            pending.append(pool.submit(task, files[start : start + FILES_A_TASK]))
            if len(pending) > 2 * threads:
                yield pending.pop(0).result()
        for future in pending:
            yield future.result()
