"""The part of a report in which sliders move the latents."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from disvae_cli.figures.pictures import picture
from disvae_cli.figures.table_traversal import MOST_COLUMNS, table_traversal
from disvae_cli.figures.traversal_grid import traversal_grid
from disvae_cli.records.traversal import Swept, Traversal
from disvae_cli.reports.page import figure_uri, picture_uri

FRAME_BYTES = 2_200_000  # for all sliders together, which keeps a page under 5 MB
FRAME_SIDES = (160, 96, 64, 32)
GRID_SIDE, OVERVIEW_LATENTS, OVERVIEW_STEPS = 1400, 12, 10
BAR_REACH = 2.5  # standard deviations from a column's mean to the end of its bar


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


def explorer(fine: Traversal, with_frames: bool = True) -> Explorer:
    if fine.preprocessing.is_table:
        moved = fine.moved_columns(MOST_COLUMNS)
        frames = [
            [[_bars(fine, values, columns) for values in sweep] for sweep, columns in zip(item, moved, strict=True)]
            for item in (fine.decoded if with_frames else [])
        ]
        starts, overview = [], figure_uri(table_traversal(_thinned(fine, np.s_[:, :OVERVIEW_LATENTS, :])))
    else:
        moved, frames = [[] for _ in fine.latents], _pictures(fine) if with_frames else []
        few = np.s_[:1, :OVERVIEW_LATENTS, :: math.ceil(fine.values.shape[1] / OVERVIEW_STEPS)]
        starts = [picture_uri(picture(start), 96) for start in fine.starts[: len(frames)]]
        overview = picture_uri(traversal_grid(_thinned(fine, few)), GRID_SIDE)
    sliders = [
        Slider(
            latent,
            list(map(latent.text, values)),
            int(np.abs(values - fine.start_codes[0, latent.index]).argmin()),
            [fine.preprocessing.columns[column] for column in moved[row]],
            [item[row] for item in frames],
        )
        for row, (latent, values) in enumerate(zip(fine.latents, fine.values, strict=True))
    ]
    return Explorer(sliders, fine.items[: len(frames)], starts, fine.left_out, overview)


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


def _bars(traversal: Traversal, values: np.ndarray, columns: list[int]) -> list[tuple[str, float]]:
    form = traversal.preprocessing
    bars = [np.clip((values[at] - form.centre[at]) / form.spread[at] / BAR_REACH, -1, 1) for at in columns]
    return [(form.cell_text(at, values[at]), round(float(bar), 3)) for at, bar in zip(columns, bars, strict=True)]


def _pictures(traversal: Traversal) -> list[list[list[Any]]]:
    """I x L x S addresses, as large and then for as many items as there is room for."""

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
