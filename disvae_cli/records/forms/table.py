"""Tables, whose columns are standardised in a data set; and a vision model's features, which are a table too."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from disvae_cli.config.errors import DisvaeError, examples
from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.pictures import PictureForm

FEWEST_ON_AN_AXIS = 8
_HEADINGS = {
    "count": "Counts, given each row's total",
    "binary": "Binary",
    "category": "Categorical",
    "skewed": "Skewed, and so on a logarithmic scale",
}


@dataclass(frozen=True)
class TableForm(Form):
    columns: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()
    id_column: str | None = None
    factor_columns: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    least: tuple[float, ...] = ()  # of each column, in the training rows
    most: tuple[float, ...] = ()
    whole: tuple[bool, ...] = ()
    levels: tuple[tuple[float, ...], ...] = ()  # a column's values, if it has only a few
    texts: tuple[tuple[str, ...], ...] = ()  # what those stand for, in a column of text
    kinds: tuple[str, ...] = ()  # number, count, binary or category: which likelihood a column has
    log_scales: tuple[tuple[float, ...], ...] = ()  # of a skewed column: a knee k, and asinh(x / k)'s centre and spread
    clipped_at: float | None = None  # in runs of checkpoint version 1 or 2, the largest feature that the encoder sees
    has_gaps: bool = False  # some training cells were missing
    missing: tuple[str, ...] = ()  # what else stood for a missing cell

    kind, noun, input_type = "table", "row", "float32"
    needs_float32 = encodes_covariates = True

    @property
    def has_counts(self) -> bool:
        return "count" in self.kinds

    @property
    def missing_numbers(self) -> list[float]:
        """The marks for a missing cell that a number could equal."""
        return [float(mark) for mark in self.missing if re.fullmatch(r"[-+]?[\d.]*\d[\d.]*([eE][-+]?\d+)?", mark)]

    def describe(self) -> str:
        return f"{self.shape[0]} columns"

    def reading_notes(self, count: int) -> list[str]:
        read = f"Read {count:,} rows of {self.describe()}, each standardised: {examples(self.columns, 12)}"
        return [read, f"Ids: '{self.id_column}'"] if self.id_column else [read]

    def training_notes(self) -> list[str]:
        kinds = ["skewed" if scale else kind for kind, scale in zip(self.kinds, self.log_scales, strict=True)]
        lines = []
        for kind, heading in _HEADINGS.items():
            if names := [name for name, own in zip(self.columns, kinds, strict=True) if own == kind]:
                lines.append(f"{heading}: {len(names):,} column(s), {examples(names, 6)}")
        return lines

    def from_stored(self, items: np.ndarray) -> np.ndarray:
        return items * np.asarray(self.spread) + np.asarray(self.centre)

    def from_decoder(self, expected: np.ndarray) -> np.ndarray:
        return self.from_stored(expected)

    def typed(self, values: np.ndarray) -> np.ndarray:
        """Each cell gets its column's type and sign."""
        rows = np.where(self.whole, values.round(), values)
        rows = np.where(np.greater_equal(self.least, 0) & (rows <= 0), 0, rows)
        for at, levels in enumerate(self.levels):
            if levels and self.kinds[at] != "count":
                rows[..., at] = np.take(levels, np.searchsorted(np.add(levels[1:], levels[:-1]) / 2, rows[..., at]))
        return rows

    def class_name(self, column: int, value: float) -> str:
        return self.texts[column][min(max(round(value), 0), len(self.texts[column]) - 1)]

    def cell_text(self, column: int, value: float) -> str:
        """For people: with as many decimals as the column's spread deserves."""
        if np.isnan(value):
            return "missing"
        if self.texts[column]:
            return self.class_name(column, value)
        decimals = 2 - int(np.floor(np.log10(self.spread[column])))
        return f"{value:z,.{max(decimals, 0)}f}" if decimals <= 6 and abs(value) < 1e12 else f"{value:.4g}"

    def axis(self) -> np.ndarray | None:
        """The columns' names, if they are numbers in order, such as wavelengths."""
        found = [
            re.fullmatch(r"X?(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?) ?(nm|cm-1|ppm|Hz|m/z)?", name) for name in self.columns
        ]
        places = np.array([float(match[1].replace(",", ".")) for match in found if match])
        is_ordered = (np.diff(places) > 0).all() or (np.diff(places) < 0).all()
        return places if len(places) == len(found) >= FEWEST_ON_AN_AXIS and is_ordered else None

    def for_likelihood(self, name: str, is_published: bool = False) -> Self:
        """With each column's kind settled. A published protocol sees every column on a linear scale."""
        is_category = np.equal(self.kinds, "category")
        is_binary = np.array([len(levels) == 2 for levels in self.levels]) & (name in ("learnt", "counts"))
        is_countable = np.greater_equal(self.least, 0) & self.whole & ~is_category
        is_count = (np.equal(self.kinds, "count") if self.has_counts else is_countable) & (name == "counts")
        if name == "counts" and is_count.sum() < 2:
            raise DisvaeError("--likelihood counts needs columns of whole numbers from 0 up, which this table lacks.")
        kinds = np.select([is_category, is_count, is_binary], ["category", "count", "binary"], "number").tolist()
        pairs = zip(self.log_scales, kinds, strict=True)
        scales = tuple(scale if kind == "number" and not is_published else () for scale, kind in pairs)
        return replace(self, kinds=tuple(kinds), log_scales=scales)

    def check(self) -> None:
        super().check()
        for name, centre, spread in zip(self.columns, self.centre, self.spread, strict=True):
            if not (np.isfinite(float(centre)) and 0 < spread < np.inf):
                raise ValueError(f"the column {name} has no scale")
        parts = (self.columns, self.least, self.most, self.whole, self.levels, self.texts, self.kinds, self.log_scales)
        names = (*self.columns, *self.factor_columns, *self.ignore_columns, self.id_column or "")
        if {(len(part),) for part in parts} != {self.shape} or not all(isinstance(name, str) for name in names):
            raise ValueError("the columns are malformed")


@dataclass(frozen=True, kw_only=True)
class FeatureForm(TableForm):
    """Features cannot be drawn, so the nearest real pictures stand for them."""

    features: dict[str, str]  # the vision model's name, revision and digest
    pictures: PictureForm  # what it is given

    @property
    def displayed(self) -> Form:
        return self.pictures

    def describe(self) -> str:
        return f"{self.shape[0]} features of {self.features['model']}, from {self.pictures.describe()}"
