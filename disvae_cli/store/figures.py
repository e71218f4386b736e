"""Writes matplotlib figures."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from disvae_cli.config.errors import notes
from disvae_cli.files.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def write_figure(path: Path, figure: "Figure") -> None:
    import matplotlib

    with replacing(path) as scratch, warnings.catch_warnings(record=True) as missing:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Glyph .* missing")
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(scratch, dpi=150)
    if missing:
        notes.warning(f"The font lacks some letters of the names in {path}, which shows boxes in their place.")
