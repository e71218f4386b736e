"""The parts of a run's page that differ with the kind of data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from disvae_cli.figures.pictures import picture
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.table import TableForm
from disvae_cli.records.traversal import MOST_COLUMNS, TableTraversal, Traversal
from disvae_cli.reports.page import picture_uri

FRAME_BYTES = 2_200_000  # for all sliders together, which keeps a page under 5 MB
FRAME_SIDES = (160, 96, 64, 32)
STRIP_STEPS, STRIP_SIDE, PAIR_SIDE, PICTURE_PAIRS = 7, 64, 128, 12
BAR_REACH = 2.5  # standard deviations from a column's mean to the end of its bar
TABLE_VALUES, SHOWN_ROWS, FITTED_COLUMNS, CURVE_POINTS, NUMBER_BYTES = 1 << 22, 3, 50, 500, 8

Frames = list[list[list[Any]]]  # for each item, latent and step: a picture's address, or the values of some columns


class PictureParts:
    shows_real_items = True  # in the sliders, where the page cannot run the decoder

    def __init__(self, form: Form) -> None:
        self.form = form
        self.can_be_drawn_live, self.reconstructed = form.may_be_photographs, PICTURE_PAIRS

    def thumbnail(self, item: np.ndarray, side: int) -> str | None:
        return picture_uri(picture(item), side)

    def cells(self, item: np.ndarray, columns: Sequence[int]) -> str:
        return ""

    def view(self, traversal: Traversal, row: int) -> dict[str, Any]:
        """With a strip of stills from the first starting item."""
        steps = np.unique(traversal.values[row], return_index=True)[1]
        steps = steps[np.linspace(0, len(steps) - 1, min(STRIP_STEPS, len(steps))).round().astype(int)]
        strip = [self.thumbnail(one, STRIP_SIDE) for one in traversal.decoded[0, row, steps]]
        return {"kind": "picture", "shape": self.form.shape, "strip": strip}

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

    def reconstructions(self, inputs: np.ndarray, decoded: np.ndarray) -> dict[str, Any]:
        pairs = zip(inputs, decoded, strict=True)
        return {"pairs": [[self.thumbnail(one, PAIR_SIDE) for one in pair] for pair in pairs]}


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

    def view(self, traversal: Traversal, row: int) -> dict[str, Any]:
        form, average = self.form, cast(TableTraversal, traversal).averaged()
        indices, is_class = self._shown(traversal)[row], bool(traversal.latents[row].classes)
        markers = average.markers(row, MOST_COLUMNS) if is_class else {}
        view = {
            "indices": indices,
            "basis": average.basis,
            "markers": {name: [form.columns[at] for at in own] for name, own in markers.items()},
        }
        if self._axis is not None:
            ends = [] if is_class else self._rounded(average.curves()[row, [0, -1]], indices).tolist()
            return view | {"kind": "curve", "places": self._axis[indices].tolist(), "ends": ends}
        columns = [
            {
                "name": form.columns[at],
                "centre": form.centre[at],
                "reach": BAR_REACH * form.spread[at],
                "digits": int(self._digits[at]),
                "texts": form.texts[at],
                "course": () if is_class else average.course(row, at),
            }
            for at in indices
        ]
        return view | {"kind": "columns", "columns": columns}

    def frames(self, traversal: Traversal) -> Frames:
        """For as many items as there is room for."""
        shown = self._shown(traversal)
        item_bytes = NUMBER_BYTES * traversal.values.shape[1] * max(1, sum(map(len, shown)))
        return [
            [self._rounded(sweep, indices).tolist() for sweep, indices in zip(item, shown, strict=True)]
            for item in traversal.decoded[: max(1, FRAME_BYTES // item_bytes)]
        ]

    def reconstructions(self, inputs: np.ndarray, decoded: np.ndarray) -> dict[str, Any]:
        inputs, decoded = self.form.from_stored(inputs), self.form.from_decoder(decoded)
        count = min(FITTED_COLUMNS, self.form.shape[0])
        return {"columns": [self._fit(at, inputs[:, at], decoded[:, at]) for at in range(count)]}

    @cached_property
    def _axis(self) -> np.ndarray | None:
        return self.form.axis()

    @cached_property
    def _digits(self) -> np.ndarray:
        """The decimals that each column's spread deserves."""
        return np.clip(2 - np.floor(np.log10(self.form.spread)), 0, 20)

    def _shown(self, traversal: Traversal) -> list[list[int]]:
        """The columns on each latent's card: those that it moves most, or the points of a curve."""
        if self._axis is None:
            return traversal.moved_columns(MOST_COLUMNS)
        points = range(0, len(self._axis), math.ceil(len(self._axis) / CURVE_POINTS))
        return [list(points) for _ in traversal.latents]

    def _rounded(self, rows: np.ndarray, indices: list[int]) -> np.ndarray:
        scale = 10 ** self._digits[indices]
        return np.round(rows[:, indices] * scale) / scale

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
