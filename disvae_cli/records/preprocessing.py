"""How raw inputs became the model's inputs. A checkpoint stores this, so that new data is treated the same way."""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from disvae_cli.records.latents import LabelScale

WILD = 25  # standard deviations from its column's mean, beyond which a cell is treated as missing
FEWEST_COUNT_COLUMNS, FEWEST_ON_AN_AXIS = 12, 8


@dataclass(frozen=True)
class PixelRange:
    """The stored values that became black and white, for pixels of one depth."""

    depth: str  # "8-bit", "16-bit", or "other" for floats and the remaining integers
    low: tuple[float, ...]  # for each channel, or one for them all
    high: tuple[float, ...]
    faint_items: bool = False  # some image's brightest value was at most 1, so such an image is dark and not a mask

    @property
    def ends(self) -> tuple[float, float]:
        return min(self.low), max(self.high)

    def describe(self) -> str:
        return ", ".join(f"{low:g} to {high:g}" for low, high in zip(self.low, self.high, strict=True))


BYTES = PixelRange("8-bit", (0.0,), (255.0,))


@dataclass(frozen=True)
class Preprocessing:
    shape: tuple[int, ...]  # (H, W, C) for images, (F,) for a table
    columns: tuple[str, ...] = ()
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()
    id_column: str | None = None
    factor_columns: tuple[str, ...] = ()
    ignore_columns: tuple[str, ...] = ()
    resize: str = "stretch"
    frame: tuple[int, ...] = ()  # with "pad": the height and width, in stored pixels, that the model's image stands for
    channels: str | None = None  # "first" or "last", where the user had to say
    pixel_ranges: tuple[PixelRange, ...] = ()
    least: tuple[float, ...] = ()  # of each column, in the training rows
    most: tuple[float, ...] = ()
    whole: tuple[bool, ...] = ()
    levels: tuple[tuple[float, ...], ...] = ()  # a column's values, if it has only a few
    texts: tuple[tuple[str, ...], ...] = ()  # what those stand for, in a column of text
    kinds: tuple[str, ...] = ()  # number, count, binary or category: which likelihood a column has
    has_gaps: bool = False  # some training cells were missing or wild
    missing: tuple[str, ...] = ()  # what else stood for a missing cell
    covariates: tuple[LabelScale, ...] = ()
    # Where the columns are a vision model's features: its name, revision and digest, and the pictures that it is given.
    features: dict[str, str] | None = None
    pictures: "Preprocessing | None" = None

    @property
    def is_table(self) -> bool:
        return len(self.shape) == 1

    @property
    def covariate_width(self) -> int:
        return sum(len(one.classes) or 1 for one in self.covariates)

    @property
    def shown(self) -> "Preprocessing":
        """The form of the items that people look at."""
        return self.pictures or self

    @property
    def pixel_scale(self) -> PixelRange:
        """What black and white stand for. If the files differed in depth, this is the scale of the deepest."""
        return max(self.pixel_ranges, key=lambda one: one.depth != "8-bit", default=BYTES)

    def pixel_attributes(self) -> dict[str, tuple[float, ...]]:
        return {"black": self.pixel_scale.low, "white": self.pixel_scale.high}

    def in_own_units(self, scaled: np.ndarray) -> np.ndarray:
        """Standardised rows, or pixels in [0, 1], in the units of the training data."""
        if self.is_table:
            return scaled * np.asarray(self.spread) + np.asarray(self.centre)
        return scaled * np.subtract(self.pixel_scale.high, self.pixel_scale.low) + self.pixel_scale.low

    def typed(self, rows: np.ndarray) -> np.ndarray:
        """Decoded rows in their own units, with each cell of its column's type and sign."""
        rows = np.where(self.whole, rows.round(), rows)
        rows = np.where(np.greater_equal(self.least, 0) & (rows <= 0), 0, rows)
        for at, levels in enumerate(self.levels):
            if levels and self.kinds[at] != "count":
                rows[..., at] = np.take(levels, np.searchsorted(np.add(levels[1:], levels[:-1]) / 2, rows[..., at]))
        return rows

    def class_name(self, column: int, value: float) -> str:
        return self.texts[column][min(max(round(value), 0), len(self.texts[column]) - 1)]

    def cell_text(self, column: int, value: float) -> str:
        """For people: with as many decimals as the column's spread deserves."""
        if np.isnan(value) or self.texts[column]:
            return "missing" if np.isnan(value) else self.class_name(column, value)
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

    def countable(self) -> np.ndarray:
        """Which columns could be counts."""
        return np.greater_equal(self.least, 0) & self.whole & np.not_equal(self.kinds, "category")

    def shows_counts(self) -> bool:
        """Counts come in many columns, vary at least as Poisson's do, and unlike ratings or pixels share no ceiling."""
        chosen = self.countable() & np.greater(self.most, self.least)
        if chosen.sum() < FEWEST_COUNT_COLUMNS or self.countable().mean() < 0.9:
            return False
        most, centre, spread = (np.array(values)[chosen] for values in (self.most, self.centre, self.spread))
        return bool(np.mean(most == most.max()) < 0.2 and np.median(spread**2 / centre) > 0.9)

    def for_likelihood(self, name: str) -> "Preprocessing":
        """With each column's kind settled."""
        if not self.is_table:
            return self
        is_binary = np.array([len(levels) == 2 for levels in self.levels]) & (name in ("learnt", "counts"))
        is_count = self.countable() & (name == "counts")
        kinds = np.select(
            [np.equal(self.kinds, "category"), is_count, is_binary], ["category", "count", "binary"], "number"
        )
        return replace(self, kinds=tuple(kinds.tolist()))

    def describe(self) -> str:
        if self.pictures and self.features:
            return f"{self.shape[0]} features of {self.features['model']}, from {self.pictures.describe()}"
        if self.is_table:
            return f"{self.shape[0]} columns"
        height, width, channels = self.shape
        return f"{height} x {width} pixels, " + {1: "grey", 3: "RGB"}.get(channels, f"{channels} channels")

    def to_json(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Preprocessing":
        """Raises TypeError, KeyError or ValueError if `stored` is malformed."""
        tupled: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        tupled["pixel_ranges"] = tuple(
            PixelRange(str(one["depth"]), tuple(one["low"]), tuple(one["high"]), bool(one["faint_items"]))
            for one in tupled.get("pixel_ranges", ())
        )
        tupled |= {key: tuple(map(tuple, tupled[key])) for key in ("levels", "texts")}
        tupled["pictures"] = tupled.get("pictures") and cls.from_json(tupled["pictures"])
        tupled["covariates"] = tuple(map(LabelScale.from_json, tupled.get("covariates", ())))
        made = cls(**tupled)
        if not all(
            -np.inf < a < b < np.inf for one in made.pixel_ranges for a, b in zip(one.low, one.high, strict=True)
        ):
            raise ValueError("a pixel range is empty")
        if len(made.shape) not in (1, 3) or not all(isinstance(side, int) and side > 0 for side in made.shape):
            raise ValueError("the shape is impossible")
        names = (*made.columns, *made.factor_columns, *made.ignore_columns, made.id_column or "")
        for name, centre, spread in zip(made.columns, made.centre, made.spread, strict=True):
            if not (np.isfinite(float(centre)) and 0 < spread < np.inf):
                raise ValueError(f"the column {name} has no scale")
        described = (made.least, made.most, made.whole, made.levels, made.texts, made.kinds)
        if {len(part) for part in (made.columns, *described)} != {made.shape[0] * made.is_table} or not all(
            isinstance(name, str) for name in names
        ):
            raise ValueError("the columns are malformed")
        return made
