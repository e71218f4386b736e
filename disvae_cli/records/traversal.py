"""What a decoder makes of one latent moving while the others stand still."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from disvae_cli.records.forms.form import Form
from disvae_cli.records.forms.table import TableForm
from disvae_cli.records.latents import Latent

MOST_COLUMNS = 6  # that are listed for a latent
LEAST_SHARE = 0.2  # of the largest move, for a column to count as moved by a latent
LEAST_MOVE = 0.05  # in standard deviations


@dataclass(frozen=True, kw_only=True)
class Swept(Latent):
    """One latent of a traversal."""

    index: int
    kl: float | None
    variance: float
    active: bool
    labels: tuple[str, ...]  # for which it is the best latent, once the run has been evaluated
    stability: float | None = None

    @property
    def factor(self) -> str | None:
        return ", ".join(self.labels) or None

    @property
    def weight(self) -> str:
        if self.is_pose:
            return "pose"
        size = f"variance {self.variance:.2f}" if self.kl is None else f"KL {self.kl:z.2f}"
        size += f", {self.kind}" if self.kind != self.family else ""
        return size if self.active else f"{size}, inactive"

    @property
    def remarks(self) -> list[str]:
        """What later commands found out about it."""
        stability = None if self.stability is None else f"stability {self.stability:.2f}"
        return [text for text in (stability, self.factor) if text]


@dataclass(frozen=True, repr=False)
class Traversal:
    """I starting items, L latents and S steps. Images are in [0, 1], and a table's rows are in their own units."""

    title: str
    preprocessing: Form
    items: tuple[str, ...]
    latents: tuple[Swept, ...]
    left_out: tuple[Swept, ...]
    values: np.ndarray  # L x S
    start_rows: np.ndarray  # I: in the data
    start_codes: np.ndarray  # I x D
    starts: np.ndarray  # I x H x W x C or I x F: the starting codes, decoded
    codes: np.ndarray  # I x L x S x D
    decoded: np.ndarray  # I x L x S x H x W x C, or I x L x S x F
    real_ids: np.ndarray | None = None  # I x L x S, where `decoded` holds real items

    def __repr__(self) -> str:
        return f"Traversal({self.title}: decoded {self.decoded.shape})"

    @property
    def goes_round(self) -> bool:
        return all(latent.is_circle for latent in self.latents)

    def moved_columns(self, most: int) -> list[list[int]]:
        """For each latent, the columns that it moves, the farthest first. Only a table has any."""
        return [[] for _ in self.latents]


@dataclass(frozen=True)
class Average:
    """The usual sweeps of many rows, averaged. It is the same whatever a traversal's items, steps and range."""

    count: int  # of rows
    values: np.ndarray  # L x S
    curves: np.ndarray  # L x S x F


@dataclass(frozen=True, repr=False, kw_only=True)
class TableTraversal(Traversal):
    preprocessing: TableForm
    average: Average
    is_chosen: bool  # the user chose its items, steps or range

    def averaged(self) -> Self:
        """With the average as its one item, for `curves` and `course`."""
        return replace(self, values=self.average.values, decoded=self.average.curves[None], is_chosen=False)

    def shown(self) -> Self:
        """What the terminal and the plot show."""
        return self if self.is_chosen else self.averaged()

    @property
    def basis(self) -> str:
        """What the values of `shown` are of."""
        if not self.is_chosen:
            return f"averaged over {self.average.count:,} training rows"
        return f"from {self.items[0]}" if len(self.items) == 1 else f"averaged over {len(self.items)} starting rows"

    def curves(self) -> np.ndarray:
        """L x S x F: a table's columns along each sweep, averaged over the starting items."""
        return self.decoded.mean(0)

    def moves(self) -> np.ndarray:
        """L x F: how far each latent moves each column on average, in the column's standard deviations."""
        return np.ptp(self.average.curves, axis=1) / self.preprocessing.spread

    def moved_columns(self, most: int) -> list[list[int]]:
        return [
            [int(at) for at in np.argsort(-row)[:most] if row[at] >= max(LEAST_SHARE * row.max(), LEAST_MOVE)]
            for row in self.moves()
        ]

    def markers(self, row: int, most: int) -> dict[str, list[int]]:
        """For each class of a class latent: the columns that are highest in it, the clearest first."""
        latent, curves = self.latents[row], self.average.curves[row] / self.preprocessing.spread
        by_class = {latent.text(value): curve for value, curve in zip(self.average.values[row], curves, strict=True)}
        markers = {}
        for name, own in by_class.items():
            others = [curve for other, curve in by_class.items() if other != name]
            lead = own - np.max(others or [own], axis=0)
            markers[name] = [int(at) for at in np.argsort(-lead)[:most] if lead[at] >= LEAST_MOVE]
        return markers

    def course(self, row: int, column: int) -> tuple[str, str, str]:
        """A column's value at the start of one sweep, where it turns back if it does, and at the end."""
        curve = self.curves()[row, :, column]
        beyond = np.maximum(curve - max(curve[[0, -1]]), min(curve[[0, -1]]) - curve)
        turn = (
            self.preprocessing.cell_text(column, curve[beyond.argmax()])
            if beyond.max() > LEAST_SHARE * np.ptp(curve)
            else ""
        )
        return self.preprocessing.cell_text(column, curve[0]), turn, self.preprocessing.cell_text(column, curve[-1])
