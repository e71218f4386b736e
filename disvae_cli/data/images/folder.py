"""A folder of image files, flat or nested."""

import os
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median_low

import numpy as np

from disvae_cli.config.errors import DisvaeError, notes
from disvae_cli.data.images.convert import Blocks, ImageSource, Unreadable
from disvae_cli.data.images.image_file import decode, peek
from disvae_cli.data.images.pixels import Scaler
from disvae_cli.data.images.resizing import check_channels, fit
from disvae_cli.files.names import as_text
from disvae_cli.files.pictures import walk
from disvae_cli.records.factors import Factors, text_factor
from disvae_cli.records.forms.pictures import PictureForm

OTHER_IMAGE_SUFFIXES = (".gif", ".heic", ".heif", ".avif", ".jxl", ".svg", ".dcm", ".ppm", ".pgm")
FILES_KEEP_SIDE = 128
FILES_AT_ONCE = 256
MOST_THREADS = 8


def folder_source(path: Path) -> ImageSource:
    """`path` may also be a single image."""
    root, names = (path, _list_images(path)) if path.is_dir() else (path.parent, [path.name])
    files = [f"{root}{os.sep}{name}" for name in names]
    ids = list(map(as_text, names))
    folders = [name.rpartition("/")[0] for name in ids]
    factors = None
    if len(set(folders) - {""}) > 1:
        factors = Factors.from_columns([text_factor("folder", folders, missing={""})])
    survey, convert = partial(_survey, files), partial(_convert, files)
    return ImageSource(path, files, len(files), survey, convert, factors=factors, names=ids, keep_up_to=FILES_KEEP_SIDE)


def _list_images(root: Path) -> list[str]:
    """Paths relative to `root`, with 2.png before 10.png."""
    found = walk(root)
    if not found.pictures:
        holds = ", ".join(f"{count} {suffix or 'other'}" for suffix, count in found.others.most_common(3))
        advice = f" It holds {holds} files. For an array or a table, name the file itself." if found.others else ""
        raise DisvaeError(f"{root} has no PNG, JPEG, TIFF, BMP or WebP files.{advice}")
    if unread := [f"{found.others[suffix]:,} {suffix}" for suffix in OTHER_IMAGE_SUFFIXES if suffix in found.others]:
        notes.warning(f"Passed over {', '.join(unread)} files in {root}. Convert them to PNG to include them.")
    return sorted(found.pictures, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), name), name))


def _survey(files: Sequence[str]) -> tuple[int, ...]:
    headers = []
    with warnings.catch_warnings(action="ignore"):  # Pillow's, about large images and odd tags
        for file in files:
            with suppress(Exception):  # decoding it will say what is wrong
                headers.append(peek(file))
    heights, widths, channels = zip(*(headers or [(1, 1, 1)]), strict=True)
    usual = 3 if set(channels) == {1, 3} else median_low(channels)
    return median_low(heights), median_low(widths), usual, max(heights), max(widths)


def _convert(files: Sequence[str], form: PictureForm, scale: Scaler) -> Blocks:
    """In order, a few hundred at a time. The decoders release the GIL."""
    threads = min(MOST_THREADS, os.cpu_count() or 1)
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(files), FILES_AT_ONCE):
            yield from pool.map(lambda file: _convert_one(file, form, scale), files[start : start + FILES_AT_ONCE])


def _convert_one(file: str, form: PictureForm, scale: Scaler) -> np.ndarray | Unreadable:
    try:
        image = decode(file, max(form.frame or form.shape[:2]), form.shape[2])[None]
        check_channels(file, image.shape[3], form)
        return fit(scale(image), form)
    except DisvaeError:
        raise
    except FloatingPointError:
        return Unreadable(f"Cannot read {file}: it holds NaN or infinity.")
    except Exception as error:  # Pillow raises almost anything on a damaged file
        return Unreadable(f"Cannot read {file}: {getattr(error, 'strerror', None) or error}.")
