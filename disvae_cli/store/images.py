"""Writes pictures: a PNG, an animated GIF, a matplotlib figure, or a folder of PNGs named after their items."""

import re
import shutil
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, PngImagePlugin

from disvae_cli.config.errors import DisvaeError, JobError, notes
from disvae_cli.data.tables.cells import distinct
from disvae_cli.files.atomic import rename, replacing, scratch_in
from disvae_cli.files.pictures import PICTURE_SUFFIX

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DOTS_PER_INCH = 300
SOFTWARE = "disvae decode"  # marks the files in a folder that --force may replace
LONGEST_NAME_BYTES = 200
_WINDOWS_DEVICE = re.compile(r"^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.I)
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def write_png(path: Path, picture: Image.Image) -> None:
    with replacing(path) as scratch:
        picture.save(scratch, "PNG", dpi=(DOTS_PER_INCH, DOTS_PER_INCH), compress_level=3)


def write_gif(path: Path, frames: Sequence[Image.Image], seconds: float) -> None:
    """`seconds` is the length of one loop."""
    duration = max(20, round(1000 * seconds / len(frames), -1))
    with replacing(path) as scratch:
        frames[0].save(
            scratch, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0, optimize=False
        )


def file_names(ids: Iterable[str]) -> list[str]:
    """A different plain file name for each id: cats/1.jpg becomes cats_1.png."""

    def stem(name: str) -> str:
        safe = re.sub(r"[^\w .()\[\]+,=-]", "_", PICTURE_SUFFIX.sub("", unicodedata.normalize("NFC", name)))
        short = safe.encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore")
        return _WINDOWS_DEVICE.sub("_", short.lstrip(". -")) or "_"

    return [f"{name}.png" for name in distinct(map(stem, ids))]


def write_folder(folder: Path, ids: Iterable[str], pictures: Iterable[Image.Image]) -> None:
    """Add the pictures once all are drawn. Nothing is removed, and only pictures from `decode` are replaced."""
    names = file_names(ids)
    for name in names:
        if (folder / name).exists() and not _is_decoded(folder / name):
            raise DisvaeError(f"{folder / name} was not written by disvae decode, so it stays. Choose another output.")
    mark, is_new = PngImagePlugin.PngInfo(), not folder.exists()
    mark.add_text("Software", SOFTWARE)
    scratch = scratch_in(folder)
    try:
        scratch.mkdir(parents=True)
        for name, picture in zip(names, pictures, strict=True):
            picture.save(scratch / name, pnginfo=mark, compress_level=3)
        for name in names:
            rename(scratch / name, folder / name)
    except OSError as error:
        raise JobError(f"Could not write {folder}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # which succeeds only if it stayed empty


def _is_decoded(path: Path) -> bool:
    with suppress(OSError, SyntaxError, ValueError), PngImagePlugin.PngImageFile(path) as picture:
        return picture.info.get("Software") == SOFTWARE
    return False


def write_figure(path: Path, figure: Figure) -> None:
    import matplotlib

    with replacing(path) as scratch, warnings.catch_warnings(record=True) as missing:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Glyph .* missing")
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(scratch, dpi=150)
    if missing:
        notes.warning(f"The font lacks some letters of the names in {path}, which shows boxes in their place.")
