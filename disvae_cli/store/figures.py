"""Writes matplotlib figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from disvae_cli.store.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def write_figure(path: Path, figure: "Figure") -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=200)
