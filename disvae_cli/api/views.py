"""How each kind of data is written for people: its traversals, and its decoded items."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.data.tables.table import given_rows
from disvae_cli.figures.pictures import contact_sheet
from disvae_cli.records.decoded import Decoded
from disvae_cli.records.forms.form import Form
from disvae_cli.records.traversal import TableTraversal, Traversal
from disvae_cli.store.decoded import write_decoded_images, write_decoded_rows
from disvae_cli.store.images import FIGURE_SUFFIXES, write_figure, write_gif, write_png
from disvae_cli.store.tables import write_traversal

LOOP_SECONDS = 3.0  # of an animation


class View:
    traversal: type[Traversal] = Traversal
    traversal_suffixes: tuple[str, ...]
    ranking_suffixes: tuple[str, ...]
    decoded_suffix: str  # besides those of HDF5
    fills_folders = False  # with a file for each decoded item

    def write_traversal(self, path: Path, traversal: Any) -> None:
        raise NotImplementedError

    def write_decoded(
        self, path: Path, ids: list[str], blocks: Iterator[Decoded], identity: dict[str, Any], across: int | None
    ) -> None:
        """`across` is how many pictures make a row of a sheet."""
        raise NotImplementedError

    def given(self, dataset: Dataset, rows: np.ndarray) -> Callable[[slice], tuple[np.ndarray, Any]]:
        """A function from a part of these rows to their items as the user gave them, and which cells were empty."""
        return lambda part: (dataset.preprocessing.displayed.from_stored(dataset.displayed[rows[part]]), None)


class PictureView(View):
    traversal_suffixes, ranking_suffixes = (".png", ".gif"), (".csv", ".png")
    decoded_suffix, fills_folders = ".png", True

    def write_traversal(self, path: Path, traversal: Traversal) -> None:
        from disvae_cli.figures.traversal_grid import traversal_frames, traversal_grid

        if path.suffix.lower() == ".gif":
            write_gif(path, traversal_frames(traversal), LOOP_SECONDS)
        else:
            write_png(path, traversal_grid(traversal))

    def write_decoded(
        self, path: Path, ids: list[str], blocks: Iterator[Decoded], identity: dict[str, Any], across: int | None
    ) -> None:
        if path.suffix.lower() == ".png":
            [whole] = blocks
            write_png(path, contact_sheet(whole.values, whole.inputs, across))
        else:
            write_decoded_images(path, len(ids), blocks, identity)


class TableView(View):
    traversal = TableTraversal
    traversal_suffixes, ranking_suffixes = (*FIGURE_SUFFIXES, ".csv"), (".csv",)
    decoded_suffix = ".csv"

    def write_traversal(self, path: Path, traversal: TableTraversal) -> None:
        if path.suffix.lower() == ".csv":
            write_traversal(path, traversal)
            return
        from disvae_cli.figures.table_traversal import table_traversal  # matplotlib is slow to import

        write_figure(path, table_traversal(traversal))

    def write_decoded(
        self, path: Path, ids: list[str], blocks: Iterator[Decoded], identity: dict[str, Any], across: int | None
    ) -> None:
        write_decoded_rows(path, len(ids), blocks, identity)

    def given(self, dataset: Dataset, rows: np.ndarray) -> Callable[[slice], tuple[np.ndarray, Any]]:
        return given_rows(dataset, rows)


def view_of(form: Form) -> View:
    return {"pictures": PictureView, "table": TableView}[form.kind]()
