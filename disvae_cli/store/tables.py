"""CSV files that a spreadsheet opens without running any cell."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from disvae_cli.data.tables.cells import distinct_columns
from disvae_cli.files.atomic import replacing
from disvae_cli.records.forms.table import TableForm
from disvae_cli.records.traversal import TableTraversal

Column = Iterable[str]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def text_cells(texts: Iterable[str]) -> list[str]:
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def number_columns(values: np.ndarray) -> list[Column]:
    """The columns of N x D float32 codes. Nine digits give each back exactly."""
    return [map("{:.9g}".format, column) for column in values.T.tolist()]


def unit_columns(values: np.ndarray, form: TableForm) -> list[Column]:
    """The columns of a decoded table."""
    return [unit_column(column, form, at) for at, column in enumerate(values.T)]


def unit_column(values: np.ndarray, form: TableForm, at: int) -> Column:
    """Without the digits that are only float32 noise at the column's spread."""
    if form.texts[at]:
        return text_cells("" if math.isnan(value) else form.class_name(at, value) for value in values.tolist())
    decimals = min(5 - math.floor(math.log10(form.spread[at])), 300)
    return ("" if math.isnan(value) else f"{value:z.15g}" for value in values.round(decimals).tolist())


def write_csv(path: Path, header: Sequence[str], blocks: Iterable[Sequence[Column]]) -> None:
    """Each block is some rows, given as columns of cells from the functions above."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(text_cells(distinct_columns(header)))
        for columns in blocks:
            writer.writerows(zip(*columns, strict=True))


def write_traversal(path: Path, traversal: TableTraversal) -> None:
    def sweeps() -> Iterator[list[Column]]:
        for item, decoded in zip(traversal.items, traversal.decoded, strict=True):
            for latent, values, rows in zip(traversal.latents, traversal.values, decoded, strict=True):
                names = [text_cells([name] * len(values)) for name in (item, latent.name)]
                yield [*names, *number_columns(values[:, None]), *unit_columns(rows, traversal.preprocessing)]

    write_csv(path, ["item", "latent", "value", *traversal.preprocessing.columns], sweeps())
