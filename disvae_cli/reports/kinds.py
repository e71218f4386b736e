"""The parts of a run's page that differ with the kind of data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from disvae_cli.figures.pictures import picture
from disvae_cli.figures.table_traversal import MOST_COLUMNS, table_traversal
from disvae_cli.figures.traversal_grid import traversal_grid
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.table import TableForm
from disvae_cli.records.traversal import TableTraversal, Traversal
from disvae_cli.reports.page import figure_uri, picture_uri

FRAME_BYTES = 2_200_000  # for all sliders together, which keeps a page under 5 MB
FRAME_SIDES = (160, 96, 64, 32)
GRID_SIDE, OVERVIEW_LATENTS, OVERVIEW_STEPS, PAIR_SIDE, PICTURE_PAIRS = 1400, 12, 10, 128, 12
BAR_REACH = 2.5  # standard deviations from a column's mean to the end of its bar
TABLE_VALUES, SHOWN_ROWS, FITTED_COLUMNS, LIVE_COLUMNS = 1 << 22, 3, 50, 24

Frames = list[list[list[Any]]]  # for each item, latent and step: a picture's address, or each column's text and bar


class PictureParts:
    shows_real_items = True  # in the sliders, where the page cannot run the decoder

    def __init__(self, form: Form) -> None:
        self.form = form
        self.can_be_drawn_live, self.reconstructed = form.may_be_photographs, PICTURE_PAIRS

    def thumbnail(self, item: np.ndarray, side: int) -> str | None:
        return picture_uri(picture(item), side)

    def cells(self, item: np.ndarray, columns: Sequence[int]) -> str:
        return ""

    def column_names(self, columns: Sequence[int]) -> list[str]:
        return []

    def live_columns(self, traversal: Traversal) -> list[dict[str, Any]] | None:
        return None

    def overview(self, fine: Traversal) -> str:
        few = np.s_[:1, :OVERVIEW_LATENTS, :: math.ceil(fine.values.shape[1] / OVERVIEW_STEPS)]
        return picture_uri(traversal_grid(_thinned(fine, few)), GRID_SIDE)

    def frames(self, traversal: Traversal) -> Frames:
        """As large, and then for as many items, as there is room for."""

        def draw(item: int, side: int) -> tuple[list[list[str]], int]:
            drawn = [[picture_uri(picture(one), side) for one in sweep] for sweep in traversal.decoded[item]]
            return drawn, sum(len(address) for sweep in drawn for address in sweep)

        for side in FRAME_SIDES:
            first, size = draw(0, side)
            if size <= FRAME_BYTES:
                break
        items, room = [first], FRAME_BYTES - size
        for item in range(1, len(traversal.items)):
            drawn, size = draw(item, side)
            if (room := room - size) < 0:
                break
            items.append(drawn)
        return items

    def reconstructions(
        self, ids: list[str], inputs: np.ndarray, decoded: np.ndarray, codes: np.ndarray
    ) -> dict[str, Any]:
        items = zip(ids, inputs, decoded, codes.tolist(), strict=True)
        pairs = [
            (name, self.thumbnail(original, PAIR_SIDE), self.thumbnail(again, PAIR_SIDE), code)
            for name, original, again, code in items
        ]
        return {"pairs": pairs}


@dataclass(frozen=True)
class ColumnFit:
    name: str
    explained: str  # the share of its variance
    error: str  # root mean square, in the column's units
    pairs: list[tuple[str, str]]  # an input and its reconstruction, for a few rows


class TableParts:
    shows_real_items, can_be_drawn_live = False, True

    def __init__(self, form: Form) -> None:
        self.form = cast(TableForm, form)
        self.reconstructed = TABLE_VALUES // form.shape[0]

    def thumbnail(self, item: np.ndarray, side: int) -> str | None:
        return None

    def cells(self, item: np.ndarray, columns: Sequence[int]) -> str:
        row = self.form.from_stored(item)
        return ", ".join(f"{self.form.columns[at]} {self.form.cell_text(at, row[at])}" for at in columns)

    def column_names(self, columns: Sequence[int]) -> list[str]:
        return [self.form.columns[at] for at in columns]

    def live_columns(self, traversal: Traversal) -> list[dict[str, Any]] | None:
        """Each latent's most moved column, then each one's second, and so on, until there are enough."""
        form, moved = self.form, traversal.moved_columns(MOST_COLUMNS)
        ranked = [own[rank] for rank in range(MOST_COLUMNS) for own in moved if rank < len(own)]
        chosen = list(dict.fromkeys([*ranked, *range(form.shape[0])]))[:LIVE_COLUMNS]
        return [
            {
                "index": int(at),
                "name": form.columns[at],
                "centre": form.centre[at],
                "reach": BAR_REACH * form.spread[at],
                "digits": min(20, max(0, 2 - math.floor(math.log10(form.spread[at])))),
            }
            for at in sorted(chosen)
        ]

    def overview(self, fine: Traversal) -> str:
        return figure_uri(table_traversal(cast(TableTraversal, _thinned(fine, np.s_[:, :OVERVIEW_LATENTS, :]))))

    def frames(self, traversal: Traversal) -> Frames:
        moved = traversal.moved_columns(MOST_COLUMNS)
        return [
            [[self._bars(row, columns) for row in sweep] for sweep, columns in zip(item, moved, strict=True)]
            for item in traversal.decoded
        ]

    def reconstructions(
        self, ids: list[str], inputs: np.ndarray, decoded: np.ndarray, codes: np.ndarray
    ) -> dict[str, Any]:
        inputs, decoded = self.form.from_stored(inputs), self.form.from_decoder(decoded)
        count = min(FITTED_COLUMNS, self.form.shape[0])
        return {
            "ids": ids[:SHOWN_ROWS],
            "columns": [self._fit(at, inputs[:, at], decoded[:, at]) for at in range(count)],
        }

    def _bars(self, row: np.ndarray, columns: list[int]) -> list[tuple[str, float]]:
        form = self.form
        bars = [np.clip((row[at] - form.centre[at]) / form.spread[at] / BAR_REACH, -1, 1) for at in columns]
        return [(form.cell_text(at, row[at]), round(float(bar), 3)) for at, bar in zip(columns, bars, strict=True)]

    def _fit(self, at: int, original: np.ndarray, again: np.ndarray) -> ColumnFit:
        form, name = self.form, self.form.columns[at]
        first = zip(original[:SHOWN_ROWS], again, strict=False)
        pairs = [(form.cell_text(at, given), form.cell_text(at, guess)) for given, guess in first]
        original, again = original[~np.isnan(original)], again[~np.isnan(original)]
        if not len(original):
            return ColumnFit(name, "", "", pairs)
        if form.texts[at]:
            return ColumnFit(name, "", f"{np.mean(original.round() != again.round()):.0%} wrong", pairs)
        square_error = np.square(original - again).mean()
        explained = f"{1 - square_error / original.var():z.0%}" if np.ptp(original) else "constant"
        return ColumnFit(name, explained, form.cell_text(at, np.sqrt(square_error)), pairs)


def parts_for(form: Form) -> PictureParts | TableParts:
    """For the form in which the items are displayed."""
    return _PARTS[form.displayed.kind](form.displayed)


_PARTS: dict[str, type[PictureParts | TableParts]] = {"pictures": PictureParts, "table": TableParts}


def _thinned(traversal: Traversal, part: tuple[slice, slice, slice]) -> Traversal:
    """Some of its items, latents and steps."""
    return replace(
        traversal,
        items=traversal.items[part[0]],
        latents=traversal.latents[part[1]],
        values=traversal.values[part[1:]],
        codes=traversal.codes[part],
        decoded=traversal.decoded[part],
    )
