"""The parts of a report that show the data itself: reconstructions, and the items at each latent's extremes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from disvae_cli.data.dataset import Dataset
from disvae_cli.figures.pictures import picture
from disvae_cli.records.codes import Encoded
from disvae_cli.records.preprocessing import WILD, Preprocessing
from disvae_cli.records.traversal import Swept
from disvae_cli.reports.page import picture_uri

EXTREME_ITEMS = 5
PAIR_SIDE, EXTREME_SIDE = 128, 64
SHOWN_ROWS, MOST_COLUMNS = 3, 50


@dataclass(frozen=True)
class Item:
    name: str
    picture: str | None  # None for a table's row
    code: str
    whole_code: list[float]
    cells: str  # of a row, in the columns that the latent moves most


@dataclass(frozen=True)
class ColumnFit:
    name: str
    explained: str  # the share of its variance
    error: str  # root mean square, in the column's units
    pairs: list[tuple[str, str]]  # an input and its reconstruction, for a few rows


def picture_pairs(
    ids: Sequence[str], inputs: np.ndarray, decoded: np.ndarray, codes: np.ndarray
) -> list[tuple[str, str, str, list[float]]]:
    return [
        (name, picture_uri(picture(original), PAIR_SIDE), picture_uri(picture(again), PAIR_SIDE), code)
        for name, original, again, code in zip(ids, inputs, decoded, codes.tolist(), strict=True)
    ]


def column_fits(form: Preprocessing, inputs: np.ndarray, decoded: np.ndarray) -> list[ColumnFit]:
    """How well each of the first columns of N x F rows comes back."""
    fits = []
    for at, name in enumerate(form.columns[:MOST_COLUMNS]):
        original, again = inputs[:, at], decoded[:, at]
        pairs = [
            (form.cell_text(at, a), form.cell_text(at, b)) for a, b in zip(original[:SHOWN_ROWS], again, strict=False)
        ]
        usable = np.abs(original - form.centre[at]) <= WILD * form.spread[at]
        if form.texts[at] or not usable.any():
            fits.append(
                ColumnFit(
                    name,
                    "",
                    f"{np.mean(original.round() != again.round(), where=usable):.0%} wrong" if usable.any() else "",
                    pairs,
                )
            )
            continue
        square_error, variance = np.square(original - again)[usable].mean(), original[usable].var()
        explained = f"{1 - square_error / variance:z.0%}" if np.ptp(original[usable]) else "constant"
        fits.append(ColumnFit(name, explained, form.cell_text(at, np.sqrt(square_error)), pairs))
    return fits


def extremes(
    dataset: Dataset, rows: np.ndarray, encoded: Encoded, latent: Swept, columns: Sequence[int]
) -> dict[str, list[Item]]:
    """The items with the lowest and highest codes. A circle has no ends, so items from all round it stand in."""
    codes = encoded.mean[:, latent.index]
    if latent.is_circle:
        angles = np.linspace(-np.pi, np.pi, 2 * EXTREME_ITEMS, endpoint=False)
        nearest = np.cos(angles[:, None] - codes).argmax(1)
        groups = {"First half of the circle": nearest[:EXTREME_ITEMS], "Second half": nearest[EXTREME_ITEMS:]}
    else:
        order, count = np.argsort(codes, kind="stable"), min(EXTREME_ITEMS, max(1, len(codes) // 2))
        groups = {"Lowest": order[:count], "Highest": order[-count:]}

    def item(place: int) -> Item:
        row = rows[place : place + 1]
        drawn = (
            None if dataset.preprocessing.shown.is_table else picture_uri(picture(dataset.shown[row][0]), EXTREME_SIDE)
        )
        form = dataset.preprocessing
        cells = ", ".join(
            f"{form.columns[at]} {form.cell_text(at, form.in_own_units(dataset.items[row])[0, at])}" for at in columns
        )
        return Item(dataset.captions(row)[0], drawn, latent.text(codes[place]), encoded.mean[place].tolist(), cells)

    return {name: list(map(item, places)) for name, places in groups.items()}
