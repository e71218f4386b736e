"""The parts of a report that go latent by latent: the sliders, and the real items at each end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from disvae_cli.figures.table_traversal import MOST_COLUMNS
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.reports.kinds import parts_for
from disvae_cli.runs.examples import Examples

EXTREME_ITEMS, EXTREME_SIDE, START_SIDE = 5, 64, 96


@dataclass(frozen=True)
class Slider:
    latent: Swept
    values: list[str]
    start: int
    columns: list[str]  # of a table, that the latent moves
    frames: list[list[Any]]  # for each item and step: a picture's address, or each column's text and bar


@dataclass(frozen=True)
class Explorer:
    sliders: list[Slider]
    items: tuple[str, ...]
    starts: list[str]  # pictures of the items; none for a table
    left_out: tuple[Swept, ...]
    overview: str  # a still figure of the leading latents


@dataclass(frozen=True)
class Item:
    name: str
    picture: str | None  # None for a table's row
    code: str
    whole_code: list[float]
    cells: str  # of a row, in the columns that the latent moves most


def explorer(fine: Traversal, with_frames: bool = True) -> Explorer:
    parts, moved = parts_for(fine.preprocessing), fine.moved_columns(MOST_COLUMNS)
    frames = parts.frames(fine) if with_frames else []
    starts = [drawn for start in fine.starts[: len(frames)] if (drawn := parts.thumbnail(start, START_SIDE))]
    sliders = [
        Slider(
            latent,
            list(map(latent.text, values)),
            int(np.abs(values - fine.start_codes[0, latent.index]).argmin()),
            parts.column_names(moved[row]),
            [item[row] for item in frames],
        )
        for row, (latent, values) in enumerate(zip(fine.latents, fine.values, strict=True))
    ]
    return Explorer(sliders, fine.items[: len(frames)], starts, fine.left_out, parts.overview(fine))


def extremes(examples: Examples, latent: Swept, columns: Sequence[int]) -> dict[str, list[Item]]:
    """The items with the lowest and highest codes. A circle has no ends, and classes have no order."""
    dataset, parts = examples.dataset, parts_for(examples.dataset.preprocessing)
    codes = examples.encoded.mean[:, latent.index]
    if latent.classes:
        groups = {
            f"Class {name}": np.flatnonzero(codes == at)[:EXTREME_ITEMS] for at, name in enumerate(latent.classes)
        }
    elif latent.is_circle:
        angles = np.linspace(-np.pi, np.pi, 2 * EXTREME_ITEMS, endpoint=False)
        nearest = np.cos(angles[:, None] - codes).argmax(1)
        groups = {"First half of the circle": nearest[:EXTREME_ITEMS], "Second half": nearest[EXTREME_ITEMS:]}
    else:
        order, count = np.argsort(codes, kind="stable"), min(EXTREME_ITEMS, max(1, len(codes) // 2))
        groups = {"Lowest": order[:count], "Highest": order[-count:]}

    def item(place: int) -> Item:
        row = examples.rows[place : place + 1]
        [values], [name] = dataset.displayed[row], dataset.captions(row)
        drawn, whole_code = parts.thumbnail(values, EXTREME_SIDE), examples.encoded.mean[place].tolist()
        return Item(name, drawn, latent.text(codes[place]), whole_code, parts.cells(values, columns))

    return {name: list(map(item, places.tolist())) for name, places in groups.items() if len(places)}
